package cdk

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// A rename is a Create of the new resource, and then a Delete: of the old one or, in a rollback, of the new one.
// If CDK's handler made the old one, the new one can only borrow its objects, until that Delete says whose they were.

// heirOf returns another set whose manifest is the one that was last applied to the object, or one with no name.
func heirOf(ctx context.Context, others *inventory.Others, id object.ID, live *kube.Live) (inventory.Set, error) {
	var keys []string
	for _, manager := range fieldset.Parse(live.ManagedFields).Of(fieldset.Path("metadata", "annotations", corev1.LastAppliedConfigAnnotation)) {
		if key, _ := marks.GuestOf(manager.Name); key != "" {
			keys = append(keys, key)
		}
	}
	listings, err := others.Named(ctx, id, keys)
	if held := inventory.Held(listings); len(held) > 0 {
		return held[0].Home(), nil
	}
	return inventory.Set{}, err
}

// bequeath makes a set the co-owner of objects that it has only borrowed, so that it deletes them in its turn.
func (j job) bequeath(ctx context.Context, heir inventory.Set, ids []object.ID) error {
	for j.rehearsal == nil {
		record, err := inventory.ReadToWrite(ctx, j.Client, heir, false)
		if err != nil || !record.Exists() {
			return err
		}
		for i, entry := range record.Entries {
			if slices.Contains(ids, entry.ID()) && !entry.Unconfirmed {
				entry.Role, entry.Origin, entry.Unmarked = inventory.CoOwner, marks.Created, true
				entry.Inherited, entry.Provisional, entry.Found = false, false, 0
				record.Entries[i] = entry
				record.Note(entry.ID(), inventory.Saved{})
			}
		}
		if err := record.Save(ctx, j.Client); !errors.Is(err, inventory.ErrChanged) {
			return err
		}
	}
	return nil
}
