package bundle

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/document"
)

// keepsNulls are the fields below which a null is left for the server, which reads it as "".
var keepsNulls = map[string]bool{
	// `key:` is what an empty replacement leaves, and a pod may need the key.
	"labels": true, "annotations": true, "data": true, "stringData": true, "binaryData": true,
	// A selector that lost a key would select more.
	"matchLabels": true,
	// These cannot change once they are applied.
	"parameters": true, "volumeAttributes": true,
	// An item needs its name, even an empty one.
	"imagePullSecrets": true,
	// In a CRD's defaults and enums, null is a value.
	"openAPIV3Schema": true,
}

// Charts write these without a value for "none", which asks to remove nobody's keys.
var noneWhenNull = []string{"labels", "annotations", "data", "stringData", "binaryData"}

// dropNulls removes the fields without a value. Server-side apply would claim
// each, and so reset what others set, or store a limit of 0.
func dropNulls(fields map[string]any, kind schema.GroupKind) {
	switch {
	case !kinds.BuiltIn(kind): // only its schema knows where a null is a value
		dropNullsBelow(fields["metadata"], false)
	case kind == kinds.Pod:
		if spec := mappingAt(fields, "spec"); spec["nodeName"] == nil {
			delete(spec, "nodeName") // the next apply would undo the scheduler's choice
		}
		for _, pattern := range podPartsWithoutNulls {
			eachMapping(fields, "", pattern, func(part map[string]any, _ string) { dropNullsBelow(part, false) })
		}
	case kind == kinds.Job:
		keepRoomForJobLabels(mappingAt(fields, "spec", "template"))
		dropNullsBelow(fields, false)
	default:
		dropNullsBelow(fields, kind == kinds.Service || kind == schema.GroupKind{Kind: "ReplicationController"})
	}
}

// A Pod loses only the nulls that would be stored as values. Admission fills in
// the others for good, so to let go of one that was applied before is refused.
var podPartsWithoutNulls = []string{"metadata.", "spec.nodeSelector.", "spec.containers[].resources.", "spec.initContainers[].resources."}

// keepRoomForJobLabels makes empty mappings of nulls. The server puts its labels
// there, and to let go of a null that was applied before would remove them.
func keepRoomForJobLabels(template map[string]any) {
	for _, name := range []string{"metadata", "labels"} {
		if value, given := template[name]; given && value == nil {
			template[name] = map[string]any{}
		}
		template = mappingAt(template, name)
	}
}

func dropNullsBelow(node any, selectorIsLabels bool) {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			if value == nil {
				delete(node, key)
			} else if !keepsNulls[key] && (key != "selector" || !selectorIsLabels) {
				dropNullsBelow(value, selectorIsLabels)
			}
		}
	case []any:
		for _, item := range node {
			dropNullsBelow(item, selectorIsLabels)
		}
	}
}

// findNulls returns the paths of the nulls that ask to remove a field, in order.
func findNulls(fields map[string]any, kind schema.GroupKind) ([][]string, error) {
	finder := nullFinder{path: make([]string, 0, 8)}
	finder.search(fields)
	if finder.bytes > document.MaxBytes {
		return nil, errors.New("too many fields have no value: remove them")
	}
	podSpec := workload.PodSpecPath(kind)
	for _, path := range finder.found {
		switch parent, name := path[:len(path)-1], path[len(path)-1]; {
		case kind == kinds.Secret && path[0] == "stringData":
			path[0] = "data"
		case name == "serviceAccountName" && podSpec != nil && slices.Equal(parent, podSpec) && mappingAt(fields, parent...)["serviceAccount"] == nil:
			finder.found = append(finder.found, append(slices.Clone(parent), "serviceAccount")) // the server would copy it back
		}
	}
	slices.SortFunc(finder.found, slices.Compare)
	return slices.CompactFunc(finder.found, slices.Equal), nil
}

type nullFinder struct {
	path  []string
	found [][]string
	bytes int
}

func (f *nullFinder) search(fields map[string]any) {
	for key, value := range fields {
		f.path = append(f.path, key)
		if child, isMapping := value.(map[string]any); isMapping {
			f.search(child)
		} else if value == nil && f.bytes <= document.MaxBytes && asksToRemove(f.path) {
			f.found = append(f.found, slices.Clone(f.path))
			f.bytes += pathBytes(f.path)
		}
		f.path = f.path[:len(f.path)-1]
	}
}

// pathBytes is the memory that a path takes, which can be a hundred times that of its text.
func pathBytes(path []string) int { return 24 + 16*len(path) }

func asksToRemove(path []string) bool {
	name, parent := path[len(path)-1], ""
	if len(path) > 1 {
		parent = path[len(path)-2]
	}
	switch {
	case parent == "labels" || parent == "annotations" || len(path) == 2 && slices.Contains(noneWhenNull, parent):
		return true // the key is the user's own, however it is spelt
	case parent == "metadata" && (name == "creationTimestamp" || name == "namespace" || name == "generateName"):
		return false
	default:
		return name != "replicas" && !slices.Contains(noneWhenNull, name)
	}
}

// filledForGood are the fields that a server fills in on creation, and that cannot change afterwards.
var filledForGood = map[schema.GroupKind][]string{
	kinds.Claim: {"spec.storageClassName"},
	kinds.Job:   {"spec.selector", "spec.completions"},
}

// LeavesToServer reports a field that the manifest has without a value, and
// whose live value must stay. Releases that applied the null own the field, so
// an apply without it is refused unless it is handed to another manager first.
func (o *Object) LeavesToServer(path []string) bool {
	return slices.ContainsFunc(o.Nulls, func(null []string) bool { return slices.Equal(null, path) }) &&
		slices.Contains(filledForGood[o.GroupKind()], strings.Join(path, "."))
}
