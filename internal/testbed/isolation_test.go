package testbed

import (
	"strings"
	"testing"
)

func TestObjectsThatCanReachOtherTestsAreNamed(t *testing.T) {
	t.Parallel()
	own, err := Start(t.Context(), Options{NoControllers: true}) // since these objects break the rule
	check(t, err, "starting a cluster")
	defer own.Stop()

	webhook := func(name, selector, scope string) string {
		return "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: " + name + "}, webhooks: [{name: a.example.com, " +
			"sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: a}}, namespaceSelector: {matchLabels: {" + selector + "}}, " +
			"rules: [{operations: [CREATE], apiGroups: ['*'], apiVersions: ['*'], resources: [widgets], scope: '" + scope + "'}]}]}"
	}
	const selector = "kubernetes.io/metadata.name: test-0001"
	for _, manifest := range []string{
		webhook("harmless", selector, "Namespaced"), webhook("unscoped", selector, "*"), webhook("unselective", "", "Namespaced"),
		"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: harmless}, provisioner: p}",
		"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}, provisioner: p}",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: global}, value: 1, globalDefault: true}",
	} {
		own.Create(t, "test", manifest)
	}
	var said string
	Eventually(t, "a verdict on four objects", func() bool {
		verdict, err := own.guardIsolation()
		check(t, err, "watching")
		own.List(t, "v1", "Namespace", "") // the watches' first events arrive meanwhile
		if err := verdict(); err != nil {
			said = err.Error()
		}
		return strings.Count(said, "can reach") >= 4
	})
	for name, want := range map[string]bool{"harmless": false, "unscoped": true, "unselective": true, "usual": true, "global": true} {
		if strings.Contains(said, " "+name+" ") != want {
			t.Errorf("want %s named: %t, in:\n%s", name, want, said)
		}
	}
}
