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
}

export function replaceKubectl(scope: IConstruct, options: ReplaceKubectlOptions): void {
  swapHandlers(scope, options.deleteData);
  scope.node.addValidation({ validate: () => checkSwap(scope) });
}
