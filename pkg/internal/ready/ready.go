// Package ready judges whether a live object is ready and, if it is not, says why.
// It makes no requests: the caller reads whatever a rule needs. Reasons repeat the
// cluster's words in full, for the caller to mask and then shorten.
package ready

import (
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
}

var passed = Verdict{State: Ready}

func pending(format string, args ...any) Verdict {
	return Verdict{Pending, fmt.Sprintf(format, args...)}
}

func failed(format string, args ...any) Verdict {
	return Verdict{Failed, fmt.Sprintf(format, args...)}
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
	if since := obj.at("metadata").text("deletionTimestamp"); since != "" {
		return pending("terminating since %s", since)
	}
	kind := live.GroupVersionKind().GroupKind()
	if !NeedsStatus(kind) {
		return passed
	}
	if kind == podKind {
		return pod(obj) // A pod that has succeeded says Ready=False, so notDenied does not apply.
	}
	if rule, ok := rules[kind]; ok {
		return firstUnready(rule(obj), notDenied(obj))
	}
	return firstUnready(byKstatus(live), notDenied(obj))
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
