package policy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/marks"
)

// checkMetadata refuses the labels and annotations that steer eksapply. It looks at every depth,
// because controllers copy them from templates to the pods, Jobs and claims that they create.
func checkMetadata(manifest map[string]any) []string {
	var violations []string
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(manifest, "metadata", field); err != nil {
			violations = append(violations, "metadata."+field+" must be a mapping of strings")
		}
	}
	walk(nil, manifest, func(path fieldPath, mapping map[string]any) bool {
		// By suffix, since custom kinds have podLabels, commonAnnotations and the like.
		field := strings.ToLower(path.fromEnd(0))
		if !strings.HasSuffix(field, "labels") && !strings.HasSuffix(field, "annotations") || field == "matchlabels" {
			return true
		}
		for key := range mapping {
			if marks.Reserved(key) {
				violations = append(violations, fmt.Sprintf("%s: %q is reserved for eksapply", path, key))
			}
		}
		return true
	})
	slices.Sort(violations)
	return violations
}
