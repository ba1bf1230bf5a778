package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// dryRun is what the server says to a step's write.
type dryRun struct {
	apply.Result
	refusal error
}

// errUnserved is the refusal that a dry run would get for a kind, or a version, that the run has yet to define.
var errUnserved = errors.New("its kind is not served yet")

func (r *Run) try(ctx context.Context, s *step) dryRun {
	switch {
	case s.unread != nil:
		return dryRun{refusal: s.unread}
	case s.unserved:
		return dryRun{refusal: errUnserved}
	}
	engine := *r.engine
	engine.DryRun, engine.Impatient = true, true
	result, err := engine.Apply(ctx, s.target)
	return dryRun{result, err}
}

// tryAll sends the planned writes of objects as dry runs, and returns their steps.
func (r *Run) tryAll(ctx context.Context, steps []*step) []*step {
	planned := slices.DeleteFunc(r.planned(steps), func(s *step) bool { return s.manifest.Release != nil })
	memory.Each(planned, (*step).weight, func(s *step) {
		s.tried = r.try(ctx, s)
		if !r.Previews {
			s.tried.After = s.tried.After.Version() // a large bundle's objects would add up
		}
	})
	return planned
}

// tryWrites fails each step whose refusal nothing in the run could lift.
func (r *Run) tryWrites(ctx context.Context, steps []*step) {
	for _, s := range r.tryAll(ctx, steps) {
		// The real write waits for a server that does not answer, and says so if it never does.
		if refusal := s.tried.refusal; refusal != nil && object.ClassOf(refusal) != object.Unavailable && r.deferral(s, refusal) == "" {
			r.fail(s, refusal)
		}
	}
}

// preflight stops the run, before anything that exists is changed or deleted, if a step is bound to fail.
func (r *Run) preflight(ctx context.Context) error {
	r.checkNamespaces(ctx)
	isWorthTrying := r.isWorthTrying()
	if isWorthTrying && !r.DryRun {
		r.tryWrites(ctx, slices.DeleteFunc(slices.Clone(r.objects), r.isOfLateRelease))
	}
	_ = parallel.Each(finding.Having(r.releases, object.Planned), func(s *releaseStep) error {
		err := cmp.Or(s.unread, finding.First(s.objects))
		if err == nil && (isWorthTrying || r.DryRun || s.target.Live != nil) {
			err = s.tryHooks(ctx)
		}
		if err != nil {
			r.fail(s.step, err)
		}
		return nil
	})
	refused := finding.Having(r.listed, object.Failed)
	if len(refused) == 0 || r.DryRun {
		return nil
	}
	for _, s := range refused {
		r.Tell(s.Entry)
	}
	r.pruned = prune.KeepAll(r.candidates(), keptForFailure)
	return fmt.Errorf("%w\nnothing was changed", object.Join(r.failures()...))
}

// isOfLateRelease reports an object that is tried once it has its last rendering.
func (r *Run) isOfLateRelease(s *step) bool {
	release := r.releaseAround(s)
	return release != nil && release.isLate && s.unread == nil
}

// releaseAround returns the release that carries a step out, or nil.
func (r *Run) releaseAround(s *step) *releaseStep {
	if i := slices.IndexFunc(r.releases, func(release *releaseStep) bool { return release.step == s.within }); i >= 0 {
		return r.releases[i]
	}
	return nil
}

// isWorthTrying is false for a run that only creates, and for one whose single write is its own dry run.
func (r *Run) isWorthTrying() bool {
	planned, deletes := r.planned(r.all), len(finding.Having(r.declared, object.Planned)) > 0
	alters := slices.ContainsFunc(planned, func(s *step) bool { return s.target.Live != nil || s.unread != nil }) || len(r.candidates()) > 0
	restarts := r.Phase == object.Base && len(r.Plan.Settings.Restart) > 0
	return deletes || (alters || restarts) && len(planned) > 1
}

// settleByDryRun returns the result of a step's write as far as the server could show it.
func (r *Run) settleByDryRun(s *step) (apply.Result, error) {
	if s.tried.refusal == nil {
		return s.tried.Result, nil
	}
	s.untried = r.deferral(s, s.tried.refusal)
	if s.untried == "" {
		return s.tried.Result, s.tried.refusal
	}
	s.Cause, s.tried.After = "not tried, since "+s.untried, nil
	if s.target.Live == nil && s.patched == nil {
		return apply.Result{Outcome: object.Created}, nil
	}
	return apply.Result{Outcome: object.Updated}, nil
}

// untriedWarnings names the objects that a dry run could not try, in a line for each reason.
func (r *Run) untriedWarnings() (warnings []string) {
	var reasons []string
	names := map[string][]string{}
	for _, s := range r.all {
		if s.untried == "" {
			continue
		}
		if names[s.untried] == nil {
			reasons = append(reasons, s.untried)
		}
		names[s.untried] = append(names[s.untried], s.String())
	}
	for _, reason := range reasons {
		warnings = append(warnings, fmt.Sprintf("%s could not be tried, since %s", object.FirstFew(names[reason]), reason))
	}
	return warnings
}
