package workload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("---\n{"+text+"}"), &obj.Object); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestPodSpecIsFoundInEveryKind(t *testing.T) {
	for _, manifest := range []string{
		"apiVersion: v1, kind: Pod, spec: %s",
		"apiVersion: v1, kind: PodTemplate, template: {spec: %s}",
		"apiVersion: v1, kind: ReplicationController, spec: {template: {spec: %s}}",
		"apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: %s}}",
		"apiVersion: apps/v1, kind: ReplicaSet, spec: {template: {spec: %s}}",
		"apiVersion: apps/v1, kind: StatefulSet, spec: {template: {spec: %s}}",
		"apiVersion: apps/v1, kind: DaemonSet, spec: {template: {spec: %s}}",
		"apiVersion: batch/v1, kind: Job, spec: {template: {spec: %s}}",
		"apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: %s}}}}",
		"apiVersion: keda.sh/v1alpha1, kind: ScaledJob, spec: {jobTargetRef: {template: {spec: %s}}}",
	} {
		spec, err := PodSpec(parse(t, fmt.Sprintf(manifest, "{serviceAccountName: worker, newField: 1, nodeSelector: {divisor: x}}")))
		if err != nil || spec == nil || spec.ServiceAccountName != "worker" {
			t.Errorf("%s: got %v, %v", manifest, spec, err)
		}
	}
}

func TestPodSpecIsNilWhereThereIsNone(t *testing.T) {
	for _, manifest := range []string{
		"apiVersion: example.com/v1, kind: Job, spec: {template: {spec: {}}}",
		"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2}",
		"apiVersion: apps/v1, kind: Deployment, spec: null",
	} {
		if spec, err := PodSpec(parse(t, manifest)); spec != nil || err != nil {
			t.Errorf("%s: got %v, %v", manifest, spec, err)
		}
	}
}

func TestMalformedPodSpecNamesTheField(t *testing.T) {
	for template, want := range map[string]string{
		"[]":                                  "spec.template must be a mapping",
		"{spec: {containers: none}}":          "containers",
		"{spec: {priority: 4294967298}}":      "priority",
		"{spec: {overhead: {cpu: lots}}}":     `overhead.cpu: "lots" is not a quantity`,
		"{spec: {overhead: {cpu: '1e-999'}}}": "out of range",
		"{spec: {volumes: [{emptyDir: {sizeLimit: ' 1E+999999999 '}}]}}": "sizeLimit",
	} {
		_, err := PodSpec(parse(t, "apiVersion: batch/v1, kind: Job, spec: {template: "+template+"}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", template, err, want)
		}
	}
}

func TestPodSpecPathIsTheCallersToChange(t *testing.T) {
	PodSpecPath(schema.GroupKind{Kind: "Pod"})[0] = "changed"
	if got := PodSpecPath(schema.GroupKind{Kind: "Pod"}); got[0] != "spec" {
		t.Errorf("got %v", got)
	}
}

func TestContainers(t *testing.T) {
	spec, err := PodSpec(parse(t, `apiVersion: v1, kind: Pod, spec: {
		ephemeralContainers: [{name: c}], containers: [{name: b}], initContainers: [{name: a}]}`))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, c := range append(Containers(spec), Containers(nil)...) {
		got = append(got, fmt.Sprint(c.Sort, " ", c.Name))
	}
	if diff := cmp.Diff([]string{"init container a", "container b", "ephemeral container c"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestJobState(t *testing.T) {
	for _, test := range []struct {
		status   string
		want     State
		finished bool
	}{
		{"null", Pending, false},
		{"{failed: 2}", Pending, false},
		{"{active: 1, conditions: [{type: Failed, status: 'False'}]}", Running, false},
		{"{conditions: [{type: SuccessCriteriaMet, status: 'True'}, {type: Complete, status: 'True'}]}", Completed, true},
		{"{active: 1, conditions: [{type: Failed, status: 'True'}]}", Failed, true},
	} {
		if got := JobState(parse(t, "status: "+test.status)); got != test.want || got.Finished() != test.finished {
			t.Errorf("%s: got %s, finished %t", test.status, got, got.Finished())
		}
	}
}
