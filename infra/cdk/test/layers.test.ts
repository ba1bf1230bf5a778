import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import * as path from 'node:path';
import { after, test } from 'node:test';
import { KubectlV34Layer } from '@aws-cdk/lambda-layer-kubectl-v34';
import { App, AspectPriority, Aspects, aws_eks as eks, aws_lambda as lambda, CfnParameter, Stack } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import * as eksapply from 'eksapply-cdk';
import { clusterV1, clusterV2, configMap, folder, kubectlHandlers, layer, newApp, Resource, templates } from './rig';

const { Eksapply } = eksapply;

const CA = 'arn:aws:lambda:us-east-1:111122223333:layer:ca:1';

function handlerIn(scope: Construct): lambda.Function {
  return scope.node.findAll().find((node) => node.node.path.endsWith('Provider/Handler')) as lambda.Function;
}

function resourceOf(handler: lambda.IFunction): lambda.CfnFunction {
  return handler.node.defaultChild as lambda.CfnFunction;
}

function caLayer(scope: Construct): lambda.ILayerVersion {
  return lambda.LayerVersion.fromLayerVersionArn(scope, 'A-Ca', CA);
}

function importWith(stack: Stack, attributes: Partial<eks.ClusterAttributes>): void {
  eks.Cluster.fromClusterAttributes(stack, 'Cluster', {
    clusterName: 'main',
    kubectlRoleArn: 'arn:aws:iam::111122223333:role/kubectl',
    ...attributes,
  }).addManifest('Settings', configMap);
}

const clusters: Record<string, (stack: Stack) => unknown> = {
  'aws-eks': clusterV1,
  'aws-eks-v2': clusterV2,
  'an import without kubectl': (stack) => importWith(stack, {}),
  "an import with the user's own AWS CLI": (stack) =>
    importWith(stack, { kubectlLayer: layer(stack), awscliLayer: layer(new Construct(stack, 'Own')) }),
};

const waysToAdd: Record<string, (handler: lambda.Function) => void> = {
  addLayers: (handler) => handler.addLayers(caLayer(handler)),
  'a late aspect': (handler) =>
    Aspects.of(resourceOf(handler)).add(
      { visit: () => handler.addLayers(caLayer(handler)) },
      { priority: AspectPriority.READONLY },
    ),
  'the property': (handler) => (resourceOf(handler).layers = [CA]),
  'an override': (handler) => resourceOf(handler).addPropertyOverride('Layers', [CA]),
  'an override of one place': (handler) => resourceOf(handler).addPropertyOverride('Layers.2', CA),
};

for (const [cluster, define] of Object.entries(clusters)) {
  for (const [way, add] of Object.entries(waysToAdd)) {
    test(`a layer that ${way} gave stays, in ${cluster}`, () => {
      const app = newApp();
      // With this flag, CDK sorts the layers.
      app.node.setContext('@aws-cdk/aws-lambda:recognizeLayerVersion', true);
      define(new Stack(app, 'Main'));
      handlerIn(app).addEnvironment('AWS_CA_BUNDLE', '/opt/ca.pem');
      add(handlerIn(app));
      Eksapply.replaceKubectl(app);
      const [kept, ...rest] = kubectlHandlers(app)[0]!.Properties.Layers as unknown[];
      assert.equal(kept, CA);
      assert.match(JSON.stringify(rest), /^\[\{"Ref":"\w*EksapplyLayer\w+"\}\]$/);
    });
  }
}

test('no aspect on every function takes the layer or the runtime away', () => {
  for (const priority of [AspectPriority.MUTATING, AspectPriority.READONLY + 1]) {
    const app = newApp();
    Eksapply.replaceKubectl(app);
    clusterV2(new Stack(app, 'Main'));
    const visit = (node: Construct) => {
      if (node instanceof lambda.CfnFunction) {
        node.addPropertyOverride('Runtime', 'python3.14');
        node.addPropertyOverride('Layers', [CA]);
      }
    };
    Aspects.of(app).add({ visit }, { priority });
    const { Runtime, Layers } = kubectlHandlers(app)[0]!.Properties;
    assert.equal(Runtime, 'provided.al2023');
    assert.match(JSON.stringify(Layers), /layer:ca:1.*EksapplyLayer/);
  }
});

test("a CA that would go with kubectl's layer fails at synth", () => {
  const app = newApp();
  clusterV1(new Stack(app, 'Main'), { kubectlEnvironment: { AWS_CA_BUNDLE: '/opt/kubectl/ca.pem' } });
  Eksapply.replaceKubectl(app);
  assert.throws(() => app.synth(), /AWS_CA_BUNDLE names a file .* call addLayers\(\) on Main\/.*Provider\/Handler/);
});

function assetFile(app: App, code: unknown): string {
  const zip = path.join(app.outdir, `asset.${(code as { S3Key: string }).S3Key}`);
  return fs.existsSync(zip) ? zip : zip.replace(/\.zip$/, '');
}

function resourcesOf(app: App): Record<string, Resource> {
  return Object.assign({}, ...[...templates(app).values()].map((template) => template.Resources));
}

/** A copy of the package whose zips hold only their architecture's name: a second real one takes minutes to compile. */
function labelledPackage(): typeof eksapply {
  const copy = fs.mkdtempSync(path.join(__dirname, 'package-'));
  after(() => fs.rmSync(copy, { recursive: true }));
  fs.cpSync(path.dirname(require.resolve('eksapply-cdk')), path.join(copy, 'lib'), { recursive: true });
  fs.copyFileSync(require.resolve('eksapply-cdk/package.json'), path.join(copy, 'package.json'));
  fs.mkdirSync(path.join(copy, 'function'));
  fs.writeFileSync(path.join(copy, 'function', 'eksapply-amd64.zip'), 'x86_64');
  fs.writeFileSync(path.join(copy, 'function', 'eksapply-arm64.zip'), 'arm64');
  return require(path.join(copy, 'lib')) as typeof eksapply;
}

const labelled = labelledPackage().Eksapply;

const architectures: Record<string, [string, (resource: lambda.CfnFunction) => void]> = {
  'no choice': ['x86_64', () => {}],
  'the property': ['arm64', (resource) => (resource.architectures = ['arm64'])],
  'an override': ['arm64', (resource) => resource.addPropertyOverride('Architectures', ['arm64'])],
  'a deletion': [
    'x86_64',
    (resource) => {
      resource.architectures = ['arm64'];
      resource.addPropertyDeletionOverride('Architectures');
    },
  ],
};

for (const [way, [want, choose]] of Object.entries(architectures)) {
  for (const priority of [AspectPriority.MUTATING, AspectPriority.READONLY + 1]) {
    test(`the programs follow ${way} of the architecture, in an aspect of priority ${priority}`, () => {
      const app = newApp();
      const stack = new Stack(app, 'Main');
      labelled.replaceKubectl(app);
      new labelled(stack, 'Applier', { cluster: clusterV1(stack) });
      Aspects.of(app).add({ visit: (node) => node instanceof lambda.CfnFunction && choose(node) }, { priority });

      const resources = resourcesOf(app);
      const functions = Object.values(resources).filter(({ Properties }) => Properties?.Runtime === 'provided.al2023');
      assert.equal(functions.length, 2);
      for (const { Properties } of functions) {
        const [ours] = (Properties.Layers ?? []) as { Ref: string }[];
        const code = ours ? resources[ours.Ref]!.Properties.Content : Properties.Code;
        assert.deepEqual(Properties.Architectures ?? ['x86_64'], [want]);
        assert.equal(fs.readFileSync(assetFile(app, code), 'utf8'), want);
      }
    });
  }
}

test('an architecture that only CloudFormation knows fails at synth', () => {
  const app = newApp();
  const stack = new Stack(app, 'Main');
  clusterV2(stack);
  resourceOf(handlerIn(app)).architectures = [new CfnParameter(stack, 'Processor').valueAsString];
  Eksapply.replaceKubectl(app);
  assert.throws(() => app.synth(), /Architectures is .*Processor.*write \['x86_64'\] or \['arm64'\]/);
});

const MAX_BYTES = 262_144_000;
const MAX_LAYERS = 5;

/** The unzipped sizes of a function's parts. */
interface Deployed {
  readonly code: number;
  readonly layers: number[];
}

/** Version 0.1.0 as first released had its two programs as the handler's code. */
const asCode: Deployed = { code: 30_539_938 + 58_675_362, layers: [] };

function unzippedSize(asset: string): number {
  if (fs.statSync(asset).isDirectory()) {
    return sum(fs.readdirSync(asset).map((name) => unzippedSize(path.join(asset, name))));
  }
  const bytes = fs.readFileSync(asset);
  if (!asset.endsWith('.zip')) {
    return bytes.length;
  }
  // The record at a zip's end points to its directory, whose entries have a fixed part and three of given lengths.
  const end = bytes.lastIndexOf('PK\x05\x06');
  let size = 0;
  for (let at = bytes.readUInt32LE(end + 16); at < end;) {
    size += bytes.readUInt32LE(at + 24);
    at += 46 + sum([28, 30, 32].map((field) => bytes.readUInt16LE(at + field)));
  }
  return size;
}

function sum(numbers: number[]): number {
  return numbers.reduce((a, b) => a + b, 0);
}

/** A handler with CDK's real layers, and as many of the user's as Lambda then takes. */
function deployed(module: string, withLine: boolean): Deployed {
  const app = newApp();
  const stack = new Stack(app, 'Main');
  const kubectlLayer = new KubectlV34Layer(stack, 'Kubectl');
  if (module === 'aws-eks') {
    clusterV1(stack, { kubectlLayer });
  } else {
    clusterV2(stack, { kubectlProviderOptions: { kubectlLayer } });
  }
  const handler = handlerIn(app);
  for (const id of ['A', 'B', 'C']) {
    const code = lambda.Code.fromAsset(folder({ [id]: id.repeat(500_000) }));
    handler.addLayers(new lambda.LayerVersion(handler.stack, id, { code }));
  }
  if (withLine) {
    Eksapply.replaceKubectl(app);
  }
  const { Code, Layers } = kubectlHandlers(app)[0]!.Properties;
  const resources = resourcesOf(app);
  const parameters = Object.assign({}, ...Object.values(resources).map(({ Properties }) => Properties?.Parameters));
  const contentOf = (ref: string) => resources[(parameters[ref]?.Ref as string) ?? ref]!.Properties.Content;
  return {
    code: unzippedSize(assetFile(app, Code)),
    layers: (Layers as { Ref: string }[]).map(({ Ref }) => unzippedSize(assetFile(app, contentOf(Ref)))),
  };
}

/** CloudFormation updates the configuration first and the code second, and Lambda checks each. */
function fits(from: Deployed, to: Deployed): boolean {
  return to.layers.length <= MAX_LAYERS && [from.code, to.code].every((code) => code + sum(to.layers) <= MAX_BYTES);
}

for (const module of ['aws-eks', 'aws-eks-v2']) {
  test(`every state on the way fits into Lambda, in ${module}`, (t) => {
    const [cdk, layered] = [deployed(module, false), deployed(module, true)];
    t.diagnostic(JSON.stringify({ cdk, layered }));
    assert(fits(cdk, layered), 'adding the line, or the rollback of removing it');
    assert(fits(layered, cdk), 'removing the line, or the rollback of adding it');
    assert(fits(asCode, layered), 'an upgrade from eksapply as the code');
    assert(fits(layered, asCode), 'the rollback of that upgrade');
    assert(!fits(asCode, cdk), 'going back from eksapply as the code is known to need the upgrade first');
  });
}
