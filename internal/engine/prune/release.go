package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/deploy"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file removes Helm releases. Helm deletes none of their members: each is judged and deleted as any other object is.

func (r *Removal) isRelease() bool { return release.Is(r.Ref) }
func (r *Removal) isMember() bool  { return r.memberOf.Name != "" }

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

func membersOf(of object.Ref, members []*bundle.Object, cause string, sensitive bool) (removals []*Removal) {
	for _, o := range members {
		r := Removals(object.Entry{Ref: o.Ref, Cause: cause})[0]
		r.memberOf, r.recorded.Secret, removals = of, sensitive, append(removals, r)
	}
	return removals
}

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
	return listed
}

// judgeMembers foresees what each release would take with it.
func (j Job) judgeMembers(ctx context.Context, releases, all []*Removal) {
	for _, r := range releases {
		members, _, err := r.state.Members(ctx, j.Client)
		if err != nil {
			r.Fail(err)
			continue
		}
		r.members = membersOf(r.Ref, members, "its release is uninstalled", r.recorded.Secret)
		j.judge(ctx, r.members, all)
	}
}

func (j Job) fateOfMember(ctx context.Context, r *Removal, others *inventory.Others, data *apply.DataFinder) (ownership.Fate, error) {
	if slices.Contains(j.Staying, r.ID()) {
		return ownership.Fate{Reason: "the bundle has a manifest for it"}, nil
	}
	listings, err := others.Named(ctx, r.ID(), ownership.SetsOn(r.Live))
	d := ownership.Departure{Facts: ownership.Facts{Keys: j.Record.Keys(), Live: r.Live, Others: inventory.Held(listings)}, Policy: j.Policy}
	if err == nil && ownership.LetGoMember(d, r.memberOf).Reason == "" {
		d.Data, err = data.Of(ctx, r.Live)
	}
	return ownership.LetGoMember(d, r.memberOf), err
}

// withResidentsOf adds the members of the releases among the residents.
func (j Job) withResidentsOf(ctx context.Context, residents []object.ID) ([]object.ID, error) {
	var refs []object.Ref
	for _, id := range residents {
		if ref := release.Named(id.Namespace, id.Name); ref.ID() == id {
			refs = append(refs, ref)
		}
	}
	for _, state := range release.Read(ctx, j.Client, refs...) {
		members, _, err := state.Members(ctx, j.Client)
		for tries := 1; errors.Is(err, release.ErrRemoved) && tries < 10; tries++ { // another set is uninstalling it
			state = release.Read(ctx, j.Client, state.Ref)[0]
			members, _, err = state.Members(ctx, j.Client)
		}
		if err = cmp.Or(state.Err, err); err != nil && !kube.IsForbidden(err) {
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
		if err != nil {
			r.Fail(err)
			stuck = cmp.Or(stuck, r)
		}
		j.Tell(r.Entry)
	}
}

func (j Job) uninstall(ctx context.Context, r *Removal, all []*Removal) (err error) {
	if !j.DryRun {
		if r.state, err = j.Releases.AwaitTurn(ctx, r.Ref, j.Record.Keys(), j.Timeout); err != nil || len(r.state.Revisions) == 0 {
			return err
		}
		r.Warnings, err = j.Releases.Uninstall(ctx, r.state, r.recorded.Secret, func() error {
			quiet := j
			quiet.Tell = func(object.Entry) {}
			quiet.judgeMembers(ctx, []*Removal{r}, all) // the hooks have had their time
			quiet.deleteInOrder(ctx, r.members, all)
			if r.Outcome == object.Failed {
				return r.Class.Errorf("%s", r.Cause)
			}
			return firstFailure(r.members)
		})
	}
	for _, member := range finding.Having(r.members, object.Kept) {
		member.Cause += "; it was part of " + r.String()
		if err == nil {
			j.Tell(member.Entry)
		}
	}
	return err
}

func firstFailure(members []*Removal) error {
	for _, blocked := range []bool{false, true} {
		for _, r := range finding.Having(members, object.Failed) {
			if r.Blocked == blocked {
				return r.Class.Errorf("%s: %s", r.Ref, r.Cause)
			}
		}
	}
	return nil
}

// Uninstall removes a release, whoever's it is, and returns it with the members that stay.
func (j Job) Uninstall(ctx context.Context, ref object.Ref, cause string) []*Removal {
	removals := Removals(object.Entry{Ref: ref, Cause: cause})
	Read(ctx, j.Client, removals)
	j.judgeMembers(ctx, candidates(removals), removals)
	j.uninstallInOrder(ctx, candidates(removals), removals, nil)
	return WithKeptMembers(removals)
}

// ForeseeDrop returns the members as Drop would judge them now. Those that it would delete are Planned.
func (j Job) ForeseeDrop(ctx context.Context, of object.Ref, members []*bundle.Object) []*Removal {
	removals := membersOf(of, members, "it has left the chart of "+of.String(), false)
	j.judge(ctx, removals, removals)
	return removals
}

// Dropper returns what lets go of the members that a release's new revision lacks, and adds them to dropped.
func (j Job) Dropper(of object.Ref, dropped *[]*Removal) deploy.Drop {
	return func(ctx context.Context, members []*bundle.Object) error {
		if len(members) == 0 {
			return nil
		}
		removals := j.ForeseeDrop(ctx, of, members)
		for _, r := range finding.Having(removals, object.Kept) {
			j.Tell(r.Entry)
		}
		j.deleteInOrder(ctx, removals, removals)
		for _, r := range removals {
			if r.Outcome == object.Failed && r.Class == object.NotReady && !r.Blocked { // it is deleted, and only its finalizer is slow
				r.Outcome = object.Kept
			}
			if r.Outcome != object.Absent && r.Outcome != object.Failed {
				*dropped = append(*dropped, r)
			}
		}
		return firstFailure(removals)
	}
}

// undoRelease goes back to the revision that the set found, unless someone has applied the release since.
func (j Job) undoRelease(ctx context.Context, r *Removal) (apply.Result, error) {
	mayUndo := r.recorded.Found > 0 && (j.Policy.GoingBack || r.recorded.Unconfirmed || r.recorded.Restore || r.recorded.Role == inventory.CoOwner)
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
	if err := j.Releases.Recover(ctx, r.state); err != nil {
		return apply.Result{}, err
	}
	j.Policy = ownership.Policy{KeepAdopted: true}
	return apply.Result{Outcome: object.Updated}, j.Releases.RollBack(ctx, r.state, found, r.recorded.Secret, j.Dropper(r.Ref, new([]*Removal)))
}
