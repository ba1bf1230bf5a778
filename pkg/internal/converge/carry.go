package converge

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
)

// carryState copies the live scale and generated keys into a body that stands for the whole object.
func (a *attempt) carryState(body *unstructured.Unstructured) {
	carry(body, a.Live, "spec", "replicas")
	if a.GroupKind() == kinds.Secret {
		for _, key := range slices.Concat(a.Annotations.GeneratedKeys(), a.Live.Marks().GeneratedKeys()) {
			carry(body, a.Live, "data", key)
		}
	}
}

// carryOthers copies what others have added to an object, which a PUT would wipe.
func carryOthers(body *unstructured.Unstructured, live *kube.Live, role role) {
	ours := &fieldpath.Set{}
	for _, entry := range live.ManagedFields {
		if entry.Manager == role.manager && entry.Subresource == "" {
			ours = ours.Union(fieldsOf(entry))
		}
	}
	for _, path := range [][]string{
		{"metadata", "labels"}, {"metadata", "annotations"}, {"spec", "template", "metadata", "annotations"}, {"data"}, {"binaryData"},
	} {
		values, _, _ := unstructured.NestedMap(live.Object().Object, path...)
		for key := range values {
			if field := append(slices.Clone(path), key); !ours.Has(pathOf(field)) {
				carry(body, live, field...)
			}
		}
	}
	carry(body, live, "metadata", "ownerReferences")
	if finalizers := slices.Concat(live.Finalizers, body.GetFinalizers()); len(finalizers) > 0 {
		slices.Sort(finalizers)
		body.SetFinalizers(slices.Compact(finalizers))
	}
}

// carry copies a live field that body leaves out.
func carry(body *unstructured.Unstructured, live *kube.Live, path ...string) {
	value, found, _ := unstructured.NestedFieldNoCopy(live.Object().Object, path...)
	if found && !sets(body.Object, pathOf(path)) {
		_ = unstructured.SetNestedField(body.Object, value, path...) // the server refuses a body of another shape
	}
}

func pathOf(names []string) fieldpath.Path {
	path := make(fieldpath.Path, len(names))
	for i := range names {
		path[i].FieldName = &names[i]
	}
	return path
}
