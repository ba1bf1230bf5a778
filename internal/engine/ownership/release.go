package ownership

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/crd"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
)

// This file has the rows of the table in which a release is one of the parties.

// DecideRelease is Decide for a release itself. Its manifest is always complete, so a patcher may not write to it at all.
func DecideRelease(f Facts, adopt bool) Ownership {
	if adopt && f.Live != nil && f.origin() == "" {
		return f.asOwner(Ownership{Origin: marks.Adopted, TakesOver: true})
	}
	return Decide(f, Manifest{Body: func() map[string]any { return nil }})
}

// Custody is what the release that a live object names has to say of it.
type Custody int

// An object that names no release, or the one that asks, is Unclaimed.
const (
	Unclaimed Custody = iota
	// Held means that the release still wants the object.
	Held
	// Relinquished means that the release is the set's own, and lets the object go.
	Relinquished
	// Orphaned means that the release is gone, or no longer has the object.
	Orphaned
)

// decideForRelease never makes a patcher: Helm would delete the whole object with the release.
func (f Facts) decideForRelease(m Manifest) Ownership {
	holder, setsOrigin := f.Live.Marks().Owner(), f.forTheSet().origin()
	owns := func(origin string) Ownership { return f.asOwner(Ownership{Origin: origin}) }
	takes := func(origin string, absorbs ...string) Ownership {
		return f.asOwner(Ownership{Origin: origin, TakesOver: true, Absorbs: absorbs})
	}
	refuses := func(why string) Ownership {
		return Ownership{Refusal: "its chart has " + m.Name + ", which exists, and " + why}
	}
	switch {
	case f.Owner.Claim == marks.Passing:
		return owns(marks.Created)
	case f.Owner.Claim == marks.Shared:
		if keeper := f.keeper(m); keeper != "" {
			return Ownership{LeftTo: keeper}
		}
		return owns(marks.Created)
	case f.isHolder():
		return owns(f.origin())
	case IsTenants(f.Live):
		return refuses("a tenant submitted an object of that name: delete the tenant's object")
	case setsOrigin != "" && m.IsPatched:
		return refuses("the bundle has a manifest for it too: remove that, or turn it off in the chart's values")
	case setsOrigin != "" && (f.hasOtherOwner() || f.isListedBy(f.holder())):
		return refuses(f.listedByAnother() + ": take it out of that set first")
	case setsOrigin == marks.Created && f.forTheSet().isHolder() && !f.Recorded.Inherited:
		return takes(marks.Created, marks.OwnerManager)
	case setsOrigin != "":
		return takes(marks.Adopted, marks.OwnerManager)
	case f.Custody == Held:
		return refuses("it belongs to " + holder.Release.String() + ": give it another name in the values, or uninstall that release")
	case f.Custody == Relinquished, f.Custody == Orphaned && m.GoesBack, m.WasListed, holder.Release.ID() == f.Owner.Release.ID():
		return takes(releasesOrigin(f.Live))
	case f.Custody == Orphaned && (holder.Claim == marks.Shared || m.TakesKept && outlivesReleases(f.Live)), f.Custody == Unclaimed && isHelmsOwn(f.Live):
		return takes(marks.Adopted)
	case f.Custody == Orphaned && m.TakesKept && !m.Adopt:
		return refuses("it is marked as a part of " + holder.Release.String() + ", which Flux or another driver may store elsewhere: if that release is gone, delete it")
	case f.Custody != Orphaned && (!IsAdoptable(f.Live) || m.TakesKept && !m.Adopt):
		return refuses("something else made it: delete it, or give it Helm's label and annotations for this release")
	case !m.Adopt:
		return refuses("it is no release's and no set's: turn adopt on to take it over")
	default:
		return takes(marks.Adopted, EarlierTools...)
	}
}

// outlivesReleases reports what an uninstall may have kept: data, and the passwords that go with it.
func outlivesReleases(live *kube.Live) bool {
	return IsProtected(live) || live.GroupKind() == kinds.Secret
}

// keeper says who else maintains a shared object, or returns "". Charts often carry an old
// copy of another project's CRD, and to apply that would strip the fields of its objects.
func (f Facts) keeper(m Manifest) string {
	isBehind := func() bool { return crd.IsBehind(m.Body(), f.Live.Object().Object) }
	switch holder := f.Live.Marks().Owner(); {
	case f.Live.GroupKind() == kinds.Namespace, m.CreateOnly:
		return "whatever made it"
	case holder.Release.ID() == f.Owner.Release.ID():
		if upgrader := upgraderOf(f.Live); upgrader != "" && isBehind() {
			return upgrader + ", which has changed it since"
		}
		return ""
	case IsAppliedByASet(f.Live):
		return "a bundle's manifest"
	case f.Custody == Held:
		return holder.Release.String()
	case holder.IsSet() && (!m.WasInstalled || !isHelmsOwn(f.Live)), isBehind():
		return "whatever installed it"
	default:
		return ""
	}
}

// ComparesSchemas reports whether Decide may need the body of a live object.
func ComparesSchemas(owner marks.Owner, live *kube.Live) bool {
	isOwn := live.Marks().Owner().Release.ID() == owner.Release.ID()
	return owner.Claim == marks.Shared && live.GroupKind() == kinds.CRD && (!isOwn || upgraderOf(live) != "")
}

// upgraderOf names who has changed a CRD's schema since a release last applied it. To annotate it for the release overrules that once.
func upgraderOf(live *kube.Live) string {
	owners, isHelm := fieldset.Parse(live.ManagedFields), func(m fieldset.Manager) bool { return m.Name == marks.HelmManager }
	managers := owners.Of(fieldset.Path("spec", "versions"))
	if len(managers) == 0 || slices.ContainsFunc(managers, isHelm) || !slices.ContainsFunc(owners.Of(fieldset.Path("metadata", "annotations", marks.ChartOf)), isHelm) {
		return ""
	}
	return managers[0].Name
}

// isHelmsOwn reports what Helm makes without giving it to a release: a CRD of crds/, a namespace, or a hook.
func isHelmsOwn(live *kube.Live) bool {
	isUnmarkedKind := live.GroupKind() == kinds.CRD || live.GroupKind() == kinds.Namespace || live.Annotations[marks.Hook] != ""
	return isUnmarkedKind && slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == marks.HelmManager })
}

func releasesOrigin(live *kube.Live) string {
	if live.Marks().On(marks.Inherited) {
		return marks.Adopted
	}
	return marks.Created
}

// forTheSet returns the facts as a manifest of the bundle would have them.
func (f Facts) forTheSet() Facts {
	f.Owner = marks.Owner{}
	if f.Recorded.IsMember() || !f.Live.Marks().Ours() {
		f.Recorded.UID, f.Recorded.Role, f.Recorded.Origin = "", "", ""
	}
	return f
}

// CanStandFor reports whether a manifest can take the place of the chart that an object has left.
func CanStandFor(live *kube.Live, m Manifest) bool {
	return !isDeclaredPatch(m) && !lacksRequiredField(live, m) && (m.WasListed || Facts{Live: live}.omittedPartOf(marks.HelmManager, m.Body()) == "")
}
