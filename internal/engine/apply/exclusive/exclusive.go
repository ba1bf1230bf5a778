// Package exclusive knows the fields of built-in kinds that exclude each other, such
// as a probe's handlers. An apply merges both into one object, which the server refuses.
package exclusive

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
)

var handlers = []string{"exec", "httpGet", "tcpSocket", "grpc", "sleep"}

// oneOf lists, by the name of their parent, the fields of which only one may be set.
var oneOf = map[string][]string{
	"livenessProbe": handlers, "readinessProbe": handlers, "startupProbe": handlers, "postStart": handlers, "preStop": handlers,
	"env":       {"value", "valueFrom"},
	"valueFrom": {"fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"},
	"spec":      {"minAvailable", "maxUnavailable"},
}

// byName are the lists whose items are told apart by name.
var byName = []string{"containers", "initContainers", "env", "volumes"}

// Displaced returns the fields of live that cannot stand beside those of body.
func Displaced(live, body map[string]any) []fieldpath.Path { return inMapping(nil, "", live, body) }

func inMapping(path fieldpath.Path, parent string, live, body map[string]any) (displaced []fieldpath.Path) {
	for _, name := range slices.Sorted(maps.Keys(live)) {
		here := slices.Concat(path, fieldset.Path(name))
		switch wanted := body[name].(type) {
		case nil:
			if excludes(parent, body, name) {
				displaced = append(displaced, here)
			}
		case map[string]any:
			fields, _ := live[name].(map[string]any)
			displaced = append(displaced, inMapping(here, name, fields, wanted)...)
		case []any:
			items, _ := live[name].([]any)
			displaced = append(displaced, inList(here, name, items, wanted)...)
		}
	}
	return displaced
}

// excludes reports whether a mapping of the manifest leaves no room for a field that it does not set.
func excludes(parent string, body map[string]any, name string) bool {
	switch parent {
	case "strategy", "updateStrategy":
		return name == "rollingUpdate" && body["type"] != nil && body["type"] != "RollingUpdate"
	case "volumes": // every field but the name is a source
		return len(body) > 1
	default:
		return slices.Contains(oneOf[parent], name) && slices.ContainsFunc(oneOf[parent], func(rival string) bool { return body[rival] != nil })
	}
}

func inList(path fieldpath.Path, list string, live, body []any) (displaced []fieldpath.Path) {
	for _, item := range live {
		fields, _ := item.(map[string]any)
		named := fieldset.Item(item, "name")
		wanted, found := fieldset.Get(body, fieldpath.Path{named}).(map[string]any)
		switch {
		case !found || fields["name"] == nil:
		case slices.Contains(byName, list):
			displaced = append(displaced, inMapping(append(path.Copy(), named), list, fields, wanted)...)
		case list == "ports": // a port's name must be unique, but its number is its key
			if port := fieldset.Item(item, portKey(fields), "protocol"); !fieldset.Has(body, fieldpath.Path{port}) {
				displaced = append(displaced, append(path.Copy(), port))
			}
		}
	}
	return displaced
}

func portKey(port map[string]any) string {
	if port["containerPort"] != nil {
		return "containerPort"
	}
	return "port"
}

// Remove makes body a strategic merge patch that also removes the displaced fields.
func Remove(body, live map[string]any, displaced []fieldpath.Path) {
	for _, path := range displaced {
		if path[len(path)-1].FieldName == nil {
			fieldset.Put(body, slices.Concat(path, fieldset.Path("$patch")), "delete", live)
		} else {
			fieldset.Put(body, path, nil, live)
		}
	}
}
