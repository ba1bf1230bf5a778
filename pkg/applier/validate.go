package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
	"github.com/eksapply/eksapply/pkg/internal/ready"
	"github.com/eksapply/eksapply/pkg/object"
)

// Validate checks that every object of both phases exists and is ready. With a
// wait it watches until they all are, or one cannot heal. The report is never nil.
func (c *Cluster) Validate(ctx context.Context, plan *Plan, wait time.Duration) (*object.Report, error) {
	report := plan.plan.Report()
	checks := c.checkHealth(ctx, plan.plan, bothPhases(plan.plan), time.Now().Add(wait))
	for _, check := range checks {
		c.tell(&check.finding)
		report.Objects = append(report.Objects, check.Entry)
	}
	report.Warnings = append(report.Warnings, checks.warnings()...)
	return report, object.Join(checks.failures()...)
}

// check is the health of one object. It is Failed, with the reason, until it is Ready.
type check struct {
	finding
	manifest *bundle.Object
	at       kube.Address
	live     *kube.Live
	// watch is what must change for the verdict to.
	watch kube.Address
	// hopeless means that waiting cannot help.
	hopeless bool
	warning  string
}

type checks []*check

func (cs checks) where(keep func(*check) bool) checks {
	return slices.DeleteFunc(slices.Clone(cs), func(c *check) bool { return !keep(c) })
}

func (cs checks) unready() checks {
	return cs.where(func(c *check) bool { return c.Outcome != object.Ready })
}

// failures lists what cannot heal first, since that is what ended the wait.
func (cs checks) failures() (failures []error) {
	for _, hopeless := range []bool{true, false} {
		for _, c := range cs.unready() {
			if c.hopeless == hopeless {
				failures = append(failures, c.err())
			}
		}
	}
	return failures
}

func (cs checks) warnings() (warnings []string) {
	for _, c := range cs {
		if c.warning != "" {
			warnings = append(warnings, c.warning)
		}
	}
	return warnings
}

func (c *check) judge(verdict ready.Verdict, watch kube.Address) {
	c.Outcome, c.Cause, c.watch, c.hopeless = object.Ready, "", watch, verdict.State == ready.Failed
	if verdict.State != ready.Ready {
		c.fail(object.NotReady.Errorf("%s", verdict.Reason))
	}
}

// cannotRead keeps an earlier verdict when only time has run out.
func (c *check) cannotRead(ctx context.Context, err error) {
	if ctx.Err() == nil || c.Outcome != object.Failed {
		c.fail(err)
	}
	c.hopeless = ctx.Err() == nil
}

func (c *Cluster) checkHealth(ctx context.Context, plan *bundle.Plan, objects []*bundle.Object, until time.Time) checks {
	all := make(checks, len(objects))
	for i, o := range objects {
		all[i] = &check{finding: finding{Entry: o.Entry(object.Planned)}, manifest: o}
	}
	watching, stop := beforeWindUp(ctx)
	defer stop()
	// An error here is the end of the wait, and each check has its own reason by then.
	_ = c.client.Until(watching, time.Until(until), func() (pending []kube.Address, _ error) {
		c.look(watching, all.unready())
		unready := all.unready()
		if len(unready) == 0 || !time.Now().Before(until) || slices.ContainsFunc(unready, func(c *check) bool { return c.hopeless }) {
			return nil, nil
		}
		c.waiting(describeWait(unready))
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
	c.explain(ctx, all.unready())
	for _, check := range all {
		check.Cause = plan.Mask(check.Cause)
	}
	return all
}

func describeWait(unready checks) string {
	if len(unready) == 1 {
		return unready[0].String() + " to be ready"
	}
	return fmt.Sprintf("%s and %d more to be ready", unready[0].Ref, len(unready)-1)
}

// look judges each object once, with a request for each kind and namespace.
func (c *Cluster) look(ctx context.Context, cs checks) {
	cs = c.locate(ctx, cs)
	addresses := make([]kube.Address, len(cs))
	for i, check := range cs {
		addresses[i] = check.at
	}
	var (
		readings  []kube.Reading
		endpoints map[string]endpointSlices
	)
	_ = parallel.Do(
		func() error { readings = c.client.Read(ctx, addresses, ready.NeedsStatus); return nil },
		func() error { endpoints = c.readEndpoints(ctx, cs.where(needsEndpoints)); return nil },
	)
	for i, check := range cs {
		switch check.live = readings[i].Live; {
		case readings[i].Err != nil:
			check.cannotRead(ctx, readings[i].Err)
		case check.live == nil && cleansUpAfterItself(check.manifest):
			check.judge(ready.Verdict{State: ready.Ready}, check.at)
			check.warning = check.String() + " is gone; its ttlSecondsAfterFinished suggests that it finished, but not how"
		case check.live == nil:
			check.judge(ready.Verdict{State: ready.Pending, Reason: "it does not exist: apply its phase"}, check.at)
		default:
			check.UID, check.ResourceVersion = string(check.live.UID), check.live.ResourceVersion
			check.judge(ready.Judge(check.live.Object()), check.at)
		}
		if check.Outcome == object.Ready && needsEndpoints(check) {
			check.judgeEndpoints(ctx, endpoints[check.Namespace])
		}
	}
	c.judgeCertificates(ctx, cs)
}

// locate gives each check its address, and returns those whose kind is served.
func (c *Cluster) locate(ctx context.Context, cs checks) (served checks) {
	manifests := make([]*bundle.Object, len(cs))
	for i, check := range cs {
		manifests[i] = check.manifest
	}
	resources, err := lookUpKinds(manifests, func(kind schema.GroupVersionKind) (kube.Resource, error) {
		return c.client.Lookup(ctx, kind)
	})
	for _, check := range cs {
		kind := check.GroupVersionKind()
		switch resource, found := resources[kind]; {
		case !found:
			c.client.Forget(kind.GroupVersion())
			unwatchable := kube.Address{Resource: kube.Resource{Kind: kind}}
			check.judge(ready.Verdict{State: ready.Pending, Reason: "the cluster does not serve its kind: install the CRD"}, unwatchable)
		case resource.Plural == "":
			check.cannotRead(ctx, err)
		default:
			check.at = addressOf(check.manifest, resource)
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
