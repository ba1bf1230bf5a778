import * as fs from 'node:fs';
import * as os from 'node:os';
import * as path from 'node:path';
import { aws_s3_assets as assets, FileSystem, IgnoreMode, Stage, SymlinkFollowMode } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { Files } from './files';
import { Choices, vendorCharts } from './vendor';

/** Makes an asset of a bundle: a folder, a zip of one, or a single file. With vendor, it holds the charts too. */
export function uploadBundle(scope: Construct, source: string, vendor?: Choices): assets.Asset {
  const exclude = unreadFiles(source, listBundle(scope, source));
  const isFolder = fs.statSync(source).isDirectory();
  // Older versions of CDK crash on such patterns for a single file.
  const options = isFolder ? { exclude, ignoreMode: IgnoreMode.GIT } : {};
  // The function refuses a zip with links in it.
  const follow = SymlinkFollowMode.ALWAYS;
  const upload = (from: string) => new assets.Asset(scope, 'Asset', { path: from, followSymlinks: follow, ...options });
  if (!vendor) {
    return upload(source);
  }
  if (!isFolder) {
    throw new Error(`${scope.node.path}: vendor needs a folder as path, to store the charts beside its files`);
  }
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'eksapply-vendor-'));
  let asset: assets.Asset | undefined;
  const copy = path.join(scratch, 'bundle');
  try {
    fs.mkdirSync(copy);
    FileSystem.copyDirectory(path.resolve(source), copy, { follow, ...options });
    vendorCharts(scope, { staged: copy, source: path.resolve(source) }, vendor);
    return (asset = upload(copy));
  } finally {
    // Where CDK does not stage assets, it uploads from the copy.
    if (!asset || stagedPath(asset) !== copy) {
      fs.rmSync(scratch, { recursive: true });
    }
  }
}

export function stagedPath(asset: assets.Asset): string {
  return path.resolve(Stage.of(asset)?.outdir ?? '', asset.assetPath);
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

/** How CDK spells a token for text, a list and a number. */
const CDK_TOKEN = /[$#]\{Token\[[^\]\n]*\d\]\}|-1\.888154589\d+e\+289/;

/** Finds the tokens that a program has written into a bundle's files, where nothing would resolve them. */
export function checkNoTokens({ staged, source }: Files): string[] {
  return visibleFiles(staged)
    .filter((file) => path.extname(file) !== '.md')
    .flatMap((file) => {
      const text = fs.readFileSync(file, 'latin1');
      const found = CDK_TOKEN.exec(text);
      if (!found) {
        return [];
      }
      const place = `${path.join(source, path.relative(staged, file))}:${text.slice(0, found.index).split('\n').length}`;
      return `a file cannot hold a CDK token: write {{NAME}} there, and give the value under replacements [${place}]`;
    });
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
