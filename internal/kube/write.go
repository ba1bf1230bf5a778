package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

const applyPatch = "application/apply-patch+yaml"

// Writer writes under one field manager, with strict field validation.
type Writer struct {
	Client  *Client
	Manager string
	DryRun  bool
	// Urgent writes do not queue behind others, which a slow webhook may hold for half a minute.
	Urgent bool
	// Impatient writes do not wait for a webhook, quota or account that is not there yet.
	Impatient bool
	// Lenient writes get a warning, and no refusal, for a field that the kind lacks.
	Lenient bool
	// MetadataOnly writes are answered without the object's content.
	MetadataOnly bool
}

// Apply is a server-side apply that takes conflicting fields over.
func (w Writer) Apply(ctx context.Context, at Address, body *unstructured.Unstructured) (*Live, error) {
	return w.write(ctx, call{method: http.MethodPatch, to: at, contentType: applyPatch, query: url.Values{"force": {"true"}}}, body.Object)
}

// Create is an Apply that gets a conflict if the object exists. Unlike a POST
// it makes the manager an applier, and works with a right to that one name.
func (w Writer) Create(ctx context.Context, at Address, body *unstructured.Unstructured) (*Live, error) {
	// The server ignores the version of a missing object, and no stored one has etcd's first revision.
	body.SetResourceVersion("1")
	defer body.SetResourceVersion("")
	return w.Apply(ctx, at, body)
}

// Put overwrites an object.
func (w Writer) Put(ctx context.Context, at Address, body *unstructured.Unstructured) (*Live, error) {
	return w.write(ctx, call{method: http.MethodPut, to: at, contentType: "application/json", query: url.Values{}}, body.Object)
}

// Merge sends a JSON merge patch.
func (w Writer) Merge(ctx context.Context, at Address, patch map[string]any) (*Live, error) {
	return w.write(ctx, call{method: http.MethodPatch, to: at, contentType: "application/merge-patch+json", query: url.Values{}}, patch)
}

// MergeLists sends a strategic merge patch, which only built-in kinds take.
func (w Writer) MergeLists(ctx context.Context, at Address, patch *unstructured.Unstructured) (*Live, error) {
	return w.write(ctx, call{method: http.MethodPatch, to: at, contentType: "application/strategic-merge-patch+json", query: url.Values{}}, patch.Object)
}

// Patch sends a patch as it is.
func (w Writer) Patch(ctx context.Context, at Address, kind types.PatchType, patch json.RawMessage) (*Live, error) {
	return w.write(ctx, call{method: http.MethodPatch, to: at, contentType: string(kind), query: url.Values{}}, patch)
}

// CouldCreate returns why the server would refuse body once the live object was out of the way.
func (w Writer) CouldCreate(ctx context.Context, at Address, body *unstructured.Unstructured) error {
	w.DryRun = true
	collection := at
	collection.Name = ""
	_, err := w.write(ctx, call{method: http.MethodPost, to: collection, contentType: "application/json", query: url.Values{}}, body.Object)
	if IsConflict(err) { // the name is checked last
		return nil
	}
	return err
}

func (w Writer) write(ctx context.Context, request call, body any) (_ *Live, err error) {
	request.urgent, request.impatient = w.Urgent, w.Impatient
	request.query.Set("fieldManager", w.Manager)
	request.query.Set("fieldValidation", metav1.FieldValidationStrict)
	if w.Lenient {
		request.query.Set("fieldValidation", metav1.FieldValidationWarn)
	}
	if w.MetadataOnly {
		request.accept = asMetadata
	}
	if w.DryRun {
		request.query.Set("dryRun", metav1.DryRunAll)
	}
	if request.body, err = json.Marshal(body); err != nil {
		return nil, err
	}
	if request.contentType == applyPatch {
		// An apply refuses an unknown field in any case. Validation would only parse it a second time for repeated keys, which no map has.
		request.query.Set("fieldValidation", metav1.FieldValidationIgnore)
		request.body = escapedForYAML(request.body)
	}
	got, err := w.Client.do(ctx, request)
	if err != nil {
		return nil, err
	}
	live, err := newLive(request.to.Kind, got.body, !w.MetadataOnly)
	live.Warnings = got.warnings
	return live, err
}

// escapedForYAML is for the body of an apply, which the server reads as YAML. That refuses
// some characters which JSON leaves as they are, and turns U+0085 into a space.
func escapedForYAML(text []byte) (escaped []byte) {
	for {
		at := bytes.IndexFunc(text, func(r rune) bool { return r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff })
		if at < 0 {
			return append(escaped, text...)
		}
		r, size := utf8.DecodeRune(text[at:])
		escaped, text = fmt.Appendf(append(escaped, text[:at]...), `\u%04x`, r), text[at+size:]
	}
}

// Same demands that the object is still the one that was read.
func Same(live *Live) metav1.Preconditions { return metav1.Preconditions{UID: &live.UID} }

// Untouched demands that the object has not changed at all since it was read.
func Untouched(live *Live) metav1.Preconditions {
	return metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}
}

// Delete deletes an object, or gets a conflict if it is not the expected one.
// A missing object is success. The policy is always named: by default a Job orphans its pods.
func (c *Client) Delete(ctx context.Context, at Address, expected metav1.Preconditions, policy metav1.DeletionPropagation) error {
	body, err := json.Marshal(metav1.DeleteOptions{Preconditions: &expected, PropagationPolicy: &policy})
	if err != nil {
		return err
	}
	_, err = c.do(ctx, call{method: http.MethodDelete, to: at, contentType: "application/json", body: body})
	if IsNotFound(err) {
		return nil
	}
	return err
}
