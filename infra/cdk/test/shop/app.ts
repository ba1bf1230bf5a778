// An app as a user writes it, in three revisions of which the last cannot be deployed.
// Usage: node app.js OUTDIR CHART_REPOSITORY. It writes OUTDIR/MODULE/REVISION for aws-eks and, if CDK has it, aws-eks-v2.
import * as path from 'node:path';
import * as cdk from 'aws-cdk-lib';
import { aws_eks as eks, aws_eks_v2 as eksV2, aws_secretsmanager as secretsmanager, aws_ssm as ssm } from 'aws-cdk-lib';
import recommendedFlags from 'aws-cdk-lib/recommended-feature-flags.json';
import { Construct } from 'constructs';
import { Eksapply, SecretReplacement } from 'eksapply-cdk';

/** What differs between the two modules. Once a cluster exists they read alike, so both have the types of aws-eks. */
interface Flavour {
  readonly name: string;
  readonly module: typeof eks;
  readonly deleteData: boolean;
  /** None, as in an old app, or those that `cdk init` writes today. */
  readonly featureFlags?: Record<string, unknown>;
  defineCluster(scope: Construct, revision: number): eks.Cluster;
  importCluster(scope: Construct): eks.ICluster;
}

const clusterName = 'main';

/** It is never opened, and the real one needs a newer CDK than the oldest. */
function kubectlLayer(scope: Construct): cdk.aws_lambda.ILayerVersion {
  return new cdk.aws_lambda.LayerVersion(scope, 'Kubectl', {
    code: cdk.aws_lambda.Code.fromAsset('manifests/greeter'),
  });
}

const original: Flavour = {
  name: 'aws-eks',
  module: eks,
  deleteData: false,
  defineCluster(scope, revision) {
    const cluster = new eks.Cluster(scope, 'Cluster', {
      clusterName,
      version: eks.KubernetesVersion.of('1.34'),
      kubectlLayer: kubectlLayer(scope),
      albController: { version: eks.AlbControllerVersion.of('v2.8.2', '3.0.0'), policy: { Statement: [] } },
    });
    cluster.awsAuth.addAccount(`00000000000${revision}`);
    return cluster;
  },
  importCluster: (scope) =>
    eks.Cluster.fromClusterAttributes(scope, 'Cluster', {
      clusterName,
      kubectlRoleArn: 'arn:aws:iam::111122223333:role/team',
      kubectlLayer: kubectlLayer(scope),
    }),
};

const second: Flavour = {
  name: 'aws-eks-v2',
  module: eksV2 as unknown as typeof eks,
  deleteData: true,
  featureFlags: recommendedFlags,
  defineCluster: (scope) =>
    new eksV2.Cluster(scope, 'Cluster', {
      clusterName,
      version: eksV2.KubernetesVersion.of('1.34'),
      kubectlProviderOptions: { kubectlLayer: kubectlLayer(scope) },
      albController: { version: eksV2.AlbControllerVersion.V3_0_0 },
    }) as unknown as eks.Cluster,
  importCluster(scope) {
    const kubectlProvider = new eksV2.KubectlProvider(scope, 'Provider', {
      cluster: eksV2.Cluster.fromClusterAttributes(scope, 'Target', { clusterName }),
      kubectlLayer: kubectlLayer(scope),
    });
    return eksV2.Cluster.fromClusterAttributes(scope, 'Cluster', {
      clusterName,
      kubectlProvider,
    }) as unknown as eks.ICluster;
  },
};

function defineShop(stack: cdk.Stack, flavour: Flavour, revision: number): void {
  const namespace = 'shop';
  const configMap = (name: string, text: string) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name, namespace },
    data: { text },
  });
  const cluster = flavour.defineCluster(stack, revision);

  const web = cluster.addManifest(
    'Web',
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    { apiVersion: 'v1', kind: 'Service', metadata: { name: 'web', namespace }, spec: { ports: [{ port: 80 }] } },
    configMap('settings', `{{TEXT}} ${revision}`),
    ...(revision === 1 ? [configMap('dropped', 'here')] : []),
  );
  const notes = cluster.addManifest(revision === 1 ? 'Notes' : 'RenamedNotes', configMap('notes', 'here'));
  const account = cluster.addServiceAccount('Worker', { name: 'worker', namespace });
  const chart = cluster.addHelmChart('Greeter', {
    chartAsset: new cdk.aws_s3_assets.Asset(stack, 'GreeterChart', { path: 'manifests/greeter' }),
    release: 'greeter',
    namespace,
    values: { text: `hello ${revision}` },
  });
  const patch = new flavour.module.KubernetesPatch(stack, 'CoreDns', {
    cluster,
    resourceName: 'deployment/coredns',
    resourceNamespace: 'kube-system',
    applyPatch: { spec: { replicas: 2 + revision } },
    restorePatch: { spec: { replicas: 2 } },
  });
  const webAddress = new flavour.module.KubernetesObjectValue(stack, 'WebAddress', {
    cluster,
    objectType: 'svc',
    objectName: 'web',
    objectNamespace: namespace,
    jsonPath: '.spec.clusterIP',
  });

  const database = secretsmanager.Secret.fromSecretNameV2(stack, 'Database', 'shop/database');
  const token = ssm.StringParameter.fromSecureStringParameterAttributes(stack, 'Token', {
    parameterName: '/shop/token',
  });
  const frontend = new Eksapply(stack, 'Applier', { cluster }).addBundle('Frontend', {
    path: 'manifests',
    namespace,
    replacements: { IMAGE: `example/frontend:${revision}`, BACKEND: webAddress.value },
    secrets: {
      PASSWORD: SecretReplacement.fromSecretsManager(database, 'password'),
      TOKEN: SecretReplacement.fromSsmParameter(token),
    },
    wait: cdk.Duration.minutes(2),
    outputs: { Address: { kind: 'Service', jsonPath: '.spec.clusterIP' } },
  });

  const team = flavour.importCluster(new cdk.NestedStack(stack, 'Team'));
  const link = team.addManifest('Link', configMap('link', frontend.output('Address')));

  const parts = [notes, account, chart, patch, webAddress, frontend, link];
  for (const part of parts) {
    part.node.addDependency(web);
  }
  if (revision === 3) {
    const added = cluster.addManifest('Added', configMap('added', 'here'));
    added.node.addDependency(...parts, cluster.albController!);
    // The API server refuses an address that is taken.
    const broken = cluster.addManifest('Broken', configMap('half-done', 'here'), {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'clash', namespace },
      spec: { clusterIP: webAddress.value, ports: [{ port: 80 }] },
    });
    broken.node.addDependency(added);
  }
}

/** CDK has no setting for the repository of the ALB controller's chart. */
function useRepository(stack: cdk.Stack, flavour: Flavour, repository: string): void {
  for (const chart of stack.node.findAll()) {
    if (chart instanceof flavour.module.HelmChart && chart.repository) {
      (chart.node.defaultChild!.node.defaultChild as cdk.CfnResource).addPropertyOverride('Repository', repository);
    }
  }
}

const [outdir, repository] = process.argv.slice(2) as [string, string];
for (const flavour of 'aws_eks_v2' in cdk ? [original, second] : [original]) {
  for (const revision of [1, 2, 3]) {
    const app = new cdk.App({
      outdir: path.join(outdir, flavour.name, String(revision)),
      context: flavour.featureFlags,
    });
    Eksapply.replaceKubectl(app, { deleteData: flavour.deleteData });
    const stack = new cdk.Stack(app, 'Shop');
    defineShop(stack, flavour, revision);
    useRepository(stack, flavour, repository);
    cdk.Aspects.of(stack).add(
      { visit: (node) => node instanceof cdk.aws_iam.Role && cdk.Tags.of(node).add('team', 'shop') },
      { priority: cdk.AspectPriority.MUTATING },
    );
    app.synth();
  }
}
