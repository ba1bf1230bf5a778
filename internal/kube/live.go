package kube

import (
	"bytes"
	"slices"
	"sync"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/memory"
)

// Live is an object as the server last showed it. Most decisions need only
// its metadata, so the rest is decoded when asked for.
type Live struct {
	metav1.ObjectMeta
	// HasBody is false when only the metadata was read.
	HasBody bool
	// Warnings are those that came with a write.
	Warnings []string

	kind schema.GroupVersionKind
	raw  []byte
	// packed stands for raw in an object that is one of many.
	packed memory.Packed

	mutex sync.Mutex
	// Once decoded, an object is kept or, if it is packed, left to the collector.
	kept    *unstructured.Unstructured
	decoded weak.Pointer[unstructured.Unstructured]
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
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.kept != nil {
		return l.kept
	}
	if l.packed == nil {
		l.kept = l.decode(l.raw)
		return l.kept
	}
	decoded := l.decoded.Value()
	if decoded == nil {
		decoded = l.decode(l.packed.Unpack())
		l.decoded = weak.Make(decoded)
	}
	return decoded
}

// Part decodes only the fields that a struct has, which is much quicker than Object.
func (l *Live) Part(into any) {
	raw := l.raw
	if l.packed != nil {
		raw = l.packed.Unpack()
	}
	_ = decode(raw, into) // newLive has parsed it
}

func (l *Live) decode(raw []byte) *unstructured.Unstructured {
	decoded := &unstructured.Unstructured{}
	_ = utiljson.Unmarshal(raw, &decoded.Object) // newLive has parsed it
	decoded.SetGroupVersionKind(l.kind)          // the items of a list carry none
	decoded.SetManagedFields(nil)
	return decoded
}

// pack compresses an object that nobody has seen yet. It then answers as before, but more slowly.
func (l *Live) pack() {
	for _, entry := range l.ManagedFields {
		if entry.FieldsV1 == nil {
			continue
		}
		// Object drops these, so they need not be packed twice. A second match may be the object's own data.
		const key = `"fieldsV1":`
		if fields := append([]byte(key), entry.FieldsV1.GetRawBytes()...); bytes.Count(l.raw, fields) == 1 {
			l.raw = bytes.Replace(l.raw, fields, []byte(key+"{}"), 1)
		}
	}
	l.packed, l.raw = memory.Pack(l.raw), nil
	fieldset.Pack(l.ManagedFields)
}

// Version returns only what tells this version of the object from others, or nil for nil.
func (l *Live) Version() *Live {
	if l == nil {
		return nil
	}
	return &Live{ObjectMeta: metav1.ObjectMeta{UID: l.UID, ResourceVersion: l.ResourceVersion}, kind: l.kind}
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

// HasHandEdits reports a field manager that people edit with.
func (l *Live) HasHandEdits() bool {
	return slices.ContainsFunc(l.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return marks.IsHandTool(entry.Manager) })
}
