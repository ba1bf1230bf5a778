import assert from 'node:assert/strict';
import { test } from 'node:test';
import { aws_eks as eks, RemovalPolicy, Stack } from 'aws-cdk-lib';
import { Eksapply } from 'eksapply-cdk';
import { configMap, layer, newApp, templates } from './rig';

// The manual retains a resource to move it. On an imported cluster the first resource makes the
// provider, and a CDK that handed its policy on would leave a function with the cluster's rights behind.
test('a retained resource on an imported cluster retains no provider', () => {
  const app = newApp();
  const stack = new Stack(app, 'Main');
  const cluster = eks.Cluster.fromClusterAttributes(stack, 'Cluster', {
    clusterName: 'main',
    kubectlRoleArn: 'arn:aws:iam::111122223333:role/kubectl',
    kubectlLayer: layer(stack),
  });
  const removalPolicy = RemovalPolicy.RETAIN;
  new eks.KubernetesManifest(stack, 'Settings', { cluster, manifest: [configMap], removalPolicy });
  Eksapply.replaceKubectl(app);

  const retained = [...templates(app).values()]
    .flatMap((template) => Object.values(template.Resources))
    .filter((resource) => 'DeletionPolicy' in resource && resource.DeletionPolicy === 'Retain')
    .map((resource) => resource.Type);
  assert.deepEqual(retained, ['Custom::AWSCDK-EKS-KubernetesResource']);
});
