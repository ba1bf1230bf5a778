import * as fs from 'node:fs';
import * as path from 'node:path';
import { aws_iam as iam, aws_s3_assets as assets, IgnoreMode, SymlinkFollowMode } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { readStatements } from './grants';

/** Makes an asset of a bundle: a folder, a zip of one, or a single file. */
export function uploadBundle(scope: Construct, source: string): assets.Asset {
  return new assets.Asset(scope, 'Asset', {
    path: source,
    // The function refuses a zip with links in it.
    followSymlinks: SymlinkFollowMode.ALWAYS,
    exclude: unreadFiles(source, listBundle(scope, source)),
    ignoreMode: IgnoreMode.GIT,
  });
}

function listBundle(scope: Construct, source: string): string[] {
  if (source.trim() === '') {
    throw new Error(`${scope.node.path}: path is empty: give a folder of manifests`);
  }
  let files: string[];
  try {
    files = visibleFiles(source);
  } catch (cause) {
    throw new Error(`${scope.node.path}: cannot read the bundle: ${(cause as Error).message}`, { cause });
  }
  if (files.length === 0) {
    throw new Error(`${scope.node.path}: the bundle ${path.resolve(source)} has no files`);
  }
  return files;
}

const KUSTOMIZATION = /^kustomization(\.ya?ml)?$/i;
const DOT_NAME = /(?<![\w.])\.\w[\w.-]*/g;

/** Patterns that keep dot-files, such as .env, off S3: all but those of a chart, and those that a kustomization names. */
function unreadFiles(source: string, files: string[]): string[] {
  const ofCharts = files
    .filter((file) => path.basename(file) === 'Chart.yaml')
    .map((file) => path.relative(source, path.dirname(file)).split(path.sep).join('/'))
    .map((folder) => path.posix.join('/', folder.replace(/[*?[\]]/g, '\\$&'), '**/.*'));
  const named = files
    .filter((file) => KUSTOMIZATION.test(path.basename(file)))
    .flatMap((file) => fs.readFileSync(file, 'utf8').replace(/#.*/g, '').match(DOT_NAME) ?? []);
  return ['.*', ...[...ofCharts, ...named].map((pattern) => `!${pattern}`), '.git'];
}

/**
 * IAM takes a while to follow a change, so a grant of one key would race every update and every rollback.
 * Keys are hashes, and the function may not list them.
 */
export function assetStatements(asset: assets.Asset): iam.PolicyStatement[] {
  const extension = asset.isFile ? path.extname(asset.assetPath) : '.zip';
  return readStatements('s3:GetObject', asset.bucket.arnForObjects(`*${extension}`), asset.bucket.encryptionKey);
}

export function hasPostHelmFiles(folder: string): boolean {
  return visibleFiles(folder).some((file) => path.basename(file).startsWith('post-helm-'));
}

/** Fails on a link that dangles or loops. CDK would pass over it, and the objects of its files would be pruned. */
function visibleFiles(source: string): string[] {
  if (!fs.statSync(source).isDirectory()) {
    return [source];
  }
  return fs
    .readdirSync(source)
    .filter((name) => !name.startsWith('.'))
    .flatMap((name) => visibleFiles(path.join(source, name)));
}
