import { aws_ec2 as ec2, aws_eks as eks, aws_iam as iam, Stack } from 'aws-cdk-lib';
import { Construct, IConstruct } from 'constructs';
import { isCfnCluster } from './cluster';

export interface Network {
  readonly vpc?: ec2.IVpc;
  readonly vpcSubnets?: ec2.SubnetSelection;
  readonly securityGroups?: ec2.ISecurityGroup[];
}

/** The user's network or, without one, that in which CDK would run its own handler. */
export function networkFor(scope: Construct, cluster: IConstruct, given: Network): Network {
  const { vpc, vpcSubnets, securityGroups } = given;
  if (!vpc && (vpcSubnets || securityGroups)) {
    throw new Error(`${scope.node.path}: vpcSubnets and securityGroups need vpc`);
  }
  const place = vpc ? { vpc, vpcSubnets } : privateSubnetsOf(cluster);
  if (!place) {
    return {};
  }
  const groups = securityGroups ?? admittedGroupsOf(cluster);
  if (groups.length === 0) {
    throw new Error(`${scope.node.path}: give vpc together with securityGroups that the cluster admits on port 443`);
  }
  return { ...place, securityGroups: groups };
}

function privateSubnetsOf(cluster: IConstruct): Network | undefined {
  const resource = cluster.node.defaultChild;
  const subnets = isCfnCluster(resource)
    ? privateEndpointSubnets(resource, (cluster as eks.ICluster).vpc)
    : (cluster as Partial<eks.ICluster>).kubectlPrivateSubnets;
  return subnets?.length ? { vpc: (cluster as eks.ICluster).vpc, vpcSubnets: { subnets } } : undefined;
}

/** aws-eks-v2 keeps its choice of subnets to itself, so it is read from the cluster's resource. */
function privateEndpointSubnets(resource: eks.CfnCluster, vpc: ec2.IVpc): ec2.ISubnet[] | undefined {
  const config = resource.resourcesVpcConfig as eks.CfnCluster.ResourcesVpcConfigProperty;
  if (!config.endpointPrivateAccess) {
    return undefined;
  }
  return [vpc.privateSubnets, vpc.isolatedSubnets]
    .map((subnets) => subnets.filter((subnet) => config.subnetIds.includes(subnet.subnetId)))
    .find((subnets) => subnets.length > 0);
}

/** The cluster security group admits its own members. */
function admittedGroupsOf(cluster: IConstruct): ec2.ISecurityGroup[] {
  const { kubectlSecurityGroup, connections } = cluster as Partial<eks.ICluster>;
  if (kubectlSecurityGroup) {
    return [kubectlSecurityGroup];
  }
  // An import that lacks the group throws when asked for it.
  const group = cluster.node.tryFindChild('ClusterSecurityGroup');
  return connections?.securityGroups.filter((candidate) => candidate === group) ?? [];
}

/** Lets Lambda, but not the function's code, manage network interfaces. */
export function networkInterfaceStatements(scope: Construct): iam.PolicyStatement[] {
  return [
    new iam.PolicyStatement({
      actions: [
        'ec2:AssignPrivateIpAddresses',
        'ec2:CreateNetworkInterface',
        'ec2:DeleteNetworkInterface',
        'ec2:DescribeNetworkInterfaces',
        'ec2:DescribeSubnets',
        'ec2:UnassignPrivateIpAddresses',
      ],
      resources: ['*'],
    }),
    new iam.PolicyStatement({
      effect: iam.Effect.DENY,
      actions: ['ec2:*'],
      resources: ['*'],
      conditions: { ArnLike: { 'lambda:SourceFunctionArn': `arn:${Stack.of(scope).partition}:lambda:*:*:function:*` } },
    }),
  ];
}
