package bundle

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/internal/workload"
)

// What `kubectl get -o yaml` shows, and no manifest should claim.
var (
	serverMetadata = []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	}
	serverAnnotations = []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
		"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller",
		marks.Origin, marks.Holder, marks.HandedOn,
	}
)

// Normalize rewrites an identified manifest into the form that server-side
// apply treats as its author means it.
func Normalize(body *unstructured.Unstructured) error {
	delete(body.Object, "status")
	if err := normalizeMetadata(body.Object["metadata"].(map[string]any)); err != nil {
		return err
	}
	kind := body.GroupVersionKind().GroupKind()
	switch kind {
	case kinds.Secret:
		return normalizeSecret(body)
	case kinds.ConfigMap:
		return checkConfigMap(body)
	case kinds.ClusterRole:
		// Applying `rules: []` would wipe what the aggregation controller wrote.
		if body.Object["aggregationRule"] != nil {
			delete(body.Object, "rules")
		}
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
	for _, field := range serverMetadata {
		delete(metadata, field)
	}
	if annotations, ok := metadata["annotations"].(map[string]any); ok {
		for _, key := range serverAnnotations {
			delete(annotations, key)
		}
	}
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
