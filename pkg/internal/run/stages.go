package run

import (
	"context"
	"slices"

	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/order"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

func (p Pass) applyStages(ctx context.Context, c *Changes) {
	for _, tier := range order.Tiers(c.steps, func(s *step) (object.Ref, map[string]string) { return s.Ref, s.target.Annotations }) {
		anyFailed := len(finding.Having(c.steps, object.Failed)) > 0
		for _, s := range tier {
			p.prepare(c, s, anyFailed)
		}
		_ = parallel.Each(tier, func(s *step) error {
			if s.Outcome == object.Planned {
				p.applyStep(ctx, c, s)
			}
			p.Tell(s.Entry)
			return nil
		})
	}
}

// prepare brings a step up to date with the tiers before it.
func (p Pass) prepare(c *Changes, s *step, anyFailed bool) {
	namespace, crd := c.homeOf(s)
	if (namespace.isNew() || crd.isNew()) && s.target.Live != nil {
		s.Outcome, s.target.Live = object.Planned, nil // it went with its old home
	}
	s.target.NewSchema = crd != nil && crd.Outcome.IsChange()
	if s.Outcome != object.Planned {
		return
	}
	if anyFailed {
		if cause := c.needed(s, func(other *step) bool { return other.Outcome == object.Failed }); cause != nil {
			s.Fail(cause.Class.Errorf("not applied, since it needs %s", cause.Ref))
			s.Blocked = true
			return
		}
	}
	// The server cannot try out an object whose namespace, kind or role does not exist yet.
	if p.DryRun && s.target.Live == nil && c.needed(s, (*step).isNew) != nil {
		s.Outcome = object.Created
	}
}

func (p Pass) applyStep(ctx context.Context, c *Changes, s *step) {
	if s.unread != nil {
		s.Fail(s.unread)
		return
	}
	result, err := c.engine.Converge(ctx, s.target)
	switch {
	case err != nil && p.DryRun && p.wouldPass(c, s, err):
		result.Outcome = object.Updated
		if s.target.Live == nil {
			result.Outcome = object.Created
		}
	case err != nil:
		p.fail(s, err)
		return
	}
	s.settle(result.Outcome, result.After)
	s.unmet = result.Unmet
	for _, warning := range result.Warnings {
		s.Warnings = append(s.Warnings, p.Plan.Mask(warning))
	}
	if live := s.target.Live; live != nil && s.target.TurnsAutomountOff() && live.Object().Object["automountServiceAccountToken"] != false {
		s.Warnings = append(s.Warnings, c.plan.AutomountWarning(s.target.Object))
	}
	if p.DryRun {
		s.preview = result.After
	} else {
		s.entry = c.engine.LastApplied(s.entry, s.target.Object, result)
		s.target.Live = nil // a large bundle's live objects would add up
	}
}

// fail gives a step the server's refusal, at the line of the field that it names.
func (p Pass) fail(s *step, err error) {
	s.Fail(err)
	s.Cause = p.Plan.Mask(s.Cause)
	if fields := kube.Fault(err).Fields; len(fields) > 0 {
		s.Line = s.target.LineOf(fields[0])
	}
}

// wouldPass reports a dry run's refusal that is only for want of what the real run makes first.
func (p Pass) wouldPass(c *Changes, s *step, err error) bool {
	if kube.Fault(err).UnknownField {
		return s.target.NewSchema
	}
	return kube.IsNotFound(err) && p.Phase == object.PostHelm && slices.ContainsFunc(c.needs(s), func(id object.ID) bool {
		return c.plan.Find(id) != nil && c.stepOf[id] == nil
	})
}
