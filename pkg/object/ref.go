// Package object is the vocabulary that the rest of eksapply shares: how an
// object is named, what a run reports about it, and the classes of error.
package object

import "k8s.io/apimachinery/pkg/runtime/schema"

// Ref names a Kubernetes object. Namespace is empty for a cluster-scoped one.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// ID is an object's identity. Every served version of a kind reaches the same
// object, so the version is no part of it.
type ID struct {
	Group, Kind, Namespace, Name string
}

// ID returns the identity of the object that r names.
func (r Ref) ID() ID {
	return ID{Group: r.GroupKind().Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// GroupVersionKind returns the kind at the version that r names.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// GroupKind returns the kind without its version.
func (r Ref) GroupKind() schema.GroupKind {
	return r.GroupVersionKind().GroupKind()
}

// String returns the form that messages use, such as "Deployment shop/web".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Phase is the pass that applies a file.
type Phase string

// A file whose name starts with "post-helm-" belongs to PostHelm, and any
// other to Base.
const (
	Base     Phase = "base"
	PostHelm Phase = "post-helm"
)
