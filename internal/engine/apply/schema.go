package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/crd"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// checkSchema refuses a CRD that would have the server erase a field from its objects.
func (a *attempt) checkSchema(ctx context.Context) error {
	live, next := a.Live.Object().Object, a.Body().Object
	version := cmp.Or(crd.Version(live, "storage", "served"), crd.Version(live, "served"))
	old, schemas := crd.Schemas(live)[version], crd.Schemas(next)
	narrower := []crd.Schema{schemas[version]}
	if fieldset.Get(next, fieldset.Path("spec", "conversion", "strategy")) != "Webhook" { // an object is then stored anew as it is
		narrower = append(narrower, schemas[crd.Version(next, "storage")])
	}
	if narrower = slices.DeleteFunc(narrower, func(s crd.Schema) bool { return s == nil || !crd.Lacks(s, old) }); len(narrower) == 0 {
		return nil
	}
	erased := func(obj map[string]any) (paths []string) {
		for _, s := range narrower {
			paths = append(paths, crd.Erased(obj, old, s)...)
		}
		return paths
	}

	kind := schema.GroupVersionKind{Group: a.Live.Text("spec", "group"), Version: version, Kind: a.Live.Text("spec", "names", "kind")}
	resource := kube.Resource{Kind: kind, Plural: a.Live.Text("spec", "names", "plural"), Namespaced: a.Live.Text("spec", "scope") == "Namespaced"}
	fields, holders := sets.New[string](), []string{}
	err := a.Client.Pages(ctx, resource.At("", ""), kube.Query{PageSize: 100}, func(page kube.Page) bool {
		for _, holder := range page.Items {
			ref := resource.At(holder.Namespace, holder.Name).Ref()
			if lost := a.lostBy(ref, holder, erased); len(lost) > 0 {
				fields, holders = fields.Insert(lost...), append(holders, ref.String())
			}
		}
		return true
	})
	switch {
	case err != nil:
		return fmt.Errorf("it drops fields, and the objects that may hold them cannot be listed: %w", err)
	case len(holders) == 0:
		return nil
	}
	return object.InvalidInput.Errorf("%w", Refusal(a.Client.Mask(fmt.Sprintf(
		"%s drops %s, which the cluster would erase from %s: keep that in the CRD, or remove it from those objects first",
		a.Ref, object.FirstFew(sets.List(fields)), object.FirstFew(holders)))))
}

// lostBy returns the erased fields of an object that the run would not have removed in any case.
func (a *attempt) lostBy(ref object.Ref, holder *kube.Live, erased func(map[string]any) []string) []string {
	lost := erased(holder.Object().Object)
	if len(lost) == 0 || holder.Terminating() || a.Leaving[ref.ID()] && !ownership.IsProtected(holder) {
		return nil
	}
	manifest := a.FindDesired(ref.ID())
	if manifest == nil {
		return lost
	}
	stillWanted, owners := erased(manifest.Body().Object), fieldset.Parse(holder.ManagedFields)
	return slices.DeleteFunc(lost, func(field string) bool {
		managers := managersOf(owners, strings.ReplaceAll(field, "[]", ""))
		managers.Delete(marks.GuestManager(a.Record.Set.Key()))
		return !slices.Contains(stillWanted, field) && managers.Equal(sets.New(manifest.Owner.Manager()))
	})
}

// managersOf returns who has a field in any item of the lists above it, a part of it, or a whole that it is part of.
func managersOf(owners fieldset.Owners, field string) sets.Set[string] {
	managers := sets.New[string]()
	for _, owner := range owners {
		for path := range owner.Fields.Leaves().All() {
			if owned := strings.Join(fieldset.Names(path), ".") + "."; strings.HasPrefix(owned, field+".") || strings.HasPrefix(field+".", owned) {
				managers.Insert(owner.Name)
			}
		}
	}
	return managers
}
