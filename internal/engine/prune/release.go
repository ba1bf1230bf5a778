package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file removes Helm releases. Each of their members is judged and deleted as any other object is.

func (r *Removal) isRelease() bool { return release.Is(r.Ref) }

func releasesAmong(removals []*Removal) []*Removal {
	return slices.DeleteFunc(slices.Clone(removals), func(r *Removal) bool { return !r.isRelease() })
}

func readReleases(ctx context.Context, client *kube.Client, releases []*Removal) {
	refs := make([]object.Ref, len(releases))
	for i, r := range releases {
		refs[i] = r.Ref
	}
	for i, state := range release.Read(ctx, client, refs...) {
		r := releases[i]
		r.state, r.Live = state, state.Live()
		switch {
		case r.Namespace == "":
			r.Fail(object.InvalidInput.Errorf("a HelmRelease is in a namespace: name it"))
		case state.Err != nil:
			r.Fail(state.Err)
		case r.Live == nil:
			r.Outcome = object.Absent
		default:
			r.Live.Annotations[marks.After] = r.recorded.After
		}
	}
}

// Members returns the objects that a release may have in the cluster: those that Helm's records name, and those that the set's still does.
func Members(record *inventory.Record, of inventory.Entry, inHelm []object.Ref) []inventory.Entry {
	members, listed := record.MembersOf(of.Ref), map[object.ID]bool{}
	for _, member := range members {
		listed[member.ID()] = true
	}
	for _, ref := range inHelm {
		unplaced := ref // Helm's manifests may give a cluster-scoped object a namespace
		unplaced.Namespace = ""
		if !listed[ref.ID()] && !listed[unplaced.ID()] {
			members = append(members, inventory.Entry{Ref: ref, Of: of.Ref, Phase: of.Phase, Role: inventory.Owner, Secret: of.Secret})
		}
	}
	return members
}

// Members returns the objects that would go with a release.
func (r *Removal) Members() []object.Entry {
	members := finding.Entries(candidates(r.members))
	for i := range members {
		members[i].Cause = "it is part of " + r.String()
	}
	return members
}

// Of returns the release that an object is leaving, if any.
func (r *Removal) Of() object.Ref { return r.recorded.Of }

// withMembers returns the removals, and the members of those that are releases.
func withMembers(removals []*Removal) []*Removal {
	all := slices.Clone(removals)
	for _, r := range removals {
		all = append(all, r.members...)
	}
	return all
}

// WithKeptMembers returns what a report lists. A release stands for the members that went with it.
func WithKeptMembers(removals []*Removal) (listed []*Removal) {
	for _, r := range removals {
		listed = append(listed, r)
		if r.Outcome == object.Deleted {
			listed = append(listed, finding.Having(r.members, object.Kept)...)
		}
	}
	going := leavingAmong(withMembers(removals))
	return slices.DeleteFunc(listed, func(r *Removal) bool { return r.isOverruled(going) })
}

func (j Job) membersBut(of object.Ref, staying []*Removal) []inventory.Entry {
	return slices.DeleteFunc(j.Record.MembersOf(of), func(member inventory.Entry) bool {
		return slices.ContainsFunc(staying, func(r *Removal) bool { return r.recorded.Key() == member.Key() })
	})
}

// droppedBy returns what releases that stay, or that an earlier run has uninstalled, have dropped, and no run has pruned yet. Only this set's record knows of it.
func (j Job) droppedBy(ctx context.Context, releases []*Removal) (dropped []*Removal) {
	for _, r := range releases {
		inHelm, err := rendering.Refs(ctx, j.Client, release.Read(ctx, j.Client, r.Ref)[0])
		if err != nil {
			r.Fail(err)
			continue
		}
		dropped = append(dropped, removalsOf(slices.DeleteFunc(j.Record.MembersOf(r.Ref), func(member inventory.Entry) bool {
			return member.Shared || slices.ContainsFunc(inHelm, func(ref object.Ref) bool { return ref.Kind == member.Kind && ref.Name == member.Name })
		}))...)
	}
	return dropped
}

// judgeMembers foresees what each release would take with it.
func (j Job) judgeMembers(ctx context.Context, releases, all []*Removal) {
	j.findMembers(ctx, releases)
	j.keepNeeded(ctx, withMembers(releases), all)
}

func (j Job) findMembers(ctx context.Context, releases []*Removal) {
	for _, r := range releases {
		inHelm, err := rendering.Refs(ctx, j.Client, r.state)
		if err != nil {
			r.Fail(err)
			continue
		}
		of := r.recorded
		of.Ref = r.Ref // a declared list has no entry
		members := Members(j.Record.Record, of, inHelm)
		r.CRDs, r.shared = nil, nil
		for _, member := range members {
			if member.GroupKind() == kinds.CRD {
				r.CRDs = append(r.CRDs, member.Name)
			}
			if member.Shared {
				r.shared = append(r.shared, member.Ref)
			}
		}
		r.members = removalsOf(slices.DeleteFunc(slices.Clone(members), func(e inventory.Entry) bool { return e.Shared }))
		j.judgeEach(ctx, r.members)
	}
}

// withResidentsOf adds the members of the releases among the residents.
func (j Job) withResidentsOf(ctx context.Context, residents []object.ID) ([]object.ID, error) {
	var refs []object.Ref
	for _, id := range residents {
		if ref := marks.ReleaseRef(id.Namespace, id.Name); ref.ID() == id {
			refs = append(refs, ref)
		}
	}
	for _, state := range release.Read(ctx, j.Client, refs...) {
		members, err := rendering.Refs(ctx, j.Client, state)
		for tries := 1; errors.Is(err, release.ErrRemoved) && tries < 10; tries++ { // another set is uninstalling it
			state = release.Read(ctx, j.Client, state.Ref)[0]
			members, err = rendering.Refs(ctx, j.Client, state)
		}
		if err != nil && !kube.IsForbidden(err) {
			return nil, err
		}
		for _, o := range members {
			residents = append(residents, o.ID())
		}
	}
	return residents, nil
}

// uninstallInOrder takes the releases one at a time, last first, but begins with those whose members need a controller.
func (j Job) uninstallInOrder(ctx context.Context, releases, all []*Removal, stuck *Removal) {
	urgency := func(r *Removal) int {
		most := order.Urgency(r.Live)
		for _, member := range candidates(r.members) {
			most = min(most, order.Urgency(member.Live))
		}
		return most
	}
	slices.Reverse(releases)
	slices.SortStableFunc(releases, func(a, b *Removal) int { return cmp.Compare(urgency(a), urgency(b)) })
	for i, r := range releases {
		if i > 0 && stuck == nil && !j.DryRun { // the one before may have taken minutes
			j.settle(ctx, []*Removal{r}, all)
		}
		if r.Outcome != object.Planned {
			continue
		}
		err := r.heldBy(stuck)
		if err == nil {
			err = j.uninstall(ctx, r, all)
		}
		r.Outcome = object.Deleted
		r.noteLeftovers(leavingAmong(withMembers(all)))
		if err != nil {
			r.Fail(err)
			stuck = cmp.Or(stuck, r)
		}
		j.Tell(r.Entry)
	}
}

// ReleaseRollback returns a release to one of its revisions.
type ReleaseRollback func(ctx context.Context, engine *apply.Engine, recorded inventory.Entry, state *release.State, to release.Revision) error

// undoRelease goes back to the revision that the set found, unless someone has applied the release since.
func (j Job) undoRelease(ctx context.Context, r *Removal) (apply.Result, error) {
	mayUndo := r.recorded.Found > 0 && (j.Policy.Rollback || r.recorded.Unconfirmed || r.recorded.Restore || r.recorded.Role == inventory.CoOwner)
	if latest := r.state.Latest(); !mayUndo || latest.Number == r.recorded.Found || !latest.IsAppliedBy(j.Record.Keys()) {
		return apply.Result{}, nil
	}
	found := r.state.Revision(r.recorded.Found)
	if found.Number == 0 {
		warning := fmt.Sprintf("%s: the set's changes stay, since Helm no longer has revision %d", r.Ref, r.recorded.Found)
		return apply.Result{Warnings: []string{warning}}, nil
	}
	if j.DryRun {
		return apply.Result{Outcome: object.Updated}, nil
	}
	return apply.Result{Outcome: object.Updated}, j.RollBack(ctx, j.Engine, r.recorded, r.state, found)
}
