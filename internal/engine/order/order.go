// Package order says in which order objects are applied and deleted. It uses no network.
package order

import (
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// What an object needs comes in an earlier tier.
const (
	homeTier = iota
	configurationTier
	wiringTier
	governorTier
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

// governors are the custom kinds that take effect only on pods which start after them.
var governors = map[string][]string{
	"vpcresources.k8s.aws":       {"SecurityGroupPolicy"},
	"crd.k8s.amazonaws.com":      {"ENIConfig"},
	"elbv2.k8s.aws":              {"TargetGroupBinding"}, // for its readiness gate
	"secrets-store.csi.x-k8s.io": {"SecretProviderClass"},
	"k8s.cni.cncf.io":            {"NetworkAttachmentDefinition"},
	"opentelemetry.io":           {"Instrumentation"},
	"cloudwatch.aws.amazon.com":  {"Instrumentation"},
}

// GovernsPods reports a custom kind that must precede the workloads.
func GovernsPods(kind schema.GroupKind) bool {
	return slices.Contains(governors[kind.Group], kind.Kind)
}

// Tiers groups items that may be applied at once, in the order of applying.
// Each custom kind is a tier of its own, in order of first appearance.
func Tiers[T any](items []T, describe func(T) (ref object.Ref, annotations map[string]string)) [][]T {
	places, customTiers := make([]int, len(items)), map[schema.GroupKind]int{}
	for i, item := range items {
		ref, annotations := describe(item)
		kind := ref.GroupKind()
		tier, listed := builtInTiers[kind.Kind]
		switch {
		case GovernsPods(kind):
			tier = governorTier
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
		places[i] = tier
	}
	return grouped(items, places)
}

// grouped returns the items that share a place, lowest first.
func grouped[T any](items []T, places []int) [][]T {
	byTier := map[int][]T{}
	for i, item := range items {
		byTier[places[i]] = append(byTier[places[i]], item)
	}
	var ordered [][]T
	for _, tier := range slices.Sorted(maps.Keys(byTier)) {
		ordered = append(ordered, byTier[tier])
	}
	return ordered
}
