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

func (p *Plan) markAutoscaled() {
	targets := map[object.ID]bool{}
	for _, o := range p.Objects {
		if !autoscalers[o.GroupKind()] {
			continue
		}
		field := func(name string) string {
			value, _, _ := unstructured.NestedString(o.Body().Object, "spec", "scaleTargetRef", name)
			return value
		}
		target := object.Ref{
			APIVersion: cmp.Or(field("apiVersion"), "apps/v1"),
			Kind:       cmp.Or(field("kind"), "Deployment"),
			Namespace:  o.Namespace,
			Name:       field("name"),
		}
		targets[target.ID()] = true
	}
	for _, o := range p.Objects {
		o.Autoscaled = o.Annotations.On(marks.Autoscaled) || targets[o.ID()] && !o.Annotations.Off(marks.Autoscaled)
	}
}
