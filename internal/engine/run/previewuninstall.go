package run

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file shows what the removal of a release comes to.

func (r *Run) previewUninstalls(ctx context.Context, p *Preview) {
	removals, going := finding.Having(slices.Concat(r.declared, r.pruned), object.Deleted), map[object.ID]bool{}
	for _, removal := range removals {
		going[removal.ID()] = true
		for _, member := range removal.Members() {
			if member.Outcome = object.Deleted; !going[member.ID()] {
				p.Members, going[member.ID()] = append(p.Members, member), true
			}
		}
	}
	for _, removal := range removals {
		if !release.Is(removal.Ref) {
			continue
		}
		if err := r.previewUninstall(ctx, removal, going, p); err != nil {
			p.Cautions = append(p.Cautions, fmt.Sprintf("what %s would leave without a controller is not known: %v", removal.Ref, err))
		}
	}
}

func (r *Run) previewUninstall(ctx context.Context, removal *prune.Removal, going map[object.ID]bool, p *Preview) error {
	ref := removal.Ref
	record, err := release.Read(ctx, r.Client, ref)[0].Latest().Read(ctx, r.Client)
	if err != nil {
		return err
	}
	of := &bundle.Object{Ref: ref, Phase: r.Phase, HoldsSecretValue: true} // so that no error repeats its text
	hooks, _ := rendering.Hooks(of, record, "", 0)                         // the uninstall reports a fault
	for _, hook := range hooks {
		if slices.Contains(hook.Events, "pre-delete") || slices.Contains(hook.Events, "post-delete") {
			for _, o := range hook.Objects {
				p.Hooks = append(p.Hooks, object.Change{Entry: hookEntry(o, hook, ref, "delete")})
			}
		}
	}
	objects, err := rendering.Objects(of, record)
	if !slices.ContainsFunc(objects, func(o *bundle.Object) bool { return workload.PodSpecPath(o.GroupKind()) != nil && going[o.ID()] }) {
		return err
	}
	crds := reconciledBy(objects).Insert(removal.CRDs...)
	left, err := r.customResources(ctx, crds.Difference(reconciledBy(r.desired.Objects)), going)
	if len(left) > 0 {
		p.Cautions = append(p.Cautions, fmt.Sprintf("%s would be left without the controller of %s: delete them first, or their finalizers may never end", object.FirstFew(left), ref))
	}
	return err
}

// reconciledBy names the CRDs whose status the roles among these objects may write. Many a controller has its CRDs in another chart.
func reconciledBy(objects []*bundle.Object) sets.Set[string] {
	crds := sets.New[string]()
	for _, o := range objects {
		var role rbacv1.ClusterRole
		if kind := o.GroupKind(); kind != kinds.ClusterRole && kind != kinds.Role || json.Unmarshal(o.JSON, &role) != nil {
			continue
		}
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				if plural, isStatus := strings.CutSuffix(resource, "/status"); isStatus && sets.New(rule.Verbs...).HasAny("update", "patch", "*") {
					for _, group := range rule.APIGroups {
						crds.Insert(plural + "." + group)
					}
				}
			}
		}
	}
	return crds
}

// customResources names the objects of these CRDs that stay.
func (r *Run) customResources(ctx context.Context, crds sets.Set[string], going map[object.ID]bool) (names []string, _ error) {
	for _, name := range sets.List(crds) {
		if strings.Count(name, ".") < 2 || strings.ContainsAny(name, "*/") { // which no CRD's name is like
			continue
		}
		crd, err := r.Client.Get(ctx, kube.CRDs.At("", name))
		if err != nil {
			return names, err
		}
		if crd == nil {
			continue
		}
		at, err := r.Client.Locate(ctx, object.Ref{APIVersion: crd.Text("spec", "group") + "/v1", Kind: crd.Text("spec", "names", "kind"), Namespace: "any"})
		if err != nil {
			return names, err
		}
		items, err := r.Client.List(ctx, at.At("", ""), kube.Query{MetadataOnly: true})
		if err != nil {
			return names, err
		}
		for _, item := range items {
			if ref := at.At(item.Namespace, item.Name).Ref(); !going[ref.ID()] {
				names = append(names, ref.String())
			}
		}
	}
	return names, nil
}
