// Package rollback adapts an earlier manifest to the changes since that cannot be taken back, or not without losing data.
package rollback

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/crd"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
)

// A rule changes only the spec of a manifest, and says what it has kept, or returns "".
type rule func(manifest, live map[string]any) (kept string)

var rules = map[schema.GroupKind]rule{kinds.Claim: keepSize, kinds.Volume: keepFiles, kinds.StatefulSet: keepClaims, kinds.CRD: keepDefinition}

// Concerns reports whether Adapt may change a manifest of this kind.
func Concerns(kind schema.GroupKind) bool { return rules[kind] != nil }

// Adapt returns the manifest to go back to, with a warning if that is not the given one. live must have its body.
func Adapt(o *bundle.Object, live *kube.Live) (_ *bundle.Object, warning string) {
	if !Concerns(o.GroupKind()) || live == nil {
		return o, ""
	}
	body, adapted := o.Body(), *o
	kept := rules[o.GroupKind()](body.Object, live.Object().Object)
	if kept == "" {
		return o, ""
	}
	adapted.JSON, _ = body.MarshalJSON() // it came from JSON
	return &adapted, "it keeps " + kept
}

// ClaimSize is the size that a claim asks for.
var ClaimSize = fieldset.Path("spec", "resources", "requests", "storage")

func keepSize(manifest, live map[string]any) string {
	wanted, err := resource.ParseQuantity(fmt.Sprint(fieldset.Get(manifest, ClaimSize)))
	size, _ := resource.ParseQuantity(fmt.Sprint(fieldset.Get(live, ClaimSize))) // the server validated it
	if err != nil || wanted.Cmp(size) >= 0 {
		return ""
	}
	fieldset.Put(manifest, ClaimSize, size.String(), nil)
	return fmt.Sprintf("its size of %v, since a claim cannot shrink: put that size in the manifest", &size)
}

func keepFiles(manifest, live map[string]any) string {
	if !keepRetain(manifest, live, "spec", "persistentVolumeReclaimPolicy") {
		return ""
	}
	return "the reclaim policy Retain, without which its files would go with its claim: put that policy in the manifest"
}

func keepClaims(manifest, live map[string]any) string {
	const policy = "persistentVolumeClaimRetentionPolicy"
	whenScaledPath, replicas := fieldset.Path("spec", policy, "whenScaled"), fieldset.Path("spec", "replicas")
	wanted, isGiven := fieldset.Get(manifest, replicas).(int64)
	if running, _ := fieldset.Get(live, replicas).(int64); isGiven && wanted < running && fieldset.Get(manifest, whenScaledPath) == "Delete" {
		fieldset.Put(manifest, whenScaledPath, "Retain", nil)
		keepRetain(manifest, live, "spec", policy, "whenDeleted")
		return "the claims of the pods that go, and for that gets the policy whenScaled: Retain until its manifest changes: delete those claims if they are not needed"
	}
	whenScaled, whenDeleted := keepRetain(manifest, live, "spec", policy, "whenScaled"), keepRetain(manifest, live, "spec", policy, "whenDeleted")
	if !whenScaled && !whenDeleted {
		return ""
	}
	return "the retention policy Retain, without which its claims would go with their pods: put that policy in the manifest"
}

// keepRetain leaves alone a manifest that has no policy, since Retain is the default.
func keepRetain(manifest, live map[string]any, names ...string) (changed bool) {
	path := fieldset.Path(names...)
	if wanted := fieldset.Get(manifest, path); wanted == nil || wanted == "Retain" || fieldset.Get(live, path) != "Retain" {
		return false
	}
	fieldset.Put(manifest, path, "Retain", nil)
	return true
}

func keepDefinition(manifest, live map[string]any) string {
	wanted, served := crd.Schemas(manifest), crd.Schemas(live)
	stored, _ := fieldset.Get(live, fieldset.Path("status", "storedVersions")).([]any)
	if at := slices.IndexFunc(stored, func(version any) bool { return wanted[fmt.Sprint(version)] == nil }); at >= 0 {
		manifest["spec"] = live["spec"] // with the conversion that those objects need
		return fmt.Sprintf("its whole spec, since objects may be stored in %v, which the earlier one lacks", stored[at])
	}
	widened := false
	for version, wantedSchema := range wanted {
		widened = crd.Widen(wantedSchema, served[version]) || widened
	}
	if !widened {
		return ""
	}
	return "the fields that the earlier schema lacks, since the cluster would erase them from every object of its kind"
}
