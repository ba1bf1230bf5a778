package applier_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// invocation makes a call that invocation of one stack's request.
func (s scene) invocation(number int) scene {
	s = s.request("long")
	s.options.Invocation = &applier.Invocation{Run: "long", Number: number, Began: time.Now(), MayPause: func() bool { return true }}
	return s
}

func (s scene) wantPaused(_ *object.Report, err error) {
	s.Helper()
	if _, paused := errors.AsType[*applier.PausedError](err); !paused {
		s.Fatalf("want a pause, got %v", err)
	}
}

// startedJobs returns the name of a Job each time that one was created.
func (s scene) startedJobs() (names []string) {
	for _, r := range s.writes() {
		if _, name, isJob := strings.Cut(r.Path, "/jobs"); isJob && r.Status == 201 && !r.Query.Has("dryRun") {
			if name == "" {
				name = testbed.Parse(s, string(r.Body))[0].GetName()
			}
			names = append(names, strings.TrimPrefix(name, "/"))
		}
	}
	slices.Sort(names)
	return names
}

func (s scene) wantStartedOnce(jobs ...string) {
	s.Helper()
	if got := s.startedJobs(); !slices.Equal(got, jobs) {
		s.Errorf("started %q, want %q", got, jobs)
	}
}

func slowJob(name string) string { return job(name, "testbed/job: run", "x") }

func TestALaterInvocationRepeatsNoJobOrRestart(t *testing.T) {
	s := newScene(t).waiting(time.Minute)
	s.given("other", workload("Deployment/agent", "", "", ""))
	s.apply(configMap("dropped", ""))
	bundle := []string{
		file("applier.yaml", "restart: [{apiVersion: apps/v1, kind: Deployment, namespace: NS, name: agent}]"), version(1),
		job("each"+running("always"), "", "x"), job("removed", "", "x"), slowJob("first"), slowJob("second" + after("Job/first")),
	}
	s.wantPaused(s.invocation(0).timingOutAt("first").try(bundle...))
	s.awaitField("Job/removed", ".status.succeeded", "1")
	cluster.Delete(s, s.get("Job/removed")) // as its TTL would
	s.finishJob("first")
	s.wantPaused(s.invocation(1).timingOutAt("second").try(bundle...))
	s.wantPaused(s.invocation(2).timingOutAt("second").try(bundle...))
	s.get("ConfigMap/dropped")

	s.finishJob("second")
	s.wantOutcomes(s.invocation(3).apply(bundle...),
		"created ConfigMap/a", "created Job/each", "created Job/removed", "created Job/first", "created Job/second", "deleted ConfigMap/dropped")
	s.wantStartedOnce("each", "first", "removed", "second")
	s.wantField("Deployment/agent", ".metadata.generation", "2")
	s.wantRevisions("1 succeeded", "2 succeeded")

	if _, err := s.invocation(1).try(bundle...); !errors.Is(err, applier.ErrStaleInvocation) {
		t.Errorf("a leg that was delivered again got %v", err)
	}
}

func TestAJobThatFailsBetweenInvocationsFailsTheRun(t *testing.T) {
	s := newScene(t).waiting(time.Minute)
	s.wantPaused(s.invocation(0).timingOutAt("slow").try(slowJob("slow")))
	testbed.Eventually(s, "its pod", func() bool { return len(cluster.List(s, "v1", "Pod", s.ns)) > 0 })
	cluster.Patch(s, "testbed", &cluster.List(s, "v1", "Pod", s.ns)[0], `{"metadata": {"labels": {"testbed/job": "fail"}}}`)
	s.awaitField("Job/slow", `.status.conditions[?(@.type=="Failed")].status`, "True")
	_, err := s.invocation(1).try(slowJob("slow"))
	s.wantError(err, object.NotReady, "Job NS/slow")
	s.wantStartedOnce("slow")
	s.wantRevisions("1 failed")
}

func TestAWaitSpansItsInvocations(t *testing.T) {
	s := newScene(t)
	s.wantPaused(s.invocation(0).waiting(time.Hour).timingOutAt("slow").try(slowJob("slow")))
	time.Sleep(time.Second)
	// Were the wait to begin anew, the run would hear of it, and pause.
	_, err := s.invocation(1).waiting(time.Second).timingOutAt("slow").try(slowJob("slow"))
	if _, paused := errors.AsType[*applier.PausedError](err); paused {
		t.Error("the wait began again")
	}
	s.wantError(err, object.NotReady, "Job NS/slow")
}

func TestALaterRequestEndsAPausedRun(t *testing.T) {
	t.Parallel()
	for name, later := range map[string]func(scene){
		"an Update": func(s scene) { s.request("later").apply(version(2)) },
		"a task":    func(s scene) { s.apply(version(2)) },
		"a Delete":  func(s scene) { s.must(s.delete(applier.DeleteOptions{RequestID: "later"})) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.wantPaused(s.invocation(0).waiting(time.Hour).timingOutAt("slow").try(version(1), slowJob("slow")))
			s.finishJob("slow")
			later(s)
			s.proxy.Reset()
			_, err := s.invocation(1).try(version(1), slowJob("slow"))
			s.wantError(err, object.InvalidInput, "a later request")
			s.wantNothingWritten()
		})
	}
}

func TestADeletionGoesOnInALaterInvocation(t *testing.T) {
	s := newScene(t)
	s.apply(version(1))
	release := s.hold("ConfigMap/a")
	deletion := func(invocation int) applier.DeleteOptions {
		return applier.DeleteOptions{RequestID: "long", Invocation: s.invocation(invocation).options.Invocation}
	}
	s.wantPaused(s.timingOutAt("to go").delete(deletion(0)))
	release()
	s.must(s.delete(deletion(1)))
	s.wantGone("ConfigMap/a", s.record())
}

func TestHelmALaterInvocationRepeatsNoHook(t *testing.T) {
	t.Parallel()
	for event, before := range map[string][]string{"install": {stays}, "upgrade": released("web", "", greeting, configMap("dropped", ""))} {
		t.Run(event, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(before...)
			hook := func(name, when string) string { return slowJob(name + hookAnnotation(when+"-"+event)) }
			bundle := released("web", "wait: true, values: {text: new},", greeting, dice, slowJob("member"),
				job("a-quick"+hookAnnotation("pre-"+event), "", "x"), hook("before", "pre"), hook("later", "post"))

			var roll string
			for invocation, waitsFor := range []string{"before", "before", "member", "later"} {
				s.wantPaused(s.invocation(invocation).timingOutAt("/" + waitsFor).try(bundle...))
				if invocation > 0 {
					s.finishJob(waitsFor)
				}
				if waitsFor == "member" {
					roll = s.field("ConfigMap/dice", ".data.roll")
				}
			}
			report := s.invocation(4).apply(bundle...)
			s.wantStartedOnce("a-quick", "before", "later", "member")
			s.wantField("ConfigMap/dice", ".data.roll", roll)
			s.wantField("ConfigMap/greeting", ".data.text", "new")
			s.wantGone("ConfigMap/dropped")
			if event == "install" {
				s.wantOutcomes(report, "created HelmRelease/web", "deleted ConfigMap/stays")
				s.wantHistory("web", "deployed")
			} else {
				s.wantText(string(report.Objects[0].Outcome), "updated")
				s.wantHistory("web", "superseded", "deployed")
			}
			s.proxy.Reset()
			s.apply(bundle...)
			s.wantNothingWritten()
		})
	}
}

func TestHelmARunRecoversAReleaseThatAPausedOneLeftPending(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", greeting)...)
	s.wantPaused(s.invocation(0).timingOutAt("slow").try(released("web", "", greeting, slowJob("slow"+hookAnnotation("pre-upgrade")))...))
	s.request("later").apply(released("web", "values: {text: later},", greeting)...)
	s.wantHistory("web", "superseded", "failed", "deployed")
}

func TestHelmALaterInvocationRepeatsNoDeleteHook(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", greeting, slowJob("drain"+hookAnnotation("pre-delete")))...)
	deletion := func(invocation int) applier.DeleteOptions {
		return applier.DeleteOptions{RequestID: "long", Invocation: s.invocation(invocation).options.Invocation}
	}
	s.wantPaused(s.timingOutAt("drain").delete(deletion(0)))
	s.get("ConfigMap/greeting")
	s.finishJob("drain")
	s.must(s.delete(deletion(1)))
	s.wantStartedOnce("drain")
	s.wantGone("ConfigMap/greeting")
}
