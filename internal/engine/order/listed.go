package order

import (
	"slices"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// AsListed is Tiers for manifests whose author chose their order. Each custom resource keeps its place, since
// only the author knows what it governs. Namespaces and CRDs go first, and the others in tiers between those places.
func AsListed[T any](items []T, describe func(T) (ref object.Ref, annotations map[string]string)) [][]T {
	var homes, between []T
	var ordered [][]T
	for _, item := range items {
		switch ref, _ := describe(item); {
		case ref.GroupKind() == kinds.Namespace, ref.GroupKind() == kinds.CRD:
			homes = append(homes, item)
		case kinds.BuiltIn(ref.GroupKind()):
			between = append(between, item)
		default:
			ordered, between = append(append(ordered, Tiers(between, describe)...), []T{item}), nil
		}
	}
	return slices.Concat(Tiers(homes, describe), ordered, Tiers(between, describe))
}
