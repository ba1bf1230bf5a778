package kube

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/pkg/internal/marks"
)

// Live is an object as the server last showed it. Most decisions need only
// its metadata, so the rest is decoded when asked for.
type Live struct {
	metav1.ObjectMeta
	// HasBody is false when only the metadata was read.
	HasBody bool
	// Warnings are those that came with a write.
	Warnings []string

	kind    schema.GroupVersionKind
	raw     []byte
	once    sync.Once
	decoded *unstructured.Unstructured
}

func newLive(kind schema.GroupVersionKind, raw []byte, whole bool) (*Live, error) {
	live := &Live{HasBody: whole, kind: kind, raw: raw}
	return live, decode(raw, &struct {
		Metadata *metav1.ObjectMeta `json:"metadata"`
	}{&live.ObjectMeta})
}

// LiveOf returns an object as if the server had shown it.
func LiveOf(obj *unstructured.Unstructured) (*Live, error) {
	raw, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return newLive(obj.GroupVersionKind(), raw, true)
}

// GroupKind returns the object's kind.
func (l *Live) GroupKind() schema.GroupKind { return l.kind.GroupKind() }

// Object returns all that was read, except managedFields. Callers share it.
func (l *Live) Object() *unstructured.Unstructured {
	l.once.Do(func() {
		l.decoded = &unstructured.Unstructured{}
		_ = utiljson.Unmarshal(l.raw, &l.decoded.Object) // newLive has parsed it
		l.decoded.SetGroupVersionKind(l.kind)            // the items of a list carry none
		l.decoded.SetManagedFields(nil)
	})
	return l.decoded
}

// Text returns a string field, or "".
func (l *Live) Text(path ...string) string {
	text, _, _ := unstructured.NestedString(l.Object().Object, path...)
	return text
}

// Marks returns the object's annotations.
func (l *Live) Marks() marks.Annotations { return l.Annotations }

// Terminating reports whether the object is deleted and waits for its finalizers.
func (l *Live) Terminating() bool { return l.DeletionTimestamp != nil }
