package bundle

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// Normalize rewrites an identified manifest into the form that server-side
// apply treats as its author means it. It gives a pod nothing that the manifest
// lacks, so what passed a tenants' policy still does.
func Normalize(body *unstructured.Unstructured) error { return new(repairs).normalize(body) }

// repairs is what normalizing took out of a manifest, and is still of interest.
type repairs struct {
	// lenient takes the likeliest reading of what an author would be asked to correct.
	lenient bool

	nulls    [][]string
	warnings []FieldError
	// lostPorts maps the second name of a container's port to its number.
	lostPorts map[string]any
	// valuesTexts are a release's values files, after their replacements.
	valuesTexts []string
}

func (m *repairs) warn(field, format string, args ...any) {
	const mostPerObject = 10
	if len(m.warnings) < mostPerObject {
		m.warnings = append(m.warnings, FieldError{Field: field, Cause: fmt.Sprintf(format, args...)})
	}
}

func (m *repairs) normalize(body *unstructured.Unstructured) (err error) {
	kind, exported := body.GroupVersionKind().GroupKind(), isExported(body)
	// What belongs to a controller goes first, so that a null in its place removes nothing.
	dropLeftovers(body.Object, kind, exported)
	dropPlaceholderCAs(body.Object, kind, exported)
	switch {
	case kind == kinds.ClusterRole && body.Object["aggregationRule"] != nil:
		delete(body.Object, "rules") // applying `rules: []` would wipe what the aggregation controller wrote
	case kind == kinds.Secret:
		dropOverriddenNulls(body.Object)
	}
	if m.nulls, err = findNulls(body.Object, kind); err != nil {
		return err
	}
	dropNulls(body.Object, kind)
	if err := cmp.Or(m.repairLists(body.Object, kind), normalizeMetadata(mappingAt(body.Object, "metadata"))); err != nil {
		return err
	}
	switch kind {
	case kinds.Secret:
		return normalizeSecret(body)
	case kinds.ConfigMap:
		return checkConfigMap(body)
	}
	if path := workload.PodSpecPath(kind); path != nil && kinds.BuiltIn(kind) {
		// The server copies serviceAccountName to this old alias and back, so
		// dropping the name has no effect unless we own both.
		value, _, _ := unstructured.NestedFieldNoCopy(body.Object, path...)
		if spec, ok := value.(map[string]any); ok && spec["serviceAccountName"] != nil {
			spec["serviceAccount"] = spec["serviceAccountName"]
		}
	}
	return nil
}

func normalizeMetadata(metadata map[string]any) error {
	for _, field := range []string{"labels", "annotations"} {
		values, err := textMap(metadata, field, "metadata.")
		if err != nil {
			return err
		}
		setTextMap(metadata, field, values)
	}
	return nil
}

// textMap reads a mapping of text, in which a key without a value is "".
func textMap(parent map[string]any, field, pathPrefix string) (map[string]string, error) {
	values, isMapping := parent[field].(map[string]any)
	if !isMapping && parent[field] != nil {
		return nil, badField(pathPrefix+field, "must be a mapping of keys to text")
	}
	texts := make(map[string]string, len(values))
	for key, value := range values {
		text, isText := value.(string)
		if !isText && value != nil {
			return nil, badField(pathPrefix+field+"."+key, "must be text: put quotes around it")
		}
		texts[key] = text
	}
	return texts, nil
}

// setTextMap leaves an empty mapping out: each apply of `labels: {}` would count as a change.
func setTextMap(parent map[string]any, field string, texts map[string]string) {
	delete(parent, field)
	if len(texts) > 0 {
		_ = unstructured.SetNestedStringMap(parent, texts, field) // fails only below the top level
	}
}
