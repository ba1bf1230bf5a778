package marks

import (
	"strings"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// The ownership metadata of a release's objects.
const (
	// With these three Helm knows an object for a release's. The last is a label, whose value is Helm.
	ReleaseName      = "meta.helm.sh/release-name"
	ReleaseNamespace = "meta.helm.sh/release-namespace"
	ManagedBy        = "app.kubernetes.io/managed-by"

	// Hook lists the events on which an object is applied.
	Hook = "helm.sh/hook"

	// Inherited is "true" on an object that was there before its release.
	Inherited = "eksapply.io/inherited"
	// ChartOf is NAMESPACE/NAME of the release from whose crds/ a CRD is upgraded.
	ChartOf = "eksapply.io/chart-of"
)

// RevisionPrefix starts the name of each Secret in which Helm keeps a revision.
const RevisionPrefix = "sh.helm.release.v1."

// Owner is in whose name an object is applied. The zero one is the set itself.
type Owner struct {
	Release object.Ref
	Claim   Claim
}

// Claim is how much of an object its owner asks for.
type Claim int

const (
	// Whole objects follow their manifest, and go when it does.
	Whole Claim = iota
	// Shared objects, such as those of crds/, are left to whoever had them first, and never deleted.
	Shared
	// Passing objects are hooks, which take the place of whatever has their name.
	Passing
)

// IsSet reports that the set applies the object in its own name.
func (o Owner) IsSet() bool { return o.Release.Name == "" }

// Manager returns the field manager that has the owner's manifest.
func (o Owner) Manager() string {
	if o.IsSet() {
		return OwnerManager
	}
	return HelmManager
}

// Annotations returns those that give an object to a release.
func (o Owner) Annotations() Annotations {
	switch {
	case o.IsSet(), o.Claim == Passing:
		return Annotations{}
	case o.Claim == Shared:
		return Annotations{ChartOf: o.Release.Namespace + "/" + o.Release.Name}
	default:
		return Annotations{ReleaseName: o.Release.Name, ReleaseNamespace: o.Release.Namespace}
	}
}

// ReleaseRef returns the reference to a release.
func ReleaseRef(namespace, name string) object.Ref {
	return object.Ref{APIVersion: kinds.HelmReleaseVersion, Kind: kinds.HelmRelease.Kind, Namespace: namespace, Name: name}
}

// Owner returns the release that the annotations give their object to, if any.
func (a Annotations) Owner() Owner {
	if a[ReleaseName] != "" {
		return Owner{Release: ReleaseRef(a[ReleaseNamespace], a[ReleaseName])}
	}
	if namespace, name, isShared := strings.Cut(a[ChartOf], "/"); isShared && name != "" {
		return Owner{ReleaseRef(namespace, name), Shared}
	}
	return Owner{}
}

// GiveTo reports whether the annotations name this owner, of the set with this key.
func (a Annotations) GiveTo(owner Owner, key string) bool {
	if owner.IsSet() {
		return a.Ours() && a[Holder] == key
	}
	return a.Owner().Release.ID() == owner.Release.ID()
}

// AsPatch spells the annotations for a merge patch, in which an empty one is removed.
func (a Annotations) AsPatch() map[string]any {
	patch := map[string]any{}
	for key, value := range a {
		if patch[key] = value; value == "" {
			patch[key] = nil
		}
	}
	return patch
}
