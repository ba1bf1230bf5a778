// The stacks whose roles `make test-policies` judges. Usage: node app.js OUTDIR THIS_FOLDER
import * as path from 'node:path';
import * as cdk from 'aws-cdk-lib';
import { aws_ecr as ecr, aws_eks as eks, aws_eks_v2 as eksV2, aws_secretsmanager as secretsmanager } from 'aws-cdk-lib';
import { Eksapply, SecretReplacement } from 'eksapply-cdk';

const [outdir, sources] = process.argv.slice(2) as [string, string];
const app = new cdk.App({ outdir, context: { 'aws:cdk:enable-asset-metadata': true } });
Eksapply.replaceKubectl(app);

const driftCheck = cdk.Duration.hours(1);

function importCluster(stack: cdk.Stack): eks.ICluster {
  return eks.Cluster.fromClusterAttributes(stack, 'Cluster', {
    clusterName: 'main',
    clusterSecurityGroupId: 'sg-0123abcd',
  });
}

function defineBundles(stack: cdk.Stack): void {
  const { Secret } = secretsmanager;
  const applier = new Eksapply(stack, 'Applier', {
    cluster: importCluster(stack),
    vpc: new cdk.aws_ec2.Vpc(stack, 'Vpc'),
    driftCheck,
  });
  const encryptionKey = cdk.aws_kms.Key.fromKeyArn(stack, 'Key', 'arn:aws:kms:us-east-1:111122223333:key/1');
  const secretCompleteArn = 'arn:aws:secretsmanager:us-east-1:111122223333:secret:shop/encrypted-AbCdEf';
  const token = cdk.aws_ssm.StringParameter.fromSecureStringParameterAttributes(stack, 'Token', {
    parameterName: '/shop/encrypted',
    encryptionKey,
  });
  const bundle = applier.addBundle('Everything', {
    path: path.join(sources, 'everything'),
    chartRepositories: ['team/web', 'cache/web'].map((name) => ecr.Repository.fromRepositoryName(stack, name, name)),
    secrets: {
      DATABASE: SecretReplacement.fromSecretsManager(Secret.fromSecretNameV2(stack, 'Database', 'shop/database')),
      KEY: SecretReplacement.fromSecretsManager(
        Secret.fromSecretAttributes(stack, 'Encrypted', { secretCompleteArn, encryptionKey }),
      ),
      TOKEN: SecretReplacement.fromSsmParameter(token),
    },
  });
  cdk.aws_s3.Bucket.fromBucketName(stack, 'Charts', 'shop').grantRead(bundle);
  ecr.PublicGalleryAuthorizationToken.grantRead(bundle);
  applier.addBundle('Slow', { path: path.join(sources, 'slow.yaml'), wait: cdk.Duration.minutes(50) });
}

function defineAssumedRole(stack: cdk.Stack): void {
  const assumeRole = cdk.aws_iam.Role.fromRoleArn(stack, 'Far', 'arn:aws:iam::444455556666:role/Role');
  new Eksapply(stack, 'Applier', { cluster: importCluster(stack), assumeRole, driftCheck }).addBundle('Chart', {
    path: path.join(sources, 'chart/templates'),
  });
}

function useKubectl(cluster: eks.Cluster | eksV2.Cluster): void {
  const chartAsset = new cdk.aws_s3_assets.Asset(cluster.stack, 'Chart', { path: path.join(sources, 'chart') });
  cluster.addManifest('Manifest', { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'manifest' } });
  cluster.addHelmChart('Asset', { chartAsset, release: 'asset' });
  const registries = { private: '111122223333.dkr.ecr.us-east-1.amazonaws.com', public: 'public.ecr.aws' };
  for (const [release, host] of Object.entries(registries)) {
    cluster.addHelmChart(release, { release, chart: 'web', repository: `oci://${host}/team/web`, version: '1.0.0' });
  }
}

function layer(stack: cdk.Stack): cdk.aws_lambda.ILayerVersion {
  const arn = 'arn:aws:lambda:us-east-1:111122223333:layer:kubectl:1';
  return cdk.aws_lambda.LayerVersion.fromLayerVersionArn(stack, 'KubectlLayer', arn);
}

defineBundles(new cdk.Stack(app, 'Bundles'));
defineAssumedRole(new cdk.Stack(app, 'AssumedRole'));
const [first, second] = [new cdk.Stack(app, 'Kubectl'), new cdk.Stack(app, 'KubectlV2')];
useKubectl(
  new eks.Cluster(first, 'Cluster', {
    version: eks.KubernetesVersion.V1_34,
    kubectlLayer: layer(first),
    defaultCapacity: 0,
  }),
);
useKubectl(
  new eksV2.Cluster(second, 'Cluster', {
    version: eksV2.KubernetesVersion.V1_34,
    kubectlProviderOptions: { kubectlLayer: layer(second) },
  }),
);
app.synth();
