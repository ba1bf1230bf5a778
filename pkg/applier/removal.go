package applier

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// removal is an object that is up for deletion. Its outcome is Planned while it exists and nothing has been decided.
type removal struct {
	finding.Finding
	at   kube.Address
	live *kube.Live
	// postponed means that it is kept for now, and stays in the record.
	postponed bool
}

func removalsOf(entries []object.Entry) []*removal {
	removals := make([]*removal, len(entries))
	for i, entry := range entries {
		removals[i] = &removal{Finding: finding.Finding{Entry: entry}}
		removals[i].Outcome = object.Planned
	}
	return removals
}

func undecided(removals []*removal) []*removal {
	return slices.DeleteFunc(slices.Clone(removals), func(r *removal) bool { return r.Outcome != object.Planned })
}

func (r *removal) keep(reason string) { r.Outcome, r.Cause = object.Kept, reason }

// contains reports whether deleting this object would take another with it.
func (r *removal) contains(id object.ID) bool {
	switch r.GroupKind() {
	case kinds.Namespace:
		return id.Namespace == r.Name
	case kinds.CRD:
		return id.Group == r.live.Text("spec", "group") && id.Kind == r.live.Text("spec", "names", "kind")
	default:
		return false
	}
}

// keepForResidents keeps a namespace or CRD in which one of these objects lives.
func (r *removal) keepForResidents(residents []object.ID) {
	if r.GroupKind() != kinds.Namespace && r.GroupKind() != kinds.CRD {
		return
	}
	if i := slices.IndexFunc(residents, r.contains); i >= 0 {
		r.keep("deleting it would delete " + residents[i].Kind + " " + residents[i].Name + ", which stays")
	}
}

// readRemovals finds the live objects. A missing object or kind is Absent.
func (c *Cluster) readRemovals(ctx context.Context, removals []*removal) {
	_ = parallel.Each(removals, func(r *removal) error {
		var err error
		if r.at, err = c.client.Locate(ctx, r.Ref); errors.Is(err, kube.ErrNotServed) {
			r.Outcome = object.Absent
		} else if err != nil {
			r.Fail(err)
		} else {
			r.Namespace = r.at.Namespace
		}
		return nil
	})
	located := undecided(removals)
	addresses := make([]kube.Address, len(located))
	for i, r := range located {
		addresses[i] = r.at
	}
	// Only of these does the content decide anything.
	whole := func(kind schema.GroupKind) bool { return kind == kinds.StatefulSet || kind == kinds.CRD }
	for i, reading := range c.client.Read(ctx, addresses, whole) {
		if located[i].live = reading.Live; reading.Err != nil {
			located[i].Fail(reading.Err)
		} else if reading.Live == nil {
			located[i].Outcome = object.Absent
		}
	}
}

// removeDeclared deletes what applier.yaml names, ours or not, one by one as written.
func (p *pass) removeDeclared(ctx context.Context) {
	for _, r := range p.declared {
		if r.Outcome == object.Planned {
			r.keepForResidents(p.plannedIDs())
		}
		switch {
		case r.Outcome != object.Planned:
		case p.plan.Find(r.ID()) != nil: // its reference gave a cluster-scoped kind a namespace
			r.keep("the bundle holds it")
		case r.live.Terminating():
			r.Outcome = object.Absent
		case p.DryRun:
			r.Outcome = object.Deleted
		default:
			r.Outcome = object.Deleted
			if err := p.client.Delete(ctx, r.at, metav1.Preconditions{}, metav1.DeletePropagationBackground); err != nil {
				r.Fail(err)
			}
		}
		p.tell(r.Entry)
	}
}

func (p *pass) plannedIDs() []object.ID {
	ids := make([]object.ID, len(p.plan.Objects))
	for i, o := range p.plan.Objects {
		ids[i] = o.ID()
	}
	return ids
}
