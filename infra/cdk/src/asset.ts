import * as fs from 'node:fs';
import * as path from 'node:path';
import { aws_iam as iam, aws_s3_assets as assets, IgnoreMode, SymlinkFollowMode } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { readStatements } from './grants';

/** Makes an asset of a bundle: a folder, a zip of one, or a single file. */
export function uploadBundle(scope: Construct, source: string): assets.Asset {
  if (source.trim() === '') {
    throw new Error(`${scope.node.path}: path is empty: give a folder of manifests`);
  }
  try {
    if (visibleFiles(source).length === 0) {
      throw new Error(`${path.resolve(source)} has no files`);
    }
  } catch (cause) {
    throw new Error(`${scope.node.path}: cannot read the bundle: ${(cause as Error).message}`, { cause });
  }
  return new assets.Asset(scope, 'Asset', {
    path: source,
    // The function refuses a zip with links in it.
    followSymlinks: SymlinkFollowMode.ALWAYS,
    // What the function does not read, such as .git and .env, stays off S3.
    exclude: ['.*', '!.helmignore'],
    ignoreMode: IgnoreMode.GIT,
  });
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
