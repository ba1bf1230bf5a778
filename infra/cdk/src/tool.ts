import * as fs from 'node:fs';
import * as path from 'node:path';

/** The package with the tool for this system. It is no dependency: npm would ask a registry for a name that is not ours. */
const TOOL_PACKAGE = `eksapply-tool-${process.platform}-${process.arch}`;

const PROGRAM = process.platform === 'win32' ? 'eksapply.exe' : 'eksapply';

/** What to do where `toolPath` finds nothing. */
export function toolAdvice(): string {
  return (
    `run \`npm install --save-optional ./${TOOL_PACKAGE}-${versionOf(path.join(__dirname, '..'))}.tgz\` with that ` +
    'file of the release, or set EKSAPPLY_TOOL to the eksapply program'
  );
}

/** The `eksapply` program for this system, if there is one. `eksapply-helm` lies beside it. */
export function toolPath(): string | undefined {
  const chosen = process.env.EKSAPPLY_TOOL;
  if (chosen) {
    if (!fs.statSync(chosen, { throwIfNoEntry: false })?.isFile()) {
      throw new Error(`EKSAPPLY_TOOL is ${chosen}, which is no file: name the eksapply program, or unset it`);
    }
    return path.resolve(chosen);
  }
  const ofCheckout = path.join(__dirname, '..', 'tool', PROGRAM);
  return fs.existsSync(ofCheckout) ? ofCheckout : installedTool();
}

function installedTool(): string | undefined {
  let program: string;
  try {
    program = require.resolve(`${TOOL_PACKAGE}/${PROGRAM}`);
  } catch {
    return undefined;
  }
  // Another version would pass what the function refuses, or refuse what it takes.
  const version = versionOf(path.dirname(program));
  if (version !== versionOf(path.join(__dirname, '..'))) {
    throw new Error(`${TOOL_PACKAGE} is of version ${version}, unlike eksapply-cdk: ${toolAdvice()}`);
  }
  return program;
}

function versionOf(folder: string): string {
  return (JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8')) as { version: string }).version;
}
