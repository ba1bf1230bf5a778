import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import * as path from 'node:path';
import { Token } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { Files, withSourcePaths } from './files';
import { toolAdvice, toolPath } from './tool';

/** What decides which charts a bundle asks for. */
export interface Choices {
  readonly kustomize?: string;
  readonly replacements: Map<string, string>;
  /** Their references. */
  readonly secrets: Map<string, string>;
}

const LOCK = 'applier.lock';

/** Stores the charts of a bundle's copy in its vendor/. It writes a file beside that folder. */
export function vendorCharts(scope: Construct, files: Files, choices: Choices): void {
  const copy = files.staged;
  const fail = (reason: string) => new Error(`${scope.node.path}: cannot vendor the charts: ${reason}`);
  const tool = toolPath();
  if (!tool) {
    throw fail(`that needs the tool: ${toolAdvice()}`);
  }
  const values = path.join(copy, '..', 'values.json');
  fs.writeFileSync(values, JSON.stringify(Object.fromEntries(known(choices.replacements))));
  const overlay = choices.kustomize && !Token.isUnresolved(choices.kustomize) ? ['--kustomize', choices.kustomize] : [];
  const lock = (...more: string[]) =>
    spawnSync(tool, ['lock', '--vendor', '--filename', copy, '--values', values, ...overlay, ...more], {
      encoding: 'utf8',
      maxBuffer: Infinity,
    });

  const locked = entriesOf(copy);
  let run = lock();
  // Only a repository's password can need a secret, so they are not read without cause.
  const secrets = known(choices.secrets).map(([token, reference]) => `--secret=${token}=${reference}`);
  if (run.status !== 0 && secrets.length > 0 && run.stderr?.includes(UNFILLED)) {
    run = lock(...secrets);
  }
  if (run.status !== 0) {
    const advice = run.stderr?.includes(UNFILLED)
      ? '\nHere that is replacements or secrets, with no CDK token in it.'
      : '';
    throw fail((run.error?.message ?? withSourcePaths(run.stderr.trim(), files)) + advice);
  }
  if (locked && entriesOf(copy)!.some((entry) => !locked.includes(entry))) {
    throw fail(`${LOCK} is out of date: run \`npx eksapply lock\` on the bundle\n${run.stdout.trim()}`);
  }
}

const UNFILLED = 'a token without a value';

function known(values: Map<string, string>): [string, string][] {
  return [...values].filter(([, value]) => !Token.isUnresolved(value));
}

/** The digests of the charts, if there is a lock. */
function entriesOf(bundle: string): string[] | undefined {
  const file = path.join(bundle, LOCK);
  return fs.existsSync(file) ? (fs.readFileSync(file, 'utf8').match(/\b[0-9a-f]{64}\b/g) ?? []) : undefined;
}
