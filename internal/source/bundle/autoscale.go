package bundle

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// autoscalers name their workload in spec.scaleTargetRef.
var autoscalers = map[schema.GroupKind]bool{
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}: true,
	{Group: "keda.sh", Kind: "ScaledObject"}:                true,
}

// ScaleTarget returns the workload of an autoscaler.
func ScaleTarget(autoscaler *unstructured.Unstructured) object.ID {
	field := func(name string) string {
		value, _, _ := unstructured.NestedString(autoscaler.Object, "spec", "scaleTargetRef", name)
		return value
	}
	return object.Ref{
		APIVersion: cmp.Or(field("apiVersion"), "apps/v1"),
		Kind:       cmp.Or(field("kind"), "Deployment"),
		Namespace:  autoscaler.GetNamespace(),
		Name:       field("name"),
	}.ID()
}

// MarkAutoscaled marks the workloads that one of the plan's autoscalers names.
func (p *Plan) MarkAutoscaled(workloads []*Object) {
	targets := map[object.ID]bool{}
	for _, o := range p.Objects {
		if autoscalers[o.GroupKind()] {
			targets[ScaleTarget(o.Body())] = true
		}
	}
	for _, o := range workloads {
		o.Autoscaled = o.Annotations.On(marks.Autoscaled) || targets[o.ID()] && !o.Annotations.Off(marks.Autoscaled)
	}
}
