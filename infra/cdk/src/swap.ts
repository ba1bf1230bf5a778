import {
  AspectPriority,
  Aspects,
  aws_lambda as lambda,
  aws_s3_assets as assets,
  custom_resources as cr,
  Stage,
} from 'aws-cdk-lib';
import { IConstruct } from 'constructs';
import { packagedFunction, PROGRAM } from './packaged';

/** After the aspects that change resources, since some give every Python function a newer runtime. */
const PRIORITY = AspectPriority.READONLY - 1;

const CODE_ID = 'EksapplyCode';

const deleteDataByScope = new WeakMap<IConstruct, boolean>();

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
  return handler.node.tryFindChild(CODE_ID) !== undefined;
}

/** Has every kubectl handler in scope become eksapply at synthesis, when all of them exist. */
export function swapHandlers(scope: IConstruct, deleteData?: boolean): void {
  if (deleteData !== undefined) {
    deleteDataByScope.set(scope, deleteData);
  }
  // An aspect does not enter a Stage by itself.
  for (const root of scope.node.findAll().filter((node) => node === scope || Stage.isStage(node))) {
    Aspects.of(root).add({ visit }, { priority: PRIORITY });
  }
}

function visit(node: IConstruct): void {
  if (!(node instanceof lambda.CfnFunction)) {
    return;
  }
  const handler = node.node.scopes.map(handlerOf).find((candidate) => candidate?.node.defaultChild === node);
  if (handler && !isSwapped(handler)) {
    swap(handler, node);
  }
}

/** Changes the function in place. It keeps its ARN and role, so no custom resource gets an event. */
function swap(handler: lambda.Function, resource: lambda.CfnFunction): void {
  const code = new assets.Asset(handler, CODE_ID, { path: packagedFunction(handler.architecture), deployTime: true });
  code.addResourceMetadata(resource, 'Code');
  resource.code = { s3Bucket: code.s3BucketName, s3Key: code.s3ObjectKey };
  resource.handler = PROGRAM.handler;
  resource.architectures = [handler.architecture.name];
  // Other aspects read the property. What they overrode only another override can beat.
  resource.runtime = PROGRAM.runtime.name;
  resource.addPropertyOverride('Runtime', PROGRAM.runtime.name);

  // Without a reference, a layer's own stack would drop its export while this stack still imports it, and fail.
  resource.addMetadata('eksapply:unusedLayers', resource.layers);
  resource.layers = undefined;

  handler.addEnvironment('RESPONSE_MODE', 'provider');
  const choices = handler.node.scopes.flatMap((scope) => deleteDataByScope.get(scope) ?? []);
  if (choices.at(-1)) {
    handler.addEnvironment('EKSAPPLY_DELETE_DATA', 'true');
  }
}
