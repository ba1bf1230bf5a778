package converge

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/internal/workload"
)

// mayReplace reports whether an object may be overwritten in place.
func mayReplace(kind schema.GroupKind, ours bool) bool {
	switch kind {
	case kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.DisruptionBudget:
		return true
	case kinds.Volume, kinds.Claim, kinds.Job: // controllers keep a binding or a selector in their specs
		return false
	default:
		return ours
	}
}

// MayRecreate reports whether a live object could ever be deleted to make way for this manifest.
func MayRecreate(o *bundle.Object) bool {
	switch o.GroupKind() {
	case kinds.Job, kinds.RoleBinding, kinds.ClusterRoleBinding, kinds.StorageClass, kinds.Volume, kinds.Claim:
		return !o.Annotations.Off(marks.Recreate)
	case kinds.ConfigMap:
		return o.Body().Object["immutable"] == true || o.Annotations.On(marks.Recreate)
	default:
		return o.Annotations.On(marks.Recreate)
	}
}

// remedy is what may be done about an immutable field.
type remedy int

const (
	refuse remedy = iota
	leave         // with a warning
	recreate
)

// remedyFor decides on an immutable change. Unless it recreates, it says what the user can do.
func remedyFor(live *kube.Live, body *unstructured.Unstructured, ours bool) (_ remedy, advice string) {
	kind, annotations := body.GroupVersionKind().GroupKind(), marks.Annotations(body.GetAnnotations())
	holdsData := inventory.HoldsData(live)
	asked := annotations.On(marks.Recreate) && (!holdsData || annotations.On(marks.Prune))
	switch {
	case kind == kinds.Volume && !hasNewHandle(live, body) && (!asked || !ours):
		return leave, "the volume is left as it is, since its handle is the same"
	case kind == kinds.StorageClass && !ours:
		return leave, "the class is left as it is, since eksapply did not create it"
	case !ours:
		return refuse, "eksapply did not create this object and never deletes it: delete it by hand, or adopt it"
	case annotations.Off(marks.Recreate):
		return refuse, fmt.Sprintf(`%s: "false" forbids deleting it and creating it anew`, marks.Recreate)
	case kind == kinds.Volume && !isRetained(live):
		return refuse, "deleting the volume would destroy its data: set its persistentVolumeReclaimPolicy to Retain first"
	case asked, recreatedUnasked(kind, live):
		return recreate, ""
	case kind == kinds.Job:
		return refuse, fmt.Sprintf(`the Job is still running: let it finish, or annotate it %s: "true" to stop it`, marks.Recreate)
	case holdsData:
		return refuse, fmt.Sprintf(`it holds data: to delete it and create it anew, annotate it %s: "true" and %s: "true"`, marks.Recreate, marks.Prune)
	default:
		return refuse, fmt.Sprintf(`to delete it and create it anew, annotate it %s: "true"`, marks.Recreate)
	}
}

// recreatedUnasked reports the objects whose deletion loses nothing.
func recreatedUnasked(kind schema.GroupKind, live *kube.Live) bool {
	switch kind {
	case kinds.RoleBinding, kinds.ClusterRoleBinding, kinds.StorageClass, kinds.Volume:
		return true
	case kinds.Job:
		return workload.JobState(live.Object()).Finished()
	case kinds.ConfigMap:
		return live.Object().Object["immutable"] == true
	default:
		return false
	}
}
