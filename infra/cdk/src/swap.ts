import { Aspects, aws_lambda as lambda, custom_resources as cr, Stage } from 'aws-cdk-lib';
import { IConstruct } from 'constructs';
import { PROGRAM } from './packaged';
import type { ReplaceKubectlOptions } from './replace-kubectl';
import { watchClusters } from './swap-drift';
import { swapLayers } from './swap-layers';

/** First on each node: older versions of CDK fail if an aspect adds tags to one that a later priority has seen. */
const PRIORITY = 0;

const optionsByScope = new WeakMap<IConstruct, ReplaceKubectlOptions[]>();
const swapped = new WeakSet<lambda.Function>();

/** By the name that jsii gives the class, since older versions of CDK lack aws-eks-v2. */
export function isKubectlProvider(node: IConstruct): boolean {
  const type = Reflect.get(node.constructor, Symbol.for('jsii.rtti')) as { fqn: string } | undefined;
  return /^aws-cdk-lib\.aws_eks(_v2)?\.KubectlProvider$/.test(type?.fqn ?? '');
}

/** The handler of a provider that is built as we know it: one Python function behind the Provider framework. */
export function handlerOf(provider: IConstruct): lambda.Function | undefined {
  const framework = provider.node.tryFindChild('Provider');
  if (!isKubectlProvider(provider) || !(framework instanceof cr.Provider) || framework.isCompleteHandler) {
    return undefined;
  }
  const handler = framework.onEventHandler;
  return handler instanceof lambda.Function && handler.runtime.family === lambda.RuntimeFamily.PYTHON
    ? handler
    : undefined;
}

export function isSwapped(handler: lambda.Function): boolean {
  return swapped.has(handler);
}

/** Has every kubectl handler in scope become eksapply at synthesis, when all of them exist. */
export function swapHandlers(scope: IConstruct, options: ReplaceKubectlOptions): void {
  optionsByScope.set(scope, [...(optionsByScope.get(scope) ?? []), options]);
  // An aspect does not enter a Stage by itself.
  for (const root of scope.node.findAll().filter((node) => node === scope || Stage.isStage(node))) {
    Aspects.of(root).add({ visit }, { priority: PRIORITY });
  }
}

/** The framework comes after its handler in the tree, so what other aspects do to every function is done by now. */
function visit(node: IConstruct): void {
  const provider = node instanceof cr.Provider ? node.node.scope : undefined;
  const handler = provider && handlerOf(provider);
  if (handler && !isSwapped(handler)) {
    swap(provider, handler);
  }
}

/**
 * Changes only the function's configuration, which Lambda does in one step. The function keeps its ARN and role,
 * so no custom resource gets an event.
 */
function swap(provider: IConstruct, handler: lambda.Function): void {
  swapped.add(handler);
  const resource = handler.node.defaultChild as lambda.CfnFunction;
  resource.handler = PROGRAM.handler;
  // Aspects in a later pass read the property. What others overrode only another override can beat.
  resource.runtime = PROGRAM.runtime.name;
  resource.addPropertyOverride('Runtime', PROGRAM.runtime.name);
  swapLayers(provider, handler, resource);

  const { deleteData, recordNamespace, driftCheck, driftAlarmActions } = optionsFor(handler);
  handler.addEnvironment('RESPONSE_MODE', 'provider');
  if (deleteData) {
    handler.addEnvironment('EKSAPPLY_DELETE_DATA', 'true');
  }
  if (recordNamespace) {
    handler.addEnvironment('EKSAPPLY_RECORD_NAMESPACE', recordNamespace);
  }
  if (driftCheck) {
    watchClusters(provider, handler, driftCheck, driftAlarmActions);
  }
}

/** Of each option, the innermost choice counts. */
function optionsFor(handler: IConstruct): ReplaceKubectlOptions {
  const calls = handler.node.scopes.flatMap((scope) => optionsByScope.get(scope) ?? []);
  return Object.fromEntries(calls.flatMap(Object.entries).filter(([, value]) => value !== undefined));
}
