package apply

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// handOver settles who owns which field before an apply, since an apply
// removes whatever its manager owned and no longer names. Absorbed managers'
// fields become ours, and live state that the manifest omits goes to the Keeper.
func (a *attempt) handOver(ctx context.Context, live *kube.Live, body *unstructured.Unstructured, p *patch) (*kube.Live, error) {
	owners, kept, changed := a.reassigned(live, body)
	if a.DryRun { // which cannot hand anything over, and so must name what is to stay
		for path := range kept.Leaves().All() {
			if value := fieldset.Get(live.Object().Object, path); value != nil {
				fieldset.Put(body.Object, path, value, live.Object().Object)
			}
		}
		return live, nil
	}
	if p != nil {
		changed = !owners.Take(p.IsStale).Empty() || changed
	}
	owners, dropped := a.takeDropped(owners, live, body)
	if err := a.saveDropped(ctx, p, dropped); err != nil {
		return nil, err
	}
	changed = changed || !dropped.Empty()
	if len(a.ownership.Supersedes) > 0 {
		named := owners.Take(func(m fieldset.Manager, path fieldpath.Path) bool {
			return slices.Contains(a.ownership.Supersedes, m.Name) && (fieldset.Has(body.Object, path) || fieldset.Under(path, markPaths...))
		})
		owners, changed = owners.Give(fieldset.Manager{Name: marks.OwnerManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: a.APIVersion}, named), true
	}
	var annotations map[string]any
	if a.ownership.Role == ownership.Owner && !a.lettingGo {
		// The absorbed entries were the only proof that the object may be taken over.
		annotations = a.ownership.Annotations.AsPatch()
		annotations[marks.HandedOn] = nil
		changed = changed || ownership.IsHandedOn(live)
	}
	if !changed {
		return live, nil
	}
	if a.ownership.TakesOver && a.untaken == nil {
		a.untaken = live
	}
	return a.setOwners(ctx, live, owners, annotations)
}

func (a *attempt) reassigned(live *kube.Live, body *unstructured.Unstructured) (_ fieldset.Owners, kept *fieldpath.Set, changed bool) {
	generated := slices.Concat(a.Annotations.GeneratedKeys(), live.Marks().GeneratedKeys())
	owners, derived := claimDerived(fieldset.Parse(live.ManagedFields), a.ownership.Manager, a.GroupKind())
	owners, kept, changed = reassign(owners, a.ownership, func(owner string, path fieldpath.Path) bool {
		names := fieldset.Names(path)
		// An earlier release applied these as they stood in the manifest, and they cannot change.
		serversOwn := a.LeavesToServer(names) || a.Exported && a.GroupKind() == kinds.Pod && names[0] == "spec"
		return (serversOwn || isState(a.GroupKind(), names, generated, slices.Contains(ownership.EarlierTools, owner))) && !fieldset.Has(body.Object, path)
	})
	return owners, kept, changed || derived
}

// claimDerived gives a manager the fields that the server filled in from those that it applied, as Helm 4 leaves them.
// They are nobody's, and so would outlive what they came from.
func claimDerived(owners fieldset.Owners, manager string, kind schema.GroupKind) (_ fieldset.Owners, changed bool) {
	pod := workload.PodSpecPath(kind)
	for i, owner := range owners {
		if owner.Name != manager || owner.Subresource != "" {
			continue
		}
		derived := &fieldpath.Set{}
		if kind == kinds.Secret {
			for key := range owner.Fields.WithPrefix(fieldset.Path("stringData")[0]).Members.All() {
				derived.Insert(append(fieldset.Path("data"), key))
			}
		} else if pod != nil && kinds.BuiltIn(kind) && owner.Fields.Has(fieldset.Path(append(slices.Clone(pod), "serviceAccountName")...)) {
			derived.Insert(fieldset.Path(append(slices.Clone(pod), "serviceAccount")...))
		}
		derived = fieldset.Where(derived, func(path fieldpath.Path) bool { return len(owners.Of(path)) == 0 })
		owners[i].Fields, changed = owner.Fields.Union(derived), changed || !derived.Empty()
	}
	return owners, changed
}

// withoutAbsorbed completes the result of a dry run, in which nothing is handed over: the real apply would also
// remove the absorbed fields that body lacks. The server says which of those are defaults, and so come back.
func (a *attempt) withoutAbsorbed(ctx context.Context, after *kube.Live, body *unstructured.Unstructured) (_ *kube.Live, drops bool) {
	if !a.DryRun || !a.Previews {
		return after, false
	}
	owners, _, changed := a.reassigned(a.Live, body)
	if !changed {
		return after, false
	}
	result := after.Object().DeepCopy()
	for path := range owners.Named(a.ownership.Manager).All() {
		if !fieldset.Has(body.Object, path) && len(owners.Of(path)) == 1 {
			fieldset.Remove(result.Object, path)
		}
	}
	complete, err := a.writer(a.ownership.Manager).Put(ctx, a.At, result)
	if err != nil { // the apply itself has passed, so only the defaults are not known
		complete, _ = kube.LiveOf(result) // it came from JSON
	}
	return complete, !reflect.DeepEqual(Content(complete), Content(after))
}

var markPaths = []fieldpath.Path{fieldset.Path("metadata", "annotations", marks.Origin), fieldset.Path("metadata", "annotations", marks.Holder)}

func (a *attempt) setOwners(ctx context.Context, live *kube.Live, owners fieldset.Owners, annotations map[string]any) (*kube.Live, error) {
	metadata := map[string]any{"resourceVersion": live.ResourceVersion, "managedFields": owners.Entries()}
	if len(owners.Entries()) == 0 {
		metadata["managedFields"] = []struct{}{{}} // an empty list would mean "as they are"
	}
	if annotations != nil {
		metadata["annotations"] = annotations
	}
	settled, err := a.writer(a.ownership.Manager).Merge(ctx, a.At, map[string]any{"metadata": metadata})
	if kube.IsNotFound(err) {
		return nil, errStale
	}
	return settled, err
}

// abandonTakeover puts back the managers and marks of an object whose manifest was refused.
// If even that fails, the object stays the set's, as after a run that died there.
func (a *attempt) abandonTakeover(ctx context.Context, refusal error) {
	if a.untaken == nil || kube.Fault(refusal).Code == 0 && ctx.Err() != nil { // the apply may have arrived
		return
	}
	ctx, stop := graceperiod.During(ctx)
	defer stop()
	annotations := marks.Annotations{marks.HandedOn: a.untaken.Annotations[marks.HandedOn]}
	for key := range a.ownership.Annotations {
		annotations[key] = a.untaken.Annotations[key]
	}
	_ = a.persist(ctx, func(ctx context.Context) error {
		if a.Live == nil || a.Live.UID != a.untaken.UID {
			return nil
		}
		_, err := a.setOwners(ctx, a.Live, fieldset.Parse(a.untaken.ManagedFields), annotations.AsPatch())
		return err
	})
}

// isState reports whether a field holds something that the cluster, not a
// manifest, put there. An earlier tool's entry also covers server defaults and
// whatever other clients of the same library wrote.
func isState(kind schema.GroupKind, names, generatedKeys []string, ofEarlierTool bool) bool {
	under := func(prefix ...string) bool {
		return len(names) >= len(prefix) && slices.Equal(names[:len(prefix)], prefix)
	}
	last := names[len(names)-1]
	switch {
	case under("spec", "replicas"),
		under("spec") && last == marks.ConfigHash, // to drop it would restart the pods
		kind == kinds.Volume && under("spec", "claimRef"),
		kind == kinds.Secret && under("data") && slices.Contains(generatedKeys, last):
		return true
	case !ofEarlierTool:
		return false
	default:
		return last == marks.RestartedAt || last == "imagePullPolicy" ||
			under("metadata", "finalizers") || under("metadata", "ownerReferences") ||
			kind == kinds.Lease && under("spec") ||
			(kind == kinds.Secret || kind == kinds.ConfigMap) && (under("data") || under("binaryData"))
	}
}

// reassign merges the set's entries and those that it absorbs into one apply entry, less the fields that keep picks.
func reassign(owners fieldset.Owners, own ownership.Ownership, keep func(owner string, path fieldpath.Path) bool) (_ fieldset.Owners, kept *fieldpath.Set, changed bool) {
	joins := func(m fieldset.Manager) bool {
		return m.Subresource == "" && (m.Name == own.Manager || slices.Contains(own.Absorbs, m.Name))
	}
	isApplier := func(m fieldset.Manager) bool {
		return joins(m) && m.Name == own.Manager && m.Operation == metav1.ManagedFieldsOperationApply
	}
	first := slices.IndexFunc(owners, func(o fieldset.Owner) bool { return isApplier(o.Manager) })
	if first < 0 {
		first = slices.IndexFunc(owners, func(o fieldset.Owner) bool { return joins(o.Manager) })
		if first < 0 {
			return owners, &fieldpath.Set{}, false
		}
	}
	// Paths mean different things in different versions of a kind.
	version := owners[first].APIVersion
	kept = owners.Take(func(m fieldset.Manager, path fieldpath.Path) bool {
		return m.APIVersion == version && joins(m) && keep(m.Name, path)
	})
	joined := owners.Take(func(m fieldset.Manager, _ fieldpath.Path) bool {
		return m.APIVersion == version && joins(m) && !isApplier(m)
	})
	owners = owners.Give(fieldset.Manager{Name: own.Manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: version}, joined)
	owners = owners.Give(fieldset.Manager{Name: marks.Keeper, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: version}, kept)
	return owners, kept, !kept.Empty() || !joined.Empty()
}
