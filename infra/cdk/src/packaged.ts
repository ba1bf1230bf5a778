import * as fs from 'node:fs';
import * as path from 'node:path';
import { aws_lambda as lambda, aws_s3_assets as assets, Lazy } from 'aws-cdk-lib';
import { Construct } from 'constructs';

export const PROGRAM = { runtime: lambda.Runtime.PROVIDED_AL2023, handler: 'bootstrap' };

const ARCHITECTURES = [lambda.Architecture.X86_64, lambda.Architecture.ARM_64];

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
  const code = new PackagedCode(() => created.node.defaultChild as lambda.CfnFunction);
  const created: lambda.Function = new lambda.Function(scope, id, { ...options, ...PROGRAM, code });
  return created;
}

/** The programs for a function, chosen as the template is written: until then an aspect may change the architecture. */
export class PackagedCode extends lambda.Code {
  constructor(private readonly runner: () => lambda.CfnFunction) {
    super();
  }

  public bind(scope: Construct): lambda.CodeConfig {
    const asset = () => {
      const architecture = architectureOf(this.runner());
      const id = `Code-${architecture.name}`;
      const existing = scope.node.tryFindChild(id) as assets.Asset | undefined;
      return existing ?? new assets.Asset(scope, id, { path: packagedFunction(architecture), deployTime: true });
    };
    return {
      s3Location: {
        bucketName: Lazy.uncachedString({ produce: () => asset().s3BucketName }),
        objectKey: Lazy.uncachedString({ produce: () => asset().s3ObjectKey }),
      },
    };
  }
}

function architectureOf(resource: lambda.CfnFunction): lambda.Architecture {
  const { Architectures } = { Architectures: resource.architectures, ...overridesOf(resource) };
  const names = (resource.stack.resolve(Architectures) ?? ['x86_64']) as unknown[];
  const architecture = ARCHITECTURES.find(({ name }) => name === names[0]);
  if (!architecture) {
    throw new Error(
      `${resource.node.path}: Architectures is ${JSON.stringify(names)}: ` +
        "write ['x86_64'] or ['arm64'], since eksapply's program is chosen at synthesis",
    );
  }
  return architecture;
}

/** CDK has no public way to read what `addPropertyOverride` set. */
export function overridesOf(resource: lambda.CfnFunction): Record<string, unknown> {
  return (resource['rawOverrides'] as { Properties?: Record<string, unknown> }).Properties ?? {};
}
