package order

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

var ingress = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}

// NeedsController reports an object that only goes once some controller has cleaned up
// after it. That controller, its rights and its nodes may be in the same set.
func NeedsController(live *kube.Live) bool {
	return !kinds.BuiltIn(live.GroupKind()) && live.GroupKind() != kinds.HelmRelease || hasBalancer(live) || hasOutsideFinalizer(live)
}

func hasBalancer(live *kube.Live) bool {
	return live.GroupKind() == ingress || live.GroupKind() == kinds.Service && (len(live.Finalizers) > 0 || live.Text("spec", "type") == "LoadBalancer")
}

// hasOutsideFinalizer passes over workloads, and over what cannot go before the pods that use it or live in it.
func hasOutsideFinalizer(live *kube.Live) bool {
	kind := live.GroupKind()
	if slices.Contains([]schema.GroupKind{kinds.Namespace, kinds.CRD, kinds.Claim, kinds.Volume}, kind) || workload.PodSpecPath(kind) != nil {
		return false
	}
	return slices.ContainsFunc(live.Finalizers, func(name string) bool {
		return strings.Contains(name, "/") && !strings.HasPrefix(name, "kubernetes.io/")
	})
}

// DeletionTiers groups items that may be deleted at once, in the order of deleting. That is
// the reverse of applying, except that whatever needs a controller precedes every workload.
func DeletionTiers[T any](items []T, describe func(T) (object.Ref, *kube.Live)) [][]T {
	const interceptors, balancers, customKinds, finalized, releases, rest = 0, 1, 2, 3, 4, 5
	var waves [rest + 1][]T
	for _, item := range items {
		wave := rest
		switch ref, live := describe(item); {
		case ref.GroupKind() == kinds.HelmRelease: // it may be the controller of all those, or need a workload of the set
			wave = releases
		case !kinds.BuiltIn(ref.GroupKind()):
			wave = customKinds
		case builtInTiers[ref.Kind] == interceptorTier:
			wave = interceptors
		case hasBalancer(live): // its controller reads custom resources, and may run on a NodePool's nodes
			wave = balancers
		case hasOutsideFinalizer(live): // an operator may hold it for as long as its custom resource exists
			wave = finalized
		}
		waves[wave] = append(waves[wave], item)
	}
	var ordered [][]T
	for _, wave := range waves {
		tiers := Tiers(wave, func(item T) (object.Ref, map[string]string) {
			ref, live := describe(item)
			return ref, live.Annotations
		})
		slices.Reverse(tiers)
		ordered = append(ordered, tiers...)
	}
	return beforeTheirTargets(ordered, describe)
}

// beforeTheirTargets moves each item that was applied after others to a tier before them. What needs
// a controller still goes first, unless it is awaited: the item that moves may be that controller.
func beforeTheirTargets[T any](tiers [][]T, describe func(T) (object.Ref, *kube.Live)) [][]T {
	items := slices.Concat(tiers...)
	targets, awaited := make([][]int, len(items)), map[int]bool{}
	for i, item := range items {
		if ref, live := describe(item); live.Annotations[marks.After] != "" {
			for j, other := range items {
				if target, _ := describe(other); i != j && bundle.Awaits(live.Marks(), ref.Namespace, target) {
					targets[i], awaited[j] = append(targets[i], j), true
				}
			}
		}
	}
	if len(awaited) == 0 {
		return tiers
	}
	var places []int
	for number, tier := range tiers {
		for _, item := range tier {
			place := number * len(items) // which leaves room for the longest chain before each tier
			if ref, live := describe(item); !awaited[len(places)] && (NeedsController(live) || builtInTiers[ref.Kind] == interceptorTier) {
				place -= (len(tiers) + 1) * len(items)
			}
			places = append(places, place)
		}
	}
	// Annotations that were edited by hand may form a cycle, so the rounds are counted.
	for round, moved := 0, true; moved && round < len(awaited); round++ {
		moved = false
		for i := range items {
			for _, j := range targets[i] {
				if places[i] >= places[j] {
					places[i], moved = places[j]-1, true
				}
			}
		}
	}
	return grouped(items, places)
}

// Urgency ranks a release by its members, lowest first. One release may hold the controller that another's must outlast.
func Urgency(member *kube.Live) int {
	switch {
	case hasBalancer(member):
		return 0
	case NeedsController(member):
		return 1
	default:
		return 2
	}
}

// NeedsBody reports whether the order of deleting depends on more of a kind than its metadata.
func NeedsBody(kind schema.GroupKind) bool { return kind == kinds.Service }
