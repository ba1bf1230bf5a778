//go:build cdkhandler

package cdkhandler_test

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A difference is a sequence that the two handlers end differently.
type difference struct {
	steps []step
	// field, if set, is shown beside the names of the objects that have it.
	field string
	// cdk and eksapply say which steps failed, and then what the namespace holds.
	cdk, eksapply string
}

var (
	overwrite = properties{"Overwrite": "true"}
	mapA      = configMap("a", "k: v")
	stock     = "{apiVersion: v1, kind: ConfigMap, metadata: {name: stock, namespace: $NS, labels: {eks.amazonaws.com/component: coredns}}}"
)

func binding(role string) string {
	return object("RoleBinding", "web", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}")
}

// differences are named as in the table of docs/moving-from-cdk.md.
var differences = map[string]difference{
	"A manifest is renamed": {
		steps: []step{manifest("Create", "Old", mapA), manifest("Create", "New", mapA), manifest("Create", "Forced", mapA).with(overwrite), deletion("Old")},
		cdk:   "Create New failed;", eksapply: "ConfigMap/a",
	},
	"A chart is renamed": {
		steps: []step{chart("Create", "Old", "1.0.0", "{}"), chart("Create", "New", "1.0.0", "{}"), deletion("Old")},
		cdk:   "", eksapply: "ConfigMap/web Deployment/web HelmRelease/web",
	},
	"A patch is renamed": {
		steps: []step{
			manifest("Create", "App", mapA),
			patch("Create", "Old", "cm/a", "merge", `{"data": {"k": "patched"}}`, `{"data": {"k": "restored"}}`),
			patch("Create", "New", "cm/a", "merge", `{"data": {"k": "patched"}}`, `{"data": {"k": "restored"}}`), deletion("Old"),
		},
		field: "data.k", cdk: "ConfigMap/a=restored", eksapply: "ConfigMap/a=patched",
	},
	"An object came with the cluster": {
		steps: []step{manifest("Create", "App", stock).with(overwrite), deletion("App")},
		cdk:   "", eksapply: "ConfigMap/stock",
	},
	"An object holds data": {
		steps: []step{manifest("Create", "App", object("PersistentVolumeClaim", "a", claimSpec)), chart("Create", "Web", "1.0.0", `{"claim": true}`), deletion("App"), deletion("Web")},
		cdk:   "", eksapply: "PersistentVolumeClaim/a PersistentVolumeClaim/web",
	},
	"An object was there before": {
		steps: []step{manifest("Create", "First", mapA), manifest("Create", "App", configMap("a", "k: w")).with(overwrite), deletion("App")},
		field: "data.k", cdk: "", eksapply: "ConfigMap/a=v",
	},
	"A Create fails": {
		steps: []step{manifest("Create", "App", mapA, object("Service", "bad", "spec: {ports: [{port: 70000}]}"))},
		cdk:   "Create App failed; ConfigMap/a", eksapply: "Create App failed;",
	},
	"An Update fails": {
		steps: []step{manifest("Create", "App", mapA), manifest("Update", "App", configMap("a", "k: w"), object("Service", "bad", "spec: {ports: [{port: 70000}]}"))},
		field: "data.k", cdk: "Update App failed; ConfigMap/a=w", eksapply: "Update App failed; ConfigMap/a=v",
	},
	"An object leaves a manifest": {
		steps: []step{manifest("Create", "App", mapA, binding("view"), object("Rule", "r", "")), manifest("Update", "App", mapA)},
		cdk:   "ConfigMap/a RoleBinding/web Rule/r", eksapply: "ConfigMap/a",
	},
	"A key leaves `stringData`": {
		steps: []step{manifest("Create", "App", object("Secret", "s", "stringData: {a: v, b: v}")), manifest("Update", "App", object("Secret", "s", "stringData: {a: v}"))},
		field: "data.b", cdk: "Secret/s=dg==", eksapply: "Secret/s",
	},
	"`replicas` leaves a manifest": {
		steps: []step{manifest("Create", "App", deployment("replicas: 2,", "image: web")), manifest("Update", "App", deployment("", "image: web"))},
		field: "spec.replicas", cdk: "Deployment/web=1", eksapply: "Deployment/web=2",
	},
	"An immutable field changes": {
		steps: []step{manifest("Create", "App", binding("view")), manifest("Update", "App", binding("edit"))},
		field: "roleRef.name", cdk: "Update App failed; RoleBinding/web=view", eksapply: "RoleBinding/web=edit",
	},
	"A chart loses all its values": {
		steps: []step{chart("Create", "Web", "1.0.0", `{"account": true}`), chart("Update", "Web", "1.0.0", "").with(properties{"Values": nil})},
		cdk:   "ConfigMap/web Deployment/web HelmRelease/web ServiceAccount/web", eksapply: "ConfigMap/web Deployment/web HelmRelease/web",
	},
	"A patch's object is gone": {
		steps: []step{manifest("Create", "App", mapA), patch("Create", "Patch", "cm/a", "merge", `{}`, `{"data": null}`), deletion("App"), deletion("Patch")},
		cdk:   "Delete Patch failed;", eksapply: "",
	},
}

func TestKnownDifferences(t *testing.T) {
	for name, d := range differences {
		for handler, want := range map[string]string{"CDK": d.cdk, "eksapply": d.eksapply} {
			t.Run(name+"/"+handler, func(t *testing.T) {
				t.Parallel()
				p := newPlay(t, "aws-eks-v2")
				var told, reasons []string
				var last outcome
				for _, s := range d.steps {
					last = p.serve(s, handler == "CDK")
					if last.Failed {
						told, reasons = append(told, s.String()+" failed;"), append(reasons, last.reason)
					}
				}
				if got := strings.Join(append(told, d.describe(last)...), " "); got != want {
					t.Errorf("want %q, got %q %s", want, got, reasons)
				}
			})
		}
	}
}

func (d difference) describe(o outcome) (objects []string) {
	for _, name := range slices.Sorted(maps.Keys(o.Objects)) {
		if _, terminating, _ := unstructured.NestedString(o.Objects[name], "metadata", "deletionTimestamp"); terminating {
			continue
		}
		if value, has, _ := unstructured.NestedFieldNoCopy(o.Objects[name], strings.Split(d.field, ".")...); has {
			name += fmt.Sprint("=", value)
		}
		objects = append(objects, name)
	}
	return objects
}

func TestTheManualListsTheDifferences(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/moving-from-cdk.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| When | CDK's handler | eksapply |\n| --- | --- | --- |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var listed []string
	for _, row := range regexp.MustCompile(`(?m)^\| (.*?) \|`).FindAllStringSubmatch(table, -1) {
		listed = append(listed, row[1])
	}
	slices.Sort(listed)
	if !slices.Equal(listed, slices.Sorted(maps.Keys(differences))) {
		t.Errorf("the manual lists %q, and the test %q", listed, slices.Sorted(maps.Keys(differences)))
	}
}
