import { aws_eks as eks, CfnResource, ResourceEnvironment, Stack, Stage, Token, TokenComparison } from 'aws-cdk-lib';
import { IConstruct } from 'constructs';

export interface ClusterIdentity extends ResourceEnvironment {
  readonly clusterName: string;
  readonly clusterArn: string;
}

/** Goes by shape, since older versions of CDK have no type that all clusters share. */
export function identify(scope: IConstruct, cluster: IConstruct): ClusterIdentity {
  const shape = cluster as Partial<eks.ICluster> & { clusterRef?: Partial<ClusterIdentity> };
  const { clusterName, clusterArn } = isCfnCluster(cluster)
    ? { clusterName: cluster.ref, clusterArn: cluster.attrArn }
    : (shape.clusterRef ?? shape);
  if (!clusterName || !clusterArn) {
    throw new Error(`${scope.node.path}: cluster must be a cluster of aws-eks or aws-eks-v2, or a CfnCluster`);
  }
  const { account, region } = shape.env ?? Stack.of(cluster);
  return { clusterName, clusterArn, account, region };
}

/** Each of the two modules has a class of that name. */
export function isCfnCluster(node: IConstruct | undefined): node is eks.CfnCluster {
  return CfnResource.isCfnResource(node) && node.cfnResourceType === 'AWS::EKS::Cluster';
}

export function isElsewhere(a: ResourceEnvironment, b: ResourceEnvironment): boolean {
  const differ = (key: keyof ResourceEnvironment) => Token.compareStrings(a[key], b[key]) === TokenComparison.DIFFERENT;
  return differ('account') || differ('region');
}

/** What CDK's own manifests wait for. A pod that is made before its Fargate profile is never scheduled. */
export function readinessOf(scope: IConstruct, cluster: IConstruct): IConstruct[] {
  const barrier = cluster.node.tryFindChild('KubectlReadyBarrier');
  return barrier && Stage.of(barrier) === Stage.of(scope) ? [barrier] : [];
}

/** The variables that the user gave CDK's handler, such as a proxy, but for those that lead into its layers. */
export function kubectlEnvironmentOf(cluster: IConstruct): Record<string, string> {
  type Variables = Record<string, string>;
  // aws-eks-v2 has no public way to read them.
  const shape = cluster as { kubectlEnvironment?: Variables; _kubectlProviderOptions?: { environment?: Variables } };
  const variables = shape.kubectlEnvironment ?? shape['_kubectlProviderOptions']?.environment ?? {};
  return Object.fromEntries(Object.entries(variables).filter(([, value]) => !/(^|:)\/opt\//.test(value)));
}
