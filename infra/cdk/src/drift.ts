import {
  aws_cloudwatch as cloudwatch,
  aws_events as events,
  aws_events_targets as targets,
  aws_lambda as lambda,
  Duration,
} from 'aws-cdk-lib';
import { Construct } from 'constructs';

const MIN_MINUTES = 5;
const MAX_MINUTES = 24 * 60;

/**
 * Has the function check a cluster's sets on a schedule, and returns the alarm on its metrics.
 *
 * @param fields what the event must add for a function whose environment names no cluster
 */
export function watchDrift(
  scope: Construct,
  handler: lambda.IFunction,
  clusterName: string,
  period: Duration,
  fields: { ClusterName?: string; RoleArn?: string } = {},
): cloudwatch.Alarm {
  const minutes = period.toMinutes({ integral: false });
  if (!Number.isInteger(minutes) || minutes < MIN_MINUTES || minutes > MAX_MINUTES) {
    throw new Error(`${scope.node.path}: driftCheck must be whole minutes, from 5 minutes to a day`);
  }
  const event = events.RuleTargetInput.fromObject({ Action: 'check_drift', ...fields });
  new events.Rule(scope, 'DriftSchedule', {
    description: "Checks the cluster's sets for drift",
    schedule: events.Schedule.rate(period),
    targets: [new targets.LambdaFunction(handler, { event })],
  });
  const metric = (metricName: string) =>
    new cloudwatch.Metric({
      namespace: 'eksapply',
      metricName,
      dimensionsMap: { ClusterName: clusterName },
      statistic: cloudwatch.Stats.MAXIMUM,
    });
  return new cloudwatch.Alarm(scope, 'DriftAlarm', {
    alarmDescription:
      'Objects have drifted, or could not be checked. Run `eksapply drift`, or search the log for "drifted".',
    metric: new cloudwatch.MathExpression({
      expression: 'drifted + unchecked',
      usingMetrics: { drifted: metric('DriftedObjects'), unchecked: metric('UncheckedSets') },
      period,
    }),
    comparisonOperator: cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
    threshold: 0,
    evaluationPeriods: 1,
    // A check that is throttled or dies reports nothing. CloudWatch looks some periods back before it takes that for missing data.
    treatMissingData: cloudwatch.TreatMissingData.BREACHING,
  });
}
