package health

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// look judges each object once, with a request for each kind and namespace.
func (w *wait) look(ctx context.Context, cs Checks) {
	cs = w.locate(ctx, cs)
	addresses, bulks := make([]kube.Address, len(cs)), make([]memory.Bulk, len(cs))
	for i, check := range cs {
		addresses[i], bulks[i] = check.at, memory.BulkOf(check.manifest.JSON)
		check.live = nil // or each object would be held twice
	}
	var (
		readings  []kube.Reading
		endpoints map[string]endpointSlices
	)
	_ = parallel.Do(
		func() error { readings = w.Client.ReadLike(ctx, addresses, bulks, ready.NeedsStatus); return nil },
		func() error { endpoints = w.readEndpoints(ctx, cs.where(needsEndpoints)); return nil },
	)
	for i, check := range cs {
		w.judgeReading(ctx, check, readings[i])
		if check.Outcome == object.Ready && needsEndpoints(check) {
			w.judgeEndpoints(ctx, check, endpoints[check.Namespace])
		}
	}
	w.judgeCertificates(ctx, cs)
	w.passStopped(ctx, cs)
	w.awaitFirstWords(ctx, cs)
	w.renewDeadlines(cs)
}

func (h Checker) judgeReading(ctx context.Context, check *Check, reading kube.Reading) {
	check.live = reading.Live
	switch {
	case reading.Err != nil:
		check.cannotRead(ctx, reading.Err)
	case check.live == nil && check.terminal && check.Class == object.NotReady: // its TTL does not undo a Job's failure
	case check.live == nil && check.manifest.Annotations.RunsOnce(): // it is meant to be gone
		h.judge(check, ready.Verdict{State: ready.Ready}, check.at)
	case check.live == nil && cleansUpAfterItself(check.manifest):
		if check.Outcome != object.Ready { // else an earlier look saw it complete, or has warned
			check.warning = check.String() + " is gone; its ttlSecondsAfterFinished suggests that it finished, but not how"
		}
		h.judge(check, ready.Verdict{State: ready.Ready}, check.at)
	case check.live == nil:
		h.judge(check, ready.Verdict{State: ready.Pending, Reason: "it does not exist: apply its phase"}, check.at)
	default:
		check.UID, check.ResourceVersion, check.warning = string(check.live.UID), check.live.ResourceVersion, ""
		rule := ready.Judge
		if check.needOnlyExist() {
			rule = ready.Exists
		}
		h.judge(check, rule(check.live.Object()), check.at)
	}
}

// locate gives each check its address, and returns those whose kind is served.
func (h Checker) locate(ctx context.Context, cs Checks) (served Checks) {
	wanted := make([]schema.GroupVersionKind, len(cs))
	for i, check := range cs {
		wanted[i] = check.GroupVersionKind()
	}
	resources, err := h.Client.LookupAll(ctx, wanted)
	for _, check := range cs {
		kind := check.GroupVersionKind()
		switch resource, found := resources[kind]; {
		case !found:
			h.Client.Forget(kind.GroupVersion())
			unwatchable := kube.Address{Resource: kube.Resource{Kind: kind}}
			h.judge(check, ready.Verdict{State: ready.Pending, Reason: "the cluster does not serve its kind: install the CRD"}, unwatchable)
		case resource.Plural == "":
			check.cannotRead(ctx, err)
		default:
			check.at = resource.At(check.manifest.Namespace, check.Name).Withheld(check.manifest.Sensitive())
			check.Namespace = check.at.Namespace
			served = append(served, check)
		}
	}
	return served
}

func cleansUpAfterItself(o *bundle.Object) bool {
	if o.GroupKind() != kinds.Job {
		return false
	}
	_, found, _ := unstructured.NestedInt64(o.Body().Object, "spec", "ttlSecondsAfterFinished")
	return found
}
