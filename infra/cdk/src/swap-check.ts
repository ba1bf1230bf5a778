import { Annotations, CfnResource, Reference, Stage, Tokenization } from 'aws-cdk-lib';
import { IConstruct } from 'constructs';
import { planKubectlResources } from './plan';
import { handlerOf, isKubectlProvider, isSwapped } from './swap';

const TYPE_PREFIX = 'Custom::AWSCDK-EKS-';

/** These go to CDK's cluster handler, which stays. */
const CLUSTER_TYPES = ['Cluster', 'FargateProfile'];

const COMMON_PROPERTIES = ['ServiceToken', 'ServiceTimeout', 'ClusterName', 'RoleArn'];

/** What the function understands. A property that a later CDK adds would have no effect. */
const PROPERTIES_BY_TYPE: Record<string, string[] | undefined> = {
  KubernetesResource: ['Manifest', 'PruneLabel', 'Overwrite', 'SkipValidation'],
  HelmChart: [
    'Release',
    'Chart',
    'ChartAssetURL',
    'Repository',
    'Version',
    'Namespace',
    'CreateNamespace',
    'Values',
    'Wait',
    'Timeout',
    'Atomic',
    'SkipCrds',
  ],
  KubernetesPatch: ['ResourceName', 'ResourceNamespace', 'ApplyPatchJson', 'RestorePatchJson', 'PatchType'],
  KubernetesObjectValue: ['ObjectType', 'ObjectName', 'ObjectNamespace', 'JsonPath', 'TimeoutSeconds'],
};

const VERSION_ADVICE =
  'Upgrade eksapply-cdk, or go back to the aws-cdk-lib that it names among its devDependencies. Have only one ' +
  "copy of that installed, and use no alpha module for EKS. To keep CDK's handler, remove Eksapply.replaceKubectl()";

/** Returns what keeps the Kubernetes resources in scope from running on eksapply, once the aspects have run. */
export function checkSwap(scope: IConstruct): string[] {
  const swapped: CfnResource[] = [];
  const faults = scope.node.findAll().flatMap((node) => {
    if (isKubectlProvider(node)) {
      return checkProvider(node);
    }
    return CfnResource.isCfnResource(node) && node.cfnResourceType.startsWith(TYPE_PREFIX)
      ? checkResource(node, scope, swapped)
      : [];
  });
  return faults.length > 0 ? [...new Set(faults)] : planKubectlResources(scope, swapped);
}

function checkProvider(provider: IConstruct): string[] {
  const handler = handlerOf(provider);
  if (!handler) {
    return [`eksapply does not recognise the kubectl provider ${provider.node.path}. ${VERSION_ADVICE}`];
  }
  if (!isSwapped(handler)) {
    return [
      `the stage ${Stage.of(provider)?.node.path} was made or synthesised before eksapply could reach it: ` +
        'call Eksapply.replaceKubectl(this) in its constructor',
    ];
  }
  return [];
}

function checkResource(resource: CfnResource, scope: IConstruct, swapped: CfnResource[]): string[] {
  const type = resource.cfnResourceType.slice(TYPE_PREFIX.length);
  if (CLUSTER_TYPES.includes(type)) {
    return [];
  }
  // CDK has no public way to read the properties of a custom resource.
  const properties: Record<string, unknown> = resource['cfnProperties'];
  const served = servingConstruct(properties.ServiceToken);
  const provider = served?.node.scopes.find(isKubectlProvider);
  const handler = provider && handlerOf(provider);
  if (handler && isSwapped(handler)) {
    swapped.push(resource);
    return checkProperties(resource, type, properties);
  }
  if (served?.node.scopes.includes(scope)) {
    // checkProvider speaks for those that it can find.
    return provider
      ? []
      : [`eksapply does not recognise the kubectl provider around ${served.node.path}. ${VERSION_ADVICE}`];
  }
  Annotations.of(resource).addWarningV2(
    'eksapply:providerOutOfScope',
    'This resource runs on a kubectl provider that is imported, or outside the scope of Eksapply.replaceKubectl(). ' +
      'Call that on the stack that defines the provider, or on its app.',
  );
  return [];
}

/** The function that a service token refers to, if this app defines it. */
function servingConstruct(serviceToken: unknown): IConstruct | undefined {
  const token = Tokenization.reverse(serviceToken, { failConcat: false });
  const isFunction = (target: IConstruct) =>
    CfnResource.isCfnResource(target) && target.cfnResourceType === 'AWS::Lambda::Function';
  return Reference.isReference(token) && isFunction(token.target) ? token.target : undefined;
}

function checkProperties(resource: CfnResource, type: string, properties: Record<string, unknown>): string[] {
  const known = PROPERTIES_BY_TYPE[type];
  if (!known) {
    return [`eksapply does not serve the type ${resource.cfnResourceType} of ${resource.node.path}. ${VERSION_ADVICE}`];
  }
  return Object.keys(properties)
    .filter((name) => properties[name] !== undefined && !known.includes(name) && !COMMON_PROPERTIES.includes(name))
    .map((name) => `eksapply does not know the property ${name} of ${resource.node.path}. ${VERSION_ADVICE}`);
}
