package run

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/pkg/object"
)

// Preview is what a dry run found for an object that would change.
type Preview struct {
	object.Entry
	Before, After string
}

// Diff returns the objects that a dry run would change, as YAML with secret values masked. It needs Request.Previews.
func (r *Run) Diff() (previews []Preview) {
	for _, listed := range r.listed {
		for _, s := range r.withObjects(listed) {
			if s.Outcome.IsChange() {
				previews = append(previews, r.previewOf(s))
			}
		}
	}
	return previews
}

// previewOf shows a release by its chart's version. Values are never shown.
func (r *Run) previewOf(s *step) Preview {
	if want := r.renderingOf(s.ID()); s.manifest.Release != nil {
		describe := func(chart rendering.ChartName) string {
			if chart.Version == "" {
				return ""
			}
			return "version: " + chart.Version + "\n"
		}
		if want == nil {
			return Preview{Entry: s.Entry}
		}
		return Preview{Entry: s.Entry, Before: describe(want.From), After: describe(want.To)}
	}
	var before map[string]any
	if s.target.Live != nil {
		before = apply.Content(s.target.Live)
	}
	after := s.target.Body().Object
	if s.tried.After != nil {
		after = apply.Content(s.tried.After)
	} else if before != nil {
		before = appliedPart(s)
	}
	for _, body := range []map[string]any{before, after} {
		hideMarks(body, s.tried.After == nil)
	}
	// The live object keeps a value whose token has left the manifest.
	liveText, _ := json.Marshal(before) // it came from JSON
	replaced := s.target.HoldsSecretValue || s.target.Recorded.Secret || r.desired.Reveals(string(liveText))
	if replaced || s.target.Sensitive() {
		maskSecrets(before, after, !replaced)
	}
	return Preview{Entry: s.Entry, Before: asYAML(before), After: asYAML(after)}
}

// appliedPart returns the live object without its defaults and others' fields. That is
// all that a manifest can be held against, where the server has not shown its result.
func appliedPart(s *step) map[string]any {
	live := apply.Content(s.target.Live)
	applied := fieldset.Parse(s.target.Live.ManagedFields).Named(s.ownership.Manager)
	if applied.Empty() {
		return live
	}
	return fieldset.Extract(live, applied)
}

// hideMarks removes what is no change of the user's. The origin shows an adoption, but only in the server's own result.
func hideMarks(body map[string]any, originToo bool) {
	annotations, _ := fieldset.Get(body, fieldset.Path("metadata", "annotations")).(map[string]any)
	maps.DeleteFunc(annotations, func(key string, _ any) bool {
		return key == marks.Holder || key == marks.HandedOn || originToo && key == marks.Origin
	})
	if annotations != nil && len(annotations) == 0 {
		fieldset.Remove(body, fieldset.Path("metadata", "annotations"))
	}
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
	paths := [][]string{{"data"}, {"stringData"}, {"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"}}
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
			shown := key
			if strings.ContainsAny(key, ":= ") { // `{password:VALUE}` is a key without a value
				shown = "***"
			}
			fields[shown] = masked(value[key], others[key], ifChanged)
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
