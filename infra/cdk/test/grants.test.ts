import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  aws_ec2 as ec2,
  aws_eks as eks,
  aws_kms as kms,
  aws_s3 as s3,
  aws_secretsmanager as secretsmanager,
  Stack,
  Stage,
} from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { Bundle, Eksapply, SecretReplacement } from 'eksapply-cdk';
import { configMap, folder, grantedActions, newApp, only, Resource, templates } from './rig';

const path = folder({ 'web.yaml': JSON.stringify(configMap) });

/** In a VPC, where the role's own policy is largest. */
function newApplier(): Eksapply {
  const stack = new Stack(newApp(), 'Main');
  const attributes = { clusterName: 'main', clusterSecurityGroupId: 'sg-0123abcd' };
  const cluster = eks.Cluster.fromClusterAttributes(stack, 'Cluster', attributes);
  return new Eksapply(stack, 'Applier', { cluster, vpc: new ec2.Vpc(stack, 'Vpc') });
}

function addBundles(applier: Eksapply, stack: Stack, count: number): void {
  for (let i = 0; i < count; i++) {
    const secret = new secretsmanager.Secret(stack, `Secret${i}`);
    new Bundle(stack, `Web${i}`, { applier, path, secrets: { KEY: SecretReplacement.fromSecretsManager(secret) } });
  }
}

function policiesBehind(template: Template, bundle: string): Resource[] {
  const policies = template.findResources('AWS::IAM::Policy') as Record<string, Resource>;
  return only(template, 'Custom::KubernetesManifest', bundle).DependsOn!.flatMap((id) => policies[id] ?? []);
}

test('what is in the stack of a bundle can grant to it', () => {
  const applier = newApplier();
  const team = new Stack(applier.node.root, 'Team');
  const bundle = new Bundle(team, 'Web', { applier, path });
  const encryptionKey = new kms.Key(team, 'Key');
  new s3.Bucket(team, 'Charts', { encryptionKey }).grantRead(bundle);
  new secretsmanager.Secret(team, 'Secret', { encryptionKey }).grantRead(bundle);

  const template = Template.fromStack(team); // fails on a cycle
  assert.match(JSON.stringify(policiesBehind(template, 'Web')), /s3:List.*kms:Decrypt.*GetSecretValue/);
  assert.match(JSON.stringify(only(template, 'AWS::KMS::Key')), /ImportValue[^}]*ApplierRole/);
  assert.doesNotMatch(String(grantedActions(Template.fromStack(Stack.of(applier)))), /s3:|kms:|secretsmanager:/);
});

test("40 bundles with a secret each fit IAM's limit", () => {
  const applier = newApplier();
  addBundles(applier, Stack.of(applier), 40);
  const documents = [...templates(Stage.of(applier)!).values()]
    .flatMap((template) => Object.values(template.Resources))
    .flatMap(({ Properties }) => (Properties.Policies ?? [Properties]) as Resource['Properties'][])
    .flatMap((policy) => policy.PolicyDocument ?? []);
  // As long as the ARN of a secret that CloudFormation names, in the region with the longest name.
  const arn = 'arn:aws:secretsmanager:ap-southeast-2:111122223333:secret:Secret39ABCDEF01-0123456789ab-AbCdEf';
  const filled = JSON.stringify(documents, (key, value) =>
    key === 'Resource' && typeof value === 'object'
      ? Array.isArray(value)
        ? value.map(() => arn)
        : arn
      : (value as unknown),
  );
  assert.equal(filled.match(/GetSecretValue/g)?.length, 40);
  assert(filled.length < 10_240, `${filled.length} characters`);
});

test('more than fit, in any number of stacks, fail at synthesis', () => {
  const applier = newApplier();
  for (const name of ['Red', 'Blue']) {
    addBundles(applier, new Stack(applier.node.root, name), 30);
  }
  assert.throws(() => Template.fromStack(Stack.of(applier)), /Main\/Applier.*10,240.*second Eksapply/);
});

// CloudFormation updates what stays before it deletes what has left.
test('the policies of a bundle that leaves stay as they were, or leave after it', () => {
  const [before, after] = [2, 1].map((count) => {
    const applier = newApplier();
    addBundles(applier, Stack.of(applier), count);
    applier.addBundle(`Other${count}`, { path: `${path}/web.yaml` });
    return Template.fromStack(Stack.of(applier));
  }) as [Template, Template];
  assert.match(JSON.stringify(policiesBehind(before, 'Web1')), /(?=.*s3:GetObject.*\*\.zip)(?=.*"Secret1)/);
  const policies = before.findResources('AWS::IAM::Policy');
  for (const [id, policy] of Object.entries(after.findResources('AWS::IAM::Policy'))) {
    assert.deepEqual(policy, policies[id]);
  }
});
