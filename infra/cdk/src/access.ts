import { aws_eks as eks, aws_iam as iam, Stack } from 'aws-cdk-lib';
import { Construct, IConstruct, IDependable } from 'constructs';
import { identify, isElsewhere } from './cluster';

/** Admits a role to a cluster: as an admin or, given groups, with only what is bound to them. */
export function admit(scope: Construct, cluster: IConstruct, role: iam.IRole, groups?: string[]): IDependable {
  const stack = Stack.of(scope);
  const { clusterName, ...env } = identify(scope, cluster);
  if (isElsewhere(env, stack)) {
    throw new Error(
      `${scope.node.path}: the cluster is in another account or region: give assumeRole, a role that has access to it`,
    );
  }
  if (hasOnlyAwsAuth(cluster)) {
    if (cluster.stack !== stack) {
      throw new Error(
        `${scope.node.path}: the cluster knows only aws-auth, which takes roles of its own stack: define Eksapply ` +
          "there, or set the cluster's authenticationMode to API_AND_CONFIG_MAP",
      );
    }
    cluster.awsAuth.addRoleMapping(role, { groups: groups ?? ['system:masters'] });
    return cluster.awsAuth;
  }
  const admin = {
    policyArn: `arn:${stack.partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy`,
    accessScope: { type: 'cluster' },
  };
  return new eks.CfnAccessEntry(scope, 'AccessEntry', {
    clusterName,
    principalArn: role.roleArn,
    kubernetesGroups: groups,
    accessPolicies: groups ? undefined : [admin],
  });
}

/** CONFIG_MAP is what a cluster of aws-eks gets by default. An import does not tell its mode. */
function hasOnlyAwsAuth(cluster: IConstruct): cluster is eks.Cluster {
  const { CONFIG_MAP } = eks.AuthenticationMode;
  return cluster instanceof eks.Cluster && (cluster.authenticationMode ?? CONFIG_MAP) === CONFIG_MAP;
}
