package applier_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func isDryRun(r testbed.Request) bool { return r.Query.Has("dryRun") }

func (s scene) wantOnlyDryRuns() {
	s.Helper()
	if writes := slices.DeleteFunc(s.writes(), isDryRun); len(writes) > 0 {
		s.Errorf("wrote %v", writes)
	}
}

func TestARefusedUpdateChangesNothingAndNamesEveryFault(t *testing.T) {
	s := newScene(t)
	s.given("helm", configMap("legacy", ""))
	s.apply(configMap("early", "k: a"), configMap("leaves", ""), workload("Deployment/d", "replicas: 0,", "", ""), manifest("Service/s", "spec: {ports: [{port: 80}]}"))
	s.proxy.Reset()
	report, err := s.try(
		file("applier.yaml", "legacy: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: legacy}]"),
		configMap("early", "k: b"), configMap("new", ""),
		workload("Deployment/d", "replicas: 0, minReadySeconds: -1,", "", ""),
		workload("Deployment/new", "replicas: -1,", "", ""),
		manifest("Service/s", "spec: {clusterIP: None, ports: [{port: 80}]}"))
	s.wantError(err, object.InvalidInput, "Deployment NS/d", "spec.minReadySeconds", "Deployment NS/new", "spec.replicas", "Service NS/s", "eksapply.io/recreate", "nothing was changed")
	s.wantOnlyDryRuns()
	if failed := object.Having(report.Objects, object.Failed); len(failed) != 3 {
		t.Errorf("failed: %v", failed)
	}
}

func TestWhatOnlyCreatesIsNotTriedFirst(t *testing.T) {
	s := newScene(t)
	s.apply(configMaps(3)...)
	if tried := s.count(isDryRun); tried > 0 {
		t.Errorf("sent %d dry runs", tried)
	}
}

func typedWidgetCRD(properties string) string {
	return manifest("CustomResourceDefinition/widgets.NS.example.com", "spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [",
		"  {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {"+properties+"}}}}}}]}")
}

func TestARefusalThatTheBundleLiftsStopsNothing(t *testing.T) {
	t.Parallel()
	const bind = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}\nsubjects: [{kind: User, name: NS}]"
	var (
		quota = func(most int) string {
			return manifest("ResourceQuota/q", fmt.Sprintf("spec: {hard: {services: %d}}", most))
		}
		role = func(resources string) string {
			return manifest("Role/r", "rules: [{apiGroups: ['', rbac.authorization.k8s.io], verbs: ['*'], resources: [secrets, configmaps, roles, rolebindings"+resources+"]},",
				"  {apiGroups: [''], verbs: [get], resources: [services]}]")
		}
		webhook = func(resource string) string {
			return manifest("ValidatingWebhookConfiguration/NS", "webhooks: [{name: guard.example.com, sideEffects: None, admissionReviewVersions: [v1],",
				"  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}, clientConfig: {service: {namespace: NS, name: absent}},",
				"  rules: [{operations: [CREATE], scope: Namespaced, apiGroups: [''], apiVersions: [v1], resources: ["+resource+"]}]}]")
		}
		enforcing = func(level string) string {
			return manifest("Namespace/NS-pods, labels: {pod-security.kubernetes.io/enforce: " + level + "}")
		}
		robot   = manifest("ServiceAccount/robot, namespace: NS-pods")
		service = manifest("Service/s", "spec: {clusterIP: None}")
	)
	for name, c := range map[string]struct {
		before, after []string
		// needy is refused as things are, and passes beside after.
		needy, follows, refusal string
		limited                 bool
	}{
		"a new schema": {before: []string{typedWidgetCRD("a: {type: string}")}, after: []string{typedWidgetCRD("a: {type: string}, b: {type: string}")},
			needy: manifest("Widget/w", "spec: {b: x}"), refusal: "spec.b"},
		"a larger quota": {before: []string{quota(0)}, after: []string{quota(1)}, needy: service, refusal: "exceeded quota"},
		"a namespace's label": {before: []string{enforcing("restricted"), robot}, after: []string{enforcing("privileged"), robot},
			needy: manifest("Pod/p, namespace: NS-pods", "spec: {serviceAccountName: robot, containers: [{name: a, image: pause}]}"), refusal: "PodSecurity"},
		"a wider role": {before: []string{role(""), manifest("RoleBinding/b", bind)}, after: []string{role(", services"), manifest("RoleBinding/b", bind)},
			needy: service, refusal: `grant "patch" on "services"`, limited: true},
		"a narrower webhook": {before: []string{webhook("services")}, after: []string{webhook("endpoints")},
			needy: service, follows: "ValidatingWebhookConfiguration/NS", refusal: "failed calling webhook"},
		"a new priority class": {after: []string{manifest("PriorityClass/NS", "value: 1")},
			needy: manifest("Pod/p", "spec: {priorityClassName: NS, containers: [{name: a, image: pause}]}"), refusal: "no PriorityClass"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			bundle := func(value string, manifests ...string) []string {
				return append([]string{configMap("c", "k: "+value)}, manifests...)
			}
			s.apply(bundle("a", c.before...)...)
			if c.limited {
				s.config = s.proxy.As(s.ns)
			}
			testbed.Eventually(s, "a refusal for "+c.refusal, func() bool {
				_, err := s.dry().within(5 * time.Second).try(bundle("a", append(c.before, c.needy)...)...)
				return err != nil && strings.Contains(err.Error(), c.refusal)
			})

			if c.follows != "" { // a webhook's own tier is the last
				c.needy = strings.Replace(c.needy, "{name: s", "{name: s"+after(c.follows), 1)
			}
			cured := bundle("b", append(c.after, c.needy)...)
			s.wantText(strings.Join(s.dry().apply(cured...).Warnings, "\n"), "could not be tried, since it")
			// The server takes a moment to act on some of these, but the run is not stopped beforehand.
			_, err := s.try(cured...)
			s.wantField("ConfigMap/c", ".data.k", "b")
			if err != nil {
				t.Logf("the first run: %v", err)
				testbed.Eventually(s, "the bundle to pass", func() bool { _, err := s.try(cured...); return err == nil })
			}
		})
	}
}

func TestARefusalThatNothingLiftsStopsTheRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ lifter, refused, refusal string }{
		"a typo beside a new quota":   {manifest("ResourceQuota/q", "spec: {hard: {pods: 9}}"), workload("Deployment/d", "replica: 1,", "", ""), "spec.replica"},
		"a typo beside a new CRD":     {typedWidgetCRD(""), workload("Deployment/d", "replica: 1,", "", ""), "spec.replica"},
		"a missing class beside data": {manifest("Secret/s"), manifest("Pod/p", "spec: {priorityClassName: NS, containers: [{name: a, image: pause}]}"), "no PriorityClass"},
		"a missing object to patch":   {manifest("Secret/s"), configMap("absent"+annotated("eksapply.io/must-exist: 'true'"), ""), "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(configMap("c", "k: a"))
			s.proxy.Reset()
			_, err := s.try(configMap("c", "k: b"), c.lifter, c.refused)
			s.wantText(fmt.Sprint(err), c.refusal, "nothing was changed")
			s.wantOnlyDryRuns()
		})
	}
}

func TestAMissingNamespaceIsFoundBeforeTheFirstWrite(t *testing.T) {
	s := newScene(t)
	bundle := []string{configMap("here", ""), configMap("a, namespace: NS-typo", ""), workload("Deployment/d, namespace: NS-typo", "", "", "")}
	for _, s := range []scene{s.dry(), s} {
		_, err := s.try(bundle...)
		s.wantError(err, object.InvalidInput, "the namespace NS-typo does not exist")
		s.wantOnlyDryRuns()
	}
}
