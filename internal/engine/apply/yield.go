package apply

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
)

// This file has the fields in which a manifest gives way to what is live.

// findAutoscaler looks in the cluster for one that the bundle does not have. It asks only once something has scaled the workload.
func (a *attempt) findAutoscaler(ctx context.Context) {
	wasScaled := slices.ContainsFunc(a.Live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "scale" })
	if !wasScaled || a.Autoscaled || a.Annotations.Off(marks.Autoscaled) || !a.ownership.MayOverwrite() || !fieldset.Has(a.Body().Object, replicas) {
		return
	}
	autoscalers, _ := a.Client.List(ctx, kube.Autoscalers.At(a.Namespace, ""), kube.Query{}) // without the right to look, the manifest counts
	a.isScaled = slices.ContainsFunc(autoscalers, func(autoscaler *kube.Live) bool {
		return !autoscaler.Terminating() && bundle.ScaleTarget(autoscaler.Object()) == a.ID()
	})
}

// keepSuccessors keeps the values that others have put in the place of starting ones.
func (a *attempt) keepSuccessors(body *unstructured.Unstructured) {
	if len(a.StartingKeys) == 0 || a.Live == nil {
		return
	}
	owners := fieldset.Parse(a.Live.ManagedFields)
	for _, key := range a.StartingKeys {
		path := fieldset.Path("data", key)
		isOthers := slices.ContainsFunc(owners.Of(path), func(m fieldset.Manager) bool { return m.Name != a.Owner.Manager() })
		if successor := fieldset.Get(a.Live.Object().Object, path); isOthers && successor != nil {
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

// identifiesItem reports an item of a list, or a field of its key.
func identifiesItem(path fieldpath.Path) bool {
	last := path[len(path)-1]
	if last.FieldName == nil || len(path) < 2 || path[len(path)-2].Key == nil {
		return last.FieldName == nil
	}
	return slices.ContainsFunc(*path[len(path)-2].Key, func(field value.Field) bool { return field.Name == *last.FieldName })
}
