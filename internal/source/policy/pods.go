package policy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eksapply/eksapply/internal/kube/workload"
)

// podSpec is a pod spec inside a manifest.
type podSpec struct {
	path   string
	fields map[string]any
	// certain is false for a part of a custom kind that only resembles a pod spec. It is checked
	// like one, but gets no defaults and may have fields of its own.
	certain bool
}

// Prepare merges PodDefaults under the manifest's pod specs and then defaults
// automountServiceAccountToken to false, in place. Mappings merge key by key; any other value
// of the manifest's, a list included, wins whole. Check repeats any error among its violations.
func (p Policy) Prepare(obj *unstructured.Unstructured) error {
	found, err := findPodSpecs(obj)
	if err != nil {
		return err
	}
	for _, pod := range found {
		if pod.certain {
			mergeUnder(pod.fields, p.PodDefaults)
			mergeUnder(pod.fields, map[string]any{"automountServiceAccountToken": false})
		}
	}
	return nil
}

func mergeUnder(fields, defaults map[string]any) {
	for key, fallback := range defaults {
		switch own := fields[key].(type) {
		case nil: // To the API server, null is the same as absent.
			fields[key] = runtime.DeepCopyJSONValue(fallback)
		case map[string]any:
			if fallback, ok := fallback.(map[string]any); ok {
				mergeUnder(own, fallback)
			}
		}
	}
}

func findPodSpecs(obj *unstructured.Unstructured) ([]podSpec, error) {
	if path := workload.PodSpecPath(obj.GroupVersionKind().GroupKind()); path != nil {
		return podSpecAt(path, obj.Object)
	}
	return searchPodSpecs(obj.Object), nil
}

func podSpecAt(path fieldPath, fields map[string]any) ([]podSpec, error) {
	for i, name := range path {
		for key := range fields {
			if key != name && strings.EqualFold(key, name) {
				return nil, fmt.Errorf("%s must be spelt %s", append(path[:i:i], key), name)
			}
		}
		switch child := fields[name].(type) {
		case nil:
			return nil, nil
		case map[string]any:
			fields = child
		default:
			return nil, fmt.Errorf("%s must be a mapping", path[:i+1])
		}
	}
	return []podSpec{{path.String(), fields, true}}, nil
}

// searchPodSpecs finds the pods of a kind that has no known place for them: whatever lists
// containers or is the spec of a template, and for certain what does both.
func searchPodSpecs(manifest map[string]any) []podSpec {
	var found []podSpec
	walk(nil, manifest, func(path fieldPath, mapping map[string]any) bool {
		if len(path) == 1 && (path[0] == "metadata" || path[0] == "status") {
			return false
		}
		inTemplate := path.fromEnd(0) == "spec" && strings.HasSuffix(strings.ToLower(path.fromEnd(1)), "template")
		hasContainers := listsContainers(mapping)
		certain := inTemplate && hasContainers
		if inTemplate || hasContainers {
			found = append(found, podSpec{path.String(), mapping, certain})
		}
		return !certain
	})
	slices.SortFunc(found, func(a, b podSpec) int { return strings.Compare(a.path, b.path) })
	return found
}

func listsContainers(mapping map[string]any) bool {
	for key, value := range mapping {
		if _, isList := value.([]any); !isList {
			continue
		}
		switch strings.ToLower(key) {
		case "containers", "initcontainers", "ephemeralcontainers":
			return true
		}
	}
	return false
}
