import { aws_eks as eks, aws_lambda as lambda, Lazy, NestedStack, Tokenization } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { overridesOf, PackagedCode } from './packaged';

const CA_VARIABLES = ['AWS_CA_BUNDLE', 'SSL_CERT_FILE', 'SSL_CERT_DIR'];

/**
 * Puts eksapply in the place of kubectl and the AWS CLI. As the function's code it could never be taken out:
 * CloudFormation would put those layers back first, and Lambda has no room for all three.
 */
export function swapLayers(provider: Construct, handler: lambda.Function, resource: lambda.CfnFunction): void {
  const ours = new lambda.LayerVersion(provider, 'EksapplyLayer', {
    description: '/opt/bootstrap; /opt/eksapply-helm',
    code: new PackagedCode(() => resource),
  });
  const unused = toolLayers(provider, handler);
  // Without a reference, a layer's own stack would drop its export while this stack still imports it, and fail.
  resource.addMetadata('eksapply:unusedLayers', unused);

  // An override is a whole list, or has single places such as Layers.2.
  const override = overridesOf(resource).Layers as string[] | Record<string, string> | undefined;
  const [given = [], added] = Array.isArray(override) ? [override, {}] : [resource.layers, override ?? {}];
  const layers = Lazy.uncachedList({
    produce(context) {
      const all = (Tokenization.reverseList(given)?.resolve(context) ?? given) as unknown;
      if (!Array.isArray(all)) {
        throw new Error(`${handler.node.path}: write Layers as a list, so that eksapply can take kubectl's out of it`);
      }
      const kept = [...(all as string[]), ...Object.values(added)].filter((arn) => !unused.includes(arn));
      if (kept.length === 0) {
        refuseLostCa(resource);
      }
      return [...kept, ours.layerVersionArn];
    },
  });
  resource.layers = layers;
  if (override) {
    resource.addPropertyOverride('Layers', layers);
  }
}

/** The layers of kubectl and the AWS CLI, which may be of any class. */
function toolLayers(provider: Construct, handler: lambda.Function): string[] {
  const all = [...(Reflect.get(handler, '_layers') as Iterable<lambda.ILayerVersion>)];
  if (!NestedStack.isNestedStack(provider)) {
    // aws-eks-v2 does not say which they are, but always adds both first.
    return all.slice(0, 2).map((layer) => layer.layerVersionArn);
  }
  const clusters = provider.node.root.node.findAll() as Partial<eks.ICluster>[];
  const tools = new Set([
    provider.node.tryFindChild('AwsCliLayer'),
    ...clusters.flatMap((cluster) => [cluster.awscliLayer, cluster.kubectlLayer]),
  ]);
  return all.filter((layer) => tools.has(layer)).map((layer) => layer.layerVersionArn);
}

function refuseLostCa(resource: lambda.CfnFunction): void {
  const { variables } = resource.stack.resolve(resource.environment) as { variables: Record<string, unknown> };
  const name = CA_VARIABLES.find((candidate) => String(variables[candidate]).startsWith('/opt/'));
  if (name) {
    throw new Error(
      `${name} names a file in the layer of kubectl or of the AWS CLI, which eksapply replaces: put the file in a ` +
        `layer of its own, and call addLayers() on ${resource.node.scope?.node.path}`,
    );
  }
}
