import * as fs from 'node:fs';
import * as path from 'node:path';

/** The `eksapply` program for this system, if there is one. `eksapply-helm` lies beside it. */
export function toolPath(): string | undefined {
  const chosen = process.env.EKSAPPLY_TOOL;
  if (chosen) {
    if (!fs.statSync(chosen, { throwIfNoEntry: false })?.isFile()) {
      throw new Error(`EKSAPPLY_TOOL is ${chosen}, which is no file: name the eksapply program, or unset it`);
    }
    return path.resolve(chosen);
  }
  const program = path.join(__dirname, '..', 'tool', process.platform === 'win32' ? 'eksapply.exe' : 'eksapply');
  return fs.existsSync(program) ? program : undefined;
}
