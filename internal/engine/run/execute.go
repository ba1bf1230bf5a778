package run

import (
	"context"
	"errors"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// executeTiers carries out some of a schedule's peers.
func (r *Run) executeTiers(ctx context.Context, steps, peers []*step) {
	tiers := order.Tiers[*step]
	if len(steps) > 0 && steps[0].manifest.LikeKubectl {
		tiers = order.AsListed
	}
	for _, tier := range tiers(steps, func(s *step) (object.Ref, map[string]string) { return s.Ref, s.manifest.Annotations }) {
		anyFailed := slices.ContainsFunc(peers, func(s *step) bool { return s.Outcome == object.Failed })
		for _, s := range tier {
			if anyFailed && s.Outcome == object.Planned {
				r.blockOnFailure(s)
			}
			if s.Outcome != object.Failed && !s.spared {
				s.prepare(ctx)
			}
		}
		if r.DryRun { // whether a refusal counts depends on the other steps, so these are settled one by one
			r.tryAll(ctx, tier)
			for _, s := range tier {
				r.executeStep(ctx, s)
			}
			continue
		}
		_ = parallel.Each(tier, func(s *step) error { r.executeStep(ctx, s); return nil })
	}
}

func (r *Run) blockOnFailure(s *step) {
	for _, other := range r.needed(s) {
		if other.Outcome == object.Failed {
			s.Fail(other.Class.Errorf("not applied, since it needs %s", other.Ref))
			s.Blocked = true
			// An object that goes ahead of its release has no line of its own.
			if other.manifest.Owner.Release == s.Ref {
				s.Cause, s.Blocked = other.String()+": "+other.Cause, false
			}
			return
		}
	}
}

func (r *Run) executeStep(ctx context.Context, s *step) {
	if s.Outcome == object.Planned {
		err := s.do(ctx)
		if err != nil {
			r.fail(s, err)
		}
		s.written, s.terminal = err == nil, err != nil && !graceperiod.RanOut(ctx)
	}
	if s.manifest.Owner.IsSet() { // a release speaks for its objects
		r.Tell(s.Entry)
	}
}

// fail gives a step the server's refusal, at the line of the field that it names.
func (r *Run) fail(s *step, err error) {
	s.Fail(err)
	s.Cause = r.Client.Mask(s.Cause)
	if fields := kube.Fault(err).Fields; len(fields) > 0 && s.manifest.Release == nil {
		s.Line = s.target.LineOf(fields[0])
	}
}

// weight is the memory that the step's write takes.
func (s *step) weight() int { return memory.BulkOf(s.target.JSON).Work() }

// applyObject is the action of an object's step.
type applyObject struct {
	*Run
	s *step
}

func (a applyObject) prepare(ctx context.Context) {
	s := a.s
	namespace, crd := a.homeSteps(s)
	if (namespace.isNew() || crd.isNew()) && !s.isNew() && s.ownership.LeftTo == "" {
		s.Outcome, s.target.Live = object.Planned, nil // it went with its old home
	}
	if s.unserved && !a.DryRun {
		s.target.Live = nil // it was read under another version, if at all; a conflict has it read again
	}
	if a.hashConfig(ctx, s) { // a Secret has got its uid
		s.Outcome = object.Planned
	}
	if s.patched != nil && s.patched.Outcome.IsChange() && !a.DryRun {
		s.Outcome, s.target.Live = object.Planned, s.patched.target.Live
	}
	// The CRD of another release is out of sight, and may have changed a moment ago.
	definition, _ := a.desired.Definition(s.GroupKind())
	s.target.NewSchema = crd != nil && crd.Outcome.IsChange() || crd == nil && a.stepOf[definition.CRD] != nil
}

func (a applyObject) do(ctx context.Context) (err error) {
	s := a.s
	var result apply.Result
	switch {
	case a.DryRun:
		result, err = a.settleByDryRun(s)
	case s.unread != nil:
		return s.unread
	default:
		a.gate.Do(s.weight(), func() { result, err = a.write(ctx) })
	}
	if err != nil {
		return err
	}
	s.settle(result.Outcome, result.After)
	s.unmet = result.Unmet
	for _, warning := range result.Warnings {
		s.Warnings = append(s.Warnings, a.Client.Mask(warning))
	}
	if live := s.target.Live; live != nil && !s.target.SkipValidation && s.target.TurnsAutomountOff() && live.Object().Object["automountServiceAccountToken"] != false {
		s.Warnings = append(s.Warnings, a.desired.AutomountWarning(s.target.Object))
	}
	if !a.DryRun {
		a.note(result)
	}
	return nil
}

func (a applyObject) write(ctx context.Context) (apply.Result, error) {
	if target := &a.s.target; target.At.Plural == "" { // a hook was to bring its kind
		resource, err := a.Client.AwaitKind(ctx, target.GroupVersionKind(), kube.NewKindTimeout)
		if errors.Is(err, kube.ErrNotServed) {
			err = object.InvalidInput.Errorf("%w: add its CRD to the bundle, or turn the object off in the values", err)
		}
		if err != nil {
			return apply.Result{}, err
		}
		target.At = resource.At(target.Namespace, target.Name).Withheld(target.At.Sensitive)
	}
	return a.engine.Apply(ctx, a.s.target)
}

// note makes the entry of a written object.
func (a applyObject) note(result apply.Result) {
	s := a.s
	if result.Ownership.LeftTo != "" { // someone was quicker
		a.leave(s, result.Ownership.LeftTo)
		return
	}
	s.entry, s.target.Live = a.engine.LastApplied(s.entry, s.target.Object, result), result.After
	if s.patch == nil { // a large bundle's live objects would add up
		s.target.Live = nil
	}
	// Or the next run would take the patch for an edit of the release's object.
	if under := s.patched; under != nil && under.entry.Manifest != "" && under.entry.UID == s.entry.UID {
		under.entry = a.engine.LastApplied(under.entry, under.target.Object, apply.Result{After: result.After, Ownership: under.ownership})
	}
}
