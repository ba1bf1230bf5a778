import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import * as path from 'node:path';
import { test } from 'node:test';
import {
  aws_ec2 as ec2,
  aws_ecr as ecr,
  aws_eks_v2 as eks,
  aws_kms as kms,
  aws_s3_assets as assets,
  aws_secretsmanager as secretsmanager,
  aws_ssm as ssm,
  Aws,
  CfnParameter,
  Duration,
  NestedStack,
  SecretValue,
  Stack,
  Stage,
  Token,
} from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { Bundle, BundleOptions, Eksapply, SecretReplacement } from 'eksapply-cdk';
import { folder, grantedActions, newApp, only, statements, warnings } from './rig';

const env = { account: '111122223333', region: 'us-east-1' };
const web = '{apiVersion: v1, kind: Service, metadata: {name: web}}';
const manifests = folder({ 'web.yaml': web });

function newApplier(): Eksapply {
  const app = newApp();
  app.node.setContext('@aws-cdk/core:enablePartitionLiterals', true);
  const stack = new Stack(app, 'Main', { env });
  return new Eksapply(stack, 'Applier', {
    cluster: eks.Cluster.fromClusterAttributes(stack, 'Cluster', { clusterName: 'main' }),
  });
}

function addBundle(options: Partial<BundleOptions>): Bundle {
  return newApplier().addBundle('Web', { path: manifests, ...options });
}

function propertiesOf(bundle: Bundle): Record<string, unknown> {
  return only(Template.fromStack(Stack.of(bundle)), 'Custom::KubernetesManifest').Properties;
}

test('each option becomes its field', () => {
  const applier = newApplier();
  const stack = Stack.of(applier);
  const bundle = applier.addBundle('Web', {
    path: folder({
      'overlays/prod/kustomization.yaml': 'resources: [web.yaml]',
      'overlays/prod/web.yaml': `${web} # {{IMAGE}} {{EMPTY}} example/api:latest`,
    }),
    replacements: {
      IMAGE: `web:${new CfnParameter(stack, 'Tag').valueAsString}`,
      '{{EMPTY}}': '',
      'example/api:latest': 'example/api:2',
    },
    wait: Duration.minutes(5),
    outputs: {
      Host: { kind: 'Service', name: 'web', namespace: 'shop', apiVersion: 'v1', jsonPath: '.spec.clusterIP' },
    },
    namespace: 'shop',
    kustomize: 'overlays/prod',
    postHelm: true,
    adopt: false,
    maxPrune: 0,
    deleteAdopted: true,
    deleteData: true,
    skipDeletionOnStackDelete: true,
    failOnDeleteError: true,
  });

  const { ServiceToken, Url, ...fields } = propertiesOf(bundle);
  assert.deepEqual(ServiceToken, stack.resolve(applier.handler.functionArn));
  assert.match(Url as string, /^s3:\/\/cdk-.*\/[0-9a-f]{64}\.zip$/);
  assert.deepEqual(fields, {
    ServiceTimeout: '960',
    ClusterName: 'main',
    Region: 'us-east-1',
    ImageReplacements: {
      '{{IMAGE}}': { 'Fn::Join': ['', ['web:', { Ref: 'Tag' }]] },
      '{{EMPTY}}': '',
      'example/api:latest': 'example/api:2',
    },
    WaitSeconds: 300,
    Outputs: {
      Host: { Kind: 'Service', Name: 'web', Namespace: 'shop', ApiVersion: 'v1', JsonPath: '.spec.clusterIP' },
    },
    Namespace: 'shop',
    Kustomize: 'overlays/prod',
    PostHelm: true,
    Adopt: false,
    MaxPrune: 0,
    DeleteAdopted: true,
    DeleteData: true,
    SkipDeletionOnStackDelete: true,
    FailOnDeleteError: true,
  });
  assert.match(JSON.stringify(stack.resolve(bundle.output('Host'))), /Fn::GetAtt.*ApplierWeb.*"Host"/);
  assert.throws(() => bundle.output('Port'), /has no output Port/);
  assert.deepEqual(warnings(bundle), []);
});

for (const [minutes, timeout] of [
  [30, '2700'],
  [60, '3600'],
] as const) {
  test(`CloudFormation listens for as long as a wait of ${minutes} minutes`, () => {
    const bundle = addBundle({ wait: Duration.minutes(minutes) });
    assert.equal(propertiesOf(bundle).ServiceTimeout, timeout);
  });
}

test('a timeout and a history are passed on', () => {
  const { ServiceTimeout, History } = propertiesOf(addBundle({ timeout: Duration.minutes(40), history: 0 }));
  assert.deepEqual([ServiceTimeout, History], ['2400', 0]);
});

test('secrets go by reference, and each is granted alone', () => {
  const applier = newApplier();
  const stack = Stack.of(applier);
  const arn = (service: string, resource: string, region = env.region) =>
    `arn:aws:${service}:${region}:${env.account}:${resource}`;
  const [secretKey, parameterKey] = ['a', 'b'].map((id) => kms.Key.fromKeyArn(stack, id, arn('kms', `key/${id}`)));
  const { Secret } = secretsmanager;
  const complete = Secret.fromSecretAttributes(stack, 'Complete', {
    secretCompleteArn: arn('secretsmanager', 'secret:db-Ab12Cd'),
    encryptionKey: secretKey,
  });
  const parameter = ssm.StringParameter.fromSecureStringParameterAttributes(stack, 'Token', {
    parameterName: '/shop/token',
    encryptionKey: parameterKey,
  });
  const bundle = applier.addBundle('Web', {
    path: manifests,
    secrets: {
      A: SecretReplacement.fromSecretsManager(complete, 'password'),
      B: SecretReplacement.fromSecretsManager(Secret.fromSecretNameV2(stack, 'Named', 'api-secret')),
      C: SecretReplacement.fromSecretsManager(
        Secret.fromSecretPartialArn(stack, 'Far', arn('secretsmanager', 'secret:far', 'eu-west-1')),
      ),
      D: SecretReplacement.fromSsmParameter(parameter),
    },
  });

  assert.deepEqual(propertiesOf(bundle).SecretReplacements, {
    '{{A}}': `secretsmanager:${arn('secretsmanager', 'secret:db-Ab12Cd')}#password`,
    '{{B}}': 'secretsmanager:api-secret',
    '{{C}}': `secretsmanager:${arn('secretsmanager', 'secret:far', 'eu-west-1')}`,
    '{{D}}': `ssm:${arn('ssm', 'parameter/shop/token')}`,
  });
  const template = Template.fromStack(stack);
  const granted = (action: string) => statements(template).filter((statement) => statement.Action === action);
  const resources = (action: string) => granted(action).flatMap((statement) => statement.Resource);
  assert.deepEqual(resources('secretsmanager:GetSecretValue'), [
    arn('secretsmanager', 'secret:db-Ab12Cd'),
    arn('secretsmanager', 'secret:api-secret-??????'),
    arn('secretsmanager', 'secret:far-??????', 'eu-west-1'),
  ]);
  assert.deepEqual(resources('ssm:GetParameter'), [arn('ssm', 'parameter/shop/token')]);
  assert.deepEqual(resources('kms:Decrypt'), [arn('kms', 'key/a'), arn('kms', 'key/b')]);
  assert.deepEqual(granted('kms:Decrypt')[0]?.Condition, { Null: { 'kms:ViaService': 'false' } });
  assert.match(String(only(template, 'Custom::KubernetesManifest').DependsOn), /ApplierWebPolicy/);
});

test('the rights are those that template.yaml gives, and no others', () => {
  const stack = new Stack(newApp(), 'Main', { env });
  const cluster = eks.Cluster.fromClusterAttributes(stack, 'Cluster', {
    clusterName: 'main',
    clusterSecurityGroupId: 'sg-0123abcd',
  });
  const encryptionKey = new kms.Key(stack, 'Key');
  new Eksapply(stack, 'Applier', { cluster, vpc: new ec2.Vpc(stack, 'Vpc') }).addBundle('Web', {
    path: manifests,
    chartRepositories: [new ecr.Repository(stack, 'Charts')],
    secrets: {
      A: SecretReplacement.fromSecretsManager(new secretsmanager.Secret(stack, 'Secret', { encryptionKey })),
      B: SecretReplacement.fromSsmParameter(new ssm.StringParameter(stack, 'Parameter', { stringValue: 'a' })),
    },
  });

  const sam = fs.readFileSync(path.join(__dirname, '../../../../template.yaml'), 'utf8');
  const ofTheFunction = sam.slice(sam.indexOf('\n  FunctionRole:'), sam.indexOf('\n  TenantFunction:'));
  const forOtherUses = /^(sts:|ecr-public:|ssm:PutParameter|s3:GetObjectVersion)/;
  const actions = [...new Set(ofTheFunction.match(/(?<=[ "])(?!lambda:Source|kms:Via)[a-z][a-z0-9-]+:([A-Z]\w+|\*)/g))];
  assert.deepEqual(
    grantedActions(Template.fromStack(stack)),
    actions.filter((action) => !forOtherUses.test(action)).toSorted(),
  );
});

const elsewhere: Record<string, (home: Stack) => Stack> = {
  another: (home) => new Stack(Stage.of(home), 'Team', { env }),
  'a nested': (home) => new NestedStack(home, 'Team'),
};

for (const [name, newStack] of Object.entries(elsewhere)) {
  test(`a bundle in ${name} stack takes its grants along`, () => {
    const applier = newApplier();
    const team = newStack(Stack.of(applier));
    const secrets = { PASSWORD: SecretReplacement.fromSecretsManager(new secretsmanager.Secret(team, 'Password')) };
    new Bundle(team, 'Web', { applier, path: manifests, secrets });
    assert.deepEqual(grantedActions(Template.fromStack(team)), ['s3:GetObject', 'secretsmanager:GetSecretValue']);
    assert(!grantedActions(Template.fromStack(Stack.of(applier))).includes('secretsmanager:GetSecretValue'));
  });
}

test("bundles of one id in two stacks do not overwrite each other's policy", () => {
  const applier = newApplier();
  const stacks = ['Red', 'Blue'].map((name) => new Stack(Stage.of(applier), name, { env }));
  for (const stack of stacks) {
    new Bundle(stack, 'Web', { applier, path: manifests });
  }
  const [red, blue] = stacks.map((stack) => only(Template.fromStack(stack), 'AWS::IAM::Policy').Properties.PolicyName);
  assert.notEqual(red, blue);
});

function uploaded(source: string): string[] {
  const bundle = addBundle({ path: source });
  const staged = path.join(Stage.of(bundle)!.outdir, (bundle.node.findChild('Asset') as assets.Asset).assetPath);
  const entries = fs.readdirSync(staged, { recursive: true, encoding: 'utf8' });
  return entries.filter((entry) => fs.lstatSync(path.join(staged, entry)).isFile()).toSorted();
}

test('the asset has the files behind links', () => {
  const source = folder({ 'web.yaml': '' });
  fs.symlinkSync(folder({ 'shared.yaml': '' }), path.join(source, 'linked'));
  fs.symlinkSync('web.yaml', path.join(source, 'alias.yaml'));
  assert.deepEqual(uploaded(source), ['alias.yaml', 'linked/shared.yaml', 'web.yaml']);
});

test('the asset has only the dot-files of charts and kustomizations', () => {
  const read = {
    'base/.config/app.ini': '',
    'base/.settings': '',
    'base/kustomization.yaml':
      'configMapGenerator: [{envs: [.settings], files: [a=./.config/app.ini, b.env]}] # not .env',
    'charts/[web]/.helmignore': '',
    'charts/[web]/Chart.yaml': '',
    'charts/[web]/files/.bashrc': '',
  };
  const unread = {
    '.env': '',
    '.git/config': '',
    'base/.env': '',
    'charts/.cache/index.yaml': '',
    'charts/[web]/.git/config': '',
  };
  assert.deepEqual(uploaded(folder({ ...read, ...unread })), Object.keys(read));
});

test('the asset has the lock and its vendored charts', () => {
  const files = { 'applier.lock': '', 'vendor/web-1.0.0.tgz': '', 'web.yaml': '' };
  assert.deepEqual(uploaded(folder(files)), Object.keys(files));
});

test('a link that dangles fails, since its objects would be pruned', () => {
  const source = folder({ 'web.yaml': '' });
  fs.symlinkSync('gone.yaml', path.join(source, 'api.yaml'));
  assert.throws(() => addBundle({ path: source }), /api\.yaml|gone\.yaml/);
});

test('a single file keeps its extension, in the grant too', () => {
  const bundle = addBundle({ path: path.join(manifests, 'web.yaml') });
  assert.match(propertiesOf(bundle).Url as string, /\.yaml$/);
  assert.match(JSON.stringify(statements(Template.fromStack(Stack.of(bundle)))), /s3:GetObject.*\/\*\.yaml"/);
});

test('files of the other phase get a warning until a phase is chosen', () => {
  const source = folder({ 'web.yaml': '', 'routes/post-helm-route.yaml': '' });
  assert.deepEqual(warnings(addBundle({ path: source })), ['eksapply:postHelmFiles']);
  assert.deepEqual(warnings(addBundle({ path: source, postHelm: false })), []);
});

test('a bundle must be in the account and region of its function', () => {
  for (const other of [{ region: 'eu-west-1' }, { account: '444455556666' }]) {
    const applier = newApplier();
    const far = new Stack(Stage.of(applier), 'Far', { env: { ...env, ...other }, crossRegionReferences: true });
    assert.throws(() => new Bundle(far, 'Web', { applier, path: manifests }), /Far\/Web: .*another account or region/);
  }
});

for (const [kind, token] of Object.entries({
  text: Aws.REGION,
  list: Aws.NOTIFICATION_ARNS[0],
  number: Token.asNumber(Aws.REGION),
})) {
  test(`a CDK token for a ${kind} in a file fails with file and line`, () => {
    const text = `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {a: "${token}"}`;
    const source = folder({ 'web/a.yaml': text, 'README.md': text, '.notes': text });
    const file = path.join(source, 'web', 'a.yaml');
    for (const given of [source, file]) {
      assert.throws(
        () => propertiesOf(addBundle({ path: given })),
        ({ message }: Error) => message.includes(`${file}:4`) && message.match(/CDK token/g)?.length === 1,
      );
    }
  });
}

const mistakes: [RegExp, Partial<BundleOptions>][] = [
  [/path is empty/, { path: '' }],
  [/the bundle .* has no files/, { path: folder({ '.keep': '' }) }],
  [/cannot read the bundle: .*missing/, { path: 'missing' }],
  [/an hour at most/, { wait: Duration.minutes(61) }],
  [/timeout is 5 minutes, less than the wait of 10/, { wait: Duration.minutes(10), timeout: Duration.minutes(5) }],
  [/replacements has no value for CACHE/, { replacements: { CACHE: undefined as unknown as string } }],
  [/the key env of replacements .* write ENV/, { replacements: { env: 'prod' } }],
  [/replacements has \{\{IMAGE\}\} twice/, { replacements: { IMAGE: 'a', '{{IMAGE}}': 'b' } }],
  [
    /\{\{URL\}\} is a secret: give it under secrets/,
    { replacements: { URL: `db://${SecretValue.secretsManager('db').unsafeUnwrap()}` } },
  ],
];

for (const [advice, options] of mistakes) {
  test(`a mistake gets the advice ${advice.source}`, () => {
    assert.throws(() => propertiesOf(addBundle(options)), advice);
  });
}
