package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/pkg/object"
)

// A trial is a step's write, sent as a dry run.
type trial struct {
	apply.Result
	refusal error
}

// errUnserved is the refusal that a trial would get for a kind, or a version, that the run has yet to define.
var errUnserved = errors.New("its kind is not served yet")

func (p Pass) try(ctx context.Context, c *Changes, s *step) trial {
	switch {
	case s.unread != nil:
		return trial{refusal: s.unread}
	case s.unserved:
		return trial{refusal: errUnserved}
	}
	engine := *c.engine
	engine.DryRun, engine.Impatient = true, true
	result, err := engine.Apply(ctx, s.target)
	return trial{result, err}
}

// tryAll gives a trial to each planned step that is no release, and returns those.
func (p Pass) tryAll(ctx context.Context, c *Changes, steps []*step) []*step {
	planned := slices.DeleteFunc(finding.Having(steps, object.Planned), func(s *step) bool { return s.chart != nil })
	memory.Each(planned, (*step).weight, func(s *step) {
		s.trial = p.try(ctx, c, s)
		if !p.Previews {
			s.trial.After = s.trial.After.Version() // a large bundle's objects would add up
		}
	})
	return planned
}

// preflight finds, before anything that exists is changed or deleted, each refusal that nothing in the run could lift.
func (p Pass) preflight(ctx context.Context, c *Changes) error {
	p.checkNamespaces(ctx, c)
	p.tryReleases(ctx, c)
	if !p.DryRun && p.isWorthTrying(c) {
		for _, s := range p.tryAll(ctx, c, c.steps) {
			// The real write waits for a server that does not answer, and says so if it never does.
			if refusal := s.trial.refusal; refusal != nil && object.ClassOf(refusal) != object.Unavailable && p.cure(c, s, refusal) == "" {
				p.fail(s, refusal)
			}
		}
	}
	refused := finding.Having(c.steps, object.Failed)
	if len(refused) == 0 || p.DryRun {
		return nil
	}
	for _, s := range refused {
		p.Tell(s.Entry)
	}
	c.pruned = prune.KeepAll(c.leavers(p.Phase), "the run had a failure; the next clean one prunes it")
	return fmt.Errorf("%w\nnothing was changed", object.Join(finding.Failures(refused)...))
}

// isWorthTrying is false for a run that only creates, and for one whose single write is its own trial.
func (p Pass) isWorthTrying(c *Changes) bool {
	planned, deletes := c.planned(), len(finding.Having(c.declared, object.Planned)) > 0
	alters := slices.ContainsFunc(planned, func(s *step) bool { return s.target.Live != nil }) || len(c.leavers(p.Phase)) > 0
	restarts := p.Phase == object.Base && len(c.plan.Settings.Restart) > 0
	return deletes || (alters || restarts) && len(planned) > 1
}

// foretell settles a step of a dry run by its trial.
func (p Pass) foretell(c *Changes, s *step) (apply.Result, error) {
	tried := s.trial
	if tried.refusal == nil {
		return tried.Result, nil
	}
	s.untried = p.cure(c, s, tried.refusal)
	if s.untried == "" {
		return tried.Result, tried.refusal
	}
	s.Cause = "not tried, since " + s.untried
	if s.target.Live == nil {
		return apply.Result{Outcome: object.Created}, nil
	}
	return apply.Result{Outcome: object.Updated}, nil
}

// untriedWarnings names the objects that a dry run could not try, in a line for each reason.
func (c *Changes) untriedWarnings() (warnings []string) {
	var reasons []string
	names := map[string][]string{}
	for _, s := range c.steps {
		if s.untried == "" {
			continue
		}
		if names[s.untried] == nil {
			reasons = append(reasons, s.untried)
		}
		names[s.untried] = append(names[s.untried], s.String())
	}
	for _, reason := range reasons {
		warnings = append(warnings, fmt.Sprintf("%s could not be tried, since %s", firstFew(names[reason]), reason))
	}
	return warnings
}

func firstFew(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
