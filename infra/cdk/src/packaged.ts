import * as fs from 'node:fs';
import * as path from 'node:path';
import { aws_lambda as lambda } from 'aws-cdk-lib';
import { Construct } from 'constructs';

export const PROGRAM = { runtime: lambda.Runtime.PROVIDED_AL2023, handler: 'bootstrap' };

/** The function's zip. That keeps its programs executable, which npm and Windows do not do for loose files. */
export function packagedFunction(architecture: lambda.Architecture): string {
  const name = architecture.name === 'x86_64' ? 'amd64' : architecture.name;
  const zip = path.join(__dirname, '..', 'function', `eksapply-${name}.zip`);
  if (!fs.existsSync(zip)) {
    throw new Error(`this copy of eksapply-cdk has no function for ${architecture.name}: install that of a release`);
  }
  return zip;
}

/** A function that runs eksapply. */
export function newFunction(scope: Construct, id: string, options: lambda.FunctionOptions): lambda.Function {
  const architecture = options.architecture ?? lambda.Architecture.X86_64;
  const code = lambda.Code.fromAsset(packagedFunction(architecture));
  return new lambda.Function(scope, id, { ...options, ...PROGRAM, architecture, code });
}
