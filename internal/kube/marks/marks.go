// Package marks reads the annotations by which users steer eksapply, and
// names those by which eksapply knows its own objects.
package marks

import "strings"

// Annotations that users write.
const (
	GenerateKeys        = "eksapply.io/generate-keys"
	Autoscaled          = "eksapply.io/autoscaled"
	AllowEmptyEndpoints = "eksapply.io/allow-empty-endpoints"
	Recreate            = "eksapply.io/recreate"
	Prune               = "eksapply.io/prune"
	RegistryLogin       = "eksapply.io/registry-login"
	Restore             = "eksapply.io/restore"
	MustExist           = "eksapply.io/must-exist"
	Wait                = "eksapply.io/wait"
	After               = "eksapply.io/after"
	Run                 = "eksapply.io/run"
	RestartOnChange     = "eksapply.io/restart-on-change"
)

// Marks that eksapply writes.
const (
	// Origin is Created or Adopted on an object that is ours, and absent on a borrowed one.
	Origin  = "eksapply.io/origin"
	Created = "created"
	Adopted = "adopted"
	// Holder names the record of the set whose manifest defines the object.
	Holder = "eksapply.io/set"
	// HandedOn holds an object's own uid, so that no copy of the object inherits it.
	HandedOn = "eksapply.io/handed-on"
	// HoldsSecret is "true" on an object other than a Secret whose manifest has a secret replacement. It outlasts any record.
	HoldsSecret = "eksapply.io/holds-secret"
	// ConfigHash stands for the ConfigMaps and Secrets that a workload uses.
	ConfigHash = "eksapply.io/config-hash"
	// RecordPrefix starts the name of a set's record.
	RecordPrefix = "eksapply."
	// Submission tells a tenant's Job from an earlier one of the same name.
	Submission = "eksapply.io/submission"
	// Submitted is the label of a tenant's object.
	Submitted = "eksapply.io/submitted"
	// RestartedAt is the pod template annotation of `kubectl rollout restart`.
	RestartedAt = "kubectl.kubernetes.io/restartedAt"
)

// ResourcePolicy is Helm's annotation for what must outlast its release.
const ResourcePolicy = "helm.sh/resource-policy"

// Switches are the annotations whose value is "true" or "false".
var Switches = []string{Autoscaled, AllowEmptyEndpoints, Recreate, Prune, RegistryLogin, Restore, MustExist, Wait, RestartOnChange}

// ByUsers are all the annotations that users write.
var ByUsers = append([]string{GenerateKeys, After, Run}, Switches...)

var aliases = map[string]string{
	GenerateKeys:        "gco.io/generate-keys",
	Autoscaled:          "gco.aws/hpa-controls-replicas",
	AllowEmptyEndpoints: "gco.io/allow-empty-endpoints",
}

// Reserved reports whether a label or annotation key is one of eksapply's.
func Reserved(key string) bool {
	for _, alias := range aliases {
		if key == alias {
			return true
		}
	}
	return strings.HasPrefix(key, "eksapply.io/")
}

// Annotations are the annotations of a manifest or of a live object.
type Annotations map[string]string

func (a Annotations) value(key string) string {
	if value, ok := a[key]; ok {
		return value
	}
	return a[aliases[key]]
}

// On reports whether a switch says "true".
func (a Annotations) On(key string) bool { return strings.EqualFold(a.value(key), "true") }

// Off reports whether a switch says "false". An absent one is neither on nor off.
func (a Annotations) Off(key string) bool { return strings.EqualFold(a.value(key), "false") }

// RunsOnce reports whether a Job that its TTL removed stays away until its manifest changes.
func (a Annotations) RunsOnce() bool { return strings.EqualFold(a[Run], "once") }

// RunsAlways reports whether every apply runs a Job again.
func (a Annotations) RunsAlways() bool { return strings.EqualFold(a[Run], "always") }

// GeneratedKeys returns the Secret keys that get a random value.
func (a Annotations) GeneratedKeys() []string { return a.list(GenerateKeys) }

// Awaited returns the entries of After, as typed.
func (a Annotations) Awaited() []string { return a.list(After) }

func (a Annotations) list(key string) (entries []string) {
	for entry := range strings.SplitSeq(a.value(key), ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Protects reports whether the annotation with this key keeps the object from being deleted.
func (a Annotations) Protects(key string) bool {
	return key == GenerateKeys || key == aliases[GenerateKeys] || (key == Prune || key == Recreate) && a.Off(key) || key == ResourcePolicy && a.KeptByHelm()
}

// KeptByHelm reports whether ResourcePolicy says "keep".
func (a Annotations) KeptByHelm() bool {
	return strings.EqualFold(strings.TrimSpace(a[ResourcePolicy]), "keep")
}

// Ours reports whether eksapply created or adopted the object.
func (a Annotations) Ours() bool { return a[Origin] == Created || a[Origin] == Adopted }
