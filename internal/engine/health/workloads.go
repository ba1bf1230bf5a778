package health

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// SearchedKinds are listed for a workload that the plan lacks, such as a chart's.
var SearchedKinds = []kube.Resource{kube.Deployments, kube.StatefulSets, kube.CronJobs}

// Workloads finds those of a plan that stand behind a Service, budget or claim. It reads manifests only when asked.
type Workloads struct {
	plan        *bundle.Plan
	byNamespace map[string][]workload
}

type workload struct {
	object.Ref
	pods ready.Pods
}

// WorkloadsOf returns the workloads of both phases.
func WorkloadsOf(plan *bundle.Plan) *Workloads { return &Workloads{plan: plan} }

// MaySearch reports whether judging an object may take a list of the SearchedKinds.
func (ws *Workloads) MaySearch(o *bundle.Object) bool {
	if !ready.NeedsPods(o.GroupKind()) || o.Annotations.Off(marks.Wait) || o.Annotations.On(marks.AllowEmptyEndpoints) {
		return false
	}
	subject := o.Body()
	return ready.PodsFor(subject) != nil && len(ws.behind(subject)) == 0
}

// behind returns the workloads whose pods the subject selects or serves.
func (ws *Workloads) behind(subject *unstructured.Unstructured) []object.Ref {
	if ws.byNamespace == nil {
		ws.byNamespace = map[string][]workload{}
		for _, o := range ws.plan.Objects {
			if ready.MakesPods(o.GroupKind()) {
				ws.byNamespace[o.Namespace] = append(ws.byNamespace[o.Namespace], workload{o.Ref, ready.PodsOf(o.Body())})
			}
		}
	}
	return matching(subject, ws.byNamespace[subject.GetNamespace()])
}

func matching(subject *unstructured.Unstructured, workloads []workload) (refs []object.Ref) {
	wanted := ready.PodsFor(subject)
	for _, w := range workloads {
		if wanted != nil && wanted(w.pods) {
			refs = append(refs, w.Ref)
		}
	}
	return refs
}
