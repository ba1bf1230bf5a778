package hook

import (
	"context"
	"time"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Progress keeps in the set's record how far the work on a revision has come, so that the run's next invocation repeats no hook.
// That work is a series of stages: each hook, and the wait for the release's objects.
type Progress struct {
	engine     *apply.Engine
	invocation inventory.Invocation
	release    object.ID
	// saved is the last stage that was reached. It has no Run where none is kept.
	saved inventory.Stage
	// current counts the stages that this invocation has come to.
	current int
}

// NewProgress goes on from what an earlier invocation reached. event is "" for an install, upgrade or rollback.
func NewProgress(engine *apply.Engine, invocation inventory.Invocation, release object.ID, revision int, event string) *Progress {
	p := &Progress{engine: engine, invocation: invocation, release: release}
	if engine.Record.Set.Name == "" || engine.DryRun {
		return p
	}
	if p.saved = engine.Record.Saved(release).Stage; p.saved.Run != invocation.Run || p.saved.Revision != revision || p.saved.Event != event {
		p.saved = inventory.Stage{Run: invocation.Run, Revision: revision, Event: event}
	}
	return p
}

// HasBegun reports that an earlier invocation left the revision unfinished.
func (p *Progress) HasBegun() bool { return p.saved.Reached > 0 }

// State is how far a stage has come.
type State int

// A stage that has Begun is only awaited.
const (
	Due State = iota
	Begun
	Done
)

// Next moves on to the next stage.
func (p *Progress) Next() State {
	switch p.current++; {
	case p.current < p.saved.Reached:
		return Done
	case p.current == p.saved.Reached:
		return Begun
	default:
		return Due
	}
}

// isPast reports that an earlier invocation went beyond the next stages.
func (p *Progress) isPast(stages int) bool { return p.saved.Reached > p.current+stages }

// Reach notes that the current stage's writes are made, and returns when its wait began.
func (p *Progress) Reach(ctx context.Context) time.Time {
	if p.current > p.saved.Reached {
		p.saved.Reached, p.saved.Since = p.current, time.Now()
		if p.saved.Run != "" {
			saved := p.engine.Record.Saved(p.release)
			saved.Stage = p.saved
			_ = p.engine.Lock.Keep(ctx, p.release, saved) // without it, a further invocation would only run the hook again
		}
	}
	return p.saved.Since
}

func (p *Progress) isPausing(ctx context.Context) bool {
	return p.saved.Run != "" && p.HasBegun() && graceperiod.RanOut(ctx) && p.invocation.CanPause()
}

// End forgets the progress, unless the failure is one that the next invocation takes up.
func (p *Progress) End(ctx context.Context, failure error) (paused bool) {
	if failure != nil && p.isPausing(ctx) {
		return true
	}
	saved := p.engine.Record.Saved(p.release)
	saved.Stage = inventory.Stage{}
	p.engine.Record.Note(p.release, saved)
	return false
}
