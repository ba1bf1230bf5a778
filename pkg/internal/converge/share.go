package converge

import (
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
)

// omittedPart tells a manifest that only adds to another set's object from one
// that can stand for it, as after a rename. It returns a part that the other
// set applied and this one has not named, now or in its last apply, or "".
func (a *attempt) omittedPart(live *kube.Live) string {
	defined, named, body := partsOf(live, manager), partsOf(live, guestManager(a.Set)), a.Body()
	for _, name := range slices.Sorted(maps.Keys(defined)) {
		if named[name] == nil && !sets(body.Object, pathOf(defined[name])) {
			return name
		}
	}
	return ""
}

// partsOf returns a manager's fields down to the likes of spec.ports and
// data.key, and those of its annotations that protect the object.
func partsOf(live *kube.Live, owner string) map[string][]string {
	parts := map[string][]string{}
	for _, entry := range live.ManagedFields {
		if entry.Manager != owner || entry.Subresource != "" {
			continue
		}
		fieldsOf(entry).Iterate(func(path fieldpath.Path) {
			names := fieldNames(path[:min(len(path), 2)])
			switch name := strings.Join(names, "."); {
			case name == "metadata.annotations" && len(path) == 3 && live.Marks().Protects(*path[2].FieldName):
				parts[name+"."+*path[2].FieldName] = fieldNames(path)
			case names[0] != "metadata" && name != "spec.replicas": // the scale is kept in any case
				parts[name] = names
			}
		})
	}
	return parts
}

// LeftByOtherSets reports whether an annotation is there only because other sets applied it.
func LeftByOtherSets(live *kube.Live, set, annotation string) (left bool) {
	for _, entry := range live.ManagedFields {
		if !fieldsOf(entry).Has(pathOf([]string{"metadata", "annotations", annotation})) {
			continue
		}
		otherHolder := entry.Manager == manager && live.Annotations[marks.Holder] != set
		otherGuest := strings.HasPrefix(entry.Manager, guestPrefix) && entry.Manager != guestManager(set)
		if left = otherHolder || otherGuest; !left {
			return false
		}
	}
	return left
}
