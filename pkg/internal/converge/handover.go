package converge

import (
	"bytes"
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
)

// handOver settles who owns which field before an apply, since an apply
// removes whatever its manager owned and no longer names. Absorbed managers'
// fields become ours, and live state that the manifest omits goes to the Keeper.
func (a *attempt) handOver(ctx context.Context, role role, live *kube.Live, body *unstructured.Unstructured) (*kube.Live, error) {
	if a.DryRun {
		return live, nil
	}
	generated := slices.Concat(a.Annotations.GeneratedKeys(), live.Marks().GeneratedKeys())
	entries, changed := reassign(live.ManagedFields, role, func(path fieldpath.Path, owner string) bool {
		return isState(a.GroupKind(), fieldNames(path), generated, slices.Contains(earlierTools, owner)) && !sets(body.Object, path)
	})
	if !changed {
		return live, nil
	}
	metadata := map[string]any{"resourceVersion": live.ResourceVersion, "managedFields": entries}
	if role.holds {
		// The absorbed entries were the only proof that the object may be taken over.
		metadata["annotations"] = role.marks(a.Set)
	}
	settled, err := a.writer(role.manager).Merge(ctx, a.At, map[string]any{"metadata": metadata})
	if kube.IsNotFound(err) {
		return nil, errStale
	}
	return settled, err
}

// isState reports whether a field holds something that the cluster, not a
// manifest, put there. An earlier tool's entry also covers server defaults and
// whatever other clients of the same library wrote.
func isState(kind schema.GroupKind, names, generatedKeys []string, ofEarlierTool bool) bool {
	under := func(prefix ...string) bool {
		return len(names) >= len(prefix) && slices.Equal(names[:len(prefix)], prefix)
	}
	last := names[len(names)-1]
	switch {
	case under("spec", "replicas"),
		kind == kinds.Volume && under("spec", "claimRef"),
		kind == kinds.Secret && under("data") && slices.Contains(generatedKeys, last):
		return true
	case !ofEarlierTool:
		return false
	default:
		return last == marks.RestartedAt || last == "imagePullPolicy" ||
			under("metadata", "finalizers") || under("metadata", "ownerReferences") ||
			kind == kinds.Lease && under("spec") ||
			(kind == kinds.Secret || kind == kinds.ConfigMap) && (under("data") || under("binaryData"))
	}
}

// reassign merges the role's entries into one apply entry, less the fields that keep picks.
func reassign(entries []metav1.ManagedFieldsEntry, role role, keep func(path fieldpath.Path, owner string) bool) (_ []metav1.ManagedFieldsEntry, changed bool) {
	isApplier := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == role.manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
	}
	joins := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && (entry.Manager == role.manager || slices.Contains(role.absorbs, entry.Manager))
	}
	first := slices.IndexFunc(entries, isApplier)
	if first < 0 {
		if first = slices.IndexFunc(entries, joins); first < 0 {
			return entries, false
		}
	}
	// Paths mean different things in different versions of a kind.
	model := entries[first]
	var others []metav1.ManagedFieldsEntry
	ours, kept := &fieldpath.Set{}, &fieldpath.Set{}
	for _, entry := range entries {
		switch {
		case entry.APIVersion == model.APIVersion && entry.Manager == Keeper:
			kept = kept.Union(fieldsOf(entry))
		case entry.APIVersion == model.APIVersion && joins(entry):
			changed = changed || !isApplier(entry)
			fieldsOf(entry).Iterate(func(path fieldpath.Path) {
				if keep(path, entry.Manager) {
					kept.Insert(path)
					changed = true
				} else {
					ours.Insert(path)
				}
			})
		default:
			others = append(others, entry)
		}
	}
	others = append(others, entryFor(model, role.manager, metav1.ManagedFieldsOperationApply, ours))
	if !kept.Empty() {
		others = append(others, entryFor(model, Keeper, metav1.ManagedFieldsOperationUpdate, kept))
	}
	return others, changed
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := &fieldpath.Set{}
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) // the server stores only entries that it can read
	}
	return fields
}

func entryFor(model metav1.ManagedFieldsEntry, manager string, operation metav1.ManagedFieldsOperationType, fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	encoded, _ := fields.ToJSON() // writes to memory
	model.Manager, model.Operation, model.FieldsV1 = manager, operation, &metav1.FieldsV1{}
	model.FieldsV1.SetRawBytes(encoded)
	return model
}

// fieldNames returns a path without its list items.
func fieldNames(path fieldpath.Path) (names []string) {
	for _, element := range path {
		if element.FieldName != nil {
			names = append(names, *element.FieldName)
		}
	}
	return names
}

// sets reports whether a manifest has a value at path.
func sets(node any, path fieldpath.Path) bool {
	if len(path) == 0 {
		return node != nil
	}
	element := path[0]
	if element.FieldName != nil {
		fields, _ := node.(map[string]any)
		return sets(fields[*element.FieldName], path[1:])
	}
	items, _ := node.([]any)
	return slices.ContainsFunc(items, func(item any) bool { return isItem(item, element) && sets(item, path[1:]) })
}

func isItem(item any, element fieldpath.PathElement) bool {
	if element.Value != nil {
		return reflect.DeepEqual(item, (*element.Value).Unstructured())
	}
	fields, _ := item.(map[string]any)
	return element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return !reflect.DeepEqual(fields[key.Name], key.Value.Unstructured())
	})
}
