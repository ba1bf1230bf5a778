import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import * as path from 'node:path';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import {
  App,
  aws_eks as eks,
  aws_lambda as lambda,
  custom_resources as cr,
  CustomResource,
  NestedStack,
  Stack,
  Stage,
} from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { Eksapply } from 'eksapply-cdk';
import { clusterV1, clusterV2, configMap, kubectlHandlers, layer, newApp, Resource, templates, warnings } from './rig';

const kubectlRoleArn = 'arn:aws:iam::111122223333:role/kubectl';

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
  'aws-eks-v2': (app) => clusterV2(new Stack(app, 'Main')).addHelmChart('Web', { chart: 'web' }),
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
      assert.deepEqual(Object.keys(Resources), Object.keys(old));
      for (const [id, { Type, Properties = {}, DependsOn }] of Object.entries(Resources)) {
        assert.deepEqual(DependsOn, old[id]!.DependsOn);
        const keys = Object.keys({ ...Properties, ...old[id]!.Properties });
        changed.push(
          ...keys
            .filter((key) => !isDeepStrictEqual(Properties[key], old[id]!.Properties[key]))
            .map((key) => `${Type} ${key}`),
        );
      }
    }
    // A nested stack's URL holds the hash of its template.
    assert.deepEqual(
      changed.filter((change) => change !== 'AWS::CloudFormation::Stack TemplateURL').toSorted(),
      ['Architectures', 'Code', 'Environment', 'Handler', 'Layers', 'Runtime'].map(
        (key) => `AWS::Lambda::Function ${key}`,
      ),
    );

    const { Runtime, Handler, Layers, Code } = kubectlHandlers(swapped)[0]!.Properties;
    assert.deepEqual([Runtime, Handler, Layers], ['provided.al2023', 'bootstrap', undefined]);
    const zip = fs.readFileSync(path.join(swapped.outdir, `asset.${(Code as { S3Key: string }).S3Key}`));
    assert(zip.includes('bootstrap'));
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
