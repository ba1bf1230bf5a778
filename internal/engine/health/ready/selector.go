package ready

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// Selector returns the label selector for the pods of a workload, a Service or a disruption
// budget. It is never empty: an object that selects nothing, or everything, has none.
func Selector(live *unstructured.Unstructured) (string, bool) {
	selector := podSelector(live)
	if selector == nil {
		return "", false
	}
	return selector.String(), true
}

func podSelector(live *unstructured.Unstructured) labels.Selector {
	spec := fields(live.Object).at("spec")
	written := map[string]any(spec.at("selector"))
	if len(written) == 0 || spec.text("type") == "ExternalName" {
		return nil
	}
	switch live.GroupVersionKind().GroupKind() {
	case kinds.Service, controllerKind:
		written = map[string]any{"matchLabels": written}
	case kinds.Deployment, replicaSetKind, kinds.StatefulSet, kinds.DaemonSet, kinds.Job, kinds.DisruptionBudget:
	default:
		return nil
	}
	var typed metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(written, &typed) != nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&typed)
	if err != nil || selector.Empty() {
		return nil
	}
	return selector
}
