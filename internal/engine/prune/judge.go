package prune

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// judge reads the objects and the other sets afresh, and leaves Planned only what may be deleted.
// all are the removals of the whole job.
func (j Job) judge(ctx context.Context, removals, all []*Removal) {
	Read(ctx, j.Client, removals)
	var leaving []object.ID
	for _, r := range candidates(removals) {
		leaving = append(leaving, r.ID())
	}
	others, data := j.Record.Others(j.Client, leaving...), apply.NewDataFinder(j.Client)
	_ = parallel.Each(candidates(removals), func(r *Removal) (err error) {
		r.fate, err = j.fateOf(ctx, r, others, data)
		isPatch := r.recorded.Role == ownership.Patcher && r.fate.Reason != "" // which has its own reason, and may be undone
		if j.StillNeeded != nil && !isPatch {
			r.fate.Reason = cmp.Or(j.StillNeeded(r.recorded), r.fate.Reason)
		}
		if err != nil {
			r.Fail(err)
		} else if r.fate.Reason != "" {
			r.keep(r.fate.Reason)
		}
		return nil
	})
	j.judgeMembers(ctx, releasesAmong(candidates(removals)), all)
	j.keepHomes(ctx, slices.DeleteFunc(candidates(removals), func(r *Removal) bool { return !r.isContainer() }), all, others)
}

// fateOf asks for each fact only while the object is still to be deleted, since the later ones take wider rights.
func (j Job) fateOf(ctx context.Context, r *Removal, others *inventory.Others, data *apply.DataFinder) (ownership.Fate, error) {
	facts := ownership.Facts{Keys: j.Record.Keys(), Owner: marks.Owner{Release: r.recorded.Of}, Live: r.Live, Recorded: r.recorded}
	d := ownership.Departure{Facts: facts, Policy: j.Policy}
	listings, err := others.Named(ctx, r.ID(), j.SetsOn(r.ID(), r.Live))
	if err != nil {
		return ownership.Fate{}, err
	}
	if ownership.LetGo(d).Reason == "" && !r.isRelease() {
		if d.Data, err = data.Of(ctx, r.Live); err != nil {
			return ownership.Fate{}, err
		}
	}
	isDamaged := func(other inventory.Listing) bool { return other.Damage != nil }
	d.Others = slices.DeleteFunc(inventory.Held(listings), isDamaged)
	if ownership.LetGo(d).Reason == "" {
		if i := slices.IndexFunc(listings, isDamaged); i >= 0 { // only that record could say whether the object is still needed
			return ownership.Fate{}, listings[i].Damage
		}
		listings, err = others.All(ctx, r.ID(), j.SetsOn(r.ID(), r.Live))
	}
	d.Others = inventory.Held(listings)
	return ownership.LetGo(d), err
}

// keepHomes keeps each namespace and CRD of something that stays.
func (j Job) keepHomes(ctx context.Context, homes, all []*Removal, others *inventory.Others) {
	if len(homes) == 0 {
		return
	}
	theirs, err := others.Residents(ctx)
	residents, unjudged := slices.Concat(j.Staying, theirs, []object.ID{j.Record.Set.Address().Ref().ID()}), j.Record.Index()
	for _, r := range withMembers(all) {
		delete(unjudged, r.recorded.ID())
		switch r.Outcome {
		case object.Kept:
			residents = append(residents, r.ID())
		case object.Failed:
			unjudged[r.ID()] = r.recorded
		}
	}
	if err == nil {
		residents, err = j.withResidentsOf(ctx, residents)
	}
	for _, r := range homes {
		if err != nil {
			r.Fail(err)
			continue
		}
		r.keepForResidents(residents)
		if r.Outcome == object.Planned {
			// What the other phase recorded is for its own pass to judge, and what failed for the next run.
			r.keepForResidents(slices.Collect(maps.Keys(unjudged)))
			r.postponed = r.Outcome == object.Kept
		}
	}
}
