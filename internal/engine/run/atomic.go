package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file takes a single release back. That is a rollback like any other, under the lock of the run that asks for it.

// undoAtomicReleases undoes the failed revision of each atomic release, and adds how that went to its cause.
func (r *Run) undoAtomicReleases(ctx context.Context) {
	for _, s := range r.releases {
		if s.Outcome == object.Failed && s.manifest.Release.Atomic && s.hasBegun && !s.leftPending && r.engine.Mode == apply.Forward && ctx.Err() == nil {
			s.Cause += "; " + r.Client.Mask(r.undoAtomic(ctx, s))
			for _, from := range s.takesFrom {
				if err := r.giveBack(ctx, from); err != nil {
					s.Cause += r.Client.Mask(fmt.Sprintf("; %s did not get its objects back: %v", from, err))
				}
			}
		}
	}
}

func (r *Run) undoAtomic(ctx context.Context, s *releaseStep) string {
	back, state := r.alone(ctx, r.engine, r.Plan, s.want.Object, s.want.State), s.want.State
	defer func() { r.pruned = append(r.pruned, back.pruned...) }()
	switch good := state.LastGood(); {
	case good.Number > 0:
		if err := back.rollBackTo(ctx, good); err != nil {
			return "the rollback that atomic asks for failed too: " + err.Error()
		}
		return fmt.Sprintf("it is atomic, and so was rolled back to revision %d", good.Number)
	case s.target.Live != nil && !s.want.Resumes:
		return "it is atomic, but has no good revision to go back to"
	}
	removals := back.loneJob().Uninstall(ctx, s.entry)
	if back.pruned = removals[1:]; removals[0].Outcome == object.Failed {
		return "the uninstall that atomic asks for failed too: " + removals[0].Cause
	}
	return "it is atomic, and so was uninstalled"
}

// giveBack applies the objects of a release that was to leave the set, as in a rename, and now stays.
func (r *Run) giveBack(ctx context.Context, to object.Ref) (err error) {
	entry, state := r.engine.Record.Index()[to.ID()], release.Read(ctx, r.Client, to)[0]
	if entry.Name == "" || r.Plan.Find(to.ID()) != nil || !state.IsIntact() {
		return state.Err
	}
	s := r.alone(ctx, r.engine, &bundle.Plan{}, recordedRelease(entry), state).releases[0]
	if s.want, err = r.Source.Stored(ctx, s.want.Request); err != nil {
		return err
	}
	if err := s.replan(ctx); err != nil {
		return err
	}
	return applyObjects{}.do(ctx, s)
}

// RollBackRelease gives a release that the set lets go an earlier revision back.
func (c Cluster) RollBackRelease(ctx context.Context, engine *apply.Engine, recorded inventory.Entry, state *release.State, to release.Revision) error {
	return c.alone(ctx, engine, &bundle.Plan{}, recordedRelease(recorded), state).rollBackTo(ctx, to)
}

// recordedRelease stands for a HelmRelease whose manifest is not at hand.
func recordedRelease(entry inventory.Entry) *bundle.Object {
	return &bundle.Object{Ref: entry.Ref, Phase: entry.Phase, HoldsSecretValue: entry.Secret, Release: &bundle.Release{}}
}

// alone returns a run of one release of a plan, which tells nobody and leaves the set's record to its caller.
func (c Cluster) alone(ctx context.Context, engine *apply.Engine, plan *bundle.Plan, o *bundle.Object, state *release.State) *Run {
	c.Tell = func(object.Entry) {}
	r, back := c.newRun(Request{Plan: plan, Phase: o.Phase, DryRun: engine.DryRun}), *engine
	back.Mode, back.Custody, back.Adopt, back.Leaving = apply.Rollback, r.custody, false, nil
	r.engine = &back
	r.lookAtCRDs(ctx)

	unawaited, spec := *o, *o.Release
	spec.Wait, spec.Atomic, unawaited.Release = false, false, &spec
	s := r.newReleaseStep(&unawaited)
	s.want = &rendering.Rendering{Request: r.requestFor(&unawaited, state)}
	s.want.HoldsSecretValue = o.HoldsSecretValue
	r.listed, r.releases = []*step{s.step}, []*releaseStep{s}
	return r
}

func (r *Run) rollBackTo(ctx context.Context, revision release.Revision) (err error) {
	s := r.releases[0]
	if s.want, err = r.Source.Revision(ctx, s.want.Request, revision); err != nil {
		return err
	}
	if err := s.replan(ctx); err != nil {
		return err
	}
	// Whose the release is stays as it is.
	s.unread, s.metadata = nil, release.Metadata{Marks: s.want.State.Marks(), Digest: revision.Digest(), Patched: revision.IsPatched()}
	if err := s.do(ctx); err != nil {
		return err
	}
	r.pruned = r.loneJob().Run(ctx, s.candidates())
	return finding.First(tolerateSlowFinalizers(r.pruned))
}

// loneJob spares what the set lists elsewhere: the run has failed, and that manifest or release may stay.
func (r *Run) loneJob() prune.Job {
	job, own := r.pruneJob(), r.releases[0].ID()
	job.Policy.KeepAdopted, job.KeepsHistory = true, false
	listed := slices.DeleteFunc(r.engine.Record.All(), func(e inventory.Entry) bool { return e.Of.ID() == own || e.ID() == own || e.Role == inventory.Patcher })
	job.StillNeeded = func(leaving inventory.Entry) string {
		if i := slices.IndexFunc(listed, func(e inventory.Entry) bool { return e.ID() == leaving.ID() }); i >= 0 {
			return "the set has it in " + cmp.Or(listed[i].Of.Name, "a manifest") + " too"
		}
		return ""
	}
	return job
}
