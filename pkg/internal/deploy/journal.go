package deploy

import (
	"context"
	"time"

	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/release"
	"github.com/eksapply/eksapply/pkg/internal/undo"
	"github.com/eksapply/eksapply/pkg/internal/windup"
)

// A journal keeps in a set's record how far Helm has come with each release, so that the run's next leg repeats no hook.
type journal struct {
	leg    inventory.Leg
	record *inventory.Stored
	lock   *inventory.Lock
}

// InLeg returns the engine for one leg of a run that holds a set's lock.
func (e *Engine) InLeg(leg inventory.Leg, record *inventory.Stored, lock *inventory.Lock) *Engine {
	inLeg := *e
	if leg.Run != "" && lock != nil {
		inLeg.journal = &journal{leg, record, lock}
	}
	return &inLeg
}

// stageOf returns what an earlier leg reached in the work on a revision, or else its start. event is "" for an install or upgrade.
func (j *journal) stageOf(state *release.State, revision int, event string) undo.Stage {
	if j == nil {
		return undo.Stage{}
	}
	if stage := j.record.Saved(state.ID()).Stage; stage.Run == j.leg.Run && stage.Revision == revision && stage.Event == event {
		return stage
	}
	return undo.Stage{Run: j.leg.Run, Revision: revision, Event: event}
}

// CanResume reports that an earlier leg of this run left the release's latest revision pending.
func (e *Engine) CanResume(state *release.State) bool {
	return state.Latest().IsPending() && e.journal.stageOf(state, state.Latest().Number, "").Reached > 0
}

func (j *journal) reach(ctx context.Context, state *release.State, stage undo.Stage) {
	if j != nil {
		saved := j.record.Saved(state.ID())
		saved.Stage, saved.Stage.Since = stage, time.Now()
		_ = j.lock.Keep(ctx, state.ID(), saved) // without it, a further leg would only run the hook again
	}
}

func (j *journal) close(state *release.State) {
	if j != nil {
		saved := j.record.Saved(state.ID())
		saved.Stage = undo.Stage{}
		j.record.Note(state.ID(), saved)
	}
}

// isPausing reports that work which has just failed is left for the next leg.
func (j *journal) isPausing(ctx context.Context) bool {
	return j != nil && windup.RanOut(ctx) && j.leg.CanPause()
}
