import * as fs from 'node:fs';
import * as path from 'node:path';

/** The files behind a resource. */
export interface Files {
  /** What is deployed. */
  readonly staged: string;
  /** Where the user keeps them. */
  readonly source: string;
}

/** The file in a place such as `[Service shop/web, base/web.yaml:3]`. */
const FILE_OF_PLACE = /(?<=\[|, )[^,[\]]+?(?=(:\d+)*\])/g;

/** The tool names files within the asset, which the user has never seen. */
export function withSourcePaths(message: string, { staged, source }: Files): string {
  // The function takes the only folder of a zip for its root.
  const top = fs.statSync(staged).isDirectory() ? fs.readdirSync(staged) : [];
  const roots = top.length === 1 ? [...top, ''] : [''];
  const shown = message.replace(FILE_OF_PLACE, (file) => {
    if (file === path.basename(staged)) {
      return source;
    }
    const found = roots.map((root) => path.join(root, file)).find((name) => fs.existsSync(path.join(staged, name)));
    return found ? path.join(source, found) : file;
  });
  return shown === message ? `${message} (in ${source})` : shown;
}
