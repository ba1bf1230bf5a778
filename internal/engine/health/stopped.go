package health

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// passStopped passes the Services, budgets and claims that lack only the pods of workloads that are
// stopped on purpose. What cannot be read counts as running, which leaves the verdict as it is.
func (w *wait) passStopped(ctx context.Context, cs Checks) {
	waiting := cs.where(func(c *Check) bool { return c.lacksPods })
	if len(waiting) == 0 {
		return
	}
	readings := map[kube.Address]kube.Reading{}
	for _, check := range cs.where(func(c *Check) bool { return c.live != nil && c.live.HasBody }) {
		readings[check.at.Withheld(false)] = kube.Reading{Live: check.live}
	}
	for _, check := range waiting {
		if check.behind == nil {
			check.behind = w.findWorkloads(ctx, check)
		}
		check.watches = append(check.watches, check.behind...)
	}
	w.readMissing(ctx, readings, waiting, func(c *Check) []kube.Address { return c.behind })
	stopped := waiting.where(func(c *Check) bool {
		return len(c.behind) > 0 && !slices.ContainsFunc(c.behind, func(at kube.Address) bool { return !w.isStopped(at, readings[at]) })
	})

	w.readMissing(ctx, readings, stopped, classOf)
	for _, check := range stopped {
		if check.GroupKind() == kinds.Claim && !slices.ContainsFunc(classOf(check), func(at kube.Address) bool {
			return readings[at].Live != nil && ready.BindsOnFirstUse(readings[at].Live.Object())
		}) {
			continue
		}
		w.judge(check, ready.Verdict{State: ready.Ready}, check.at)
	}
}

// classOf returns the StorageClass of a claim that has one.
func classOf(c *Check) []kube.Address {
	if name := ready.ClassOf(c.live.Object()); name != "" {
		return []kube.Address{kube.StorageClasses.At("", name)}
	}
	return nil
}

// readMissing adds to readings what the checks need and it lacks.
func (w *wait) readMissing(ctx context.Context, readings map[kube.Address]kube.Reading, cs Checks, needs func(*Check) []kube.Address) {
	var missing []kube.Address
	for _, check := range cs {
		for _, at := range needs(check) {
			if _, known := readings[at]; !known {
				missing, readings[at] = append(missing, at), kube.Reading{}
			}
		}
	}
	for i, reading := range w.Client.Read(ctx, missing, anyKind) {
		readings[missing[i]] = reading
	}
}

func (w *wait) isStopped(at kube.Address, reading kube.Reading) bool {
	if reading.Live != nil {
		return ready.Stopped(reading.Live.Object())
	}
	planned := w.Plan.Find(at.Ref().ID())
	return reading.Err == nil && planned != nil && cleansUpAfterItself(planned)
}

// findWorkloads asks the plan and, if that has none, the cluster. It returns nil only if it should be asked again.
func (w *wait) findWorkloads(ctx context.Context, check *Check) []kube.Address {
	subject := check.subject()
	refs := w.workloads.behind(subject)
	if len(refs) == 0 {
		refs = matching(subject, w.search(ctx, check.Namespace))
	}
	addresses := []kube.Address{}
	for _, ref := range refs {
		resource, err := w.Client.Lookup(ctx, ref.GroupVersionKind())
		if err != nil {
			return nil
		}
		addresses = append(addresses, resource.At(ref.Namespace, ref.Name))
	}
	return addresses
}

// search lists a namespace's workloads, once in a wait.
func (w *wait) search(ctx context.Context, namespace string) []workload {
	if found, searched := w.searched[namespace]; searched {
		return found
	}
	var found []workload
	for _, resource := range SearchedKinds {
		_ = w.Client.Pages(ctx, resource.At(namespace, ""), kube.Query{PageSize: 100}, func(page kube.Page) bool {
			for _, live := range page.Items {
				found = append(found, workload{resource.At(namespace, live.Name).Ref(), ready.PodsOf(live.Object())})
			}
			return true
		})
	}
	w.searched[namespace] = found
	return found
}

// subject returns the live object or, where only its metadata was read, the manifest.
func (c *Check) subject() *unstructured.Unstructured {
	if c.live.HasBody {
		return c.live.Object()
	}
	return c.manifest.Body()
}
