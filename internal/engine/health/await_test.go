package health

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster, testbed.Options{NoControllers: true}) }

func configMap(namespace, name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: " + namespace + "}}"
}

func checkerOf(t *testing.T, manifests []string, onWait func(string)) Checker {
	plan, err := bundle.Load(bundle.Source{Text: []byte(strings.Join(manifests, "\n---\n"))})
	if err != nil {
		t.Fatal(err)
	}
	client, err := kube.New(cluster.Config(), kube.Options{OnWait: onWait})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return Checker{Client: client, Plan: plan}
}

// awaitAny waits for a Pod that has failed, and for ConfigMaps a and b. Each wait makes the next of those.
func awaitAny(t *testing.T, enough func(Checks) bool) Checks {
	namespace := cluster.Namespace(t)
	pod := "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: " + namespace + "}, spec: {containers: [{name: app, image: app}]}}"
	cluster.Create(t, "someone", pod)
	cluster.Patch(t, "kubelet", cluster.Get(t, "v1", "Pod", namespace, "p"), `{"status": {"phase": "Failed", "reason": "Evicted"}}`, "status")
	missing := []string{configMap(namespace, "a"), configMap(namespace, "b")}
	checker := checkerOf(t, append([]string{pod}, missing...), func(what string) {
		if len(missing) == 0 {
			t.Fatalf("waited for %s", what)
		}
		cluster.Create(t, "someone", missing[0])
		missing = missing[1:]
	})
	return checker.AwaitAny(t.Context(), checker.Plan.Objects, time.Now().Add(time.Minute), enough)
}

func TestAwaitAny(t *testing.T) {
	for name, test := range map[string]struct {
		enough func(Checks) bool
		last   object.Outcome
	}{
		"ends when it has enough":         {func(cs Checks) bool { return cs[1].Outcome == object.Ready }, object.Failed},
		"ends when the rest are hopeless": {func(Checks) bool { return false }, object.Ready},
	} {
		t.Run(name, func(t *testing.T) {
			checks := awaitAny(t, test.enough)
			if checks[1].Outcome != object.Ready || checks[2].Outcome != test.last {
				t.Errorf("got %v", checks.Failures())
			}
			if !slices.Equal(checks.where((*Check).Terminal), checks[:1]) || !strings.Contains(checks[0].Cause, "Evicted") {
				t.Errorf("want only the Pod hopeless, with its cause: %v", checks.Failures())
			}
		})
	}
}

func TestAJobThatWasSeenToFailStaysFailedAfterItsTTL(t *testing.T) {
	namespace := cluster.Namespace(t)
	job := "{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: " + namespace + "}, spec: {ttlSecondsAfterFinished: 0, " +
		"template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}}"
	late := configMap(namespace, "late")
	cluster.Create(t, "someone", job)
	live := cluster.Get(t, "batch/v1", "Job", namespace, "j")
	cluster.Patch(t, "controller", live, `{"status": {"conditions": [{"type": "FailureTarget", "status": "True"}]}}`, "status")
	checker := checkerOf(t, []string{job, late}, func(string) {
		cluster.Delete(t, live)
		cluster.Create(t, "someone", late)
	})
	checks := checker.AwaitAny(t.Context(), checker.Plan.Objects, time.Now().Add(time.Minute), func(Checks) bool { return false })
	if !checks[0].Terminal() {
		t.Errorf("the Job is %s", checks[0].Outcome)
	}
}
