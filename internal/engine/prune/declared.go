package prune

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Declared returns what applier.yaml has a pass delete, data or not, unless a set still wants it. Those that it will delete are Planned.
func (j Job) Declared(ctx context.Context, plan *bundle.Plan, phase object.Phase) []*Removal {
	removals := Removals(plan.Prunes(phase)...)
	Read(ctx, j.Client, removals)
	var ids []object.ID
	for _, r := range candidates(removals) {
		ids = append(ids, r.ID())
	}
	others := j.Record.Others(j.Client, ids...)
	for _, r := range candidates(removals) {
		switch {
		case plan.Holds(r.ID()): // its reference gave a cluster-scoped kind a namespace
			r.keep("the bundle holds it")
		case r.Live.Terminating():
			r.Outcome = object.Absent
		default:
			r.keepForResidents(j.Staying)
			// A role without the right to records has only the object's own word.
			if err := j.keepForOthers(ctx, r, others); err != nil && !kube.IsForbidden(err) {
				r.Fail(err)
			}
		}
	}
	return removals
}

// keepForOthers keeps an object that another set lists, by itself or in a release, and the namespace or CRD of one.
func (j Job) keepForOthers(ctx context.Context, r *Removal, others *inventory.Others) error {
	listings, err := others.All(ctx, r.ID(), ownership.SetsOn(r.Live))
	if owner := r.Live.Marks().Owner(); !owner.IsSet() && len(inventory.Held(listings)) == 0 {
		state := release.Read(ctx, j.Client, owner.Release)[0]
		var members []object.Ref
		members, err = rendering.Refs(ctx, j.Client, state)
		if owner.Claim == marks.Shared || slices.ContainsFunc(members, func(ref object.Ref) bool { return ref.Kind == r.Kind && ref.Name == r.Name }) {
			listings, err = others.Named(ctx, state.ID(), ownership.SetsOn(state.Live()))
		}
	}
	if held := inventory.Held(listings); len(held) > 0 {
		r.keep("the set " + cmp.Or(held[0].Set, held[0].Key) + " lists it")
		r.Warnings = []string{fmt.Sprintf("applier.yaml names %s, but %s, so it stays: take it out of that set first", r.Ref, r.Cause)}
		return nil
	}
	if err != nil || !r.isContainer() {
		return err
	}
	residents, err := others.Residents(ctx)
	if err == nil {
		residents, err = j.withResidentsOf(ctx, residents)
	}
	r.keepForResidents(residents)
	return err
}

// IDs returns the identities of all that a plan holds.
func IDs(plan *bundle.Plan) []object.ID {
	ids := make([]object.ID, len(plan.Objects))
	for i, o := range plan.Objects {
		ids[i] = o.ID()
	}
	return append(ids, plan.SkippedHooks()...)
}

// ForeseeDeclared finds the objects of the releases among them.
func (j Job) ForeseeDeclared(ctx context.Context, removals []*Removal) {
	j.judgeMembers(ctx, releasesAmong(removals), removals)
}

// DeleteDeclared deletes the objects one by one as written, and does not wait for finalizers.
func (j Job) DeleteDeclared(ctx context.Context, removals []*Removal) {
	for _, r := range removals {
		if r.Outcome == object.Planned {
			r.Outcome = object.Deleted
			if err := j.deleteNamed(ctx, r, metav1.DeletePropagationBackground); err != nil {
				r.Fail(err)
			}
		}
		j.Tell(r.Entry)
	}
}

func (j Job) deleteNamed(ctx context.Context, r *Removal, policy metav1.DeletionPropagation) error {
	if r.isRelease() {
		j.KeepsHistory = false // the name may be meant for something else
		j.judgeMembers(ctx, []*Removal{r}, []*Removal{r})
		return j.uninstall(ctx, r, []*Removal{r})
	}
	if j.DryRun {
		return nil
	}
	return j.Client.Delete(ctx, r.At, metav1.Preconditions{}, policy)
}
