package run

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file gives the objects their addresses, and so their steps.

type resources = map[schema.GroupVersionKind]kube.Resource

// lookUpKinds fills the client's cache while the record is read.
func (r *Run) lookUpKinds(ctx context.Context) error {
	_, err := r.Client.LookupAll(ctx, slices.DeleteFunc(rendering.KindsOf(r.Plan.In(r.Phase)), func(kind schema.GroupVersionKind) bool {
		_, known := r.plannedResource(kind)
		return known
	}))
	return err
}

// plannedResource knows the kinds whose CRDs the run applies. A dry run of the post-Helm phase may come before the base phase has.
func (r *Run) plannedResource(kind schema.GroupVersionKind) (_ kube.Resource, known bool) {
	if kind.GroupKind() == kinds.HelmRelease {
		return kube.Resource{Kind: kind, Namespaced: true}, true
	}
	definition, planned := r.desired.Definition(kind.GroupKind())
	return kube.Resource{Kind: kind, Plural: definition.Plural, Namespaced: definition.Namespaced},
		planned && definition.Versions.Has(kind.Version) && (r.DryRun || definition.Phase == r.Phase)
}

func (r *Run) resourcesOf(ctx context.Context, objects []*bundle.Object) (resources, error) {
	return kube.LookupEach(rendering.KindsOf(objects), func(kind schema.GroupVersionKind) (kube.Resource, error) {
		if resource, known := r.plannedResource(kind); known {
			return resource, nil
		}
		return r.Client.AwaitKind(ctx, kind, min(r.Grace, kube.NewKindTimeout))
	})
}

// makeSteps makes one for each of the manifests, and for each object of the releases. An unknown kind fails here, before the first write.
func (r *Run) makeSteps(ctx context.Context, manifests []*bundle.Object) error {
	r.compose()
	found, err := r.resourcesOf(ctx, slices.Concat(manifests, r.renderedObjects()))
	if err != nil {
		return err
	}
	clusterScoped := map[schema.GroupKind]bool{}
	for kind, resource := range found {
		clusterScoped[kind.GroupKind()] = !resource.Namespaced
	}
	if r.manifests, err = r.Plan.Placed(func(kind schema.GroupKind) bool { return clusterScoped[kind] }); err != nil {
		return err
	}
	var faults []error
	releases := r.releases
	for _, o := range manifests {
		if o.Release != nil {
			r.listed, releases = append(r.listed, releases[0].step), releases[1:]
			continue
		}
		s := r.newObjectStep(r.manifests.Find(o.ID()))
		if r.listed = append(r.listed, s); !s.locate(found) && !r.onlyCompares {
			faults = append(faults, unknownKind(o))
		}
	}
	faults = append(faults, r.makeReleaseSteps(r.releases, found)...)
	if len(faults) > 0 {
		r.steps = steps{}
	}
	return object.Join(faults...)
}

func (s *step) locate(among resources) (isServed bool) {
	resource, isServed := among[s.GroupVersionKind()]
	s.target.At, s.unserved = resource.At(s.Namespace, s.Name), !isServed
	return isServed
}

func unknownKind(o *bundle.Object) error {
	entry := o.Entry(object.Failed)
	entry.Cause = "unknown kind " + o.Kind + " of " + o.APIVersion + ": check its spelling and version"
	if !kinds.BuiltIn(o.GroupKind()) {
		entry.Cause += ", add its CRD to the bundle, or move it to a post-helm- file if a chart installs that"
	}
	return entry.Err(object.InvalidInput)
}

// compose makes the desired state of the manifests and the renderings, and of any that are no steps.
func (r *Run) compose(others ...*rendering.Rendering) {
	objects, defined := append(r.renderedObjects(), r.Earlier.containers()...), bundle.Definitions(r.Earlier)
	for _, other := range slices.Concat(r.baseRenderings(), others) {
		objects = append(objects, other.Objects...)
		maps.Copy(defined, other.Kinds)
	}
	for _, s := range slices.Backward(r.releases) {
		maps.Copy(defined, s.want.Kinds)
	}
	r.desired = r.manifests.With(objects, defined)
}

func (r *Run) renderedObjects() (objects []*bundle.Object) {
	for _, s := range r.releases {
		objects = append(objects, s.want.Objects...)
	}
	return objects
}
