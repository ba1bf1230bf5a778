package applier_test

import (
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func after(targets string) string { return annotated("eksapply.io/after: '" + targets + "'") }

// finishJob ends the pod of a Job that was made to keep running.
func (s scene) finishJob(name string) {
	s.Helper()
	testbed.Eventually(s, "the pod of "+name, func() bool {
		for _, pod := range cluster.List(s, "v1", "Pod", s.ns) {
			if pod.GetLabels()["job-name"] == name && pod.GetLabels()["testbed/job"] == "run" {
				cluster.Patch(s, "testbed", &pod, `{"metadata": {"labels": {"testbed/job": "pass"}}}`)
				return true
			}
		}
		return false
	})
}

// writtenNames returns the names in the real writes since the last reset, among those given, in order.
func (s scene) writtenNames(among ...string) string {
	var names []string
	for _, r := range slices.DeleteFunc(s.writes(), isDryRun) {
		if name := path.Base(r.Path); slices.Contains(among, name) {
			names = append(names, name)
		}
	}
	return strings.Join(slices.Compact(names), " ")
}

func TestAFailedMigrationHoldsItsDeploymentBackAndRunsAgain(t *testing.T) {
	s := newScene(t)
	release := func(version, fate string) []string {
		return []string{workload("Deployment/web"+after("Job/migrate"), "replicas: 0,", "", "args: ["+version+"],"), job("migrate", "testbed/job: "+fate, version), configMap("free", "k: "+version)}
	}
	s.apply(release("v1", "pass")...)

	seen := map[string]bool{s.uid("Job/migrate"): true}
	for range 2 {
		_, err := s.try(release("v2", "fail")...)
		s.wantError(err, object.NotReady, "Job NS/migrate", "not applied, since it waits for Job NS/migrate")
		s.wantField("Deployment/web", containerOf+".args[0]", "v1")
		s.wantField("ConfigMap/free", ".data.k", "v2")
		if uid := s.uid("Job/migrate"); seen[uid] {
			t.Error("the Job did not run again")
		} else {
			seen[uid] = true
		}
	}
	s.wantOutcomes(s.apply(release("v2", "pass")...), "updated Deployment/web", "recreated Job/migrate", "unchanged ConfigMap/free")
	s.proxy.Reset()
	s.apply(release("v2", "pass")...)
	s.wantOnlyDryRuns()
}

func TestWhatWaitsForNothingIsNotHeldUpByWhatWaits(t *testing.T) {
	s := newScene(t)
	result := inBackground(func() (*object.Report, error) {
		return s.try(job("slow", "testbed/job: run", "x"), job("quick", "", "x"),
			configMap("after-slow"+after("job/slow"), ""), workload("Deployment/mounts", "replicas: 0,", "volumes: [{name: v, configMap: {name: after-slow}}],", ""),
			configMap("after-quick"+after("Job/quick"), ""), manifest("Secret/last"+after("ConfigMap/after-quick")), workload("Deployment/free", "replicas: 0,", "", ""))
	})
	s.awaitField("Secret/last", ".kind", "Secret")
	s.get("Deployment/free")
	s.wantGone("ConfigMap/after-slow", "Deployment/mounts")
	s.finishJob("slow")
	s.must(result())
	s.get("Deployment/mounts")
}

func TestAfterOverridesTheTiersBothWays(t *testing.T) {
	s := newScene(t)
	other := cluster.Namespace(t)
	s.apply(configMap("third"+after("Service/"+other+"/second"), ""),
		manifest("Service/second, namespace: "+other+after("Deployment/NS/first"), "spec: {type: ExternalName, externalName: example.com}"),
		workload("Deployment/first", "", "", ""))
	if got := s.writtenNames("first", "second", "third"); got != "first second third" {
		t.Errorf("applied %s", got)
	}
	s.wantField("Deployment/first", ".status.readyReplicas", "1")
	s.proxy.Reset()
	s.must(s.delete(applier.DeleteOptions{}))
	if got := s.writtenNames("first", "second", "third"); got != "third second first" {
		t.Errorf("deleted %s", got)
	}
}

func TestAChainHoldsThroughAnUnchangedLink(t *testing.T) {
	s := newScene(t)
	release := func(version, fate string) []string {
		return []string{job("migrate", "testbed/job: "+fate, version), configMap("link"+after("Job/migrate"), ""), configMap("end"+after("ConfigMap/link"), "k: "+version)}
	}
	s.apply(release("v1", "pass")...)
	_, err := s.try(release("v2", "fail")...)
	s.wantError(err, object.NotReady, "ConfigMap NS/end")
	s.wantField("ConfigMap/end", ".data.k", "v1")
}

func TestAfterEndsWithTheWaitAndSaysWhy(t *testing.T) {
	s := newScene(t)
	bundle := []string{job("slow", "testbed/job: run", "x"), configMap("held"+after("Job/slow"), "")}
	s.wantOutcomes(s.dry().apply(bundle...), "created Job/slow", "created ConfigMap/held")
	_, err := s.waiting(time.Second).try(bundle...)
	s.wantError(err, object.NotReady, "Job NS/slow", "ConfigMap NS/held")
	if _, err = s.timingOutAt("slow").try(bundle...); err == nil {
		t.Error("a run that ran out of time passed")
	}
	s.wantGone("ConfigMap/held")
}

func TestAfterReachesBackToTheBasePhase(t *testing.T) {
	s := newScene(t)
	bundle := []string{job("migrate", "testbed/job: fail", "x"), file("post-helm-web.yaml", configMap("held"+after("Job/migrate"), ""))}
	s.apply(bundle...)
	_, err := s.postHelm().try(bundle...)
	s.wantError(err, object.NotReady, "it waits for Job NS/migrate: ")
	s.wantGone("ConfigMap/held")
}
