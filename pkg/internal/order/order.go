// Package order says in which order objects are applied and deleted. It uses no network.
package order

import (
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// What an object needs comes in an earlier tier.
const (
	homeTier = iota
	configurationTier
	wiringTier
	workloadTier // and any built-in kind that is not listed
	firstCustomTier
	// A webhook that came before its server would refuse the rest of the bundle.
	interceptorTier = math.MaxInt
)

// builtInTiers is keyed by name alone, since it is asked only about built-in groups.
var builtInTiers = map[string]int{
	"Namespace": homeTier, "CustomResourceDefinition": homeTier,

	"PriorityClass": configurationTier, "StorageClass": configurationTier, "IngressClass": configurationTier,
	"RuntimeClass": configurationTier, "DeviceClass": configurationTier, "VolumeAttributesClass": configurationTier,
	"CSIDriver": configurationTier, "PersistentVolume": configurationTier, "ResourceClaimTemplate": configurationTier,
	"ResourceQuota": configurationTier, "LimitRange": configurationTier, "PriorityLevelConfiguration": configurationTier,
	"NetworkPolicy": configurationTier, "PodDisruptionBudget": configurationTier,
	"ValidatingAdmissionPolicy": configurationTier, "MutatingAdmissionPolicy": configurationTier,
	"ServiceAccount": configurationTier, "Role": configurationTier, "ClusterRole": configurationTier,
	"ConfigMap": configurationTier, "Secret": configurationTier, "Lease": configurationTier,

	"RoleBinding": wiringTier, "ClusterRoleBinding": wiringTier,
	"ValidatingAdmissionPolicyBinding": wiringTier, "MutatingAdmissionPolicyBinding": wiringTier,
	"PersistentVolumeClaim": wiringTier, "ResourceClaim": wiringTier, "Service": wiringTier,

	"MutatingWebhookConfiguration": interceptorTier, "ValidatingWebhookConfiguration": interceptorTier, "APIService": interceptorTier,
}

// Tiers groups items that may be applied at once, in the order of applying.
// Each custom kind is a tier of its own, in order of first appearance.
func Tiers[T any](items []T, describe func(T) (ref object.Ref, annotations map[string]string)) [][]T {
	byTier, customTiers := map[int][]T{}, map[schema.GroupKind]int{}
	for _, item := range items {
		ref, annotations := describe(item)
		kind := ref.GroupKind()
		tier, listed := builtInTiers[kind.Kind]
		switch {
		case !kinds.BuiltIn(kind):
			if customTiers[kind] == 0 {
				customTiers[kind] = firstCustomTier + len(customTiers)
			}
			tier = customTiers[kind]
		case kind == kinds.Secret && annotations["kubernetes.io/service-account.name"] != "":
			tier = wiringTier // a controller deletes a token whose account does not exist
		case !listed:
			tier = workloadTier
		}
		byTier[tier] = append(byTier[tier], item)
	}
	var ordered [][]T
	for _, tier := range slices.Sorted(maps.Keys(byTier)) {
		ordered = append(ordered, byTier[tier])
	}
	return ordered
}
