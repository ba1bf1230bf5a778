package run

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// await waits until the objects are ready, if the run is to wait, and until the outputs have values.
func (r *Run) await(ctx context.Context) []error {
	until := r.startOf("ready").Add(r.Wait)
	if r.Wait > 0 {
		faults := r.awaitReady(ctx, until)
		if r.unready = len(faults) > 0; r.unready {
			return faults
		}
	} else if faults := r.awaitUnchangedReleases(ctx); len(faults) > 0 {
		r.unready = true
		return faults
	} else if r.revision.Revision != nil && r.revision.Phases[r.Phase].Unready {
		r.lookAgain(ctx)
	}
	return r.readOutputs(ctx, until)
}

// awaitUnchangedReleases holds those that ask for a wait to it, although they had no sequence to go through.
func (r *Run) awaitUnchangedReleases(ctx context.Context) []error {
	_ = parallel.Each(r.releases, func(s *releaseStep) error {
		if spec := s.manifest.Release; (spec.Wait || spec.Atomic) && !s.written && r.engine.Mode == apply.Forward {
			if err := s.awaitReady(ctx, r.startOf("ready").Add(s.want.Timeout())); err != nil {
				r.fail(s.step, err)
			}
		}
		return nil
	})
	return r.failures()
}

func (r *Run) checker() health.Checker { return health.Checker{Client: r.Client, Plan: r.desired} }

// checkerOf also knows the objects of the releases among these.
func (r *Run) checkerOf(objects []*bundle.Object) health.Checker {
	checker := r.checker()
	checker.Members = map[object.ID][]*bundle.Object{}
	for _, s := range r.releases {
		if slices.ContainsFunc(objects, func(o *bundle.Object) bool { return o.Release != nil && o.ID() == s.manifest.ID() }) {
			checker.Members[s.ID()] = manifestsOf(s.awaited())
		}
	}
	return checker
}

func (s *releaseStep) awaited() []*step {
	return slices.DeleteFunc(slices.Clone(s.objects), func(member *step) bool { return member.isLeftRunning() || member.manifest.Owner.Claim == marks.Shared })
}

func (r *Run) awaited() []*step {
	return slices.DeleteFunc(slices.Clone(r.listed), (*step).isLeftRunning)
}

func manifestsOf(steps []*step) (objects []*bundle.Object) {
	for _, s := range steps {
		objects = append(objects, s.target.Object)
	}
	return objects
}

func (r *Run) awaitReady(ctx context.Context, until time.Time) []error {
	for _, s := range r.objects {
		s.target.Live = nil // the wait reads it again
	}
	steps := r.awaited()
	objects := manifestsOf(steps)
	checks := r.checkerOf(objects).Await(ctx, objects, until)
	r.warn(checks.Warnings()...)
	for i, check := range checks {
		r.takeVerdict(steps[i], check)
	}
	return checks.Failures()
}

// lookAgain is for a run without a wait, of a plan whose wait has failed. Unless it is ready by now, its revision is no place to go back to.
func (r *Run) lookAgain(ctx context.Context) {
	objects := manifestsOf(r.awaited())
	err := r.checkerOf(objects).Await(ctx, objects, time.Now()).Worst()
	if r.unready = err != nil; r.unready {
		r.warn(fmt.Sprintf("revision %d stays failed until a run finds it ready: %v", r.revision.Number, err))
	}
}

// isLeftRunning reports the Job that a rollback left to finish. To wait for it is what failed before.
func (s *step) isLeftRunning() bool { return s != nil && s.unmet && s.manifest.RunsToAnEnd() }

func (r *Run) takeVerdict(s *step, check *health.Check) {
	if s == nil || check.Outcome != object.Failed {
		return
	}
	s.Outcome, s.Cause, s.Class, s.terminal = check.Outcome, check.Cause, check.Class, check.Terminal()
	s.noteFailedJob(check)
	for _, member := range check.Members {
		if i := slices.IndexFunc(r.objects, func(o *step) bool { return o.within == s && o.ID() == member.ID() }); i >= 0 {
			r.objects[i].noteFailedJob(member)
		}
	}
}

// noteFailedJob has a Job run again, even if its TTL has removed it by then.
func (s *step) noteFailedJob(check *health.Check) {
	if s.GroupKind() == kinds.Job && check.Terminal() {
		s.entry.UID = ""
	}
}

func (r *Run) readOutputs(ctx context.Context, until time.Time) (faults []error) {
	r.report.Outputs, faults = r.checker().Read(ctx, r.Outputs, until, r.secretsForOutput)
	if len(faults) == 0 && len(r.Outputs) > 0 && r.CheckOutputs != nil {
		if err := r.CheckOutputs(r.Report()); err != nil {
			return []error{err}
		}
	}
	return faults
}

// ErrOvertaken answers a request that is delivered again after its rollback.
var ErrOvertaken = object.InvalidInput.Errorf("this request failed before, and the stack has gone on since: nothing was applied")

// answerAgain ends a request that is delivered again as it ended the first time, and writes nothing.
func (r *Run) answerAgain(ctx context.Context, observeFault error) error {
	r.declared = nil
	for _, s := range r.listed {
		s.settle(object.Unchanged, s.target.Live)
	}
	switch {
	case r.delivery == inventory.Overtaken:
		return ErrOvertaken
	case !r.engine.Record.Exists():
		r.warn("this request was completed before, and its set has been deleted since: nothing was applied")
		return nil
	case observeFault != nil || r.DryRun:
		return observeFault
	default:
		return object.Join(r.readOutputs(ctx, time.Now().Add(r.Wait))...)
	}
}
