package prune

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Job lets recorded objects go: it deletes those that may be deleted, and takes the set's changes back from the others.
type Job struct {
	// Engine has the client, the record and its lock.
	*apply.Engine
	Policy ownership.Policy
	// Cause, if set, is why the objects go, in place of their leaving the set.
	Cause string
	// Staying are objects whose namespace or CRD must stay too.
	Staying []object.ID
	// Gone are what a dry run takes other runs to have deleted.
	Gone map[object.ID]bool
	// StillNeeded says why the bundle needs an object that is leaving one part of it, or returns "".
	StillNeeded func(inventory.Entry) string
	// Invocation lets delete hooks span several.
	Invocation inventory.Invocation
	RollBack   ReleaseRollback
	// KeepsHistory leaves the Helm revisions that a way back needs.
	KeepsHistory bool
	// Timeout is how long an object's finalizers may take.
	Timeout time.Duration
	Tell    func(object.Entry)

	// foresees means that the run has yet to apply its objects.
	foresees bool
}

// Foresee returns the removals that Run would carry out as things stand, each release with its objects. It writes nothing.
func (j Job) Foresee(ctx context.Context, entries []inventory.Entry) ([]*Removal, error) {
	removals := removalsOf(entries)
	j.foresees = true
	j.judge(ctx, removals, removals)
	return candidates(removals), object.Join(finding.Failures(removals)...)
}

// Run drops the entry of each object that is gone or kept for good, and leaves the others in the record.
func (j Job) Run(ctx context.Context, entries []inventory.Entry) []*Removal {
	if len(entries) == 0 {
		return nil
	}
	removals := removalsOf(entries)
	for _, r := range removals {
		r.Cause = cmp.Or(j.Cause, r.Cause)
	}
	if err := j.markReleased(ctx, entries); err != nil {
		for _, r := range removals {
			r.Fail(err)
		}
	}
	j.settle(ctx, candidates(removals), removals)
	dropped := j.droppedBy(ctx, slices.DeleteFunc(releasesAmong(removals), func(r *Removal) bool {
		return r.Outcome != object.Kept && (r.Outcome != object.Absent || !r.recorded.Released)
	}))
	removals = append(removals, dropped...)
	j.settle(ctx, dropped, removals)
	j.deleteInOrder(ctx, removals, removals)

	var finished []inventory.Entry
	waiting := slices.DeleteFunc(withMembers(removals), func(r *Removal) bool { return !r.postponed })
	for _, r := range removals {
		switch {
		case r.Outcome == object.Failed || r.postponed:
		case slices.ContainsFunc(waiting, func(member *Removal) bool { return member.Of() == r.Ref }): // only its entry can hold theirs
			finished = append(finished, j.membersBut(r.Ref, waiting)...)
		default:
			finished = append(finished, r.recorded)
		}
		if r.state != nil && r.state.IsRetiredBy(j.Record.Keys()) && !slices.Contains(j.Record.Retired, r.Ref) {
			j.Record.Retired = append(j.Record.Retired, r.Ref)
		}
	}
	j.Record.Drop(finished...)
	return WithKeptMembers(removals)
}

// markReleased comes before any look at other sets. So of two sets that let an object go at once, at least one deletes it.
func (j Job) markReleased(ctx context.Context, entries []inventory.Entry) error {
	if j.Lock == nil {
		return nil
	}
	j.Record.Release(entries...)
	return j.Lock.Save(ctx)
}

// settle judges removals, and finishes those that are not to be deleted.
func (j Job) settle(ctx context.Context, removals, all []*Removal) {
	j.judge(ctx, removals, all)
	// The other set may have let go before it could see the mark.
	j.judge(ctx, j.handOn(ctx, removals), all)
	going := leavingAmong(withMembers(all))
	_ = parallel.Each(removals, func(r *Removal) error {
		// What is saved of a member is its patch's.
		if isDue := r.Outcome == object.Kept && r.fate.Undo || r.Outcome == object.Absent && r.At.Plural != ""; isDue && !r.recorded.IsMember() && !r.isRelease() {
			j.undo(ctx, r)
		}
		if r.Outcome != object.Planned && !r.isRelease() && !r.isOverruled(going) {
			j.Tell(r.Entry)
		}
		return nil
	})
	for _, r := range releasesAmong(removals) { // one at a time, since each edits the record
		if r.Outcome == object.Kept && r.fate.Undo {
			j.undo(ctx, r)
		}
		if r.Outcome != object.Planned {
			j.Tell(r.Entry)
		}
	}
}

// handOn marks the objects that only other sets' listings keep, and returns them undecided.
func (j Job) handOn(ctx context.Context, removals []*Removal) []*Removal {
	marked := slices.DeleteFunc(slices.Clone(removals), func(r *Removal) bool {
		return j.DryRun || r.Outcome != object.Kept || !r.fate.HandOn || r.isRelease() || r.recorded.IsMember() || ownership.IsHandedOn(r.Live)
	})
	writer := kube.Writer{Client: j.Client, Manager: marks.Keeper}
	_ = parallel.Each(marked, func(r *Removal) error {
		r.Outcome = object.Planned
		patch := map[string]any{"metadata": map[string]any{"annotations": map[string]any{marks.HandedOn: r.Live.UID}}}
		if _, err := writer.Merge(ctx, r.At, patch); err != nil && !kube.IsNotFound(err) {
			r.Fail(err)
		}
		return nil
	})
	return candidates(marked)
}

func (j Job) undo(ctx context.Context, r *Removal) {
	undo := j.undoRelease
	if !r.isRelease() {
		undo = func(ctx context.Context, r *Removal) (apply.Result, error) {
			return j.Undo(ctx, r.At, r.Live, r.recorded)
		}
	}
	result, err := undo(ctx, r)
	switch {
	case err != nil:
		r.Fail(fmt.Errorf("the set's changes could not be undone: %w", err))
	case result.Outcome.IsChange():
		r.Outcome, r.Undone = object.Kept, true
		r.Cause += "; the set's changes are undone"
	}
	if err == nil {
		r.Warnings = append(r.Warnings, result.Warnings...)
	}
}

// deleteInOrder goes tier by tier, each gone before the next.
func (j Job) deleteInOrder(ctx context.Context, removals, all []*Removal) {
	var stuck *Removal
	for i, tier := range order.DeletionTiers(candidates(removals), func(r *Removal) (object.Ref, *kube.Live) { return r.Ref, r.Live }) {
		if i > 0 && stuck == nil && !j.DryRun { // the tier before may have taken minutes
			j.settle(ctx, tier, all)
		}
		j.deleteTier(ctx, slices.DeleteFunc(candidates(tier), (*Removal).isRelease), all, stuck)
		j.uninstallInOrder(ctx, releasesAmong(candidates(tier)), all, stuck)
		for _, r := range tier {
			if stuck == nil && r.Outcome == object.Failed && (r.Live == nil || r.isRelease() || order.NeedsController(r.Live)) {
				stuck = r
			}
		}
	}
}

// deleteTier deletes each object only as it was judged, and judges again one that has changed.
func (j Job) deleteTier(ctx context.Context, tier, all []*Removal, stuck *Removal) {
	const mostRounds = 5 // a controller may never stop writing its status
	for round := 1; len(tier) > 0; round++ {
		going := leavingAmong(withMembers(all))
		_ = parallel.Each(tier, func(r *Removal) error {
			expected := kube.Untouched(r.Live)
			if round == mostRounds {
				expected = kube.Same(r.Live)
			}
			switch err := j.deleteOne(ctx, r, expected, stuck); {
			case kube.IsConflict(err) && round < mostRounds:
				return nil
			case err != nil && !kube.IsConflict(err): // after that conflict the name is another object's
				r.Fail(err)
			default:
				r.Outcome = object.Deleted
				r.noteClaims(going)
			}
			j.Tell(r.Entry)
			return nil
		})
		j.settle(ctx, candidates(tier), all)
		tier = candidates(tier)
	}
}

func (j Job) deleteOne(ctx context.Context, r *Removal, expected metav1.Preconditions, stuck *Removal) error {
	if err := r.heldBy(stuck); err != nil || j.DryRun {
		return err
	}
	if err := j.Client.Delete(ctx, r.At, expected, metav1.DeletePropagationBackground); err != nil {
		return err
	}
	return j.Client.AwaitGone(ctx, r.At, r.Live, j.Timeout)
}
