package run

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// placed returns the plan with the scope of each kind as the cluster has it.
func placed(plan *bundle.Plan, resources map[schema.GroupVersionKind]kube.Resource) (*bundle.Plan, error) {
	clusterScoped := map[schema.GroupKind]bool{}
	for kind, resource := range resources {
		clusterScoped[kind.GroupKind()] = !resource.Namespaced
	}
	return plan.Placed(func(kind schema.GroupKind) bool { return clusterScoped[kind] })
}

// resolveKinds finds the resource of every kind in the phase, so that a misspelt one fails before the first write.
func (p Pass) resolveKinds(ctx context.Context) (map[schema.GroupVersionKind]kube.Resource, error) {
	objects := p.Plan.In(p.Phase)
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

// newKindTimeout covers a CRD that a chart or another stack has only just made.
const newKindTimeout = 10 * time.Second

func (p Pass) resolveKind(ctx context.Context, kind schema.GroupVersionKind) (kube.Resource, error) {
	if kind.GroupKind() == kinds.HelmRelease {
		return kube.Resource{Kind: kind, Namespaced: true}, nil
	}
	// A dry run of the post-Helm phase may come before the base phase has made the CRD.
	definition, planned := p.Plan.Definition(kind.GroupKind())
	if planned && definition.Versions.Has(kind.Version) && (p.DryRun || p.Plan.Find(definition.CRD).Phase == p.Phase) {
		return kube.Resource{Kind: kind, Plural: definition.Plural, Namespaced: definition.Namespaced}, nil
	}
	giveUp := time.Now().Add(min(p.Grace, newKindTimeout))
	if deadline, limited := ctx.Deadline(); limited && time.Until(deadline) < 2*newKindTimeout {
		giveUp = time.Now().Add(min(p.Grace, time.Until(deadline)/2))
	}
	for pauses := kube.NewBackoff(); ; p.Client.Forget(kind.GroupVersion()) {
		resource, err := p.Client.Lookup(ctx, kind)
		if !errors.Is(err, kube.ErrNotServed) || kinds.BuiltIn(kind.GroupKind()) || !time.Now().Before(giveUp) {
			return resource, err
		}
		p.Client.Waiting("the kind " + kind.Kind + " to be served")
		if err := kube.Sleep(ctx, min(pauses.Step(), time.Until(giveUp))); err != nil {
			return resource, err
		}
	}
}
