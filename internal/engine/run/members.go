package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/deploy"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file is the pre-flight of a release, and the moves of objects into and out of its chart.

// tryReleases fails each release that nothing in the run could make pass.
func (p Pass) tryReleases(ctx context.Context, c *Changes) {
	planned := finding.Having(c.releases, object.Planned)
	if len(planned) == 0 {
		return
	}
	alone, worthTrying := len(c.planned()) == 1, p.DryRun || p.isWorthTrying(c)
	_ = parallel.Each(planned, func(s *step) error {
		ch, err := s.chart, s.unread
		switch {
		case err != nil || ch.Rendering == nil:
		case ch.Err != nil && alone && (!p.DryRun || p.Phase == object.Base):
			err = ch.Err
		case ch.Err == nil:
			err = p.tryRelease(ctx, c, s, worthTrying || ch.State.Exists())
		}
		if err != nil {
			s.Fail(err)
			s.Cause = p.Plan.Mask(s.Cause)
		}
		return nil
	})
}

func (p Pass) tryRelease(ctx context.Context, c *Changes, s *step, withWrites bool) error {
	ch := s.chart
	for _, o := range p.Releases.Unserved(ctx, ch.Change) {
		_, defined := c.plan.Definition(o.GroupKind())
		if mayCome := !kinds.BuiltIn(o.GroupKind()) && (ch.HasPreHook() || len(c.plan.After(ch.Object)) > 0); !defined && !mayCome && !ch.Same {
			return object.InvalidInput.Errorf("its chart has %s, and the cluster does not serve %s of %s: "+
				"add the CRD or its chart to the bundle, or turn the object off in the values", o.Ref, o.Kind, o.APIVersion)
		}
	}
	if err := p.admit(ctx, c, s); err != nil || !withWrites {
		return err
	}
	var err error
	if ch.definitions, err = p.Releases.ApplyCRDs(ctx, ch.Change, true); deploy.IsOwnFault(err) {
		return err
	}
	return p.Releases.Try(ctx, ch.Change)
}

// admit finds the objects that exist and come to be members, and refuses those that are someone else's.
func (p Pass) admit(ctx context.Context, c *Changes, s *step) error {
	found, err := p.Releases.Read(ctx, s.chart.Arriving())
	if err != nil {
		return err
	}
	s.chart.takeovers = nil
	for _, f := range found {
		if f.Live == nil {
			continue
		}
		arrival, err := p.arrivalOf(ctx, c, s, f)
		if err != nil {
			return err
		}
		switch admission := ownership.Admit(arrival); {
		case admission.Refusal != "":
			return object.InvalidInput.Errorf("its chart has %s, which exists, and %s", f.At.Ref(), admission.Refusal)
		case admission.TakesOver || admission.Inherited:
			s.chart.takeovers = append(s.chart.takeovers, deploy.Takeover{Found: f, Admission: admission})
		}
	}
	return nil
}

func (p Pass) arrivalOf(ctx context.Context, c *Changes, s *step, f deploy.Found) (ownership.Arrival, error) {
	id, recorded := f.At.Ref().ID(), c.engine.Record.Index()
	listings, err := c.engine.Others.Named(ctx, id, ownership.SetsOn(f.Live))
	a := ownership.Arrival{
		Facts:   ownership.Facts{Keys: c.engine.Record.Keys(), Live: f.Live, Recorded: recorded[id], Others: inventory.Held(listings)},
		Release: s.Ref, NewRelease: !s.chart.State.Exists(), Adopt: c.engine.Adopt, Planned: c.plan.Find(id) != nil,
	}
	holder := ownership.ReleaseOf(f.Live)
	if err != nil || holder.Name == "" || holder.ID() == s.ID() {
		return a, err
	}
	state := release.Read(ctx, p.Client, holder)[0]
	members, _, err := state.Members(ctx, p.Client)
	isIt := func(o *bundle.Object) bool { return o.ID() == id }
	if c.chartOf[holder.ID()] == nil { // it leaves the set, if it is the set's at all
		a.Dropped = recorded[holder.ID()].Role == ownership.Owner && state.Marks().Origin == marks.Created && state.Marks().Prune != "false"
	} else {
		a.Dropped = c.leaving[id] == holder || state.Exists() && !slices.ContainsFunc(members, isIt)
	}
	a.Orphaned = !slices.ContainsFunc(members, isIt)
	return a, cmp.Or(state.Err, err)
}

// foretellRelease is a release's step in a dry run.
func (p Pass) foretellRelease(ctx context.Context, c *Changes, s *step) error {
	ch := s.chart
	if ch.Rendering != nil && ch.Err != nil {
		s.untried = "its chart looks up what the run may yet make; for now, " + p.Plan.Mask(ch.Err.Error())
		s.Cause = "not tried, since " + s.untried
	}
	if err := p.previewCRDs(ctx, s); err != nil {
		return err
	}
	return p.dropJob(c, s).Dropper(s.Ref, &ch.dropped)(ctx, ch.Dropped())
}

// foreseeDrops returns the members that the upgrades would delete.
func (p Pass) foreseeDrops(ctx context.Context, c *Changes) (doomed []object.Entry) {
	for _, s := range c.releases {
		// A rollback must be able to take away what the request before it added.
		goesBack := p.RequestID != "" && slices.Contains(s.target.Recorded.Earlier[:], s.chart.Digest) || s.chart.GoesBack && !s.chart.State.IsIntact()
		if dropped := s.chart.Dropped(); len(dropped) > 0 && !goesBack {
			doomed = append(doomed, finding.Entries(finding.Having(p.dropJob(c, s).ForeseeDrop(ctx, s.Ref, dropped), object.Planned))...)
		}
	}
	return doomed
}

// inherit makes the set the owner of each object that has moved from a chart to a manifest. Until then the manifest is a patch.
func (p Pass) inherit(ctx context.Context, c *Changes, removals []*prune.Removal) {
	for _, r := range finding.Having(removals, object.Kept) {
		o := c.plan.Find(r.ID())
		if p.DryRun || o == nil || r.Live == nil || ownership.ReleaseOf(r.Live).Name == "" {
			continue
		}
		if !ownership.Inherits(r.Live, ownership.Manifest{Body: func() map[string]any { return o.Body().Object }, Annotations: o.Annotations}) {
			continue
		}
		annotations := map[string]any{marks.Origin: marks.Created, marks.ReleaseName: nil, marks.ReleaseNamespace: nil}
		if key := c.engine.Record.Set.Key(); key != "" {
			annotations[marks.Holder] = key
		}
		patch := map[string]any{"metadata": map[string]any{"uid": r.Live.UID, "annotations": annotations}}
		if _, err := (kube.Writer{Client: p.Client, Manager: marks.OwnerManager}).Merge(ctx, r.At, patch); err != nil {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s could not be marked as the set's own, and so will never be pruned: %v", r.Ref, err))
		}
	}
}
