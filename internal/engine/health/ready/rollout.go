package ready

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

func deployment(obj fields) Verdict {
	// Until the controller has seen this generation, a missed deadline is the last rollout's.
	if verdict := generationObserved(obj); verdict.State != Ready {
		return verdict
	}
	status := obj.at("status")
	verdict := firstUnready(
		countsEqual(status, desiredReplicas(obj), "updatedReplicas", "readyReplicas", "availableReplicas", "replicas"),
		countIsZero(status, "unavailableReplicas"),
	)
	switch {
	case verdict.State == Ready:
	case heldByPause(obj):
		return failed("its rollout is paused: set spec.paused to false, or run kubectl rollout resume; %s", verdict.Reason)
	case timeout(obj) != nil:
		return failed("progress deadline exceeded: %s", verdict.Reason)
	}
	return verdict
}

// heldByPause tells a rollout from scaling, which goes on in a pause. One that was created paused has no revision to scale.
func heldByPause(obj fields) bool {
	status := obj.at("status")
	neverRolled := obj.at("metadata", "annotations").text("deployment.kubernetes.io/revision") == ""
	return obj.at("spec")["paused"] == true && (neverRolled || status.number("replicas") > status.number("updatedReplicas"))
}

// timeout returns the condition that says that a rollout missed its deadline, or nil.
func timeout(obj fields) fields {
	if progressing := obj.at("status").condition("Progressing"); progressing.text("reason") == "ProgressDeadlineExceeded" {
		return progressing
	}
	return nil
}

// RenewedDeadline returns when a Deployment that timed out before a change has missed its deadline
// anew, and otherwise the zero time. Its controller keeps the old condition until a pod makes
// progress, even if the change mended the cause or raised the deadline.
func RenewedDeadline(live *unstructured.Unstructured, changed time.Time) time.Time {
	obj := fields(live.Object)
	timedOut, err := time.Parse(time.RFC3339, timeout(obj).text("lastUpdateTime"))
	if live.GroupVersionKind().GroupKind() != kinds.Deployment || heldByPause(obj) || err != nil || changed.Before(timedOut) {
		return time.Time{}
	}
	// The server cuts its times down to the second.
	return changed.Add(time.Duration(obj.at("spec").number("progressDeadlineSeconds")+1) * time.Second)
}
