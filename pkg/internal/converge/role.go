package converge

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
)

const (
	// manager owns the fields of an object of ours, for the one set that holds it.
	manager = "eksapply"
	// Keeper owns what must outlive an apply that does not name it, such as a generated password.
	Keeper = "eksapply-keeper"
	// Any other set applies under its own name, so that sets do not undo each other.
	guestPrefix = manager + ":"
	unnamedSet  = "unnamed"
)

func guestManager(set string) string { return guestPrefix + cmp.Or(set, unnamedSet) }

// AppliedByASet reports whether a bundle has written to the object.
func AppliedByASet(live *kube.Live) bool {
	return live.Marks().Ours() || slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, guestPrefix)
	})
}

// earlierTools are the managers of the Python client and of kubectl's client-side commands.
var earlierTools = []string{"OpenAPI-Generator", "kubectl-client-side-apply", "kubectl-create", "before-first-apply"}

// role is how a set stands to a live object.
type role struct {
	manager string
	// origin is "" for a borrowed object.
	origin string
	// holds means that the set's manifest defines the object, instead of adding to it.
	holds bool
	// absorbs are the managers whose fields become ours, and so leave with the manifest.
	absorbs []string
	// omits is a part of another set's object that the manifest does not name, and so must not erase.
	omits string
	// succeeds means that the set which defined the object has let it go.
	succeeds bool
}

func (r role) ours() bool { return r.origin != "" }

// mayOverwrite reports whether the manifest can stand for the whole object.
func (r role) mayOverwrite() bool { return r.ours() && r.omits == "" }

func (r role) marks(set string) map[string]string {
	annotations := map[string]string{marks.Origin: r.origin}
	if set != "" {
		annotations[marks.Holder] = set
	}
	return annotations
}

func (r role) stamp(body *unstructured.Unstructured, set string) {
	if r.holds {
		annotations := r.marks(set)
		maps.Copy(annotations, body.GetAnnotations())
		body.SetAnnotations(annotations)
	}
}

func (a *attempt) roleFor(ctx context.Context, live *kube.Live) (role, error) {
	r := role{manager: guestManager(a.Set), origin: a.originOf(live)}
	if !r.ours() {
		return r, nil
	}
	// A bundle with no name leaves no holder, and neither does an earlier tool.
	adopting := !live.Marks().Ours() && a.Recorded.Origin == ""
	if holder := live.Annotations[marks.Holder]; holder != a.Set && !adopting {
		held, err := a.Lists(ctx, holder, a.ID())
		if r.succeeds = !held; held || !a.Adopt {
			r.omits = a.omittedPart(live)
		}
		if held || r.omits != "" || err != nil {
			return r, err
		}
	}
	r.manager, r.holds = manager, true
	if !live.Marks().Ours() && r.origin == marks.Adopted {
		r.absorbs = slices.Clone(earlierTools)
	}
	// A set that has left, as after a rename or its rollback, would pin its fields for ever.
	for _, entry := range live.ManagedFields {
		set, isGuest := strings.CutPrefix(entry.Manager, guestPrefix)
		stays := !isGuest || set == unnamedSet
		if isGuest && set != unnamedSet && set != a.Set {
			var err error
			if stays, err = a.Lists(ctx, set, a.ID()); err != nil {
				return r, err
			}
		}
		if !stays || entry.Manager == guestManager(a.Set) {
			r.absorbs = append(r.absorbs, entry.Manager)
		}
	}
	return r, nil
}

// originOf returns how an object is ours, or "" if it is borrowed.
func (a *attempt) originOf(live *kube.Live) string {
	switch {
	case live.Marks().Ours():
		return live.Annotations[marks.Origin]
	case a.Recorded.Origin != "" && a.Recorded.UID == string(live.UID):
		return a.Recorded.Origin
	case a.Adopt && madeByEarlierTool(live.ObjectMeta):
		return marks.Adopted
	default:
		return ""
	}
}

// madeByEarlierTool tells an object that such a tool made from one that it
// only patched, like an add-on's Deployment. The server does not record who
// created an object, so another manager counts as its maker if it owns the
// selector, or if it alone dates from the creation.
func madeByEarlierTool(meta metav1.ObjectMeta) bool {
	var touched, toolSinceCreation, otherSinceCreation bool
	for _, entry := range meta.ManagedFields {
		sinceCreation := entry.Time != nil && !entry.Time.After(meta.CreationTimestamp.Time)
		switch {
		case entry.Subresource != "", entry.Manager == "kube-controller-manager", strings.HasPrefix(entry.Manager, manager):
		case slices.Contains(earlierTools, entry.Manager):
			touched, toolSinceCreation = true, toolSinceCreation || sinceCreation
		case fieldsOf(entry).Has(fieldpath.MakePathOrDie("spec", "selector")):
			return false
		default:
			otherSinceCreation = otherSinceCreation || sinceCreation
		}
	}
	return touched && (toolSinceCreation || !otherSinceCreation)
}
