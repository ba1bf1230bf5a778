package bundle

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/document"
)

// unfilled is what is stored of an object that holds secret values: it has their stand-ins.
// The values could not be taken out afterwards, since normalizing encodes some and others may equal plain text.
type unfilled struct {
	annotations marks.Annotations
	// manifest is as it was written. A release has none.
	manifest []byte

	username, password string
	values             []byte
}

// readUnfilled decodes a document again, which has passed once. valuesTexts are a release's values files.
func readUnfilled(o *Object, doc document.Document, valuesTexts []string) (*unfilled, error) {
	fields, err := new(document.Decoder).Decode(doc)
	if err != nil {
		return nil, err
	}
	if o.Release == nil {
		body := &unstructured.Unstructured{Object: fields}
		body.SetName(o.Name) // it may be a generated one
		manifest, err := encode(fields)
		return &unfilled{manifest: manifest}, err
	}
	spec, merged := mappingAt(fields, "spec"), map[string]any{}
	for _, text := range valuesTexts {
		for values, err := range new(document.Decoder).Values(text) {
			if err != nil {
				return nil, err
			}
			overlay(merged, values)
		}
	}
	overlay(merged, mappingAt(spec, "values"))
	u := &unfilled{username: textOf(spec["credentials"], "username"), password: textOf(spec["credentials"], "password")}
	if u.annotations, err = textMap(mappingAt(fields, "metadata"), "annotations", "metadata."); err != nil {
		return nil, err
	}
	u.values, err = encode(merged)
	return u, err
}
