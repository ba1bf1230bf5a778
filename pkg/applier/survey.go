package applier

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/converge"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// survey reads the record and the live objects, in two round trips, and sorts
// the steps into those that are settled and those that need a write.
func (p *pass) survey(ctx context.Context) error {
	var resources map[schema.GroupVersionKind]kube.Resource
	err := parallel.Do(
		func() (err error) {
			resources, err = p.resolveKinds(ctx)
			return err
		},
		func() (err error) {
			p.record, err = p.readRecord(ctx, setOf(p.plan.Settings), p.DryRun)
			return err
		},
	)
	if err != nil {
		return err
	}
	if p.plan, err = placed(p.plan, resources); err != nil {
		return err
	}
	p.declared = nil
	if !p.isRepeat() {
		p.declared = removalsOf(p.plan.Prunes(p.Phase))
	}
	return parallel.Do(
		func() error { p.readSteps(ctx, resources); return nil },
		func() error { p.readRemovals(ctx, p.declared); return nil },
	)
}

// readRecord waits for a run that holds the set, unless the reader will write nothing.
func (c *Cluster) readRecord(ctx context.Context, set Set, readOnly bool) (*inventory.Stored, error) {
	if readOnly {
		return inventory.Read(ctx, c.client, inventory.Set(set))
	}
	return inventory.ReadUnlocked(ctx, c.client, inventory.Set(set))
}

func (p *pass) readSteps(ctx context.Context, resources map[schema.GroupVersionKind]kube.Resource) {
	objects := p.plan.In(p.Phase)
	recorded := p.record.Index()
	addresses := make([]kube.Address, len(objects))
	for i, o := range objects {
		addresses[i] = resources[o.GroupVersionKind()].At(o.Namespace, o.Name).Withheld(o.Sensitive() || recorded[o.ID()].Secret)
	}
	readings := p.client.Read(ctx, addresses, func(kind schema.GroupKind) bool { return p.DryRun || converge.NeedsContent(kind) })

	p.steps, p.stepOf = make([]*step, len(objects)), make(map[object.ID]*step, len(objects))
	for i, o := range objects {
		s := &step{target: converge.Target{Object: o, At: addresses[i], Live: readings[i].Live, Recorded: recorded[o.ID()]}}
		s.Entry = o.Entry(object.Planned)
		p.steps[i], p.stepOf[o.ID()] = s, s
		switch entry := s.target.Recorded; {
		case p.isRepeat(), entry.Phase == p.Phase && !entry.Released && p.engine.Settled(ctx, s.target):
			s.settle(object.Unchanged, s.target.Live)
		case readings[i].Err != nil:
			s.unread = readings[i].Err
		}
	}
}

// placed returns the plan with the scope of each kind as the cluster has it.
func placed(plan *bundle.Plan, resources map[schema.GroupVersionKind]kube.Resource) (*bundle.Plan, error) {
	clusterScoped := map[schema.GroupKind]bool{}
	for kind, resource := range resources {
		clusterScoped[kind.GroupKind()] = !resource.Namespaced
	}
	return plan.Placed(func(kind schema.GroupKind) bool { return clusterScoped[kind] })
}

// resolveKinds finds the resource of every kind in the phase, so that a misspelt one fails before the first write.
func (p *pass) resolveKinds(ctx context.Context) (map[schema.GroupVersionKind]kube.Resource, error) {
	objects := p.plan.In(p.Phase)
	wanted := make([]schema.GroupVersionKind, len(objects))
	for i, o := range objects {
		wanted[i] = o.GroupVersionKind()
	}
	resources, err := kube.LookupEach(wanted, func(kind schema.GroupVersionKind) (kube.Resource, error) { return p.resolveKind(ctx, kind) })
	if err != nil {
		return nil, err
	}
	var faults []error
	for _, o := range objects {
		if _, served := resources[o.GroupVersionKind()]; !served {
			entry := o.Entry(object.Failed)
			entry.Cause = "unknown kind " + o.Kind + " of " + o.APIVersion + ": check its spelling and version"
			if !kinds.BuiltIn(o.GroupKind()) {
				entry.Cause += ", add its CRD to the bundle, or move it to a post-helm- file if a chart installs that"
			}
			faults = append(faults, entry.Err(object.InvalidInput))
		}
	}
	return resources, object.Join(faults...)
}

// newKindPatience covers a CRD that a chart or another stack has only just made.
const newKindPatience = 10 * time.Second

func (p *pass) resolveKind(ctx context.Context, kind schema.GroupVersionKind) (kube.Resource, error) {
	// A dry run of the post-Helm phase may come before the base phase has made the CRD.
	definition, planned := p.plan.Definition(kind.GroupKind())
	if planned && definition.Versions.Has(kind.Version) && (p.DryRun || p.plan.Find(definition.CRD).Phase == p.Phase) {
		return kube.Resource{Kind: kind, Plural: definition.Plural, Namespaced: definition.Namespaced}, nil
	}
	giveUp := time.Now().Add(min(p.options.Grace, newKindPatience))
	if deadline, limited := ctx.Deadline(); limited && time.Until(deadline) < 2*newKindPatience {
		giveUp = time.Now().Add(min(p.options.Grace, time.Until(deadline)/2))
	}
	for pauses := kube.NewBackoff(); ; p.client.Forget(kind.GroupVersion()) {
		resource, err := p.client.Lookup(ctx, kind)
		if !errors.Is(err, kube.ErrNotServed) || kinds.BuiltIn(kind.GroupKind()) || !time.Now().Before(giveUp) {
			return resource, err
		}
		p.waiting("the kind " + kind.Kind + " to be served")
		if err := kube.Sleep(ctx, min(pauses.Step(), time.Until(giveUp))); err != nil {
			return resource, err
		}
	}
}
