package applier_test

import (
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/pkg/object"
)

func running(how string) string { return annotated("eksapply.io/run: " + how) }

func TestWhenAJobWithTheSameManifestRunsAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		annotation, fate string
		// removed plays the Job's TTL.
		removed bool
		want    object.Outcome
	}{
		"complete":                 {"", "pass", false, object.Unchanged},
		"complete and removed":     {"", "pass", true, object.Created},
		"failed":                   {"", "fail", false, object.Recreated},
		"failed, not to recreate":  {annotated("eksapply.io/recreate: 'false'"), "fail", false, object.Unchanged},
		"once, complete":           {running("once"), "pass", false, object.Unchanged},
		"once, complete, removed":  {running("once"), "pass", true, object.Unchanged},
		"once, failed":             {running("once"), "fail", false, object.Recreated},
		"once, failed and removed": {running("once"), "fail", true, object.Created},
		"always":                   {running("always"), "pass", false, object.Recreated},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			same := job("j"+c.annotation, "testbed/job: "+c.fate, "x")
			if _, err := s.waiting(time.Minute).try(same); (err != nil) != (c.fate == "fail") {
				t.Fatalf("the first run: %v", err)
			}
			if c.removed {
				cluster.Delete(s, s.get("Job/j"))
			}
			for _, s := range []scene{s.dry(), s} {
				s.wantOutcomes(s.apply(same), string(c.want)+" Job/j")
			}
			if c.removed && c.want == object.Unchanged {
				s.wantGone("Job/j")
			}
		})
	}
}

func TestAJobThatRanOnceIsDoneUntilItsManifestChanges(t *testing.T) {
	s := newScene(t).waiting(time.Minute)
	bundle := func(command, value string) []string {
		return []string{job("j"+running("once"), "", command), configMap("c"+after("Job/j"), "k: "+value)}
	}
	s.apply(bundle("v1", "a")...)
	cluster.Delete(s, s.get("Job/j"))
	s.wantOutcomes(s.request("1").apply(bundle("v1", "b")...), "unchanged Job/j", "updated ConfigMap/c")
	s.wantOutcomes(s.request("2").apply(bundle("v1", "c")...), "unchanged Job/j", "updated ConfigMap/c")
	s.must(s.validate(bundle("v1", "c")...))
	s.wantOutcomes(s.apply(bundle("v2", "c")...), "created Job/j", "unchanged ConfigMap/c")
}

func TestAJobThatAlwaysRunsIsNotStoppedMidway(t *testing.T) {
	s := newScene(t)
	slow := job("j"+running("always"), "testbed/job: run", "x")
	s.apply(slow)
	defer s.keepsUID("Job/j")()
	s.wantText(strings.Join(s.apply(slow).Warnings, "\n"), "still running")
}
