import { aws_eks as eks, CfnResource, ResourceEnvironment, Stack } from 'aws-cdk-lib';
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
