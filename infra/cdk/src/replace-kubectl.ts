import { aws_cloudwatch as cloudwatch, Duration, Token } from 'aws-cdk-lib';
import { IConstruct } from 'constructs';
import { swapHandlers } from './swap';
import { checkSwap } from './swap-check';

/** Options of `Eksapply.replaceKubectl`. */
export interface ReplaceKubectlOptions {
  /**
   * Also delete what holds data, such as Namespaces, CRDs and claims, as CDK's handler does.
   *
   * @default - the choice of a call on an enclosing scope, or else false
   */
  readonly deleteData?: boolean;

  /**
   * An existing namespace in which the kubectl role may keep Secrets, for eksapply's records.
   *
   * @default - the choice of a call on an enclosing scope, or else kube-system
   */
  readonly recordNamespace?: string;

  /**
   * How often each handler checks its cluster for drift: from 5 minutes to a day. It adds an alarm.
   *
   * @default - the choice of a call on an enclosing scope, or else never
   */
  readonly driftCheck?: Duration;

  /**
   * What the alarms of `driftCheck` do when they go off.
   *
   * @default - the choice of a call on an enclosing scope, or else nothing
   */
  readonly driftAlarmActions?: cloudwatch.IAlarmAction[];
}

const NAMESPACE = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

export function replaceKubectl(scope: IConstruct, options: ReplaceKubectlOptions): void {
  const { recordNamespace } = options;
  if (recordNamespace !== undefined && !Token.isUnresolved(recordNamespace) && !NAMESPACE.test(recordNamespace)) {
    throw new Error(
      `recordNamespace is ${JSON.stringify(recordNamespace)}: a namespace has up to 63 lowercase letters, digits ` +
        'and inner hyphens',
    );
  }
  swapHandlers(scope, options);
  scope.node.addValidation({ validate: () => checkSwap(scope) });
}
