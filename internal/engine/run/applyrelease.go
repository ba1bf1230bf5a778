package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/pkg/object"
)

// applyRelease is the action of a release's step.
type applyRelease struct{ *releaseStep }

// prepare renders a late chart again, and makes and checks its steps anew.
func (a applyRelease) prepare(ctx context.Context) {
	s, r := a.releaseStep, a.run
	if !s.isLate || r.DryRun {
		return
	}
	intent, dropped := s.entry, len(s.candidates())
	s.resolve(ctx)
	err := cmp.Or(s.fault, s.replan(ctx))
	if s.entry = intent; err == nil && len(s.candidates()) > dropped {
		err = r.checkPrunes(ctx, "")
	}
	if err == nil {
		r.tryWrites(ctx, s.inside())
		err = cmp.Or(finding.First(s.objects), s.tryHooks(ctx))
	}
	if err == nil && r.engine.Lock != nil {
		r.recordIntents(ctx, s.inside())
		err = r.engine.Lock.Save(ctx)
	}
	if s.Outcome = object.Planned; err != nil {
		r.fail(s.step, err)
	}
}

// replan follows a new rendering of the release alone.
func (s *releaseStep) replan(ctx context.Context) error {
	if s.fault != nil {
		return s.fault
	}
	r := s.run
	r.compose()
	found, err := r.resourcesOf(ctx, s.want.Objects)
	if err != nil {
		return err
	}
	if len(r.makeReleaseSteps([]*releaseStep{s}, found)) > 0 {
		return s.Class.Errorf("%s", s.Cause)
	}
	fresh := r.planned(s.objects)
	for _, member := range fresh {
		member.within = s.step // its tier has passed
	}
	r.index()
	r.readLive(ctx, fresh)
	r.noteLeaving(s.candidates())
	r.classify(ctx, fresh)
	s.classify(ctx)
	return nil
}

// do goes through the sequence, and sums the objects up in the release's outcome.
func (a applyRelease) do(ctx context.Context) error {
	s, state := a.releaseStep, a.want.State
	if s.unread != nil {
		return s.unread
	}
	outcome, cause := s.outcome()
	if err := s.runSequence(ctx); err != nil {
		return err
	}
	changed := slices.DeleteFunc(slices.Clone(s.objects), func(member *step) bool { return !member.Outcome.IsChange() })
	if outcome == object.Unchanged && len(changed) > 0 {
		outcome, cause = object.Updated, "its chart is the same, and these differed from it: "+object.FirstFew(namesOf(finding.Entries(changed)))
	}
	s.settle(outcome, state.Live())
	s.Cause = cause
	if s.fault != nil { // in a dry run
		s.untried = "its chart looks up what the run may yet make; for now, " + s.run.Client.Mask(s.fault.Error())
		s.Cause = "not tried, since " + s.untried
	}
	s.entry.UID, s.entry.Role, s.entry.Origin, s.entry.Manifest = s.UID, s.ownership.Role, s.ownership.Origin, s.want.Digest
	s.entry.Chart, s.entry.Version = s.want.To.Name, s.Version
	s.entry.Secret = s.want.HoldsSecretValue && s.manifest.HoldsSecretValue
	return nil
}

// outcome is that of the release itself, and must be asked before it is written.
func (s *releaseStep) outcome() (_ object.Outcome, cause string) {
	switch state := s.want.State; {
	case !state.Exists(), s.want.Resumes && !state.WasDeployed():
		return object.Created, ""
	case s.want.Action == rendering.Keep && s.fault == nil && state.Marks().Origin == s.ownership.Origin:
		return object.Unchanged, ""
	case state.Latest().Digest() == "" && s.target.Recorded.UID != "":
		return object.Updated, fmt.Sprintf("someone else made its revision %d", state.Latest().Number)
	default:
		return object.Updated, ""
	}
}

func namesOf(entries []object.Entry) (names []string) {
	for _, entry := range entries {
		names = append(names, entry.String())
	}
	return names
}
