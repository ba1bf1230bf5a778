package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// followMove goes on with the record that the set has in another namespace, after its recordNamespace has changed.
func (r *Run) followMove(ctx context.Context) error {
	own := r.engine.Record
	if own.Exists() || len(own.Moves) > 0 || own.Set.Name == "" || r.Stack.RecordNeverMoves {
		return nil
	}
	candidates := r.namesakes()
	// A stack's set has its name to itself, so it can be looked for by that.
	if len(candidates) == 0 && r.Stack.Owner != "" {
		found, err := inventory.Find(ctx, r.Client, own.Set)
		if err != nil || found == own.Set {
			return err
		}
		candidates = append(candidates, found)
	}
	for _, set := range candidates {
		old, err := inventory.ReadToWrite(ctx, r.Client, set, r.DryRun)
		switch {
		case err != nil:
			return err
		case !old.Exists(), old.Owner != "" && old.Owner != r.Stack.Owner:
		case r.Stack.Owner == "" && !r.covers(old.Record):
			r.warn(fmt.Sprintf("namespace %s has a set of the same name, with objects in namespaces that this bundle does not use, so it is taken for another set: "+
				"if the record was to move, delete those objects and then that set with --keep-objects", set.Namespace))
		default:
			r.warn(fmt.Sprintf("the set's record moves from namespace %s to %s", set.Namespace, own.Set.Namespace))
			return r.useRecord(ctx, old.MovedTo(own.Set))
		}
	}
	return nil
}

// namesakes returns the sets of the same name, in other namespaces, that have written to the plan's objects.
func (r *Run) namesakes() (sets []inventory.Set) {
	for _, s := range r.listed {
		for _, key := range ownership.SetsOn(s.target.Live) {
			if set, is := r.engine.Record.Set.Namesake(key); is && !slices.Contains(sets, set) {
				sets = append(sets, set)
			}
		}
	}
	return sets
}

// covers tells the set's own record from that of a copy. One bundle is often applied to
// several namespaces under one name, with a ClusterRole or a CRD in common.
func (r *Run) covers(record *inventory.Record) bool {
	used := map[string]bool{"": true}
	for _, o := range r.desired.Objects {
		used[homeOf(o.Ref)] = true
	}
	return !slices.ContainsFunc(record.Entries, func(entry inventory.Entry) bool { return !used[homeOf(entry.Ref)] })
}
