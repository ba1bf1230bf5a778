package applier_test

import (
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// A wayBack is one way in which an update comes to be undone. A test calls deploy, update and goBack, in that order.
type wayBack struct {
	// spec has the fields that a release needs for it.
	spec                      string
	fails, ofStack, onFailure bool
}

var waysBack = map[string]wayBack{
	"rollback":                {},
	"rollback after a fault":  {fails: true},
	"RollbackOnFailure":       {fails: true, onFailure: true},
	"atomic":                  {fails: true, spec: "atomic: true,"},
	"a stack":                 {ofStack: true},
	"a stack after its fault": {ofStack: true, fails: true},
}

func eachWayBack(t *testing.T, test func(scene, wayBack)) {
	eachWayBackThat(t, func(wayBack) bool { return true }, test)
}

func eachWayBackThat(t *testing.T, applies func(wayBack) bool, test func(scene, wayBack)) {
	t.Parallel()
	for name, w := range waysBack {
		if applies(w) {
			t.Run(name, func(t *testing.T) { test(newHelmScene(t), w) })
		}
	}
}

func (w wayBack) isAtomic() bool     { return w.spec != "" }
func (w wayBack) followsFault() bool { return w.fails }

// isAutomatic means that the run that fails goes back by itself.
func (w wayBack) isAutomatic() bool { return w.onFailure || w.isAtomic() }

// faultyHook is what a chart needs for update to fail it, if this way has a failure.
func (w wayBack) faultyHook() string { return w.faultyJob(hookAnnotation("post-install,post-upgrade")) }

func (w wayBack) faultyJob(metadata string) string {
	if !w.fails {
		return ""
	}
	return slowJob("fault" + metadata)
}

func (w wayBack) caller(s scene, request string) scene {
	if w.ofStack {
		return s.request(request)
	}
	s.options.RollbackOnFailure = w.onFailure && request == "update"
	return s
}

func (w wayBack) deploy(s scene, bundle []string) {
	s.Helper()
	w.caller(s, "deploy").apply(bundle...)
}

// update applies a bundle that has the faulty Job. meanwhile, if any, is what happens between its writes and the way back.
func (w wayBack) update(s scene, bundle []string, meanwhile func()) {
	s.Helper()
	if meanwhile == nil {
		meanwhile = func() {}
	}
	s = w.caller(s, "update")
	if !w.fails {
		s.apply(bundle...)
		meanwhile()
		return
	}
	ended := make(chan struct{})
	result := inBackground(func() (*object.Report, error) { defer close(ended); return s.waiting(time.Minute).try(bundle...) })
	testbed.Eventually(s, "the faulty Job", func() bool {
		select {
		case <-ended:
			_, err := result()
			s.Fatalf("the update ended before its fault: %v", err)
		default:
		}
		return s.find("Job/fault") != nil
	})
	meanwhile()
	s.patch("testbed", "Job/fault", `{"spec": {"activeDeadlineSeconds": 1}}`)
	_, err := result()
	s.wantError(err, object.NotReady, "Job NS/fault")
	s.Log("the update:", err)
}

// fail is update for a bundle that fails of itself.
func (w wayBack) fail(s scene, bundle []string) {
	s.Helper()
	_, err := w.caller(s, "update").try(bundle...)
	s.wantError(err, object.NotReady)
	s.Log("the update:", err)
}

// goBack returns to what was deployed, unless the update has done so.
func (w wayBack) goBack(s scene, deployed []string) {
	s.Helper()
	switch {
	case w.ofStack:
		s.request("rollback").apply(deployed...)
	case !w.isAutomatic():
		s.must(s.rollBack(0))
	}
}
