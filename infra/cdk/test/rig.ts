import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import * as os from 'node:os';
import * as path from 'node:path';
import { after } from 'node:test';
import { App, assertions, aws_eks as eks, aws_eks_v2 as eksV2, aws_lambda as lambda, Stage } from 'aws-cdk-lib';
import { Construct } from 'constructs';

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'eksapply-cdk-'));
after(() => fs.rmSync(scratch, { recursive: true }));

/** A new folder with these files in it. */
export function folder(files: Record<string, string> = {}): string {
  const root = fs.mkdtempSync(path.join(scratch, 'folder-'));
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(root, name)), { recursive: true });
    fs.writeFileSync(path.join(root, name), text);
  }
  return root;
}

export function newApp(): App {
  return new App({ outdir: folder(), stackTraces: false, treeMetadata: false });
}

export function layer(scope: Construct): lambda.ILayerVersion {
  return new lambda.LayerVersion(scope, 'Kubectl', { code: lambda.Code.fromAsset(folder({ kubectl: '' })) });
}

export function clusterV1(scope: Construct, props: Partial<eks.ClusterProps> = {}): eks.Cluster {
  const kubectlLayer = props.kubectlLayer ?? layer(scope);
  return new eks.Cluster(scope, 'Cluster', { version: eks.KubernetesVersion.V1_34, kubectlLayer, ...props });
}

export function clusterV2(scope: Construct, props: Partial<eksV2.ClusterProps> = {}): eksV2.Cluster {
  const kubectlProviderOptions = props.kubectlProviderOptions ?? { kubectlLayer: layer(scope) };
  return new eksV2.Cluster(scope, 'Cluster', {
    version: eksV2.KubernetesVersion.V1_34,
    kubectlProviderOptions,
    ...props,
  });
}

export const configMap = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } };

export interface Resource {
  readonly Type: string;
  readonly Properties: Record<string, unknown>;
  readonly DependsOn?: string[];
}

interface Template {
  readonly Resources: Record<string, Resource>;
  readonly Parameters?: object;
  readonly Outputs?: object;
}

/** Every template of an app by its file's name, those of stages and nested stacks too. */
export function templates(app: Stage): Map<string, Template> {
  const { directory } = app.synth();
  const files = fs
    .readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.template.json'));
  return new Map(
    files.map((file) => [file, JSON.parse(fs.readFileSync(path.join(directory, file), 'utf8')) as Template]),
  );
}

export function kubectlHandlers(app: Stage): Resource[] {
  return [...templates(app).values()]
    .flatMap((template) => Object.values(template.Resources))
    .filter((resource) => resource.Properties?.Description === 'onEvent handler for EKS kubectl resource provider');
}

/** The ids of the warnings of eksapply in a scope. */
export function warnings(scope: Construct): string[] {
  return scope.node
    .findAll()
    .flatMap((node) => node.node.metadata)
    .flatMap((entry) =>
      entry.type === 'aws:cdk:warning' ? (/\[ack: (eksapply:\w+)\]/.exec(String(entry.data))?.[1] ?? []) : [],
    );
}

/** The one resource of a type whose logical id starts with a prefix. */
export function only(template: assertions.Template, type: string, prefix = ''): Resource {
  const found = Object.entries(template.findResources(type)).filter(([id]) => id.startsWith(prefix));
  assert.equal(found.length, 1, `resources of the type ${type}`);
  return found[0]![1] as Resource;
}

interface Statement {
  readonly Action: string | string[];
  readonly Resource: unknown;
  readonly Condition?: unknown;
}

type Policy = { PolicyDocument: { Statement: Statement[] } };

/** What the policies and roles of a template allow. */
export function statements(template: assertions.Template): Statement[] {
  const propertiesOf = (type: string) =>
    Object.values(template.findResources(type)).map((resource) => (resource as Resource).Properties);
  const policies = [
    ...propertiesOf('AWS::IAM::Policy'),
    ...propertiesOf('AWS::IAM::Role').flatMap((role) => role.Policies ?? []),
  ];
  return (policies as Policy[]).flatMap((policy) => policy.PolicyDocument.Statement);
}

export function grantedActions(template: assertions.Template): string[] {
  return statements(template)
    .flatMap((statement) => statement.Action)
    .toSorted();
}
