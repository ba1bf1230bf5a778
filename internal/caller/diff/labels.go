package diff

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"
)

// versionLabels are those that charts put on every object, and change with every version.
var versionLabels = []string{"helm.sh/chart", "chart", "app.kubernetes.io/version"}

// differOnlyInVersionLabels also reports whether a pod template's are among those that differ. A selector's count as any other field.
func differOnlyInVersionLabels(before, after string) (same, inTemplate bool) {
	var old, next map[string]any
	if (before == "") != (after == "") || yaml.Unmarshal([]byte(before), &old) != nil || yaml.Unmarshal([]byte(after), &next) != nil {
		return false, false
	}
	templateOf := func(body map[string]any) any { spec, _ := body["spec"].(map[string]any); return spec["template"] }
	inTemplate = !reflect.DeepEqual(templateOf(old), templateOf(next))
	blankVersionLabels(old)
	blankVersionLabels(next)
	return reflect.DeepEqual(old, next), inTemplate
}

// blankVersionLabels keeps their keys, so that one which comes or goes is still a change.
func blankVersionLabels(fields map[string]any) {
	metadata, _ := fields["metadata"].(map[string]any)
	labels, _ := metadata["labels"].(map[string]any)
	for key := range labels {
		if slices.Contains(versionLabels, key) {
			labels[key] = ""
		}
	}
	for value := range maps.Values(fields) {
		if below, isMapping := value.(map[string]any); isMapping {
			blankVersionLabels(below)
		}
	}
}

// withoutOwnVersionLabels drops those that both sides have. A pod template's stay, since they restart pods.
func withoutOwnVersionLabels(before, after string) (string, string) {
	for _, label := range versionLabels {
		line := regexp.MustCompile(`(?m)(^metadata:\n(?:  .*\n)*?  labels:\n(?:    .*\n)*?)    ` + regexp.QuoteMeta(label) + `: .*\n`)
		if line.MatchString(before) && line.MatchString(after) {
			before, after = line.ReplaceAllString(before, "$1"), line.ReplaceAllString(after, "$1")
		}
	}
	return before, after
}
