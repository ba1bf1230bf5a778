import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import {
  App,
  aws_cloudwatch_actions as actions,
  aws_eks as eks,
  aws_lambda as lambda,
  aws_sns as sns,
  custom_resources as cr,
  CustomResource,
  Duration,
  NestedStack,
  Stack,
  Stage,
} from 'aws-cdk-lib';
import { Match, Template } from 'aws-cdk-lib/assertions';
import { Construct } from 'constructs';
import { Eksapply } from 'eksapply-cdk';
import {
  clusterV1,
  clusterV2,
  configMap,
  kubectlHandlers,
  layer,
  newApp,
  only,
  Resource,
  templates,
  warnings,
} from './rig';

const kubectlRoleArn = 'arn:aws:iam::111122223333:role/kubectl';
const webChart = { chart: 'web', repository: 'https://charts.example.com' };

function imported(scope: Construct): eks.ICluster {
  return eks.Cluster.fromClusterAttributes(scope, 'Cluster', {
    clusterName: 'main',
    kubectlRoleArn,
    kubectlLayer: layer(scope),
  });
}

function variables(handler: Resource | undefined): Record<string, string> {
  assert(handler);
  return (handler.Properties.Environment as { Variables: Record<string, string> }).Variables;
}

const apps: Record<string, (app: App) => void> = {
  'aws-eks': (app) => clusterV1(new Stack(app, 'Main')).addManifest('Settings', configMap),
  'aws-eks with Fargate': (app) => {
    const stack = new Stack(app, 'Main');
    new eks.FargateCluster(stack, 'Cluster', { version: eks.KubernetesVersion.V1_34, kubectlLayer: layer(stack) });
  },
  'aws-eks-v2': (app) => clusterV2(new Stack(app, 'Main')).addHelmChart('Web', webChart),
  'an import in a nested stack': (app) =>
    imported(new NestedStack(new Stack(app, 'Main'), 'Inner')).addManifest('Settings', configMap),
  'a resource in another stack': (app) => {
    const cluster = clusterV1(new Stack(app, 'Main'));
    new eks.KubernetesManifest(new Stack(app, 'Other'), 'Settings', { cluster, manifest: [configMap] });
  },
  'a layer in another stack': (app) => {
    const kubectlLayer = layer(new Stack(app, 'Layers'));
    clusterV2(new Stack(app, 'Main'), { kubectlProviderOptions: { kubectlLayer } });
  },
  'a stage': (app) => imported(new Stack(new Stage(app, 'Prod'), 'Main')).addManifest('Settings', configMap),
};

for (const [name, define] of Object.entries(apps)) {
  test(`only the handler changes in ${name}`, () => {
    const [plain, swapped] = [newApp(), newApp()];
    define(plain);
    define(swapped);
    Eksapply.replaceKubectl(swapped);

    const [before, after] = [templates(plain), templates(swapped)];
    assert.deepEqual([...after.keys()], [...before.keys()]);
    const changed: string[] = [];
    for (const [file, { Resources, ...rest }] of after) {
      const { Resources: old, ...oldRest } = before.get(file)!;
      assert.deepEqual(rest, oldRest);
      const added = Object.keys(Resources).filter((id) => !old[id]);
      changed.push(...added.map((id) => Resources[id]!.Type));
      for (const id of Object.keys(old)) {
        const { Type, Properties, DependsOn } = Resources[id]!;
        assert.deepEqual(
          DependsOn?.filter((other) => !added.includes(other)),
          old[id]!.DependsOn,
        );
        const keys = Object.keys({ ...Properties, ...old[id]!.Properties });
        changed.push(
          ...keys
            .filter((key) => !isDeepStrictEqual(Properties[key], old[id]!.Properties[key]))
            .map((key) => `${Type} ${key}`),
        );
      }
    }
    // A nested stack's URL holds the hash of its template.
    assert.deepEqual(changed.filter((change) => change !== 'AWS::CloudFormation::Stack TemplateURL').toSorted(), [
      ...['Environment', 'Handler', 'Layers', 'Runtime'].map((key) => `AWS::Lambda::Function ${key}`),
      'AWS::Lambda::LayerVersion',
    ]);

    const { Runtime, Layers } = kubectlHandlers(swapped)[0]!.Properties;
    assert.equal(Runtime, 'provided.al2023');
    assert.match(JSON.stringify(Layers), /^\[\{"Ref":"\w*EksapplyLayer\w+"\}\]$/);
    assert.deepEqual(warnings(swapped), []);
  });
}

test("the line may come first, and the user's variables stay", () => {
  const app = newApp();
  Eksapply.replaceKubectl(app);
  clusterV1(new Stack(app, 'Main'), { kubectlEnvironment: { HTTPS_PROXY: 'http://proxy.example' } });
  assert.deepEqual(variables(kubectlHandlers(app)[0]), {
    AWS_STS_REGIONAL_ENDPOINTS: 'regional',
    HTTPS_PROXY: 'http://proxy.example',
    RESPONSE_MODE: 'provider',
  });
});

for (const [outer, inner, want] of [
  [true, undefined, 'true'],
  [true, false, undefined],
  [false, true, 'true'],
] as const) {
  test(`deleteData is ${outer} on the app and ${inner} on the stack`, () => {
    const app = newApp();
    const stack = new Stack(app, 'Main');
    imported(stack).addManifest('Settings', configMap);
    Eksapply.replaceKubectl(stack, { deleteData: inner });
    Eksapply.replaceKubectl(app, { deleteData: outer });
    assert.equal(variables(kubectlHandlers(app)[0]).EKSAPPLY_DELETE_DATA, want);
  });
}

test('recordNamespace reaches the handler, if it can be a namespace', () => {
  const app = newApp();
  const stack = new Stack(app, 'Main');
  imported(stack).addManifest('Settings', configMap);
  for (const recordNamespace of ['', 'Team', 'team-', 'a.b', 'a'.repeat(64), 'team\n']) {
    assert.throws(() => Eksapply.replaceKubectl(app, { recordNamespace }), /recordNamespace is .* lowercase letters/);
  }
  Eksapply.replaceKubectl(app, { recordNamespace: 'team-1' });
  Eksapply.replaceKubectl(stack, { deleteData: true });
  assert.equal(variables(kubectlHandlers(app)[0]).EKSAPPLY_RECORD_NAMESPACE, 'team-1');
});

const driftCheck = Duration.hours(1);

for (const [name, define] of Object.entries(apps).filter(([, app]) => app !== apps['a layer in another stack'])) {
  test(`driftCheck adds a schedule and an alarm beside the handler, and no export, in ${name}`, () => {
    const [plain, watched] = [newApp(), newApp()];
    define(plain);
    define(watched);
    Eksapply.replaceKubectl(watched, { driftCheck });

    const before = templates(plain);
    const found: string[] = [];
    for (const [file, content] of templates(watched)) {
      assert.deepEqual(content.Outputs, before.get(file)!.Outputs);
      const template = Template.fromJSON(content); // fails on a cycle
      if (JSON.stringify(content).includes('provided.al2023')) {
        template.resourceCountIs('AWS::CloudWatch::Alarm', 1);
        template.hasResourceProperties('AWS::Lambda::Permission', { Principal: 'events.amazonaws.com' });
        found.push(JSON.stringify(only(template, 'AWS::Events::Rule').Properties.Targets));
      }
    }
    assert.equal(found.length, 1);
    assert.match(found[0]!, /check_drift.*ClusterName/);
    assert.equal(found[0]!.includes('RoleArn'), name !== 'aws-eks-v2');
  });
}

test('a drift check names the cluster and the role of the resources, and its alarm has the actions', () => {
  const app = newApp();
  const stack = new Stack(app, 'Main');
  const cluster = imported(stack);
  cluster.addManifest('Settings', configMap);
  cluster.addHelmChart('Web', webChart);
  const topicArn = 'arn:aws:sns:us-east-1:111122223333:alarms';
  const driftAlarmActions = [new actions.SnsAction(sns.Topic.fromTopicArn(stack, 'Topic', topicArn))];
  Eksapply.replaceKubectl(app, { driftCheck, driftAlarmActions });

  const template = Template.fromStack(stack.node.children.find((node) => node instanceof NestedStack)!);
  const event = { Action: 'check_drift', ClusterName: 'main', RoleArn: kubectlRoleArn };
  template.hasResourceProperties('AWS::Events::Rule', {
    ScheduleExpression: 'rate(1 hour)',
    Targets: [Match.objectLike({ Input: JSON.stringify(event) })],
  });
  template.hasResourceProperties('AWS::CloudWatch::Alarm', { AlarmActions: [topicArn] });
});

test('an aspect that updates Python runtimes does not break the function', () => {
  const app = newApp();
  Eksapply.replaceKubectl(app);
  cr.CustomResourceConfig.of(app).addLambdaRuntime(lambda.Runtime.PYTHON_3_14);
  imported(new Stack(app, 'Main')).addManifest('Settings', configMap);
  assert.equal(kubectlHandlers(app)[0]?.Properties.Runtime, 'provided.al2023');
});

test('a stage that the line cannot reach fails with advice that works', () => {
  const define = (follow: boolean) => {
    const app = newApp();
    Eksapply.replaceKubectl(app);
    const stage = new Stage(app, 'Prod');
    if (follow) {
      Eksapply.replaceKubectl(stage);
    }
    imported(new Stack(stage, 'Main')).addManifest('Settings', configMap);
    return app;
  };
  assert.throws(() => define(false).synth(), /stage Prod .* call Eksapply.replaceKubectl\(this\) in its constructor/);
  assert.equal(kubectlHandlers(define(true))[0]?.Properties.Runtime, 'provided.al2023');
});

test('a provider that is imported or out of scope stays, with a warning', () => {
  const app = newApp();
  const [cluster, other] = [clusterV1(new Stack(app, 'Main')), new Stack(app, 'Other')];
  new eks.KubernetesManifest(other, 'Outside', { cluster, manifest: [configMap] });
  const kubectlProvider = eks.KubectlProvider.fromKubectlProviderAttributes(other, 'Provider', {
    functionArn: 'arn:aws:lambda:us-east-1:111122223333:function:kubectl',
    kubectlRoleArn,
    handlerRole: cluster.kubectlLambdaRole!,
  });
  eks.Cluster.fromClusterAttributes(other, 'Cluster', { clusterName: 'main', kubectlProvider }).addManifest(
    'Imported',
    configMap,
  );
  Eksapply.replaceKubectl(other);

  assert.match(String(kubectlHandlers(app)[0]?.Properties.Runtime), /^python/);
  assert.deepEqual(warnings(app), ['eksapply:providerOutOfScope', 'eksapply:providerOutOfScope']);
});

function nodeFunction(scope: Construct): lambda.Function {
  return new lambda.Function(scope, 'Rewritten', {
    runtime: lambda.Runtime.NODEJS_LATEST,
    handler: 'index.handler',
    code: lambda.Code.fromInline('//'),
  });
}

/** What another version of CDK might do, and how the error names it. */
const otherVersions: Record<string, [RegExp, (stack: Stack, provider: eks.KubectlProvider) => void]> = {
  'a handler that is not the Python one': [
    /does not recognise the kubectl provider Main\//,
    (_, provider) => Object.assign(provider.node.findChild('Provider'), { onEventHandler: nodeFunction(provider) }),
  ],
  'a second handler': [
    /does not recognise the kubectl provider Main\//,
    (_, provider) => Object.assign(provider.node.findChild('Provider'), { isCompleteHandler: nodeFunction(provider) }),
  ],
  'a provider of another class': [
    /does not recognise the kubectl provider around Main\/Rewritten/,
    (stack) =>
      new CustomResource(stack, 'New', {
        resourceType: 'Custom::AWSCDK-EKS-HelmChart',
        serviceToken: nodeFunction(stack).functionArn,
      }),
  ],
  'a fifth type': [
    /does not serve the type Custom::AWSCDK-EKS-Kustomization of Main\/New/,
    (stack, { serviceToken }) =>
      new CustomResource(stack, 'New', { resourceType: 'Custom::AWSCDK-EKS-Kustomization', serviceToken }),
  ],
  'a new property': [
    /does not know the property ForceUpgrade of Main\/New/,
    (stack, { serviceToken }) =>
      new CustomResource(stack, 'New', {
        resourceType: 'Custom::AWSCDK-EKS-HelmChart',
        serviceToken,
        properties: { ForceUpgrade: true },
      }),
  ],
};

for (const [name, [cause, change]] of Object.entries(otherVersions)) {
  test(`${name} fails at synth, with advice`, () => {
    const app = newApp();
    const stack = new Stack(app, 'Main');
    change(stack, new eks.KubectlProvider(stack, 'Provider', { cluster: imported(stack) }));
    Eksapply.replaceKubectl(app);
    assert.throws(() => app.synth(), new RegExp(`${cause.source}.*Upgrade eksapply-cdk`));
  });
}
