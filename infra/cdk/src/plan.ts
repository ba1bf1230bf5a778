import { spawnSync } from 'node:child_process';
import { Annotations, AssetStaging, CfnResource, Stack, Stage } from 'aws-cdk-lib';
import { IConstruct } from 'constructs';
import { Files, withSourcePaths } from './files';
import { toolAdvice, toolPath } from './tool';

/** A custom resource to plan. */
export interface Planned {
  /** The construct that the user knows it by. */
  readonly owner: IConstruct;
  readonly resource: CfnResource;
  readonly files?: Files;
}

interface Finding {
  readonly path: string;
  readonly level: 'error' | 'warning';
  readonly message: string;
}

const bundlesByStage = new WeakMap<IConstruct, Planned[]>();
const warnedApps = new WeakSet<IConstruct>();

/** Has synthesis plan a bundle, in one process with the others of its stage. */
export function planAtSynthesis(bundle: Planned): void {
  const stage = Stage.of(bundle.owner) ?? bundle.owner.node.root;
  if (!bundlesByStage.has(stage)) {
    bundlesByStage.set(stage, []);
    stage.node.addValidation({ validate: () => plan(stage, bundlesByStage.get(stage)!) });
  }
  bundlesByStage.get(stage)!.push(bundle);
}

/** Returns the faults of CDK's own manifests, charts, patches and values. */
export function planKubectlResources(scope: IConstruct, resources: CfnResource[]): string[] {
  // Where CDK skips a stack's bundling, an asset holds only the sources.
  const stagings = scope.node.root.node
    .findAll()
    .filter((node) => node instanceof AssetStaging)
    .filter((staging) => Stack.of(staging).bundlingRequired);
  return plan(
    scope,
    resources.map((resource) => {
      const url = JSON.stringify(propertiesOf(resource).ChartAssetURL ?? '');
      const staging = stagings.find(({ assetHash }) => url.includes(assetHash));
      const files = staging && { staged: staging.absoluteStagedPath, source: staging.sourcePath };
      // CDK puts each at OWNER/Resource/Default.
      return { owner: resource.node.scope?.node.scope ?? resource, resource, files };
    }),
  );
}

/** Only for the validation of scope: any earlier, resolving a reference to another stack would misplace it. */
function plan(scope: IConstruct, all: Planned[]): string[] {
  const planned = new Map(all.filter(({ resource }) => isInTree(resource)).map((one) => [one.resource.node.path, one]));
  const [first] = planned.values();
  const tool = first && toolPath();
  if (!tool) {
    if (first && !warnedApps.has(scope.node.root)) {
      warnedApps.add(scope.node.root);
      warn(
        scope,
        first.owner,
        'eksapply:noTool',
        `Mistakes in manifests will show only when you deploy. To find them now, ${toolAdvice()}.`,
      );
    }
    return [];
  }
  const resources = [...planned].map(([id, { resource, files }]) => ({
    path: id,
    type: resource.cfnResourceType,
    properties: propertiesOf(resource),
    asset: files?.staged,
  }));
  const run = spawnSync(tool, ['check-cdk'], {
    input: JSON.stringify({ resources }),
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  if (run.status !== 0) {
    return [
      `${tool} could not check the manifests: ${run.stderr?.trim() || (run.error?.message ?? run.signal ?? run.status)}`,
    ];
  }
  const { findings } = JSON.parse(run.stdout) as { findings?: Finding[] };
  return (findings ?? []).flatMap((finding) => {
    const { owner, files } = planned.get(finding.path)!;
    const message = files ? withSourcePaths(finding.message, files) : finding.message;
    if (finding.level === 'error') {
      return `${owner.node.path}: ${message}`;
    }
    warn(scope, owner, 'eksapply:plan', message);
    return [];
  });
}

function isInTree(node: IConstruct): boolean {
  return node.node.scopes.every((one) => !one.node.scope || one.node.scope.node.tryFindChild(one.node.id) === one);
}

/** CDK has no public way to read them with their overrides. */
function propertiesOf(resource: CfnResource): Record<string, unknown> {
  const fragment = (resource as unknown as { _toCloudFormation(): object })['_toCloudFormation']();
  const { Resources } = resource.stack.resolve(fragment) as {
    Resources: Record<string, { Properties: Record<string, unknown> }>;
  };
  return Object.values(Resources)[0]!.Properties;
}

function warn(scope: IConstruct, owner: IConstruct, id: string, message: string): void {
  if (Stage.of(owner) === (Stage.isStage(scope) ? scope : Stage.of(scope))) {
    Annotations.of(owner).addWarningV2(id, message);
  } else {
    // A stage within the scope has been written already, and its annotations with it.
    console.warn(`[Warning at /${owner.node.path}] ${message}`);
  }
}
