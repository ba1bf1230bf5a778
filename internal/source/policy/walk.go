package policy

import (
	"strconv"
	"strings"
)

// fieldPath leads from the top of a manifest to a value. A list's index is a step like "[2]".
type fieldPath []string

func (p fieldPath) String() string {
	return strings.ReplaceAll(strings.Join(p, "."), ".[", "[")
}

// fromEnd returns the last step for 0, the one before it for 1, and "" past the start.
func (p fieldPath) fromEnd(n int) string {
	if n >= len(p) {
		return ""
	}
	return p[len(p)-1-n]
}

// walk visits every mapping at or below a node, in no fixed order, and goes into those for
// which visit returns true. The path is valid only during the call.
func walk(path fieldPath, node any, visit func(fieldPath, map[string]any) bool) {
	switch node := node.(type) {
	case map[string]any:
		if visit(path, node) {
			for key, child := range node {
				walk(append(path, key), child, visit)
			}
		}
	case []any:
		for i, item := range node {
			walk(append(path, "["+strconv.Itoa(i)+"]"), item, visit)
		}
	}
}
