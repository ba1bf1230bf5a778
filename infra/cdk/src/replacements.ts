import { Stack } from 'aws-cdk-lib';
import { Construct } from 'constructs';

const BARE_WORD = /^\w+$/;
const SECRET_REFERENCE = /\{\{resolve:(secretsmanager|ssm-secure):/;

/** Keys values by what stands in the manifests: as in the terminal tool, NAME is short for {{NAME}}. */
export function byToken<T>(scope: Construct, option: string, values: Record<string, T> = {}): Map<string, T> {
  const result = new Map<string, T>();
  for (const [key, value] of Object.entries(values)) {
    const token = BARE_WORD.test(key) ? `{{${key.toUpperCase()}}}` : key;
    if (BARE_WORD.test(key) && key !== key.toUpperCase()) {
      throw new Error(
        `${scope.node.path}: the key ${key} of ${option} would be replaced wherever its letters occur: ` +
          `write ${key.toUpperCase()}, for the token ${token}`,
      );
    }
    if (value === undefined || value === null) {
      // CDK would leave the key out, which closes its gate and deletes the objects behind it.
      throw new Error(
        `${scope.node.path}: ${option} has no value for ${key}: give one, or remove the key to close its gate`,
      );
    }
    if (result.has(token)) {
      throw new Error(`${scope.node.path}: ${option} has ${token} twice, with and without its braces`);
    }
    result.set(token, value);
  }
  return result;
}

/** Finds the plain replacements that would put a secret into the event. Tokens resolve only at synthesis. */
export function checkNoSecrets(scope: Construct, replacements: Map<string, string>): string[] {
  return [...replacements]
    .filter(([, value]) => SECRET_REFERENCE.test(JSON.stringify(Stack.of(scope).resolve(value) ?? '')))
    .map(([token]) => `the replacement ${token} is a secret: give it under secrets, as a SecretReplacement`);
}
