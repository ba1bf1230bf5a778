package apply

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/eksapply/eksapply/internal/engine/drift"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file has the fields in which a manifest gives way to what is live.

// findAutoscaler looks in the cluster for one that the bundle does not have. It asks only once something has scaled the workload.
func (a *attempt) findAutoscaler(ctx context.Context) {
	wasScaled := slices.ContainsFunc(a.Live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "scale" })
	if !wasScaled || a.Autoscaled || a.Annotations.Off(marks.Autoscaled) || !a.ownership.MayOverwrite() || !fieldset.Has(a.Body().Object, replicas) {
		return
	}
	autoscalers, _ := a.Client.List(ctx, kube.Autoscalers.At(a.Namespace, ""), kube.Query{}) // without the right to look, the manifest counts
	a.result.Scaled = slices.ContainsFunc(autoscalers, func(autoscaler *kube.Live) bool {
		return !autoscaler.Terminating() && !a.isLeaving(autoscaler) && bundle.ScaleTarget(autoscaler.Object()) == a.ID()
	})
}

// isLeaving also counts the autoscaler that KEDA has made of a ScaledObject.
func (a *attempt) isLeaving(autoscaler *kube.Live) bool {
	ref := kube.Autoscalers.At(autoscaler.Namespace, autoscaler.Name).Ref()
	return a.Leaving[ref.ID()] || slices.ContainsFunc(autoscaler.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return a.Leaving[object.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: ref.Namespace, Name: owner.Name}.ID()]
	})
}

// keepSuccessors keeps the values that have taken the place of starting or empty ones.
func (a *attempt) keepSuccessors(body *unstructured.Unstructured) {
	if a.Live == nil {
		return
	}
	// What someone types into a Secret may exist nowhere else.
	mayFill := func(m fieldset.Manager) bool {
		return m.Name != a.Owner.Manager() && (a.GroupKind() == kinds.Secret || !marks.IsHandTool(m.Name))
	}
	filled := slices.DeleteFunc(slices.Clone(a.EmptyKeys), func(key string) bool {
		return !slices.ContainsFunc(fieldset.Parse(a.Live.ManagedFields).Of(fieldset.Path("data", key)), mayFill)
	})
	for _, key := range append(filled, a.StartingKeys...) {
		path := fieldset.Path("data", key)
		if successor := fieldset.Get(a.Live.Object().Object, path); successor != nil && successor != "" {
			fieldset.Put(body.Object, path, successor, nil)
		}
	}
}

// yieldToPatch leaves out what the bundle's own patch has set or removed. To write it, and the patch again, would roll the pods twice.
func (a *attempt) yieldToPatch(body *unstructured.Unstructured) {
	if a.Patch == nil {
		return
	}
	patch := a.Patch.Body().Object
	for path := range fieldset.Parse(a.Live.ManagedFields).Named(marks.GuestManager(a.Record.Set.Key())).Leaves().All() {
		if fieldset.Has(patch, path) && !identifiesItem(path) {
			fieldset.Remove(body.Object, path)
		}
	}
	for _, names := range a.Patch.Nulls {
		if path := fieldset.Path(names...); !fieldset.Has(a.Live.Object().Object, path) {
			fieldset.Remove(body.Object, path)
		}
	}
}

// repairs reports a write that only puts back what has drifted.
func (a *attempt) repairs() bool { return a.Mode == Repair || a.InForce }

// yieldToOthers keeps a repair from undoing what is no drift: a stack's patch and, in a mend, another set's.
func (a *attempt) yieldToOthers(ctx context.Context, body *unstructured.Unstructured) error {
	live := a.Live.Object().Object
	if !a.repairs() || a.ownership.Role != ownership.Owner || drift.Contains(live, body.Object) {
		return nil
	}
	patched := fieldset.Parse(a.Live.ManagedFields).Take(func(m fieldset.Manager, _ fieldpath.Path) bool {
		key, isGuest := marks.GuestOf(m.Name)
		return m.Name == marks.PatchManager || a.Mode == Repair && isGuest && key != a.Record.Set.Key() && !slices.Contains(a.ownership.Absorbs, m.Name)
	})
	yielded := fieldset.Where(patched.Leaves(), func(path fieldpath.Path) bool {
		return !identifiesItem(path) && !drift.Contains(fieldset.Get(live, path), fieldset.Get(body.Object, path))
	})
	// A removal leaves no manager, so the patch's record names it.
	listings, err := a.others.All(ctx, a.ID(), nil)
	if err != nil && !kube.IsForbidden(err) {
		return err
	}
	for _, listing := range listings {
		yielded = yielded.Union(fieldset.Where(fieldset.Decode(listing.Removed), func(path fieldpath.Path) bool { return !fieldset.Has(live, path) }))
	}
	for path := range yielded.All() {
		a.result.Yielded = a.result.Yielded || fieldset.Has(body.Object, path)
		fieldset.Remove(body.Object, path)
	}
	return nil
}

// identifiesItem reports an item of a list, or a field of its key.
func identifiesItem(path fieldpath.Path) bool {
	last := path[len(path)-1]
	if last.FieldName == nil || len(path) < 2 || path[len(path)-2].Key == nil {
		return last.FieldName == nil
	}
	return slices.ContainsFunc(*path[len(path)-2].Key, func(field value.Field) bool { return field.Name == *last.FieldName })
}
