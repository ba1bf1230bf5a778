package prune

import (
	"cmp"
	"context"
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
	j.judgeEach(ctx, removals)
	j.keepNeeded(ctx, withMembers(candidates(removals)), all)
}

// judgeEach judges each object by itself, and so the members of each release that goes.
func (j Job) judgeEach(ctx context.Context, removals []*Removal) {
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
	j.findMembers(ctx, releasesAmong(candidates(removals)))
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
	fate := ownership.LetGo(d)
	if r.Warnings = nil; fate.HandOn && d.Others[0].Role == ownership.CoOwner {
		r.Warnings = ownership.TwoOwners(j.Record.Set.Name, d.Others[0].Set, r.String())
	}
	return fate, err
}
