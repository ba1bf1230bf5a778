package inventory

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

// play adds a run to a history. "a" is the base phase of plan a, "a/post" its other, and "a<1" a rollback to revision 1. One that ends in "!" fails.
func (s *Stored) play(run string, kept int) {
	run, fails := strings.CutSuffix(run, "!")
	run, late := strings.CutSuffix(run, "/post")
	plan, to, _ := strings.Cut(run, "<")
	a := Attempt{Kept: kept, Phase: object.Base, Plan: plan, Digests: map[object.Phase]string{object.Base: plan + "-base", object.PostHelm: plan + "-post"}}
	_, _ = fmt.Sscan(to, &a.RollbackTo)
	if late {
		a.Phase = object.PostHelm
	}
	if open := s.OpenRevision(a); open != nil {
		if !open.Written {
			s.History.Reserve(open, []byte(plan))
			open.Written = true
		}
		s.History.CloseRevision(a.Phase, map[bool]Ending{false: Succeeded, true: Failed}[fails], false, map[object.Outcome]int{})
	}
}

func TestWhichRevisionsAreKeptAndWhichIsThePreviousOne(t *testing.T) {
	for runs, want := range map[string]string{
		"a":                              "[1] 0",
		"a a":                            "[1] 0",
		"a b":                            "[1 2] 1",
		"a b c d":                        "[2 3 4] 3",
		"a b!":                           "[1 2] 1",
		"a b! b":                         "[1 2] 1",
		"a! b":                           "[1 2] 0",
		"a b! c! d! e!":                  "[1 4 5] 1",
		"a b a":                          "[1 2 3] 2",
		"a b c b<2":                      "[2 3 4] 0",
		"a b a<1!":                       "[1 2 3] 1",
		"a b a<1 c":                      "[2 3 4] 3",
		"a a/post":                       "[1] 0",
		"a a/post b b/post":              "[1 2] 1",
		"a a/post b b/post!":             "[1 2] 1",
		"a a/post b b/post c":            "[1 2 3] 2",
		"a b/post c d/post":              "[2 3 4] 2",
		"a a/post b c d":                 "[1 3 4] 3",
		"a a/post b b/post a<1":          "[1 2 3] 1",
		"a a/post b b/post a<1 a<1/post": "[1 2 3] 0",
	} {
		s := &Stored{Record: &Record{}}
		for run := range strings.FieldsSeq(runs) {
			s.play(run, 3)
		}
		var numbers []int
		for _, r := range s.History.Revisions {
			numbers = append(numbers, r.Number)
		}
		if got := fmt.Sprint(numbers, s.History.Previous("")); got != want {
			t.Errorf("%s: got %s, want %s", runs, got, want)
		}
	}
}

func TestAnyHistoryFitsItsSlotsAndKeepsWhatIsLive(t *testing.T) {
	for seed := range uint64(500) {
		random, s := rand.New(rand.NewPCG(seed, 0)), &Stored{Record: &Record{}}
		kept, runs := 1+random.IntN(6), []string{}
		for range 30 {
			run := string(rune('a'+random.IntN(6))) + []string{"", "/post"}[random.IntN(2)] + []string{"", "", "!"}[random.IntN(3)]
			runs = append(runs, run)
			s.play(run, kept)

			plans := map[int]string{}
			for _, r := range s.History.Revisions {
				if other, taken := plans[r.Slot]; taken && other != r.Plan || r.Slot < 1 || r.Slot > SlotsFor(kept) {
					t.Fatalf("keeping %d after %v, revision %d has slot %d: %+v", kept, runs, r.Number, r.Slot, s.History)
				}
				plans[r.Slot] = r.Plan
			}
			for phase, state := range s.History.Latest().Phases {
				if _, found := s.History.Find(state.From); state.Elsewhere && !found {
					t.Fatalf("keeping %d after %v, the revision with the live %s phase is gone", kept, runs, phase)
				}
			}
		}
	}
}

func TestWhichInvocationIsLetIn(t *testing.T) {
	paused, ended := &Progress{Run: "a", Invocation: 1, Paused: true}, &Progress{Run: "a", Invocation: 1, Paused: true, Ended: true}
	for name, c := range map[string]struct {
		record     Record
		invocation Invocation
		resumes    bool
		err        error
	}{
		"the first":                 {invocation: Invocation{Run: "a"}},
		"the next":                  {record: Record{Progress: paused}, invocation: Invocation{Run: "a", Number: 2}, resumes: true},
		"the same after a kill":     {record: Record{Progress: paused}, invocation: Invocation{Run: "a", Number: 1}, resumes: true},
		"an earlier one again":      {record: Record{Progress: paused}, invocation: Invocation{Run: "a"}, err: ErrStaleInvocation},
		"one after the end":         {record: Record{Progress: ended}, invocation: Invocation{Run: "a", Number: 2}, err: ErrStaleInvocation},
		"a later one of no run":     {invocation: Invocation{Run: "a", Number: 1}, err: errDisplaced},
		"a later one of another":    {record: Record{Progress: paused}, invocation: Invocation{Run: "b", Number: 2}, err: errDisplaced},
		"the first of another":      {record: Record{Progress: paused}, invocation: Invocation{Run: "b"}},
		"a retry that was replaced": {record: Record{Displaced: []string{"a"}}, invocation: Invocation{Run: "a"}, err: errDisplaced},
		"a run without legs":        {record: Record{Progress: paused}},
	} {
		if progress, err := c.record.Admit(c.invocation); !errors.Is(err, c.err) || (progress != nil) != c.resumes {
			t.Errorf("%s: got %+v, %v", name, progress, err)
		}
	}
}

func TestARetryReplacesTheFailuresOfItsRevisionAndAddsToItsChanges(t *testing.T) {
	h := &History{Kept: 3, Revisions: []Revision{{Number: 1, Phases: map[object.Phase]PhaseState{}}}}
	for _, run := range []struct {
		phase        object.Phase
		ending       Ending
		failed, want int
	}{{object.Base, Failed, 5, 5}, {object.Base, Failed, 4, 4}, {object.PostHelm, Succeeded, 0, 4}, {object.Base, Succeeded, 0, 0}} {
		created, counts := h.Latest().Counts[object.Created], map[object.Outcome]int{object.Created: 1}
		if run.failed > 0 {
			counts[object.Failed] = run.failed
		}
		h.CloseRevision(run.phase, run.ending, false, counts)
		if got := h.Latest().Counts; got[object.Failed] != run.want || got[object.Created] != created+1 {
			t.Errorf("after %+v the counts are %v", run, got)
		}
	}
}
