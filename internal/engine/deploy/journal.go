package deploy

import (
	"context"
	"time"

	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
)

// A journal keeps in a set's record how far Helm has come with each release, so that the run's next invocation repeats no hook.
type journal struct {
	invocation inventory.Invocation
	record     *inventory.Stored
	lock       *inventory.Lock
}

// InInvocation returns the engine for one invocation of a run that holds a set's lock.
func (e *Engine) InInvocation(invocation inventory.Invocation, record *inventory.Stored, lock *inventory.Lock) *Engine {
	inInvocation := *e
	if invocation.Run != "" && lock != nil {
		inInvocation.journal = &journal{invocation, record, lock}
	}
	return &inInvocation
}

// stageOf returns what an earlier invocation reached in the work on a revision, or else its start. event is "" for an install or upgrade.
func (j *journal) stageOf(state *release.State, revision int, event string) inventory.Stage {
	if j == nil {
		return inventory.Stage{}
	}
	if stage := j.record.Saved(state.ID()).Stage; stage.Run == j.invocation.Run && stage.Revision == revision && stage.Event == event {
		return stage
	}
	return inventory.Stage{Run: j.invocation.Run, Revision: revision, Event: event}
}

// CanResume reports that an earlier invocation of this run left the release's latest revision pending.
func (e *Engine) CanResume(state *release.State) bool {
	return state.Latest().IsPending() && e.journal.stageOf(state, state.Latest().Number, "").Reached > 0
}

func (j *journal) reach(ctx context.Context, state *release.State, stage inventory.Stage) {
	if j != nil {
		saved := j.record.Saved(state.ID())
		saved.Stage, saved.Stage.Since = stage, time.Now()
		_ = j.lock.Keep(ctx, state.ID(), saved) // without it, a further invocation would only run the hook again
	}
}

func (j *journal) close(state *release.State) {
	if j != nil {
		saved := j.record.Saved(state.ID())
		saved.Stage = inventory.Stage{}
		j.record.Note(state.ID(), saved)
	}
}

// isPausing reports that work which has just failed is left for the next invocation.
func (j *journal) isPausing(ctx context.Context) bool {
	return j != nil && graceperiod.RanOut(ctx) && j.invocation.CanPause()
}
