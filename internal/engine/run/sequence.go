package run

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/hook"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// An operation is one part of a release's sequence.
type operation interface {
	do(context.Context, *releaseStep) error
}

type (
	// beginRevision stores Helm's record as pending, and endRevision as deployed.
	beginRevision struct{}
	endRevision   struct{}
	// relabel gives the latest revision the set's labels, where a new one would change nothing.
	relabel      struct{}
	runHooks     struct{ hooks []*rendering.Hook }
	rereadLive   struct{}
	applyObjects struct{}
	// awaitObjects is a stage of the progress even if it does not wait, so that a later invocation can tell the hooks apart.
	awaitObjects struct{ waits bool }
)

// plan makes the sequence.
func (s *releaseStep) plan() {
	want, wait := s.want, awaitObjects{s.want.Release.Wait || s.want.Release.Atomic}
	pre, post := want.PreHooks, want.PostHooks
	if s.run.engine.Mode == apply.Repair {
		pre, post = nil, nil
	}
	if want.Action == rendering.Keep {
		s.sequence = []operation{applyObjects{}}
		if wait.waits && (len(s.run.planned(s.objects)) > 0 || !want.IsCurrent()) {
			s.sequence = append(s.sequence, wait)
		}
		s.sequence = append(s.sequence, relabel{})
		return
	}
	s.sequence = []operation{beginRevision{}}
	if len(pre) > 0 {
		s.sequence = append(s.sequence, runHooks{pre}, rereadLive{})
	}
	s.sequence = append(s.sequence, applyObjects{})
	if wait.waits || len(pre)+len(post) > 0 {
		s.sequence = append(s.sequence, wait)
	}
	s.sequence = append(s.sequence, runHooks{post}, endRevision{})
}

// hasPreHooks reports that something may change the cluster before the objects are applied.
func (s *releaseStep) hasPreHooks() bool { return slices.Contains(s.sequence, operation(rereadLive{})) }

func (s *releaseStep) tryHooks(ctx context.Context) error {
	for _, op := range s.sequence {
		if op, isHooks := op.(runHooks); isHooks {
			if err := (hook.Runner{Engine: s.run.engine}).Try(ctx, op.hooks); err != nil {
				return err
			}
		}
	}
	return nil
}

// runSequence marks a revision that it cannot finish as failed, unless the next invocation will finish it.
func (s *releaseStep) runSequence(ctx context.Context) (err error) {
	r, state := s.run, s.want.State
	if r.DryRun {
		return applyObjects{}.do(ctx, s)
	}
	revision := state.Latest().Number
	if s.want.Action != rendering.Keep && !s.want.Resumes {
		revision++
	}
	s.progress = hook.NewProgress(r.engine, r.Invocation, s.ID(), revision, "")
	for _, op := range s.sequence {
		if err = op.do(ctx, s); err != nil {
			break
		}
	}
	paused := s.progress.End(ctx, err)
	if s.leftPending = paused && s.hasBegun; err != nil && s.hasBegun && !paused && state.Latest().IsPending() {
		ctx, stop := graceperiod.During(ctx)
		defer stop()
		verb := map[rendering.Action]string{rendering.Install: "Release", rendering.Upgrade: "Upgrade", rendering.Rollback: "Rollback"}[s.want.Action]
		_ = s.save(ctx, release.Failed, fmt.Sprintf("%s %q failed: %s", verb, s.Name, r.Client.Mask(err.Error()))) // else the next run does it
	}
	return err
}

func (s *releaseStep) save(ctx context.Context, status, description string) error {
	s.want.Record.Info.Status, s.want.Record.Info.Description = status, description
	return s.want.State.Save(ctx, s.run.Client, s.want.Record)
}

// descriptions are the words that `helm history` shows, for a revision that is at work and one that is done.
func (s *releaseStep) descriptions() (pending, deployed string) {
	switch from := s.want.Record.Info.RollbackRevision; {
	case s.want.Action == rendering.Install:
		return "Initial install underway", "Install complete"
	case s.want.Action == rendering.Upgrade:
		return "Preparing upgrade", "Upgrade complete"
	case from > 0:
		return fmt.Sprint("Rollback to ", from), fmt.Sprint("Rollback to ", from)
	default:
		return "Rollback", "Rollback complete"
	}
}

func (beginRevision) do(ctx context.Context, s *releaseStep) (err error) {
	client, state := s.run.Client, s.want.State
	if !s.want.Resumes {
		if state.Latest().IsPending() { // of a dead run, since this one has awaited its turn
			err = state.MarkFailed(ctx, client)
		}
		if err == nil {
			s.want.Record.Info.Description, _ = s.descriptions()
			s.metadata.Until, _ = ctx.Deadline()
			err = state.Add(ctx, client, s.want.Record, s.metadata)
		}
	}
	s.hasBegun = err == nil
	return err
}

func (endRevision) do(ctx context.Context, s *releaseStep) error {
	client, state := s.run.Client, s.want.State
	_, description := s.descriptions()
	if err := s.save(ctx, release.Deployed, description); err != nil {
		return err
	}
	s.want.Record = nil // it may take megabytes
	// Both only tidy up, and the next revision does them again.
	_ = state.Supersede(ctx, client)
	_ = state.Trim(ctx, client, s.run.engine.Record.Pinned(s.Ref))
	return nil
}

func (relabel) do(ctx context.Context, s *releaseStep) error {
	if s.isLabelled() {
		return nil
	}
	return s.want.State.Relabel(ctx, s.run.Client, s.metadata)
}

func (op runHooks) do(ctx context.Context, s *releaseStep) error {
	runner := hook.Runner{Engine: s.run.engine, Timeout: s.want.Timeout(), Progress: s.progress, Warnings: &s.Warnings}
	if s.want.Action == rendering.Rollback {
		runner.Timeout = rendering.DefaultTimeout
	}
	return runner.Run(ctx, op.hooks)
}

// do follows the hooks, which often delete an object that the chart is to create anew.
func (rereadLive) do(ctx context.Context, s *releaseStep) error {
	members := s.inside()
	s.run.readLive(ctx, members)
	for _, member := range members {
		if member.Outcome == object.Unchanged && !member.spared && member.ownership.LeftTo == "" && !s.run.engine.Settled(member.target, member.ownership) {
			member.Outcome = object.Planned
		}
	}
	return nil
}

func (applyObjects) do(ctx context.Context, s *releaseStep) error {
	s.run.execute(ctx, s.inside())
	return finding.First(s.objects)
}

func (op awaitObjects) do(ctx context.Context, s *releaseStep) error {
	if s.progress.Next() == hook.Done {
		return nil
	}
	since := s.progress.Reach(ctx)
	if !op.waits {
		return nil
	}
	return s.awaitReady(ctx, since.Add(s.want.Timeout()))
}

func (s *releaseStep) awaitReady(ctx context.Context, until time.Time) error {
	members := s.awaited()
	checks := s.run.checker().Await(ctx, manifestsOf(members), until)
	for i, check := range checks {
		members[i].noteFailedJob(check)
	}
	return checks.Worst()
}
