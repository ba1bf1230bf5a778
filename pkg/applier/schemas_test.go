package applier_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
)

func TestANullInACustomResourceIsAbsentUnlessItsFieldIsFreeForm(t *testing.T) {
	const schema = "name: {type: string}, tags: {type: array, items: {type: string}}, size: {type: integer, default: 3}, " +
		"labels: {type: object, additionalProperties: {type: string}}, maybe: {type: string, nullable: true}, " +
		"rules: {type: array, items: {type: object, properties: {host: {type: string}, port: {type: integer}}}}, " +
		"values: {type: object, x-kubernetes-preserve-unknown-fields: true}"
	s := newScene(t)
	s.apply(typedWidgetCRD(schema))
	for _, name := range []string{"a", "b"} {
		s.apply(typedWidgetCRD(schema), manifest("Widget/w",
			"spec: {name: "+name+", tags: , size: , labels: {a: , b: c}, maybe: , rules: [{host: h, port: }], values: {limits: }}"))
		s.wantField("Widget/w", ".spec", `{"labels":{"b":"c"},"maybe":null,"name":"`+name+`","rules":[{"host":"h"}],"size":3,"values":{"limits":null}}`)
	}
}

func TestANullInAPatchRemovesTheField(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ given, patch, path string }{
		"an annotation": {configMap("x"+annotated("a: b"), ""), manifest("ConfigMap/x" + annotated("a: null")), ".metadata.annotations.a"},
		"a label":       {configMap("x, labels: {a: b}", ""), manifest("ConfigMap/x, labels: {a: ~}"), ".metadata.labels.a"},
		"a key":         {configMap("x", "a: b"), configMap("x", "a: "), ".data.a"},
		"a pod's annotation": {strings.Replace(workload("Deployment/x", "replicas: 0,", "", ""), "{labels:", "{annotations: {a: b}, labels:", 1),
			manifest("Deployment/x", "spec: {template: {metadata: {annotations: {a: null}}}}"), ".spec.template.metadata.annotations.a"},
		"a node selector": {workload("Deployment/x", "replicas: 0,", "nodeSelector: {a: b},", ""),
			manifest("Deployment/x", "spec: {template: {spec: {nodeSelector: null}}}"), podSpecOf + ".nodeSelector.a"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.given("addon", c.given)
			name := testbed.Parse(s, c.given)[0].GetKind() + "/x"
			for _, s := range []scene{s.dry(), s.failing().request("1")} {
				report, _ := s.try(c.patch)
				s.wantOutcomes(report, "updated "+name)
			}
			if left := s.field(name, strings.TrimSuffix(c.path, ".a")); strings.Contains(left, `"a"`) {
				t.Errorf("left %s", left)
			}
			s.wantOutcomes(s.dry().apply(c.patch), "unchanged "+name)
			s.request("2").apply(stays)
			s.wantField(name, c.path, "b")
		})
	}
}

func versionedCRD(storage string, versions ...string) string {
	var entries []string
	for _, version := range versions {
		entries = append(entries, fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}", version, version == storage))
	}
	return manifest("CustomResourceDefinition/widgets.NS.example.com",
		"spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: ["+strings.Join(entries, ", ")+"]}")
}

func widgetAt(version, spec string) string {
	return strings.Replace(manifest("Widget/w", "spec: {"+spec+"}"), "/v1", "/"+version, 1)
}

func TestAnObjectMovesToTheVersionThatItsCRDGains(t *testing.T) {
	s := newScene(t)
	s.apply(versionedCRD("v1", "v1"), widgetAt("v1", "size: 1"))
	defer s.keepsUID("Widget/w")()
	moved := []string{versionedCRD("v1", "v1", "v2"), widgetAt("v2", "size: 2")}
	s.wantText(s.diff(moved...), "updated w\n", "size: 1", "size: 2", "NS.example.com/v2")
	for _, s := range []scene{s.dry(), s} {
		s.wantOutcomes(s.apply(moved...), "updated CustomResourceDefinition/widgets.NS.example.com", "updated Widget/w")
	}
	s.wantField("Widget/w", ".spec.size", "2")
}

func TestADiffOfWhatTheServerCannotShowHasNoMarks(t *testing.T) {
	s := newScene(t)
	s.waiting(time.Minute).apply(typedWidgetCRD("a: {type: string}"), manifest("Widget/w", "spec: {a: x}"), job("j", "app: j", "old"))
	shown := s.diff(typedWidgetCRD("a: {type: string}, b: {type: string}"), manifest("Widget/w", "spec: {a: x, b: new}"), job("j", "app: j", "new"))
	_, shown, _ = strings.Cut(shown, "updated w\n")
	s.wantText(shown, "b: new", "recreated j", "- old", "- new")
	for _, noise := range []string{"eksapply.io/", "controller-uid", "dnsPolicy"} {
		if strings.Contains(shown, noise) {
			t.Errorf("%q is in:\n%s", noise, shown)
		}
	}
}

func TestAnotherManagersDroppedVersionHoldsNothingUp(t *testing.T) {
	s := newScene(t).within(time.Minute)
	s.apply(versionedCRD("v1", "v0", "v1"), widgetAt("v1", "size: 1"))
	cluster.Apply(s, "operator", s.here(strings.Replace(widgetAt("v0", "theirs: x"), "{name: w", "{namespace: NS, name: w", 1)))
	s.apply(versionedCRD("v1", "v1"), widgetAt("v1", "size: 1"))
	for size := 2; size < 5; size++ { // the server takes a moment to forget a version
		s.apply(versionedCRD("v1", "v1"), widgetAt("v1", fmt.Sprint("size: ", size)), configMap("c", fmt.Sprint("k: v", size)))
	}
	s.wantField("Widget/w", ".spec", `{"size":4,"theirs":"x"}`)
	if managers := s.managersOf("Widget/w", "theirs"); len(managers) != 1 || managers[0] != "operator" {
		t.Errorf("the managers are %v", managers)
	}
}
