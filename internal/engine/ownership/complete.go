package ownership

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// This file tells a manifest that can stand for an object from one that only patches it.

// omittedPart returns a part that the object's owner applied and that the set
// names neither in body nor in its last apply, or "" if the manifest is complete.
func (f Facts) omittedPart(body map[string]any) string {
	return f.omittedPartOf(marks.OwnerManager, body)
}

func (f Facts) omittedPartOf(owner string, body map[string]any) string {
	owners := fieldset.Parse(f.Live.ManagedFields)
	defined := owners.Named(owner)
	parts := partsOf(f.Live, defined)
	if !slices.ContainsFunc(parts, isContent) {
		parts = ownMetadata(defined) // all that a Namespace or ServiceAccount has
	}
	for _, part := range parts {
		named := slices.ContainsFunc(owners.Of(part), func(m fieldset.Manager) bool { return slices.Contains(f.guestManagers(), m.Name) })
		if !named && !fieldset.Has(body, part) {
			return strings.TrimPrefix(part.String(), ".")
		}
	}
	return ""
}

// partsOf returns fields down to the likes of spec.ports and data.key, a pod's
// down to tolerations and each container, and the annotations that protect the object.
// A renamed resource may well drop a variable, but a manifest without the sidecar is a patch.
func partsOf(live *kube.Live, fields *fieldpath.Set) (parts []fieldpath.Path) {
	pod := fieldset.Path(workload.PodSpecPath(live.GroupKind())...)
	for path := range fields.All() {
		names, depth := fieldset.Names(path), 2
		switch inPod := len(pod) > 0 && len(path) > len(pod) && fieldset.Under(path, pod); {
		case names[0] == "metadata" && len(names) == 3 && names[1] == "annotations" && live.Marks().Protects(names[2]):
			depth = 3
		case names[0] == "metadata", fieldset.Under(path, fieldset.Path("spec", "replicas")): // the scale is kept in any case
			continue
		case inPod && strings.HasSuffix(strings.ToLower(names[len(pod)]), "containers"):
			depth = len(pod) + 2
		case inPod:
			depth = len(pod) + 1
		case len(path) > 1 && path[1].FieldName == nil:
			depth = 1
		}
		if part := path[:min(len(path), depth)]; len(parts) == 0 || !parts[len(parts)-1].Equals(part) {
			parts = append(parts, part.Copy())
		}
	}
	return parts
}

func isContent(part fieldpath.Path) bool { return fieldset.Names(part)[0] != "metadata" }

// ownMetadata returns the labels and annotations that a manifest gave.
func ownMetadata(fields *fieldpath.Set) (parts []fieldpath.Path) {
	for path := range fields.All() {
		names := fieldset.Names(path)
		if len(names) == 3 && !slices.Contains([]string{marks.Origin, marks.Holder, marks.HandedOn, marks.HoldsSecret, marks.ReleaseName, marks.ReleaseNamespace, marks.ManagedBy}, names[2]) {
			parts = append(parts, path.Copy())
		}
	}
	return parts
}

// isPatch reports a manifest that plainly cannot stand for the object, whoever made that.
func isPatch(live *kube.Live, m Manifest) bool {
	if isDeclaredPatch(m) || lacksRequiredField(live, m) {
		return true
	}
	for field := range m.Body() {
		if field != "apiVersion" && field != "kind" && field != "metadata" {
			return false
		}
	}
	applied := fieldset.Parse(live.ManagedFields).Named(slices.Concat(EarlierTools, []string{marks.OwnerManager})...)
	return len(m.Annotations.GeneratedKeys()) == 0 && slices.ContainsFunc(partsOf(live, applied), isContent)
}

func isDeclaredPatch(m Manifest) bool {
	return m.Annotations.On(marks.Restore) || m.Annotations.On(marks.MustExist)
}

// requiredFields are those without which the server would not create the kind.
var requiredFields = map[schema.GroupKind][]string{
	kinds.Deployment: {"spec", "selector"}, kinds.StatefulSet: {"spec", "selector"}, kinds.DaemonSet: {"spec", "selector"},
	kinds.RoleBinding: {"roleRef"}, kinds.ClusterRoleBinding: {"roleRef"},
	kinds.Claim: {"spec", "accessModes"}, kinds.Volume: {"spec", "accessModes"},
	kinds.StorageClass: {"provisioner"}, kinds.CRD: {"spec", "versions"},
}

func lacksRequiredField(live *kube.Live, m Manifest) bool {
	required, pod := requiredFields[live.GroupKind()], workload.PodSpecPath(live.GroupKind())
	if required == nil && pod == nil {
		return false
	}
	body := m.Body()
	if required != nil && !fieldset.Has(body, fieldset.Path(required...)) {
		return true
	}
	containers, _ := fieldset.Get(body, fieldset.Path(append(pod, "containers")...)).([]any)
	hasNoImage := func(container any) bool { return !fieldset.Has(container, fieldset.Path("image")) }
	return pod != nil && (len(containers) == 0 || slices.ContainsFunc(containers, hasNoImage))
}
