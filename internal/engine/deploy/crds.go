package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Definition is an object of a chart's crds/, and what an apply did to it.
type Definition struct {
	Found
	// After is nil if it was left alone, and Keeper then says whose it is.
	After  *kube.Live
	Keeper string
}

// ApplyCRDs creates and upgrades the objects of crds/, which Helm only ever creates. Nothing deletes them.
func (e *Engine) ApplyCRDs(ctx context.Context, c *Change, dryRun bool) ([]*Definition, error) {
	found, err := e.Read(ctx, c.CRDs)
	if err != nil {
		return nil, err
	}
	definitions := make([]*Definition, len(found))
	for i := range found {
		definitions[i] = &Definition{Found: found[i]}
	}
	writer := kube.Writer{Client: e.Client, Manager: marks.HelmManager, DryRun: dryRun, Impatient: dryRun}
	err = parallel.Each(definitions, func(d *Definition) (err error) {
		d.Keeper = e.keeperOf(ctx, c, d.Live)
		if d.Keeper != "" {
			return nil
		}
		body := d.Body()
		body.SetCreationTimestamp(metav1.Time{})
		delete(body.Object, "status") // generators leave an empty one
		fieldset.Put(body.Object, fieldset.Path("metadata", "annotations", marks.ChartOf), c.Namespace+"/"+c.Name, nil)
		if d.After, err = writer.Apply(ctx, d.At, body); err != nil {
			return fmt.Errorf("%s of the chart's crds/: %w", d.Ref, err)
		}
		return nil
	})
	if err != nil || dryRun {
		return definitions, err
	}
	return definitions, e.awaitKinds(ctx, c.CRDs)
}

// keeperOf says who else maintains a CRD, or returns "". Charts often carry an old
// copy of another project's CRD, and to apply that would strip the fields of its objects.
func (e *Engine) keeperOf(ctx context.Context, c *Change, live *kube.Live) string {
	if live == nil {
		return ""
	}
	holder := ownership.ReleaseOf(live)
	if namespace, name, marked := strings.Cut(live.Annotations[marks.ChartOf], "/"); marked && holder.Name == "" {
		holder = release.Named(namespace, name)
	}
	madeByHelm := slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == marks.HelmManager })
	switch {
	case holder.ID() == c.ID():
		return ""
	case ownership.IsAppliedByASet(live):
		return "a bundle's manifest"
	case holder.Name == "" && madeByHelm && c.State.Exists():
		return ""
	case holder.Name == "":
		return "whatever installed it"
	}
	if other := release.Read(ctx, e.Client, holder)[0]; other.Err == nil && !other.Exists() {
		return ""
	}
	return holder.String()
}

// awaitKinds waits until the CRDs among the objects are established, and has their kinds looked up anew.
func (e *Engine) awaitKinds(ctx context.Context, objects []*bundle.Object) error {
	var crds []*bundle.Object
	for _, o := range objects {
		if o.GroupKind() == kinds.CRD {
			crds = append(crds, &bundle.Object{Ref: o.Ref, JSON: []byte("{}")})
		}
	}
	if len(crds) == 0 {
		return nil
	}
	err := (&waiter{Engine: e}).check(ctx, crds, time.Now().Add(kube.Timeout))
	for _, crd := range crds {
		e.Client.ForgetGroupOf(crd.Name)
	}
	return err
}

// BringsKinds reports whether the chart defines a kind or version that the cluster does not serve yet.
func (e *Engine) BringsKinds(ctx context.Context, c *Change) bool {
	var wanted []schema.GroupVersionKind
	for kind, definition := range c.Kinds {
		for version := range definition.Versions {
			wanted = append(wanted, kind.WithVersion(version))
		}
	}
	served, _ := e.Client.LookupAll(ctx, wanted)
	return len(served) < len(wanted)
}

// CRDWarnings names the CRDs that were left to others.
func CRDWarnings(of object.Ref, definitions []*Definition) (warnings []string) {
	var keepers []string
	names := map[string][]string{}
	for _, d := range definitions {
		if d.Keeper != "" {
			keepers, names[d.Keeper] = append(keepers, d.Keeper), append(names[d.Keeper], d.Name)
		}
	}
	slices.Sort(keepers)
	for _, keeper := range slices.Compact(keepers) {
		warnings = append(warnings, fmt.Sprintf("%s: of its crds/, %s is left to %s; to have the chart upgrade it, annotate it %s=%s/%s",
			of, strings.Join(names[keeper], ", "), keeper, marks.ChartOf, of.Namespace, of.Name))
	}
	return warnings
}
