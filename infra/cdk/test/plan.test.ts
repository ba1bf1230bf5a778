import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { createRequire } from 'node:module';
import * as path from 'node:path';
import { test, TestContext } from 'node:test';
import {
  App,
  aws_eks as eks,
  aws_s3_assets as assets,
  aws_sqs as sqs,
  CfnResource,
  Duration,
  NestedStack,
  Stack,
  Stage,
} from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { Bundle, BundleOptions, Eksapply } from 'eksapply-cdk';
import { clusterV1, clusterV2, configMap, folder, newApp, templates, warnings } from './rig';

const good = JSON.stringify(configMap);
const broken = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n\ta: b\n';
const release = (spec: string) =>
  `apiVersion: eksapply.io/v1\nkind: HelmRelease\nmetadata: {name: web}\nspec:\n  ${spec}\n`;

function newApplier(scope: Construct): Eksapply {
  const stack = new Stack(scope, 'Main');
  const cluster = eks.Cluster.fromClusterAttributes(stack, 'Cluster', { clusterName: 'main' });
  return new Eksapply(stack, 'Applier', { cluster });
}

function refuses(app: App, ...phrases: string[]): void {
  assert.throws(
    () => app.synth(),
    ({ message }: Error) => {
      for (const phrase of phrases) {
        assert(message.includes(phrase), `want ${phrase} in: ${message}`);
      }
      assert.doesNotMatch(message, /asset\.[0-9a-f]{64}/);
      return true;
    },
  );
}

/** Each has its files, what the message must hold with $ for their folder, and its options. */
const mistakes: Record<string, [Record<string, string>, string[], Partial<BundleOptions>?]> = {
  'broken YAML': [{ 'a.yaml': good, 'my app/b.yaml': broken }, ['$/my app/b.yaml:5']],
  'broken YAML in its only folder': [{ 'k8s/a.yaml': broken }, ['$/k8s/a.yaml:5']],
  'no manifest': [{ 'notes.txt': 'hello' }, ['no manifest', '$']],
  'a missing chart': [{ 'web.yaml': release('chart: ./charts/web') }, ['charts/web', '$/web.yaml:']],
  'a missing overlay': [{ 'web.yaml': good }, ['overlays/prod', '$'], { kustomize: 'overlays/prod' }],
  'a mistyped key of a release': [
    { 'web.yaml': release('chart: oci://example.com/web\n  verison: 1.0.0') },
    ['verison', '$/web.yaml:'],
  ],
  'a mistyped key of applier.yaml': [
    { 'web.yaml': good, 'applier.yaml': 'adopt: true\nmaxPrnue: 3' },
    ['maxPrnue', '$/applier.yaml:2'],
  ],
  'an output with a bad path': [
    { 'web.yaml': good },
    ['Host'],
    { outputs: { Host: { kind: 'ConfigMap', jsonPath: '.data[' } } },
  ],
  'an output of no object': [
    { 'web.yaml': good },
    ['Host'],
    { outputs: { Host: { kind: 'Service', jsonPath: '.spec.clusterIP' } } },
  ],
};

for (const [name, [files, phrases, options]] of Object.entries(mistakes)) {
  test(`a bundle with ${name} fails at synthesis`, () => {
    const [app, source] = [newApp(), folder(files)];
    newApplier(app).addBundle('Web', { path: source, ...options });
    refuses(app, 'Main/Applier/Web: ', ...phrases.map((phrase) => phrase.replace('$', source)));
  });
}

test("a single file goes by the user's name for it, in a stage too", () => {
  const [app, file] = [newApp(), path.join(folder({ 'web.yaml': broken }), 'web.yaml')];
  newApplier(new Stage(app, 'Prod')).addBundle('Web', { path: file });
  refuses(app, 'Prod/Main/Applier/Web: ', `${file}:5`);
});

test('what is planned is what is deployed', () => {
  const [app, source] = [newApp(), folder({ 'web.yaml': broken })];
  newApplier(app).addBundle('Web', { path: source });
  fs.writeFileSync(path.join(source, 'web.yaml'), good);
  refuses(app, 'web.yaml:5');
});

test('a bundle that was taken out of the app is not planned', () => {
  const app = newApp();
  const applier = newApplier(app);
  applier.addBundle('Web', { path: folder({ 'web.yaml': broken }) });
  applier.node.tryRemoveChild('Web');
  assert.doesNotMatch(JSON.stringify([...templates(app)]), /KubernetesManifest/);
});

/** Puts a script in the tool's place, in which $TOOL is the real one. */
function useTool(t: TestContext, script: string): void {
  const real = path.join(__dirname, '../../tool/eksapply');
  process.env.EKSAPPLY_TOOL = path.join(folder(), 'eksapply');
  fs.writeFileSync(process.env.EKSAPPLY_TOOL, `#!/bin/sh\nTOOL='${real}'\n${script}\n`, { mode: 0o755 });
  t.after(() => delete process.env.EKSAPPLY_TOOL);
}

test('one process plans the bundles of all stacks, and changes no template', (t) => {
  const source = folder({
    'web.yaml': '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {url: "{{URL}}"}}',
  });
  const synthesise = (skipValidation: boolean) => {
    const app = newApp();
    const applier = newApplier(app);
    const replacements = { URL: new sqs.Queue(new Stack(app, 'Queues'), 'Queue').queueUrl };
    for (const stack of [Stack.of(applier), new Stack(app, 'Team'), new NestedStack(Stack.of(applier), 'Nested')]) {
      new Bundle(stack, 'Web', { applier, path: source, replacements, wait: Duration.minutes(1) });
    }
    app.synth({ skipValidation });
    assert.deepEqual(warnings(app), []);
    return templates(app);
  };
  const runs = path.join(folder(), 'runs');
  useTool(t, `echo >>'${runs}'; exec "$TOOL" "$@"`);
  assert.deepEqual(synthesise(false), synthesise(true));
  assert.equal(fs.readFileSync(runs, 'utf8'), '\n');
});

test('megabytes pass to the tool and back', (t) => {
  const app = newApp();
  const applier = newApplier(app);
  applier.addBundle('Large', { path: folder({ 'web.yaml': good }), replacements: { TEXT: 'a'.repeat(2 << 20) } });
  applier.addBundle('Web', { path: folder({ 'web.yaml': broken }) });
  useTool(t, `"$TOOL" "$@" && printf '%2000000s'`);
  refuses(app, 'web.yaml:5');
});

test('a failure of the tool fails the synthesis', (t) => {
  const app = newApp();
  newApplier(app).addBundle('Web', { path: folder({ 'web.yaml': good }) });
  useTool(t, 'echo out of order >&2; exit 2');
  refuses(app, 'could not check the manifests: out of order');
});

test("the tool's warnings are the bundle's", () => {
  const app = newApp();
  const bundle = newApplier(app).addBundle('Web', {
    path: folder({ 'web.yaml': good }),
    replacements: { UNUSED: 'a' },
  });
  app.synth();
  assert.deepEqual(warnings(bundle), ['eksapply:plan']);
});

test('without the tool an app gets one warning', (t) => {
  const app = newApp();
  Eksapply.replaceKubectl(app);
  clusterV2(new Stack(app, 'Cluster')).addManifest('Settings', configMap);
  for (const scope of [app, new Stage(app, 'Prod')]) {
    newApplier(scope).addBundle('Web', { path: folder({ 'web.yaml': broken }) });
  }
  const tool = createRequire(__filename)('../../lib/tool.js') as { toolPath(): string | undefined };
  t.mock.method(tool, 'toolPath', () => undefined);
  app.synth();
  assert.deepEqual(warnings(app), ['eksapply:noTool']);
});

test("the tool gets the asset of CDK's chart, and the overrides", (t) => {
  const [app, input] = [newApp(), path.join(folder(), 'input')];
  Eksapply.replaceKubectl(app);
  const cluster = clusterV2(new Stack(app, 'Main'));
  const source = folder({ 'Chart.yaml': 'apiVersion: v2\nname: web\nversion: 1.0.0' });
  const chartAsset = new assets.Asset(cluster, 'Chart', { path: source });
  const chart = cluster.addHelmChart('Web', { chartAsset });
  (chart.node.defaultChild!.node.defaultChild as CfnResource).addPropertyOverride('Release', 'other');
  useTool(t, `tee '${input}' | "$TOOL" "$@"`);
  app.synth();
  const { resources } = JSON.parse(fs.readFileSync(input, 'utf8')) as {
    resources: { asset: string; properties: { Release: string } }[];
  };
  assert.deepEqual(
    resources.map(({ asset, properties }) => [asset, properties.Release]),
    [[path.join(app.outdir, chartAsset.assetPath), 'other']],
  );
});

/** Each adds a resource, and returns what the message must hold. */
const mistakesOfCdk: Record<string, (cluster: eks.Cluster) => string> = {
  'a manifest without a kind': (cluster) => {
    cluster.addManifest('Bad', { apiVersion: 'v1', metadata: { name: cluster.clusterName } });
    return 'kind';
  },
  'a chart without a repository': (cluster) => {
    cluster.addHelmChart('Bad', { chart: 'web' });
    return 'repository';
  },
  'a patch of no object': (cluster) => {
    new eks.KubernetesPatch(cluster, 'Bad', { cluster, resourceName: 'deployment', applyPatch: {}, restorePatch: {} });
    return 'deployment';
  },
  'a value with a bad path': (cluster) => {
    new eks.KubernetesObjectValue(cluster, 'Bad', {
      cluster,
      objectType: 'svc',
      objectName: 'web',
      jsonPath: '.spec[',
    });
    return 'JsonPath is malformed';
  },
};

for (const [name, add] of Object.entries(mistakesOfCdk)) {
  test(`under replaceKubectl, ${name} fails at synthesis`, () => {
    const app = newApp();
    const phrase = add(clusterV1(new Stack(new Stage(app, 'Prod'), 'Main')));
    Eksapply.replaceKubectl(app);
    refuses(app, 'Bad: ', phrase);
  });
}
