import * as fs from 'node:fs';
import * as path from 'node:path';
import { aws_lambda as lambda } from 'aws-cdk-lib';

/** The function that this package carries. */
export interface PackagedFunction {
  /** A zip keeps its programs executable, which npm and Windows do not do for loose files. */
  readonly zip: string;
  readonly architecture: lambda.Architecture;
  readonly runtime: lambda.Runtime;
  readonly handler: string;
}

/** A package is built for one architecture, which the name of its zip tells. */
export function packagedFunction(): PackagedFunction {
  const architectures = { amd64: lambda.Architecture.X86_64, arm64: lambda.Architecture.ARM_64 };
  for (const [name, architecture] of Object.entries(architectures)) {
    const zip = path.join(__dirname, '..', 'function', `eksapply-${name}.zip`);
    if (fs.existsSync(zip)) {
      return { zip, architecture, runtime: lambda.Runtime.PROVIDED_AL2023, handler: 'bootstrap' };
    }
  }
  throw new Error('this copy of eksapply-cdk has no function in it: install the tarball that `make cdk` writes');
}
