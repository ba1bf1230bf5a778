package run

import (
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/pkg/object"
)

// applyStages applies what waits for nothing, tier by tier, and then the rest as its turn comes.
func (p Pass) applyStages(ctx context.Context, c *Changes) {
	holds := c.holds()
	p.applyTiers(ctx, c, slices.DeleteFunc(slices.Clone(c.steps), func(s *step) bool { return holds[s] != nil }))
	p.applyHeld(ctx, c, holds)
}

func (p Pass) applyTiers(ctx context.Context, c *Changes, steps []*step) {
	tiers := order.Tiers[*step]
	if len(steps) > 0 && steps[0].target.LikeKubectl {
		tiers = order.AsListed
	}
	for _, tier := range tiers(steps, func(s *step) (object.Ref, map[string]string) { return s.Ref, s.target.Annotations }) {
		anyFailed := len(finding.Having(c.steps, object.Failed)) > 0
		for _, s := range tier {
			p.prepare(ctx, c, s, anyFailed)
		}
		if p.DryRun { // whether a refusal counts depends on the other steps, so these are settled one by one
			for _, s := range p.tryAll(ctx, c, tier) {
				p.applyStep(ctx, c, s)
			}
		}
		memory.Each(tier, (*step).weight, func(s *step) {
			if s.Outcome == object.Planned {
				p.applyStep(ctx, c, s)
				s.written, s.terminal = s.Outcome != object.Failed, s.Outcome == object.Failed && !graceperiod.RanOut(ctx)
			}
			p.Tell(s.Entry)
		})
	}
}

// weight is the memory that the step's write takes. A release's is in its worker.
func (s *step) weight() int {
	if s.Outcome != object.Planned || s.chart != nil {
		return 0
	}
	return memory.BulkOf(s.target.JSON).Work()
}

// prepare brings a step up to date with the tiers before it.
func (p Pass) prepare(ctx context.Context, c *Changes, s *step, anyFailed bool) {
	namespace, crd := c.homeSteps(s)
	if s.Outcome == object.Failed || s.spared {
		return
	}
	if (namespace.isNew() || crd.isNew()) && !s.isNew() {
		s.Outcome, s.target.Live = object.Planned, nil // it went with its old home
	}
	if s.unserved && !p.DryRun {
		s.target.Live = nil // it was read under another version, if at all; a conflict has it read again
	}
	if p.hashConfig(ctx, c, s) { // a Secret has got its uid
		s.Outcome = object.Planned
	}
	s.target.NewSchema = crd != nil && crd.Outcome.IsChange()
	if s.Outcome != object.Planned {
		return
	}
	if anyFailed {
		if cause := c.needed(s, func(other *step) bool { return other.Outcome == object.Failed }); cause != nil {
			s.Fail(cause.Class.Errorf("not applied, since it needs %s", cause.Ref))
			s.Blocked = true
		}
	}
}

func (p Pass) applyStep(ctx context.Context, c *Changes, s *step) {
	if s.chart != nil {
		p.applyRelease(ctx, c, s)
		return
	}
	result, err := apply.Result{}, s.unread
	if p.DryRun {
		result, err = p.foretell(c, s)
	} else if err == nil {
		result, err = c.engine.Apply(ctx, s.target)
	}
	if err != nil {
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
