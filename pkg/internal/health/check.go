// Package health waits until live objects are ready, and reads outputs from them.
package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
	"github.com/eksapply/eksapply/pkg/internal/ready"
	"github.com/eksapply/eksapply/pkg/internal/windup"
	"github.com/eksapply/eksapply/pkg/object"
)

// Checker judges the objects of one plan.
type Checker struct {
	Client *kube.Client
	Plan   *bundle.Plan
}

// Check is the health of one object. It is Failed, with the reason, until it is Ready.
type Check struct {
	finding.Finding
	manifest *bundle.Object
	at       kube.Address
	live     *kube.Live
	// watch is what must change for the verdict to.
	watch kube.Address
	// hopeless means that waiting cannot help.
	hopeless bool
	warning  string
}

// Checks are in the order of their objects.
type Checks []*Check

func (cs Checks) where(keep func(*Check) bool) Checks {
	return slices.DeleteFunc(slices.Clone(cs), func(c *Check) bool { return !keep(c) })
}

func (cs Checks) unready() Checks {
	return cs.where(func(c *Check) bool { return c.Outcome != object.Ready })
}

// Failures lists what cannot heal first, since that is what ended the wait.
func (cs Checks) Failures() (failures []error) {
	for _, hopeless := range []bool{true, false} {
		for _, c := range cs.unready() {
			if c.hopeless == hopeless {
				failures = append(failures, c.Failure())
			}
		}
	}
	return failures
}

// Warnings returns what the checks have to say beside their verdicts.
func (cs Checks) Warnings() (warnings []string) {
	for _, c := range cs {
		if c.warning != "" {
			warnings = append(warnings, c.warning)
		}
	}
	return warnings
}

func (h Checker) judge(c *Check, verdict ready.Verdict, watch kube.Address) {
	c.Outcome, c.Cause, c.watch, c.hopeless = object.Ready, "", watch, verdict.State == ready.Failed
	if verdict.State != ready.Ready {
		c.Fail(object.NotReady.Errorf("%s", h.shown(verdict.Reason)))
	}
}

// cannotRead keeps an earlier verdict when only time has run out.
func (c *Check) cannotRead(ctx context.Context, err error) {
	if ctx.Err() == nil || c.Outcome != object.Failed {
		c.Fail(err)
	}
	c.hopeless = ctx.Err() == nil
}

// Await watches until all the objects are ready, one cannot heal, or the time is up. It looks at least once.
func (h Checker) Await(ctx context.Context, objects []*bundle.Object, until time.Time) Checks {
	all := make(Checks, len(objects))
	for i, o := range objects {
		all[i] = &Check{Finding: finding.Finding{Entry: o.Entry(object.Planned)}, manifest: o}
	}
	watching, stop := windup.Before(ctx)
	defer stop()
	// An error here is the end of the wait, and each check has its own reason by then.
	_ = h.Client.Until(watching, time.Until(until), func() (pending []kube.Address, _ error) {
		h.look(watching, all.unready())
		unready := all.unready()
		if len(unready) == 0 || !time.Now().Before(until) || slices.ContainsFunc(unready, func(c *Check) bool { return c.hopeless }) {
			return nil, nil
		}
		h.Client.Waiting(describeWait(unready))
		for _, check := range unready {
			pending = append(pending, check.watch)
		}
		return pending, nil
	})
	if errors.Is(watching.Err(), context.DeadlineExceeded) && time.Now().Before(until) {
		for _, check := range all.unready() {
			check.Cause += "; time ran out before the wait did: raise the function's timeout, or ServiceTimeout"
		}
	}
	h.explain(ctx, all.unready())
	return all
}

func describeWait(unready Checks) string {
	if len(unready) == 1 {
		return unready[0].String() + " to be ready"
	}
	return fmt.Sprintf("%s and %d more to be ready", unready[0].Ref, len(unready)-1)
}

// look judges each object once, with a request for each kind and namespace.
func (h Checker) look(ctx context.Context, cs Checks) {
	cs = h.locate(ctx, cs)
	addresses := make([]kube.Address, len(cs))
	for i, check := range cs {
		addresses[i] = check.at
	}
	var (
		readings  []kube.Reading
		endpoints map[string]endpointSlices
	)
	_ = parallel.Do(
		func() error { readings = h.Client.Read(ctx, addresses, ready.NeedsStatus); return nil },
		func() error { endpoints = h.readEndpoints(ctx, cs.where(needsEndpoints)); return nil },
	)
	for i, check := range cs {
		switch check.live = readings[i].Live; {
		case readings[i].Err != nil:
			check.cannotRead(ctx, readings[i].Err)
		case check.live == nil && cleansUpAfterItself(check.manifest):
			h.judge(check, ready.Verdict{State: ready.Ready}, check.at)
			check.warning = check.String() + " is gone; its ttlSecondsAfterFinished suggests that it finished, but not how"
		case check.live == nil:
			h.judge(check, ready.Verdict{State: ready.Pending, Reason: "it does not exist: apply its phase"}, check.at)
		default:
			check.UID, check.ResourceVersion = string(check.live.UID), check.live.ResourceVersion
			h.judge(check, ready.Judge(check.live.Object()), check.at)
		}
		if check.Outcome == object.Ready && needsEndpoints(check) {
			h.judgeEndpoints(ctx, check, endpoints[check.Namespace])
		}
	}
	h.judgeCertificates(ctx, cs)
}

// locate gives each check its address, and returns those whose kind is served.
func (h Checker) locate(ctx context.Context, cs Checks) (served Checks) {
	wanted := make([]schema.GroupVersionKind, len(cs))
	for i, check := range cs {
		wanted[i] = check.GroupVersionKind()
	}
	resources, err := kube.LookupEach(wanted, func(kind schema.GroupVersionKind) (kube.Resource, error) {
		return h.Client.Lookup(ctx, kind)
	})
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
