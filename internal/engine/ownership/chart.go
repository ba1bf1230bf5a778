package ownership

import (
	"cmp"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file has the rules for a Helm release, and for its members: the objects of its chart.

// DecideRelease is Decide for a release. Its manifest is always complete, so a patcher may not write to it at all.
func DecideRelease(f Facts, adopt bool) Ownership {
	if adopt && f.Live != nil && f.origin() == "" {
		return f.asOwner(Ownership{Origin: marks.Adopted, TakesOver: true})
	}
	return Decide(f, Manifest{Body: func() map[string]any { return nil }})
}

// ReleaseOf returns the release that Helm's annotations give an object to. Its Name is "" if there is none.
func ReleaseOf(live *kube.Live) object.Ref {
	return object.Ref{
		APIVersion: kinds.HelmReleaseVersion, Kind: kinds.HelmRelease.Kind,
		Namespace: live.Annotations[marks.ReleaseNamespace], Name: live.Annotations[marks.ReleaseName],
	}
}

// Arrival is an object that exists, and that a chart comes to hold.
type Arrival struct {
	Facts
	Release object.Ref
	// NewRelease means that the release does not exist yet.
	NewRelease bool
	Adopt      bool
	// Planned means that the bundle has a manifest for the object too.
	Planned bool
	// Dropped means that its release is one of the set's, and lets it go. Orphaned means that its release is gone.
	Dropped, Orphaned bool
}

// Admission is what a release must do to hold an object.
type Admission struct {
	// Refusal says why it may not.
	Refusal   string
	TakesOver bool
	// Inherited means that the object was there before the set.
	Inherited bool
}

// Admit decides whether an object may become a member.
func Admit(a Arrival) Admission {
	switch other, origin := ReleaseOf(a.Live), a.origin(); {
	case other.ID() == a.Release.ID() && !a.Live.Marks().Ours(): // as the claim that an uninstall has kept
		return Admission{Inherited: a.NewRelease}
	case IsTenants(a.Live):
		return Admission{Refusal: "a tenant submitted an object of that name: delete the tenant's object"}
	case origin != "" && a.Planned:
		return Admission{Refusal: "the bundle has a manifest for it too: remove that, or turn it off in the chart's values"}
	case origin != "" && (a.hasOtherOwner() || a.isListedBy(a.holder())):
		return Admission{Refusal: a.listedByAnother() + ": take it out of that set first"}
	case origin != "":
		return Admission{TakesOver: true, Inherited: origin == marks.Adopted || a.Recorded.Inherited || !a.isHolder()}
	case a.Dropped:
		return Admission{TakesOver: true}
	case other.Name != "" && !a.Orphaned:
		return Admission{Refusal: "it belongs to " + other.String() + ": give it another name in the values, or uninstall that release"}
	case !a.Orphaned && !IsAdoptable(a.Live):
		return Admission{Refusal: "something else made it: delete it, or give it Helm's label and annotations for this release"}
	case !a.Adopt:
		return Admission{Refusal: "it is no release's and no set's: turn adopt on to take it over"}
	default:
		return Admission{TakesOver: true, Inherited: true}
	}
}

// LetGoMember decides the fate of an object that leaves a release, by an upgrade or with the whole release.
func LetGoMember(d Departure, release object.Ref) Fate {
	annotations := d.Live.Marks()
	switch {
	case ReleaseOf(d.Live).ID() != release.ID():
		return Fate{Reason: "it no longer belongs to the release"}
	case IsStock(d.Live):
		return Fate{Reason: "it came with the cluster"}
	case annotations.On(marks.Inherited) && (d.KeepAdopted || d.MayRollBack || d.GoingBack):
		return Fate{Reason: "it was there before the release"}
	default:
		return Fate{Reason: cmp.Or(d.listedByAnother(), forbidsPruning(d), hasKeepPolicy(d), holdsData(d))}
	}
}

// Inherits reports whether a manifest can stand for an object that has left a chart.
func Inherits(live *kube.Live, m Manifest) bool {
	return !isDeclaredPatch(m) && !lacksRequiredField(live, m) && Facts{Live: live}.omittedPartOf(marks.HelmManager, m.Body()) == ""
}
