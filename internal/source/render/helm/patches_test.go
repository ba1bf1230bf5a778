package helm

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

type entry struct {
	Target map[string]string `json:"target,omitempty"`
	Patch  string            `json:"patch"`
}

const untouched = "# a comment\nkind:   ConfigMap\napiVersion: 'v1'\nmetadata: {name: other, namespace: elsewhere}\n"

func patchedJob(entries ...entry) Job {
	job := jobOf(map[string]string{
		"crds/a.yaml": "# Source: upstream\n" + testbed.CRD("own.example.com", "Widget", true) + "\n---\n" + untouched,
		"templates/web.yaml": untouched + `---apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web, empty: null}, annotations: {switch: "on", day: "2020-01-01"}}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 9007199254740993
      containers: [{name: web, image: web, readinessProbe: {tcpSocket: {port: http}}}, {name: side, image: side}]
`,
		"templates/list.yaml": "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}, {apiVersion: v1, kind: Secret, metadata: {name: b}}]}",
		"templates/twins.yaml": configMap("twin") + "  namespace: shop\n---\n" +
			configMap("twin") + "  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '1'}\n",
	})
	job.Patches = must(json.Marshal(entries))
	return job
}

func objectsIn(t *testing.T, stream string) (all []map[string]any) {
	for _, o := range testbed.Parse(t, stream) {
		all = append(all, o.Object)
	}
	return all
}

func TestPatchesChangeObjectsHooksAndCRDs(t *testing.T) {
	result, release := rendered(t, cluster.Config(), patchedJob(
		entry{nil, "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {containers: [{name: web, readinessProbe: {tcpSocket: {port: 80}}}]}}}" +
			"\n---\n{kind: Secret, metadata: {name: b}, $patch: delete}"},
		entry{map[string]string{"kind": "Deploy.*", "namespace": "shop", "labelSelector": "app=web"}, `[{"op": "add", "path": "/spec/replicas", "value": 1000000}]`},
		entry{map[string]string{"annotationSelector": "helm.sh/hook"}, "metadata: {name: ignored, annotations: {helm.sh/hook: 'post-install,post-upgrade', helm.sh/hook-weight: '7'}}"},
		entry{map[string]string{"kind": "CustomResourceDefinition"}, "- {op: add, path: /metadata/labels, value: {patched: 'yes'}}"},
		entry{map[string]string{"name": "other"}, "metadata: {}"},
	))
	want := untouched + "---\n" + configMap("twin") + `  namespace: shop
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web, empty: null}, annotations: {switch: "on", day: "2020-01-01"}}
spec:
  replicas: 1000000
  template:
    spec:
      terminationGracePeriodSeconds: 9007199254740993
      containers: [{name: web, image: web, readinessProbe: {tcpSocket: {port: 80}}}, {name: side, image: side}]
---
{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}]}`
	got, wanted := objectsIn(t, release.Manifest), objectsIn(t, want)
	wanted[0], wanted[1] = wanted[1], wanted[0] // Helm sorts one kind by file
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
	for _, text := range []string{"# Source: app/templates/web.yaml\n" + untouched, "# Source: app/templates/web.yaml\napiVersion: apps/v1\n", "9007199254740993"} {
		if !strings.Contains(release.Manifest, text) {
			t.Errorf("%q is not in %s", text, release.Manifest)
		}
	}
	if hook := release.Hooks[0]; hook.Name != "twin" || hook.Path != "app/templates/twins.yaml" || hook.Weight != 7 || !slices.Equal(hook.Events, []string{"post-install", "post-upgrade"}) {
		t.Errorf("the hook is %+v", hook)
	}
	if !strings.HasPrefix(result.CRDs, "# Source: upstream\n") || !strings.HasSuffix(result.CRDs, "\n---\n"+untouched) || testbed.Parse(t, result.CRDs)[0].GetLabels()["patched"] != "yes" {
		t.Errorf("the CRDs are %s", result.CRDs)
	}
}

func TestAPatchCanDeleteAnObject(t *testing.T) {
	_, release := rendered(t, cluster.Config(), patchedJob(entry{map[string]string{"name": "twin"}, "$patch: delete"}))
	if strings.Contains(release.Manifest, "twin") || len(release.Hooks) > 0 || !strings.Contains(release.Manifest, untouched) {
		t.Errorf("there are %d hooks beside %s", len(release.Hooks), release.Manifest)
	}
}

// A strategic patch loads Kubernetes' whole schema.
func TestAStrategicPatchFitsTheSmallestFunction(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128")
	_, release := rendered(t, cluster.Config(), patchedJob(entry{map[string]string{"name": "web"}, "spec: {template: {spec: {containers: [{name: side, image: new}]}}}"}))
	if !strings.Contains(release.Manifest, "image: new") || !strings.Contains(release.Manifest, "image: web") {
		t.Errorf("the manifest is %s", release.Manifest)
	}
}

func TestAPatchThatFailsIsNamed(t *testing.T) {
	const label = "metadata: {labels: {a: b}}"
	workers := workersAt(t, cluster.Config())
	for _, test := range []struct {
		entry
		cause string
	}{
		{entry{map[string]string{"kind": "Job"}, label}, "matches nothing"},
		{entry{map[string]string{"kind": "Deployment", "namespace": "default"}, label}, "matches nothing"},
		{entry{map[string]string{"kind": "CustomResourceDefinition", "namespace": "shop"}, label}, "matches nothing"},
		{entry{nil, "{kind: ConfigMap, metadata: {name: other}}"}, "matches nothing"},
		{entry{nil, "{apiVersion: v1, kind: Deployment, metadata: {name: web}}"}, "matches nothing"},
		{entry{map[string]string{"name": "web"}, "[{op: remove, path: /spec/absent}]"}, "cannot be applied to Deployment web"},
		{entry{map[string]string{"name": "a"}, "stringData: [a]"}, "cannot be applied to Secret a"},
	} {
		_, err := workers.Render(t.Context(), patchedJob(entry{map[string]string{"kind": "Deployment"}, label}, test.entry))
		wantError(t, err, object.InvalidInput, "spec.patches[1] "+test.cause)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q shows a Secret's data", err)
		}
	}
}
