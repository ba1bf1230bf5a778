package run

import (
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// custody asks about an object that names another release than its manifest's.
func (r *Run) custody(ctx context.Context, t apply.Target) (ownership.Custody, error) {
	holder := t.Live.Marks().Owner()
	id, isShared := holder.Release.ID(), holder.Claim == marks.Shared
	if holder.IsSet() || id == t.Owner.Release.ID() || t.Owner.Claim == marks.Passing {
		return ownership.Unclaimed, nil
	}
	recorded := r.engine.Record.Index()[id]
	isPlanned := r.Plan.Find(id) != nil
	if t.Owner.IsSet() && (isShared || t.Live.Marks().Ours() || !isPlanned && recorded.Name == "") {
		return ownership.Unclaimed, nil
	}
	if isPlanned {
		if want := r.renderingOf(id); isShared || want == nil || want.Defines(t.ID()) {
			return ownership.Held, nil
		}
		return ownership.Relinquished, nil
	}
	state := release.Read(ctx, r.Client, holder.Release)[0]
	isOwn := recorded.Role == inventory.Owner || recorded.Role == inventory.CoOwner && !recorded.Inherited
	if m := state.Marks(); isOwn && m.Origin == marks.Created && m.Prune != "false" {
		if others, err := r.engine.Others.Named(ctx, id, ownership.SetsOn(state.Live())); err != nil || len(inventory.Held(others)) == 0 {
			return ownership.Relinquished, err // it leaves the set, which is the last to have it
		}
	}
	listed, err := rendering.Refs(ctx, r.Client, state)
	if isShared && state.Exists() || slices.ContainsFunc(listed, func(ref object.Ref) bool { return ref.ID() == t.ID() || isSameUnplaced(ref, t.Ref) }) {
		return ownership.Held, err
	}
	if recorded.Name != "" && !state.Exists() && slices.ContainsFunc(r.engine.Record.MembersOf(holder.Release), func(e inventory.Entry) bool { return e.ID() == t.ID() }) {
		return ownership.Relinquished, err
	}
	return ownership.Orphaned, err
}

// isSameUnplaced allows for a reference that was given a namespace before its kind was known to have none.
func isSameUnplaced(ref, placed object.Ref) bool {
	ref.Namespace = ""
	return ref.ID() == placed.ID()
}
