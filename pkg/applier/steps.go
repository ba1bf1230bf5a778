package applier

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/pkg/internal/converge"
	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// step is the work on one manifest. Its outcome is Planned until that is done.
type step struct {
	finding.Finding
	target converge.Target
	// unread is why the survey could not see the object.
	unread error

	proof    inventory.Entry
	warnings []string
	// preview is the object as a dry run says it would be.
	preview *kube.Live
}

func (s *step) settle(outcome object.Outcome, live *kube.Live) {
	s.Outcome = outcome
	if live != nil {
		s.UID, s.ResourceVersion = string(live.UID), live.ResourceVersion
	}
}

// isNew reports whether the step made an object that did not exist a moment ago, or would.
func (s *step) isNew() bool {
	return s != nil && (s.Outcome == object.Created || s.Outcome == object.Recreated)
}

func (p *pass) applySteps(ctx context.Context) {
	anyFailed := false
	for _, tier := range tiers(p.steps, func(s *step) (object.Ref, map[string]string) { return s.Ref, s.target.Annotations }) {
		for _, s := range tier {
			p.prepare(s, anyFailed)
		}
		_ = parallel.Each(tier, func(s *step) error {
			if s.Outcome == object.Planned {
				p.applyStep(ctx, s)
			}
			p.tell(s.Entry)
			return nil
		})
		anyFailed = anyFailed || slices.ContainsFunc(tier, func(s *step) bool { return s.Outcome == object.Failed })
	}
}

// prepare brings a step up to date with the tiers before it.
func (p *pass) prepare(s *step, anyFailed bool) {
	namespace, crd := p.homeOf(s)
	if (namespace.isNew() || crd.isNew()) && s.target.Live != nil {
		s.Outcome, s.target.Live = object.Planned, nil // it went with its old home
	}
	s.target.NewSchema = crd != nil && crd.Outcome.IsChange()
	if s.Outcome != object.Planned {
		return
	}
	if anyFailed {
		if cause := p.needed(s, func(other *step) bool { return other.Outcome == object.Failed }); cause != nil {
			s.Fail(cause.Class.Errorf("not applied, since it needs %s", cause.Ref))
			s.Blocked = true
			return
		}
	}
	// The server cannot try out an object whose namespace, kind or role does not exist yet.
	if p.DryRun && s.target.Live == nil && p.needed(s, (*step).isNew) != nil {
		s.Outcome = object.Created
	}
}

func (p *pass) applyStep(ctx context.Context, s *step) {
	if s.unread != nil {
		s.Fail(s.unread)
		return
	}
	result, err := p.engine.Converge(ctx, s.target)
	switch {
	case err != nil && p.DryRun && p.wouldPass(s, err):
		result.Outcome = object.Updated
		if s.target.Live == nil {
			result.Outcome = object.Created
		}
	case err != nil:
		s.Fail(err)
		s.Cause = p.plan.Mask(s.Cause)
		if fields := kube.Fault(err).Fields; len(fields) > 0 {
			s.Line = s.target.LineOf(fields[0])
		}
		return
	}
	s.settle(result.Outcome, result.After)
	for _, warning := range result.Warnings {
		s.warnings = append(s.warnings, p.plan.Mask(warning))
	}
	if live := s.target.Live; live != nil && s.target.TurnsAutomountOff() && live.Object().Object["automountServiceAccountToken"] != false {
		s.warnings = append(s.warnings, p.plan.AutomountWarning(s.target.Object))
	}
	if p.DryRun {
		s.preview = result.After
	} else {
		s.proof = p.engine.Proof(s.target.Object, result)
		s.target.Live = nil // a large bundle's live objects would add up
	}
}

// wouldPass reports a dry run's refusal that is only for want of what the real run makes first.
func (p *pass) wouldPass(s *step, err error) bool {
	if kube.Fault(err).UnknownField {
		return s.target.NewSchema
	}
	return kube.IsNotFound(err) && p.Phase == object.PostHelm && slices.ContainsFunc(p.needs(s), func(id object.ID) bool {
		return p.plan.Find(id) != nil && p.stepOf[id] == nil
	})
}

// makeRecordNamespace applies the namespace of the record ahead of the record, if the bundle is what makes it.
func (p *pass) makeRecordNamespace(ctx context.Context) error {
	s := p.stepOf[object.ID{Kind: kinds.Namespace.Kind, Name: p.record.Set.Address().Namespace}]
	if s == nil || s.target.Live != nil || s.Outcome != object.Planned {
		return nil
	}
	p.applyStep(ctx, s)
	if err := s.Failure(); err != nil {
		return fmt.Errorf("%w; it is the recordNamespace, so nothing else was applied", err)
	}
	s.target.Recorded = s.proof
	return nil
}
