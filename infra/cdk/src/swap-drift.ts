import {
  aws_cloudwatch as cloudwatch,
  aws_eks as eks,
  aws_lambda as lambda,
  CfnResource,
  Duration,
  Stack,
  Stage,
} from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { watchDrift } from './drift';

/**
 * Checks each cluster that a provider serves, with the role that its resources pass, and so needs no further right.
 * The schedule stays in the provider's stack. From another it would need an export, which could not be taken back.
 */
export function watchClusters(
  provider: Construct,
  handler: lambda.Function,
  period: Duration,
  actions: cloudwatch.IAlarmAction[] = [],
): void {
  const { serviceToken } = provider as eks.KubectlProvider;
  const clusters = new Map<string, { ClusterName: string; RoleArn?: string }>();
  for (const node of Stage.of(provider)!.node.findAll()) {
    const properties = (CfnResource.isCfnResource(node) ? node['cfnProperties'] : {}) as Record<string, string>;
    const { ServiceToken, ClusterName, RoleArn } = properties;
    if (ServiceToken === serviceToken && ClusterName) {
      clusters.set(JSON.stringify(Stack.of(provider).resolve(ClusterName)), { ClusterName, RoleArn });
    }
  }
  for (const [index, fields] of [...clusters.values()].entries()) {
    const scope = new Construct(provider, `Eksapply${index || ''}`);
    watchDrift(scope, handler, fields.ClusterName, period, fields).addAlarmAction(...actions);
  }
}
