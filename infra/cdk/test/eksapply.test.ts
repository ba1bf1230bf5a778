import assert from 'node:assert/strict';
import { test } from 'node:test';
import { aws_ec2 as ec2, aws_eks as eks, aws_eks_v2 as eksV2, aws_iam as iam, Duration, Stack } from 'aws-cdk-lib';
import { Match, Template } from 'aws-cdk-lib/assertions';
import { Eksapply, EksapplyProps } from 'eksapply-cdk';
import { clusterV1, clusterV2, configMap, folder, grantedActions, layer, newApp, only } from './rig';

const manifests = folder({ 'web.yaml': JSON.stringify(configMap) });
const LOGS = ['logs:CreateLogStream', 'logs:PutLogEvents'];

function newStack(): Stack {
  return new Stack(newApp(), 'Main');
}

function importCluster(stack: Stack, attributes: Partial<eksV2.ClusterAttributes> = {}): eksV2.ICluster {
  return eksV2.Cluster.fromClusterAttributes(stack, 'Cluster', { clusterName: 'main', ...attributes });
}

function deploy(stack: Stack, props: EksapplyProps): Template {
  new Eksapply(stack, 'Applier', props).addBundle('Web', { path: manifests });
  return Template.fromStack(stack);
}

function vpcConfig(template: Template): string | undefined {
  return JSON.stringify(only(template, 'AWS::Lambda::Function', 'Applier').Properties.VpcConfig);
}

function dependencies(template: Template): string {
  return String(only(template, 'Custom::KubernetesManifest').DependsOn);
}

test('the function is a cluster admin, and may do little else', () => {
  const stack = newStack();
  const template = deploy(stack, { cluster: importCluster(stack) });

  template.hasResourceProperties('AWS::Lambda::Function', {
    Runtime: 'provided.al2023',
    Handler: 'bootstrap',
    Timeout: 900,
    MemorySize: 1024,
    Environment: { Variables: Match.exact({ CLUSTER_NAME: 'main', REGION: { Ref: 'AWS::Region' } }) },
    LoggingConfig: { LogFormat: 'JSON' },
    VpcConfig: Match.absent(),
  });
  template.hasResourceProperties('AWS::IAM::Role', { ManagedPolicyArns: Match.absent() });
  assert.deepEqual(grantedActions(template), ['eks:DescribeCluster', 'lambda:InvokeFunction', ...LOGS, 's3:GetObject']);
  assert.doesNotMatch(JSON.stringify(template), /"Resource":"\*"/);
  assert.match(JSON.stringify(only(template, 'AWS::EKS::AccessEntry')), /AmazonEKSClusterAdminPolicy/);
  assert.match(dependencies(template), /ApplierAccessEntry/);
});

function checkingDrift(driftCheck: Duration | undefined): Template {
  const stack = newStack();
  return deploy(stack, { cluster: importCluster(stack), driftCheck });
}

test('a drift check brings a schedule and an alarm, and only then', () => {
  const plain = checkingDrift(undefined);
  const watched = checkingDrift(Duration.minutes(30));
  plain.resourceCountIs('AWS::Events::Rule', 0);
  plain.resourceCountIs('AWS::CloudWatch::Alarm', 0);
  watched.hasResourceProperties('AWS::Events::Rule', {
    ScheduleExpression: 'rate(30 minutes)',
    Targets: [Match.objectLike({ Input: '{"Action":"check_drift"}' })],
  });
  const Dimensions = [{ Name: 'ClusterName', Value: 'main' }];
  watched.hasResourceProperties('AWS::CloudWatch::Alarm', {
    TreatMissingData: 'breaching',
    Metrics: Match.arrayWith(
      ['DriftedObjects', 'UncheckedSets'].map((MetricName) =>
        Match.objectLike({ MetricStat: { Metric: { Namespace: 'eksapply', MetricName, Dimensions }, Period: 1800 } }),
      ),
    ),
  });
});

test('a drift check that is too frequent or too rare is refused', () => {
  for (const driftCheck of [Duration.minutes(1), Duration.seconds(330), Duration.days(2)]) {
    assert.throws(() => checkingDrift(driftCheck), /from 5 minutes to a day/);
  }
});

test('groups take the place of the admin policy', () => {
  const stack = newStack();
  deploy(stack, { cluster: importCluster(stack), kubernetesGroups: ['deployers'] }).hasResourceProperties(
    'AWS::EKS::AccessEntry',
    {
      KubernetesGroups: ['deployers'],
      AccessPolicies: Match.absent(),
    },
  );
});

test('a role to assume takes the place of an access entry, and may trust the function', () => {
  const stack = newStack();
  const assumeRole = new iam.Role(stack, 'Deployer', { assumedBy: new iam.AccountRootPrincipal() });
  const applier = new Eksapply(stack, 'Applier', { cluster: importCluster(stack), assumeRole });
  assumeRole.assumeRolePolicy?.addStatements(
    new iam.PolicyStatement({ actions: ['sts:AssumeRole'], principals: [applier.role] }),
  );
  applier.addBundle('Web', { path: manifests });

  const template = Template.fromStack(stack); // fails on a cycle
  template.resourceCountIs('AWS::EKS::AccessEntry', 0);
  template.hasResourceProperties('Custom::KubernetesManifest', {
    RoleArn: stack.resolve(assumeRole.roleArn) as object,
  });
  assert.deepEqual(grantedActions(template), ['lambda:InvokeFunction', ...LOGS, 's3:GetObject', 'sts:AssumeRole']);
});

test('a cluster in CONFIG_MAP mode admits the function through aws-auth', () => {
  const stack = newStack();
  const template = deploy(stack, { cluster: clusterV1(stack) });
  template.resourceCountIs('AWS::EKS::AccessEntry', 0);
  assert.match(JSON.stringify(only(template, 'Custom::AWSCDK-EKS-KubernetesResource')), /ApplierRole.*system:masters/);
  assert.match(dependencies(template), /ClusterAwsAuthmanifest/);
});

test('the function may be in another stack than its cluster', () => {
  const app = newApp();
  const cluster = clusterV1(new Stack(app, 'Main'), { authenticationMode: eks.AuthenticationMode.API_AND_CONFIG_MAP });
  const template = deploy(new Stack(app, 'Other'), { cluster });
  template.resourceCountIs('AWS::EKS::AccessEntry', 1);
  assert.match(vpcConfig(template) ?? '', /ImportValue.*ClusterSecurityGroupId.*ImportValue.*PrivateSubnet1/);
});

const kubectlEnvironment = { HTTPS_PROXY: 'http://proxy:3128', NO_PROXY: 'a', AWS_CA_BUNDLE: '/opt/certs/ca.pem' };

const clusters: Record<string, (stack: Stack) => eks.Cluster | eksV2.Cluster> = {
  'aws-eks': (stack) => clusterV1(stack, { kubectlEnvironment, authenticationMode: eks.AuthenticationMode.API }),
  'aws-eks-v2': (stack) =>
    clusterV2(stack, { kubectlProviderOptions: { kubectlLayer: layer(stack), environment: kubectlEnvironment } }),
};

for (const [module, newCluster] of Object.entries(clusters)) {
  test(`a bundle waits for the Fargate profiles of ${module}, later ones too`, () => {
    const stack = newStack();
    const cluster = newCluster(stack);
    new Eksapply(stack, 'Applier', { cluster }).addBundle('Web', { path: manifests });
    cluster.addFargateProfile('Shop', { selectors: [{ namespace: 'shop' }] });
    const template = Template.fromStack(stack);
    assert.match(dependencies(template), /ClusterKubectlReadyBarrier/);
    assert.match(String(only(template, 'AWS::SSM::Parameter', 'ClusterKubectlReady').DependsOn), /profileShop/);
  });

  test(`the function has the kubectl environment of ${module}, without the files of layers`, () => {
    const stack = newStack();
    const template = deploy(stack, { cluster: newCluster(stack), environment: { NO_PROXY: 'b' } });
    const { Variables } = only(template, 'AWS::Lambda::Function', 'Applier').Properties.Environment as {
      Variables: Record<string, unknown>;
    };
    assert.deepEqual(
      Object.keys(kubectlEnvironment).map((name) => Variables[name]),
      ['http://proxy:3128', 'b', undefined],
    );
  });
}

const networks: Record<string, [RegExp | undefined, (stack: Stack) => EksapplyProps]> = {
  'aws-eks with a private endpoint': [
    /ClusterSecurityGroupId.*PrivateSubnet1.*PrivateSubnet2/,
    (stack) => ({ cluster: clusterV1(stack) }),
  ],
  'aws-eks-v2 with a private endpoint': [
    /ClusterSecurityGroupId.*PrivateSubnet1.*PrivateSubnet2/,
    (stack) => ({ cluster: clusterV2(stack) }),
  ],
  'aws-eks with only a public one': [
    undefined,
    (stack) => ({ cluster: clusterV1(stack, { endpointAccess: eks.EndpointAccess.PUBLIC }) }),
  ],
  'aws-eks-v2 with only a public one': [
    undefined,
    (stack) => ({ cluster: clusterV2(stack, { endpointAccess: eksV2.EndpointAccess.PUBLIC }) }),
  ],
  'an import of aws-eks with subnets': [
    /"sg-0123abcd".*"subnet-1"/,
    (stack) => ({
      cluster: eks.Cluster.fromClusterAttributes(stack, 'Cluster', {
        clusterName: 'main',
        vpc: new ec2.Vpc(stack, 'Vpc'),
        kubectlPrivateSubnetIds: ['subnet-1'],
        kubectlSecurityGroupId: 'sg-0123abcd',
      }),
    }),
  ],
  'an import with a VPC given': [
    /"sg-0123abcd".*VpcPrivateSubnet1/,
    (stack) => ({
      cluster: importCluster(stack, { clusterSecurityGroupId: 'sg-0123abcd' }),
      vpc: new ec2.Vpc(stack, 'Vpc'),
    }),
  ],
  'a bare CfnCluster with a VPC and groups given': [
    /Admitted.*VpcPrivateSubnet1/,
    (stack) => {
      const vpc = new ec2.Vpc(stack, 'Vpc');
      const cluster = new eks.CfnCluster(stack, 'Cluster', {
        roleArn: 'arn:aws:iam::111122223333:role/cluster',
        resourcesVpcConfig: { subnetIds: vpc.selectSubnets().subnetIds },
      });
      return { cluster, vpc, securityGroups: [new ec2.SecurityGroup(stack, 'Admitted', { vpc })] };
    },
  ],
};

for (const [name, [want, props]] of Object.entries(networks)) {
  test(`the network for ${name}`, () => {
    const stack = newStack();
    const template = deploy(stack, props(stack));
    const role = JSON.stringify(only(template, 'AWS::IAM::Role', 'Applier'));
    if (want) {
      assert.match(vpcConfig(template) ?? '', want);
      assert.match(role, /ec2:CreateNetworkInterface.*lambda:SourceFunctionArn.*"Deny"/);
    } else {
      assert.equal(vpcConfig(template), undefined);
      assert.doesNotMatch(role, /ec2:/);
    }
  });
}

const mistakes: [RegExp, (stack: Stack) => EksapplyProps][] = [
  [/cluster must be a cluster of/, (stack) => ({ cluster: new ec2.Vpc(stack, 'Vpc') })],
  [/need vpc/, (stack) => ({ cluster: importCluster(stack), vpcSubnets: {} })],
  [
    /securityGroups that the cluster admits/,
    (stack) => ({ cluster: importCluster(stack), vpc: new ec2.Vpc(stack, 'Vpc') }),
  ],
  [/only aws-auth.*API_AND_CONFIG_MAP/, (stack) => ({ cluster: clusterV1(new Stack(stack.node.root, 'Other')) })],
  [
    /another account or region: give assumeRole/,
    (stack) => ({
      cluster: importCluster(new Stack(stack.node.root, 'Other', { env: { region: 'eu-west-1' } })),
    }),
  ],
  [
    /give assumeRole or kubernetesGroups/,
    (stack) => ({
      cluster: importCluster(stack),
      assumeRole: iam.Role.fromRoleName(stack, 'Role', 'deployer'),
      kubernetesGroups: ['a'],
    }),
  ],
];

for (const [advice, props] of mistakes) {
  test(`a mistake gets the advice ${advice.source}`, () => {
    const stack = new Stack(newApp(), 'Main', { env: { region: 'us-east-1' } });
    const given = props(stack);
    assert.throws(() => new Eksapply(stack, 'Applier', given), advice);
  });
}
