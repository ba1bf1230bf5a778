import * as path from 'node:path';
import { aws_iam as iam, aws_s3_assets as assets, Names, Stack } from 'aws-cdk-lib';
import { Construct, DependencyGroup } from 'constructs';
import { readStatements } from './grants';

const MAX_POLICY_NAME_LENGTH = 128;

/** IAM's limit for the inline policies of a role together, without white space. */
const MAX_INLINE_CHARACTERS = 10_240;

const attached = new WeakMap<iam.IRole, iam.Policy[]>();

/**
 * A policy in scope's stack, since the role's stack cannot refer to a secret in one that depends on it.
 * It is deleted only after the resources that depend on it.
 */
function attachPolicy(scope: Construct, role: iam.IRole, statements: iam.PolicyStatement[]): iam.Policy {
  // The default name is unique only within a stack, and all stacks share the role.
  const policyName = Names.uniqueId(scope).slice(-MAX_POLICY_NAME_LENGTH);
  const policy = new iam.Policy(scope, 'Policy', { policyName, roles: [role], statements });
  attached.set(role, [...(attached.get(role) ?? []), policy]);
  return policy;
}

/**
 * The right to read an asset, which a stack's bundles share to stay within IAM's limit.
 * IAM takes a while to follow a change, so a grant of one key would race every update and every rollback.
 * Keys are hashes, and the function may not list them.
 */
export function assetPolicy(asset: assets.Asset, role: iam.IRole): Construct {
  const extension = asset.isFile ? path.extname(asset.assetPath) : '.zip';
  const [stack, id] = [Stack.of(asset), `${Names.uniqueId(role)}Assets${extension}`];
  let shared = stack.node.tryFindChild(id);
  if (!shared) {
    const { bucket } = asset;
    shared = new Construct(stack, id);
    attachPolicy(
      shared,
      role,
      readStatements('s3:GetObject', bucket.arnForObjects(`*${extension}`), bucket.encryptionKey),
    );
  }
  return shared;
}

/** To the policies of resources it is the role. Its own rights go into a policy in its scope. */
export class ScopedPrincipal extends iam.PrincipalBase {
  public readonly policyFragment: iam.PrincipalPolicyFragment;
  public readonly principalAccount: string | undefined;
  /** The policy, once it has a statement: CDK refuses an empty one. */
  public readonly granted = new DependencyGroup();
  private policy?: iam.Policy;

  constructor(
    private readonly scope: Construct,
    private readonly role: iam.IRole,
  ) {
    super();
    this.policyFragment = role.policyFragment;
    this.principalAccount = role.principalAccount;
  }

  public addToPrincipalPolicy(statement: iam.PolicyStatement): iam.AddToPrincipalPolicyResult {
    if (!this.policy) {
      this.policy = attachPolicy(this.scope, this.role, []);
      this.granted.add(this.policy);
    }
    this.policy.addStatements(statement);
    return { statementAdded: true, policyDependable: this.policy };
  }

  public dedupeString(): undefined {
    return undefined;
  }
}

/** Finds a role whose inline policies IAM would refuse. It resolves references, so it is for validation. */
export function checkPolicySize(role: iam.IRole, own: iam.PolicyDocument[]): string[] {
  const policies = new Set([
    ...role.node.findAll().filter((node) => node instanceof iam.Policy),
    ...(attached.get(role) ?? []),
  ]);
  const documents: unknown[] = [
    ...own.map((document): unknown => Stack.of(role).resolve(document)),
    ...[...policies].map((policy): unknown => Stack.of(policy).resolve(policy.document)),
  ];
  const size = documents.map((document) => JSON.stringify(document, asDeployed) ?? '').join('').length;
  if (size <= MAX_INLINE_CHARACTERS) {
    return [];
  }
  return [
    `the policies of the function's role come to about ${size.toLocaleString('en')} characters, and IAM takes ` +
      `${MAX_INLINE_CHARACTERS.toLocaleString('en')}: give the new bundles to a second Eksapply`,
  ];
}

const EXAMPLES: Record<string, string | undefined> = {
  'AWS::Partition': 'aws',
  'AWS::Region': 'ap-southeast-2',
  'AWS::AccountId': '111122223333',
};
const [LONG_ARN, LONG_NAME] = ['a'.repeat(100), 'n'.repeat(40)];

/** Puts text of the likely length in place of what only CloudFormation knows. */
function asDeployed(_key: string, value: unknown): unknown {
  return textOf(value, LONG_ARN) ?? value;
}

function textOf(value: unknown, unknown: string): string | undefined {
  const [name, argument] = (typeof value === 'object' && Object.entries(value ?? {})[0]) || [];
  switch (name) {
    case 'Fn::Join': {
      const [separator, parts] = argument as [string, unknown];
      // What comes first is an ARN, and what follows is a name within one.
      return Array.isArray(parts)
        ? parts.map((part, at) => textOf(part, at === 0 ? unknown : LONG_NAME) ?? String(part)).join(separator)
        : unknown;
    }
    case 'Ref':
      return EXAMPLES[String(argument)] ?? unknown;
    default:
      return name?.startsWith('Fn::') ? unknown : undefined;
  }
}
