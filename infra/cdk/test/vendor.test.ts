import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import * as path from 'node:path';
import { after, before, test } from 'node:test';
import { Worker } from 'node:worker_threads';
import {
  App,
  aws_eks as eks,
  aws_s3_assets as assets,
  aws_secretsmanager as secretsmanager,
  Aws,
  Stack,
} from 'aws-cdk-lib';
import { BundleOptions, Eksapply, SecretReplacement } from 'eksapply-cdk';
import { folder, newApp } from './rig';

// A chart repository and Secrets Manager, on a thread of their own, since synthesis blocks this one.
const SERVER = `
const fs = require('node:fs');
const { parentPort, workerData } = require('node:worker_threads');
const server = require('node:http').createServer(({ method, url, headers }, response) => {
  if (method === 'GET') {
    return response.end(fs.readFileSync(workerData + url));
  }
  fs.appendFileSync(workerData + '/asked', headers['x-amz-target']);
  response.end('{"SecretString": "Op3n-sesame"}');
});
server.listen(0, '127.0.0.1', () => parentPort.postMessage(server.address().port));`;

const served = folder();
const server = new Worker(SERVER, { eval: true, workerData: served });
let repository: string;
after(() => server.terminate());
before(async () => {
  repository = `http://127.0.0.1:${String(await once(server, 'message'))}`;
  for (const name of Object.keys(process.env).filter((variable) => variable.startsWith('AWS_'))) {
    delete process.env[name];
  }
  Object.assign(process.env, {
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_REGION: 'us-east-1',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: '/dev/null',
    AWS_ENDPOINT_URL: repository,
  });
});

function publish(...versions: string[]): void {
  for (const version of versions) {
    const file = path.join(served, `web-${version}.tgz`);
    if (!fs.existsSync(file)) {
      const chart = folder({ 'web/Chart.yaml': `apiVersion: v2\nname: web\nversion: ${version}` });
      execFileSync('tar', ['-czf', file, '-C', chart, 'web']);
    }
  }
  const web = versions.map((version) => ({ version, urls: [`web-${version}.tgz`] }));
  fs.writeFileSync(path.join(served, 'index.yaml'), JSON.stringify({ entries: { web } }));
}

function release(spec: object = {}): string {
  return JSON.stringify({
    apiVersion: 'eksapply.io/v1',
    kind: 'HelmRelease',
    metadata: { name: 'web' },
    spec: { chart: 'web', repository, version: '^1', ...spec },
  });
}

function filesOf(directory: string): string[] {
  const entries = fs.readdirSync(directory, { recursive: true, encoding: 'utf8' });
  return entries.filter((entry) => fs.statSync(path.join(directory, entry)).isFile()).toSorted();
}

function vendor(source: string, options: (stack: Stack) => Partial<BundleOptions> = () => ({}), app: App = newApp()) {
  const stack = new Stack(app, 'Main');
  const cluster = eks.Cluster.fromClusterAttributes(stack, 'Cluster', { clusterName: 'main' });
  const bundle = new Eksapply(stack, 'Applier', { cluster }).addBundle('Web', {
    path: source,
    vendor: true,
    ...options(stack),
  });
  const asset = bundle.node.findChild('Asset') as assets.Asset;
  const staged = path.resolve(app.synth().directory, asset.assetPath);
  return { hash: asset.assetHash, staged, files: filesOf(staged) };
}

test('the charts are in the asset, whose hash is stable, and not in the folder', () => {
  publish('1.0.0');
  const source = folder({ 'web.yaml': release(), '.env': 'secret' });
  const { hash, files } = vendor(source);
  assert.deepEqual(files, ['applier.lock', 'vendor/web-1.0.0.tgz', 'web.yaml']);
  assert.equal(vendor(path.relative('.', source)).hash, hash);
  assert.deepEqual(filesOf(source), ['.env', 'web.yaml']);

  publish('1.0.0', '1.1.0');
  assert.notEqual(vendor(source).hash, hash);
});

test('it keeps to a lock, and writes through no link', () => {
  publish('1.0.0');
  const [source, shared] = [folder({ 'web.yaml': release() }), folder({ 'web.yaml': release() })];
  execFileSync(path.join(__dirname, '../../tool/eksapply'), ['lock', '-f', shared]);
  const lock = path.join(shared, 'applier.lock');
  const text = fs.readFileSync(lock, 'utf8');
  fs.symlinkSync(lock, path.join(source, 'applier.lock'));

  publish('1.0.0', '1.1.0');
  assert.deepEqual(vendor(source).files, ['applier.lock', 'vendor/web-1.0.0.tgz', 'web.yaml']);
  assert.equal(fs.readFileSync(lock, 'utf8'), text);

  fs.writeFileSync(path.join(source, 'web.yaml'), release({ version: '1.1.0' }));
  assert.throws(() => vendor(source), /Main\/Applier\/Web: .*applier.lock is out of date/);
});

test('replacements and the overlay choose the chart', () => {
  publish('1.0.0', '1.1.0');
  const source = folder({
    'prod/kustomization.yaml': 'resources: [web.yaml]',
    'prod/web.yaml': release({ version: '{{VERSION}}', values: { region: '{{REGION}}' } }),
    'test/kustomization.yaml': 'resources: [web.yaml]',
    'test/web.yaml': release(),
  });
  const replacements = { VERSION: '1.0.0', REGION: Aws.REGION };
  const { files } = vendor(source, () => ({ kustomize: 'prod', replacements }));
  assert.deepEqual(
    files.filter((file) => file.startsWith('vendor/')),
    ['vendor/web-1.0.0.tgz'],
  );
});

test('a secret is read only for credentials', () => {
  publish('1.0.0');
  const withSecret = (spec: object) =>
    vendor(folder({ 'web.yaml': release(spec) }), (stack) => ({
      secrets: {
        KEY: SecretReplacement.fromSecretsManager(secretsmanager.Secret.fromSecretNameV2(stack, 'Key', 'key')),
      },
    }));
  withSecret({ values: { key: '{{KEY}}' } });
  assert(!fs.existsSync(path.join(served, 'asked')));

  // Credentials need TLS, which this server lacks.
  const credentials = { username: 'me', password: '{{KEY}}' };
  assert.throws(
    () => withSecret({ repository: repository.replace('http', 'https'), credentials }),
    /cannot download https/,
  );
  assert.equal(fs.readFileSync(path.join(served, 'asked'), 'utf8'), 'secretsmanager.GetSecretValue');
});

test('the copy stays where CDK does not stage assets', () => {
  publish('1.0.0');
  const app = newApp();
  app.node.setContext('aws:cdk:disable-asset-staging', true);
  const { staged, files } = vendor(folder({ 'web.yaml': release() }), undefined, app);
  assert.match(String(files), /web-1.0.0.tgz/);
  assert.match(path.basename(path.dirname(staged)), /^eksapply-vendor-/);
  fs.rmSync(path.dirname(staged), { recursive: true });
});

test('what cannot be vendored fails at synthesis', () => {
  publish('1.0.0');
  const source = folder({ 'web.yaml': release({ version: '{{VERSION}}' }) });
  const withVersion = (VERSION: string) => () => vendor(source, () => ({ replacements: { VERSION } }));
  assert.throws(
    withVersion('2.0.0'),
    (error: Error) => error.message.includes('2.0.0') && error.message.includes(`${source}/web.yaml:1`),
  );
  assert.throws(withVersion(Aws.REGION), /replacements or secrets, with no CDK token/);
  assert.throws(() => vendor(path.join(source, 'web.yaml')), /vendor needs a folder/);
});
