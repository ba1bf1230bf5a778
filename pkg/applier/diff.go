package applier

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/pkg/internal/converge"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// Change is what an apply would do to one object of the plan.
type Change struct {
	object.Entry
	// Before and After are the object as YAML, with secret values masked. Before is "" for a new object.
	Before, After string
}

// Diff is a dry run of one phase that also shows each object that would
// change. What would be deleted is in the report, which is never nil.
func (c *Cluster) Diff(ctx context.Context, plan *Plan, phase object.Phase) ([]Change, *object.Report, error) {
	p, err := c.runPass(ctx, plan, ApplyOptions{Phase: phase, DryRun: true})
	var changes []Change
	for _, s := range p.steps {
		if !s.Outcome.IsChange() {
			continue
		}
		var before map[string]any
		if s.target.Live != nil {
			before = converge.Content(s.target.Live)
		}
		after := s.target.Body().Object
		if s.preview != nil {
			after = converge.Content(s.preview)
		}
		unstructured.RemoveNestedField(before, "metadata", "annotations", marks.Holder)
		unstructured.RemoveNestedField(after, "metadata", "annotations", marks.Holder)
		// The live object keeps a value whose token has left the manifest.
		liveText, _ := json.Marshal(before) // it came from JSON
		replaced := s.target.HoldsSecretValue || s.target.Recorded.Secret || p.plan.Reveals(string(liveText))
		if replaced || s.target.Sensitive() {
			maskSecrets(before, after, !replaced)
		}
		changes = append(changes, Change{Entry: s.Entry, Before: asYAML(before), After: asYAML(after)})
	}
	return changes, p.report, err
}

func asYAML(body map[string]any) string {
	if body == nil {
		return ""
	}
	text, _ := yaml.Marshal(body) // it came from JSON
	return string(text)
}

// maskSecrets hides a Secret's data or, where a secret replacement could be anywhere, all text but the object's name.
func maskSecrets(before, after map[string]any, onlyData bool) {
	paths := [][]string{{"data"}, {"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"}}
	if !onlyData {
		paths = [][]string{{"metadata", "labels"}, {"metadata", "annotations"}}
		for field := range mergedKeys(before, after) {
			if field != "apiVersion" && field != "kind" && field != "metadata" {
				paths = append(paths, []string{field})
			}
		}
	}
	for _, path := range paths {
		old, hadOld, _ := unstructured.NestedFieldNoCopy(before, path...)
		updated, hasUpdated, _ := unstructured.NestedFieldNoCopy(after, path...)
		if hadOld {
			_ = unstructured.SetNestedField(before, masked(old, updated, "*** (before)"), path...) // the path exists
		}
		if hasUpdated {
			_ = unstructured.SetNestedField(after, masked(updated, old, "*** (after)"), path...)
		}
	}
}

func mergedKeys(a, b map[string]any) map[string]any {
	keys := map[string]any{}
	maps.Copy(keys, a)
	maps.Copy(keys, b)
	return keys
}

// masked returns value without its text, and with ifChanged where its counterpart has other text.
func masked(value, counterpart any, ifChanged string) any {
	switch value := value.(type) {
	case map[string]any:
		others, _ := counterpart.(map[string]any)
		fields := map[string]any{}
		for key := range value {
			fields[key] = masked(value[key], others[key], ifChanged)
		}
		return fields
	case []any:
		others, _ := counterpart.([]any)
		others = append(slices.Clone(others), make([]any, len(value))...)
		items := make([]any, len(value))
		for i := range value {
			items[i] = masked(value[i], others[i], ifChanged)
		}
		return items
	case string:
		if counterpart == nil || counterpart == value {
			return "***"
		}
		return ifChanged
	default:
		return value
	}
}
