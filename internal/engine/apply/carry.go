package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
)

var replicas = fieldset.Path("spec", "replicas")

// stateOf returns what no manifest could bring back: an object's scale and generated keys.
func (a *attempt) stateOf(live *kube.Live) *unstructured.Unstructured {
	state := &unstructured.Unstructured{Object: map[string]any{}}
	carry(state, live.Object(), "spec", "replicas")
	if a.GroupKind() == kinds.Secret {
		for _, key := range slices.Concat(a.Annotations.GeneratedKeys(), live.Marks().GeneratedKeys()) {
			carry(state, live.Object(), "data", key)
		}
	}
	return state
}

// carryState copies state into a body that stands for the whole object.
func carryState(body, state *unstructured.Unstructured) {
	carry(body, state, "spec", "replicas")
	keys, _ := state.Object["data"].(map[string]any)
	for key := range keys {
		carry(body, state, "data", key)
	}
}

// carryOthers copies what others have added to an object, which a PUT would wipe.
func carryOthers(body *unstructured.Unstructured, live *kube.Live, manager string) {
	ours := fieldset.Parse(live.ManagedFields).Named(manager)
	for _, path := range [][]string{
		{"metadata", "labels"}, {"metadata", "annotations"}, {"spec", "template", "metadata", "annotations"}, {"data"}, {"binaryData"},
	} {
		values, _, _ := unstructured.NestedMap(live.Object().Object, path...)
		for key := range values {
			if field := append(slices.Clone(path), key); !ours.Has(fieldset.Path(field...)) {
				carry(body, live.Object(), field...)
			}
		}
	}
	carry(body, live.Object(), "metadata", "ownerReferences")
	if finalizers := slices.Concat(live.Finalizers, body.GetFinalizers()); len(finalizers) > 0 {
		slices.Sort(finalizers)
		body.SetFinalizers(slices.Compact(finalizers))
	}
}

// carry copies a field that body leaves out.
func carry(body, from *unstructured.Unstructured, names ...string) {
	path := fieldset.Path(names...)
	if value := fieldset.Get(from.Object, path); value != nil && !fieldset.Has(body.Object, path) {
		_ = unstructured.SetNestedField(body.Object, value, names...) // the server refuses a body of another shape
	}
}
