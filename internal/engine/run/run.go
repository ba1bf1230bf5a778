// Package run is one pass of one phase of a plan over a cluster.
package run

import (
	"context"
	"errors"
	"time"

	"github.com/eksapply/eksapply/internal/engine/deploy"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Pass is what a run is asked to do; package applier describes the fields.
type Pass struct {
	Client   *kube.Client
	Releases *deploy.Engine
	Plan     *bundle.Plan
	Phase    object.Phase
	DryRun   bool
	// Previews makes a dry run keep each object as it is and as it would be, for Changes.Previews.
	Previews bool
	Wait     time.Duration
	Outputs  health.Outputs
	// MemorySize, in MiB, is what the plan must fit, if it is set.
	MemorySize int
	// MayRollBack means that an earlier plan may have to fit beside it.
	MayRollBack bool

	RequestID, Owner string
	Author           inventory.Author
	Invocation       inventory.Invocation
	// Return is set if the plan is a revision's.
	Return *Return
	// Grace is how long a custom kind may take to be served.
	Grace time.Duration

	// RecordNeverMoves spares the search of other namespaces for a stack's record.
	RecordNeverMoves bool
	// CheckObserved, if set, sees the record and the objects that exist. Its error ends the run before its first write.
	CheckObserved func(context.Context, *inventory.Stored, map[object.Ref]*kube.Live) error

	ConfirmPrune func([]object.Entry) error
	CheckOutputs func(*object.Report) error
	Tell         func(object.Entry)

	// rendersNothing is for a survey that no write follows.
	rendersNothing bool
}

// Run makes the cluster match the phase. The changes are never nil, and cover whatever was done before an error.
func (p Pass) Run(ctx context.Context) (*Changes, error) {
	p.Client.Hide(p.Plan.Masker())
	work, stop := graceperiod.Before(graceperiod.Observed(ctx))
	defer stop()
	for {
		changes, err := p.survey(work)
		if changes.delivery != inventory.Due {
			return changes, p.answerAgain(work, changes, err)
		}
		if err == nil {
			err = p.check(work, changes)
		}
		var locked context.Context
		if err == nil {
			locked, err = p.lock(work, changes)
		} else if !p.isPausing(work, changes) {
			p.recordRefusal(ctx, changes, err)
		}
		switch {
		case errors.Is(err, inventory.ErrChanged):
			continue // another run came first, so the survey is stale
		case err != nil && p.isPausing(work, changes):
			return changes, p.paused(changes, err)
		case err != nil:
			return changes, err
		}
		p.Releases = p.Releases.InInvocation(p.Invocation, changes.engine.Record, changes.engine.Lock)
		return changes, p.finish(ctx, locked, changes)
	}
}

// finish does the writes under locked, and has ctx to record them.
func (p Pass) finish(ctx, locked context.Context, c *Changes) error {
	faults := p.carryOut(locked, c)
	ending := inventory.Succeeded
	if len(faults) > 0 {
		ending = inventory.Failed
		if p.isPausing(locked, c) {
			ending = inventory.Unfinished
		}
	}
	err := object.Join(append(faults, p.commit(ctx, c, ending))...)
	if ending == inventory.Unfinished {
		return p.paused(c, err)
	}
	return err
}

// check finds what should stop the run before its first write.
func (p Pass) check(ctx context.Context, c *Changes) error {
	if err := p.checkSurvey(ctx, c); err != nil {
		return err
	}
	if err := p.checkPrunes(ctx, c); err != nil {
		return err
	}
	return p.preflight(ctx, c)
}

func (p Pass) checkSurvey(ctx context.Context, c *Changes) error {
	if p.CheckObserved == nil {
		return nil
	}
	existing := map[object.Ref]*kube.Live{}
	for _, s := range c.steps {
		if s.unread != nil { // it may exist
			p.fail(s, s.unread)
		} else if s.target.Live != nil {
			existing[s.Ref] = s.target.Live
		}
	}
	if err := object.Join(c.failures()...); err != nil {
		return err
	}
	return p.CheckObserved(ctx, c.engine.Record, existing)
}

func (p Pass) carryOut(ctx context.Context, c *Changes) []error {
	p.pruneJob(c).DeleteDeclared(ctx, c.declared)
	p.makeNamespaces(ctx, c)
	p.applyStages(ctx, c)
	if p.Phase == object.Base && !p.isPausing(ctx, c) {
		p.restart(ctx, c)
		p.checkCredentials(ctx, c)
	}
	faults := c.failures()
	if len(faults) == 0 && !p.DryRun {
		faults = p.await(ctx, c)
	}
	// Pruning comes last, so that a run which is rolled back has deleted nothing.
	return append(faults, p.prune(ctx, c, len(faults) > 0)...)
}
