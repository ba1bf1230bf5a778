package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// OtherOwner is another set that owns objects of the plan.
type OtherOwner struct {
	// Key says where its record is. Set is its name, if that record may be read.
	Key, Set string
	Objects  []object.Ref
}

// OtherOwners returns them in plan order. The run has read their records already.
func (r *Run) OtherOwners(ctx context.Context) []OtherOwner { return r.ownersOf(ctx, r.listed) }

func (r *Run) ownersOf(ctx context.Context, steps []*step) (owners []OtherOwner) {
	for _, s := range steps {
		if s.target.Live == nil || s.ownership.Role == ownership.Owner {
			continue
		}
		listings, _ := r.engine.Others.Named(ctx, s.ID(), ownership.SetsOn(s.target.Live)) // the step has failed for it
		for _, listing := range inventory.Held(listings) {
			if listing.Role != ownership.Owner && listing.Key != s.target.Live.Annotations[marks.Holder] {
				continue
			}
			i := slices.IndexFunc(owners, func(owner OtherOwner) bool { return owner.Key == listing.Key })
			if i < 0 {
				i, owners = len(owners), append(owners, OtherOwner{Key: listing.Key, Set: listing.Set})
			}
			owners[i].Objects = append(owners[i].Objects, s.Ref)
		}
	}
	return owners
}

// What names the first of the objects, and counts the rest.
func (o OtherOwner) What() string {
	if more := len(o.Objects) - 1; more > 0 {
		return fmt.Sprintf("%s and %d more of these objects", o.Objects[0], more)
	}
	return o.Objects[0].String()
}

// warnOfTwoOwners is for whoever applies a stack's folder under another name, or the other way round. A diff has cautions of its own.
func (r *Run) warnOfTwoOwners(ctx context.Context) {
	if r.Previews || r.onlyCompares {
		return
	}
	shared := slices.DeleteFunc(slices.Clone(r.listed), func(s *step) bool { return s.ownership.Role != ownership.CoOwner })
	for _, owner := range r.ownersOf(ctx, shared) {
		r.warn(ownership.TwoOwners(r.engine.Record.Set.Name, owner.Set, owner.What())...)
	}
}

// StartsASet reports whether the run found no record of a named set, neither in its place nor to move there.
func (r *Run) StartsASet() bool {
	return r.isObserved && r.engine.Record.Set.Name != "" && !r.engine.Record.Exists() && len(r.engine.Record.Moves) == 0
}
