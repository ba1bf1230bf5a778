import assert from 'node:assert/strict';
import { test } from 'node:test';
import { aws_eks as eks, RemovalPolicies, RemovalPolicy, Stack } from 'aws-cdk-lib';
import { Eksapply } from 'eksapply-cdk';
import { configMap, layer, newApp, templates } from './rig';

/** The types of all that outlives its removal, when the first resource on an imported cluster is retained. */
function retained(how: 'by its property' | 'as the manual says'): string[] {
  const app = newApp();
  const stack = new Stack(app, 'Main');
  const cluster = eks.Cluster.fromClusterAttributes(stack, 'Cluster', {
    clusterName: 'main',
    kubectlRoleArn: 'arn:aws:iam::111122223333:role/kubectl',
    kubectlLayer: layer(stack),
  });
  const removalPolicy = how === 'by its property' ? RemovalPolicy.RETAIN : undefined;
  const settings = new eks.KubernetesManifest(stack, 'Settings', { cluster, manifest: [configMap], removalPolicy });
  if (how === 'as the manual says') {
    RemovalPolicies.of(settings).retain();
  }
  Eksapply.replaceKubectl(app);
  return [...templates(app).values()]
    .flatMap((template) => Object.values(template.Resources))
    .filter((resource) => 'DeletionPolicy' in resource && resource.DeletionPolicy === 'Retain')
    .map((resource) => resource.Type);
}

test('the way to retain a resource that the manual gives leaves no provider behind', () => {
  assert.deepEqual(retained('as the manual says'), ['Custom::AWSCDK-EKS-KubernetesResource']);
  assert(retained('by its property').includes('AWS::Lambda::Function'));
});
