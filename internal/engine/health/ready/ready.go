// Package ready judges whether a live object is ready and, if it is not, says why.
// It makes no requests: the caller reads whatever a rule needs. Reasons repeat the
// cluster's words in full, for the caller to mask and then shorten.
package ready

import (
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// State says whether waiting for an object is over, worthwhile or pointless.
type State string

const (
	// Ready means that the object does what its manifest asks.
	Ready State = "ready"
	// Pending means that it may yet become ready.
	Pending State = "pending"
	// Failed means that it will not become ready unless it is changed.
	Failed State = "failed"
)

// Verdict is a state and, unless that is Ready, the reason for it.
type Verdict struct {
	State  State
	Reason string
	// LacksPods means that no pod is there for it, which is as it should be if its workloads are Stopped.
	LacksPods bool
}

var passed = Verdict{State: Ready}

func pending(format string, args ...any) Verdict {
	return Verdict{State: Pending, Reason: fmt.Sprintf(format, args...)}
}

func failed(format string, args ...any) Verdict {
	return Verdict{State: Failed, Reason: fmt.Sprintf(format, args...)}
}

// firstUnready returns the first verdict that is not Ready, if there is one.
func firstUnready(verdicts ...Verdict) Verdict {
	for _, verdict := range verdicts {
		if verdict.State != Ready {
			return verdict
		}
	}
	return passed
}

// Judge applies the rule of the object's kind. A Service also needs Endpoints, and a Certificate
// CertificateSecret. Where NeedsStatus is false, the object's metadata is enough.
func Judge(live *unstructured.Unstructured) Verdict {
	obj := fields(live.Object)
	kind := live.GroupVersionKind().GroupKind()
	// A Job that its TTL is removing still shows how it ended.
	expiring := kind == kinds.Job && obj.at("spec")["ttlSecondsAfterFinished"] != nil && workload.JobState(live).Finished()
	if verdict := Exists(live); verdict.State != Ready && !expiring {
		return verdict
	}
	if !NeedsStatus(kind) {
		return passed
	}
	if kind == kinds.Pod {
		return pod(obj) // A pod that has succeeded says Ready=False, so notDenied does not apply.
	}
	if rule, ok := rules[kind]; ok {
		return firstUnready(rule(obj), notDenied(obj))
	}
	if suspended(obj) { // Flux, for one, does not even note that it has seen the object.
		return passed
	}
	return firstUnready(notStale(obj, "Ready", "Stalled"), byKstatus(live), notDenied(obj))
}

// Exists judges an object that need only exist.
func Exists(live *unstructured.Unstructured) Verdict {
	if since := fields(live.Object).at("metadata").text("deletionTimestamp"); since != "" {
		return pending("terminating since %s", since)
	}
	return passed
}

// Silent reports a custom resource that passes only because it has no status to go by.
func Silent(live *unstructured.Unstructured) bool {
	obj, kind := fields(live.Object), live.GroupVersionKind().GroupKind()
	return !kinds.BuiltIn(kind) && rules[kind] == nil && len(obj.at("status")) == 0 && !suspended(obj)
}

// NeedsStatus reports whether Judge needs more of a kind's objects than their metadata.
func NeedsStatus(kind schema.GroupKind) bool {
	return !readyByExisting[kind]
}

func byKstatus(live *unstructured.Unstructured) Verdict {
	result, err := status.Compute(live)
	switch {
	case err != nil:
		// The kind does not follow the conventions (Argo Rollouts keeps its observedGeneration
		// in a string), and waiting would not change that.
		return passed
	case result.Status == status.CurrentStatus:
		return passed
	}
	reason := result.Message
	if reason == "" {
		reason = "its controller reports " + result.Status.String()
	}
	if result.Status == status.FailedStatus {
		return failed("%s", reason)
	}
	return pending("%s", reason)
}
