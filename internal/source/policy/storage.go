package policy

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// checkStorage sums what a manifest claims itself, in its templates and through its pods' ephemeral volumes.
func (p Policy) checkStorage(claims []any, specs []*corev1.PodSpec) []string {
	if p.MaxStorage == "" {
		return nil
	}
	var total resource.Quantity
	add := func(size resource.Quantity) { total.Add(larger(size, resource.Quantity{})) }
	for _, claim := range claims {
		fields, _ := claim.(map[string]any)
		if amount, _, _ := unstructured.NestedFieldNoCopy(fields, "spec", "resources", "requests", "storage"); amount != nil {
			size, err := workload.ParseQuantity(fmt.Sprint(amount))
			if err != nil {
				return []string{"requests.storage: " + err.Error()}
			}
			add(size)
		}
	}
	for _, spec := range specs {
		for _, volume := range spec.Volumes {
			if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
				add(volume.Ephemeral.VolumeClaimTemplate.Spec.Resources.Requests[corev1.ResourceStorage])
			}
		}
	}
	return limit{key: "maxStorage", noun: "storage", most: p.MaxStorage}.check(total)
}

// claimsOf returns the claims and claim templates that stand outside a pod spec.
func claimsOf(obj *unstructured.Unstructured) []any {
	switch obj.GroupVersionKind().GroupKind() {
	case kinds.Claim:
		return []any{obj.Object}
	case kinds.StatefulSet:
		value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "volumeClaimTemplates")
		templates, _ := value.([]any)
		return templates
	default:
		return nil
	}
}
