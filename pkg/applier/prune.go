package applier

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/pkg/internal/converge"
	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// leavers returns the entries of this phase that neither phase holds any more.
func (p *pass) leavers() []inventory.Entry {
	return slices.DeleteFunc(slices.Clone(p.record.Entries), func(entry inventory.Entry) bool {
		return entry.Phase != p.Phase || p.plan.Find(entry.ID()) != nil
	})
}

// pruneRecorded deletes what has left the plan, unless the run cannot be trusted to know that.
func (p *pass) pruneRecorded(ctx context.Context, runFailed bool) []error {
	for _, r := range p.declared {
		if r.Outcome == object.Deleted || r.Outcome == object.Absent {
			p.record.Drop(inventory.Entry{Ref: r.Ref})
		}
	}
	job := pruning{Cluster: p.Cluster, record: p.record, lock: p.lock, dryRun: p.DryRun, patience: 30 * time.Second}
	leavers := p.leavers()
	reason := ""
	if doubt := p.plan.Doubt(); runFailed {
		reason = "the run had a failure; the next clean one prunes it"
	} else if doubt != "" {
		reason = doubt + ", and may hold it"
	}
	if reason != "" {
		p.recorded = removalsFor(leavers)
		for _, r := range p.recorded {
			r.keep(reason)
			p.tell(r.Entry)
		}
		return nil
	}
	job.staying = p.plannedIDs()
	p.recorded = job.run(ctx, leavers)
	for _, r := range p.recorded {
		// A slow finalizer is no reason to roll a stack back. The entry stays for the next run.
		if r.Outcome == object.Failed && r.Class == object.NotReady {
			r.keep(r.Cause)
		}
	}
	return finding.Failures(p.recorded)
}

func removalsFor(entries []inventory.Entry) []*removal {
	listed := make([]object.Entry, len(entries))
	for i, entry := range entries {
		listed[i] = object.Entry{Ref: entry.Ref, Phase: entry.Phase, Cause: "it has left the set"}
	}
	return removalsOf(listed)
}

// pruning lets recorded objects go, and deletes those that may be deleted.
type pruning struct {
	*Cluster
	record *inventory.Stored
	lock   *inventory.Lock
	dryRun bool

	keepAdopted bool
	// staying are objects whose namespace or CRD must stay too.
	staying []object.ID
	// patience is how long an object's finalizers may take.
	patience time.Duration
}

// run drops the entry of each object that is gone or released, and leaves the others in the record.
func (j pruning) run(ctx context.Context, entries []inventory.Entry) []*removal {
	if len(entries) == 0 {
		return nil
	}
	removals := removalsFor(entries)
	if err := j.decide(ctx, entries, removals); err != nil {
		for _, r := range undecided(removals) {
			r.Fail(err)
		}
	}
	for _, r := range removals {
		if r.Outcome != object.Planned {
			j.tell(r.Entry)
		}
	}
	j.delete(ctx, undecided(removals))

	var finished []inventory.Entry
	for i, r := range removals {
		if r.Outcome != object.Failed && !r.postponed {
			finished = append(finished, entries[i])
		}
	}
	j.record.Drop(finished...)
	return removals
}

// decide marks what is absent or must be kept.
func (j pruning) decide(ctx context.Context, entries []inventory.Entry, removals []*removal) error {
	// Releasing before looking means that, of two sets that let an object go at once, at least one deletes it.
	if !j.dryRun {
		j.record.Release(entries...)
		if err := j.lock.Save(ctx); err != nil {
			return err
		}
	}
	j.readRemovals(ctx, removals)
	judge := func(listedBy map[object.ID][]inventory.Listing) {
		for i, r := range removals {
			if r.Outcome != object.Planned {
				continue
			}
			candidate := inventory.Candidate{
				Entry: entries[i], Live: r.live, Set: j.record.Set, Others: listedBy[r.ID()], KeepAdopted: j.keepAdopted,
				PruneMarkIsStale: converge.LeftByOtherSets(r.live, j.record.Set.Key(), marks.Prune),
			}
			if reason := candidate.ReasonToKeep(); reason != "" {
				r.keep(reason)
			}
			if patch := candidate.HandOnPatch(); patch != nil && !j.dryRun {
				if _, err := (kube.Writer{Client: j.client, Manager: converge.Keeper}).Merge(ctx, r.at, patch); err != nil {
					r.Fail(err)
				}
			}
		}
	}
	// Looking at other sets takes a wide right, so it is left until it matters.
	if judge(nil); len(undecided(removals)) == 0 {
		return nil
	}
	listedBy, err := inventory.ListedByOthers(ctx, j.client, j.record.Set)
	if err != nil {
		return err
	}
	judge(listedBy)

	residents := slices.Concat(j.staying, slices.Collect(maps.Keys(listedBy)), []object.ID{j.record.Set.Address().Ref().ID()})
	otherEntries := j.record.Index()
	for i, r := range removals {
		if delete(otherEntries, entries[i].ID()); r.Outcome == object.Kept || r.Outcome == object.Failed {
			residents = append(residents, r.ID())
		}
	}
	// What the other phase recorded is for its own pass to judge.
	unjudged := slices.Collect(maps.Keys(otherEntries))
	for _, r := range undecided(removals) {
		if r.keepForResidents(residents); r.Outcome == object.Planned {
			r.keepForResidents(unjudged)
			r.postponed = r.Outcome == object.Kept
		}
	}
	return nil
}

// delete goes through the tiers backwards, each gone before the next.
func (j pruning) delete(ctx context.Context, removals []*removal) {
	var stuck *removal
	for _, tier := range slices.Backward(tiers(removals, func(r *removal) (object.Ref, map[string]string) { return r.Ref, r.live.Annotations })) {
		_ = parallel.Each(tier, func(r *removal) error {
			r.Outcome = object.Deleted
			if stuck != nil {
				r.Fail(stuck.Class.Errorf("not deleted while %s is left, whose controller may need it", stuck.Ref))
				r.Blocked = true
			} else if err := j.deleteOne(ctx, r); err != nil {
				r.Fail(err)
			}
			j.tell(r.Entry)
			return nil
		})
		for _, r := range tier {
			if stuck == nil && r.Outcome == object.Failed && !kinds.BuiltIn(r.GroupKind()) {
				stuck = r
			}
		}
	}
}

func (j pruning) deleteOne(ctx context.Context, r *removal) error {
	if j.dryRun {
		return nil
	}
	err := j.client.Delete(ctx, r.at, kube.Same(r.live), metav1.DeletePropagationBackground)
	if kube.IsConflict(err) {
		return nil // ours has gone, and the name is another's now
	}
	if err != nil {
		return err
	}
	return j.client.AwaitGone(ctx, r.at, r.live, j.patience)
}
