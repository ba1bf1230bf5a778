package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/eksapply/eksapply/internal/engine/deploy"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file is the step of a HelmRelease.

// standRelease finds the set's ownership of a release.
func (p Pass) standRelease(ctx context.Context, c *Changes, s *step, others *inventory.Others) error {
	s.target.Live = s.chart.State.Live()
	listings, err := others.Named(ctx, s.ID(), ownership.SetsOn(s.target.Live))
	if err != nil {
		return err
	}
	facts := ownership.Facts{Keys: c.engine.Record.Keys(), Live: s.target.Live, Recorded: s.target.Recorded, Others: inventory.Held(listings)}
	s.ownership = ownership.DecideRelease(facts, c.engine.Adopt)
	if !s.ownership.MayOverwrite() {
		return object.InvalidInput.Errorf("a release of this name exists, and eksapply did not install it: turn adopt on to take it over, or choose another name")
	}
	return nil
}

func (p Pass) sortRelease(ctx context.Context, c *Changes, s *step) {
	s.unread = p.standRelease(ctx, c, s, c.engine.Others)
	entry := s.entry
	recorded := entry.Phase == p.Phase && !entry.Released && entry.UID == s.chart.State.UID() && entry.Role == s.ownership.Role &&
		entry.Manifest == s.chart.Digest && entry.After == s.target.Annotations[marks.After]
	if s.unread == nil && recorded && s.chart.IsCurrent() && c.marksOf(s).Equal(s.chart.State.Marks()) {
		s.settle(object.Unchanged, s.target.Live)
	}
}

// marksOf returns the marks that a release is to have.
func (c *Changes) marksOf(s *step) release.Marks {
	m, key, prune := s.chart.State.Marks(), c.engine.Record.Set.Key(), ""
	if annotations := s.target.Annotations; annotations.On(marks.Prune) || annotations.Off(marks.Prune) {
		prune = strconv.FormatBool(annotations.On(marks.Prune))
	}
	m.Origin = s.ownership.Origin
	m.Guests = slices.DeleteFunc(m.Guests, func(guest string) bool { return slices.Contains(s.ownership.Absorbs, marks.GuestManager(guest)) })
	if s.ownership.Role == ownership.Owner {
		m.Holder, m.Prune = key, prune
	} else {
		m.Guests, m.Prune = append(m.Guests, key), cmp.Or(prune, m.Prune)
	}
	return m
}

// releaseIntent adds what the record must know of a release before it is written.
func releaseIntent(s *step, entry inventory.Entry) inventory.Entry {
	entry.After, entry.Found = s.target.Annotations[marks.After], s.target.Recorded.Found
	entry.Secret = s.chart.Sensitive
	if s.target.Recorded.Name == "" {
		entry.Found = s.chart.State.LastGood().Number
	}
	return entry
}

func (p Pass) applyRelease(ctx context.Context, c *Changes, s *step) {
	ch, was := s.chart, s.chart.State
	err := s.unread
	if err == nil && !p.DryRun {
		err = p.catchUp(ctx, c, s)
	}
	outcome := object.Unchanged
	switch {
	case err != nil:
	case !ch.State.Exists(), p.Releases.CanResume(ch.State) && !ch.State.WasDeployed():
		outcome = object.Created
	case ch.Upgrades(), ch.Rendering != nil && ch.Err != nil, ch.State.Marks().Origin != s.ownership.Origin:
		outcome = object.Updated
	}
	if err == nil && p.DryRun {
		err = p.foretellRelease(ctx, c, s)
	} else if err == nil {
		err = p.writeRelease(ctx, c, s)
	}
	s.Warnings = append(s.Warnings, deploy.CRDWarnings(s.Ref, ch.definitions)...)
	if ch.Rendering != nil {
		s.Warnings = append(s.Warnings, ch.Warnings...)
	}
	if err != nil {
		s.Fail(err)
		s.Cause = p.Plan.Mask(s.Cause)
		return
	}
	if was.Exists() && was.Latest().Digest() == "" && s.target.Recorded.UID != "" && outcome == object.Updated {
		s.Cause = fmt.Sprintf("someone else made its revision %d", was.Latest().Number)
	}
	s.settle(outcome, ch.State.Live())
	s.entry.UID, s.entry.Role, s.entry.Origin, s.entry.Manifest = s.UID, s.ownership.Role, s.ownership.Origin, ch.Digest
	s.entry.Secret = s.entry.Secret && s.target.HoldsSecretValue
}

// catchUp looks at the release again, now that the set is locked and the steps before it are done.
func (p Pass) catchUp(ctx context.Context, c *Changes, s *step) error {
	ch := s.chart
	state, err := p.Releases.AwaitTurn(ctx, s.Ref, c.engine.Record.Keys(), ch.Timeout())
	if err != nil {
		return err
	}
	moved := !state.SameAs(ch.State)
	ch.State = state
	if moved {
		if err := p.standRelease(ctx, c, s, c.engine.Record.Others(p.Client)); err != nil {
			return err
		}
	}
	if err := p.Releases.Recover(ctx, state); err != nil {
		return err
	}
	if ch.IsCurrent() {
		ch.Rendering = nil
		return nil
	}
	rendersAgain := moved || ch.Rendering == nil || ch.Err != nil
	if rendersAgain {
		if err := p.Releases.Render(ctx, ch.Change); err != nil {
			return err
		}
	}
	if rendersAgain || len(ch.takeovers) > 0 {
		return p.admit(ctx, c, s)
	}
	return nil
}

func (p Pass) writeRelease(ctx context.Context, c *Changes, s *step) (err error) {
	ch := s.chart
	stamp := release.Stamp{Marks: c.marksOf(s), Digest: ch.Digest, Writer: c.engine.Record.Set.Key()}
	if ch.Rendering != nil {
		if ch.definitions, err = p.Releases.ApplyCRDs(ctx, ch.Change, false); err != nil {
			return err
		}
	}
	if !ch.Upgrades() {
		if ch.IsCurrent() && stamp.Equal(ch.State.Marks()) {
			return nil
		}
		return ch.State.Restamp(ctx, p.Client, stamp)
	}
	if err := p.Releases.TakeOver(ctx, ch.Change, ch.takeovers); err != nil {
		return err
	}
	stamp.Until, _ = ctx.Deadline()
	before, isNew := ch.State.Latest().Number, !ch.State.Exists()
	if p.Releases.CanResume(ch.State) {
		before, isNew = before-1, len(ch.State.Revisions) == 1
	}
	err = p.Releases.Deploy(ctx, ch.Change, stamp, p.dropJob(c, s).Dropper(s.Ref, &ch.dropped))
	p.inherit(ctx, c, ch.dropped)
	s.leftPending = ch.State.Latest().IsPending() && ch.State.Latest().Number == before+1 && ch.State.Latest().IsAppliedBy([]string{stamp.Writer})
	if err != nil && ch.Release.Atomic && ch.State.Latest().Number > before && ctx.Err() == nil && !s.leftPending {
		return fmt.Errorf("%w; %s", err, p.takeBack(ctx, c, s, isNew))
	}
	return err
}

// takeBack undoes the failed revision of an atomic release, and says how that went.
func (p Pass) takeBack(ctx context.Context, c *Changes, s *step, isNew bool) string {
	job, good := p.dropJob(c, s), s.chart.State.LastGood()
	job.Policy.KeepAdopted = true
	switch {
	case good.Number > 0:
		if err := p.Releases.RollBack(ctx, s.chart.State, good, s.chart.Sensitive, job.Dropper(s.Ref, &s.chart.dropped)); err != nil {
			return "the rollback that atomic asks for failed too: " + err.Error()
		}
		return fmt.Sprintf("it is atomic, and so was rolled back to revision %d", good.Number)
	case !isNew:
		return "it is atomic, but has no good revision to go back to"
	}
	job.Tell = func(object.Entry) {}
	removals := job.Uninstall(ctx, s.Ref, "")
	s.chart.dropped = append(s.chart.dropped, removals[1:]...)
	if removals[0].Outcome == object.Failed {
		return "the uninstall that atomic asks for failed too: " + removals[0].Cause
	}
	return "it is atomic, and so was uninstalled"
}

// dropJob also spares what the set has yet to prune: the run may fail, and its manifest come back.
func (p Pass) dropJob(c *Changes, s *step) prune.Job {
	job := p.pruneJob(c)
	job.Policy.GoingBack = s.chart.Retreats
	for _, entry := range c.engine.Record.Entries {
		if entry.Role != ownership.Patcher && !release.Is(entry.Ref) {
			job.Staying = append(job.Staying, entry.ID())
		}
	}
	return job
}

// makeNamespaces comes before the tiers, since manifests may go into a namespace that a release creates.
func (p Pass) makeNamespaces(ctx context.Context, c *Changes) {
	made := map[string]func() error{}
	makers := slices.DeleteFunc(slices.Clone(c.releases), func(s *step) bool {
		planned := c.stepOf[idOf(kinds.Namespace, "", s.Namespace)] != nil
		return p.DryRun || s.Outcome != object.Planned || !s.chart.Release.CreateNamespace || s.chart.State.Exists() || planned
	})
	for _, s := range makers {
		made[s.Namespace] = sync.OnceValue(func() error { return p.Releases.MakeNamespace(ctx, s.Namespace) })
	}
	_ = parallel.Each(makers, func(s *step) error {
		if err := made[s.Namespace](); err != nil {
			s.Fail(err)
		}
		return nil
	})
}
