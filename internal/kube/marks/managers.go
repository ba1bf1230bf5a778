package marks

import (
	"cmp"
	"regexp"
	"strings"
)

// The field managers that eksapply writes under.
const (
	// OwnerManager has the manifest of the set that owns the object.
	OwnerManager = "eksapply"
	// Keeper has what must outlive an apply that does not name it, such as a generated password.
	Keeper = "eksapply-keeper"
	// PatchManager has what a KubernetesPatch of CDK has set.
	PatchManager = "eksapply-patch"
	// TenantManager has a tenant's submission.
	TenantManager = "eksapply-tenant"
	// HelmManager is the name that the helm command has too, so that it can carry on with a release.
	HelmManager = "helm"

	unnamed = "unnamed"
)

// Controllers have too many names to list.
var handTools = regexp.MustCompile(`(?i)^(kubectl|oc$|k9s|(open|free)?lens|node-fetch|headlamp|(kubernetes-)?dashboard|mozilla|curl|httpie|postman|kubenav|aptakube)`)

// IsHandTool reports the field manager of a tool that people edit with.
func IsHandTool(manager string) bool { return handTools.MatchString(manager) }

// GuestManager returns the name under which a set writes to an object that it
// does not own. Each set has its own, so that sets do not drop each other's fields.
func GuestManager(setKey string) string { return OwnerManager + ":" + cmp.Or(setKey, unnamed) }

// GuestOf returns the key of the set behind a guest manager. It is "" for a bundle with no name.
func GuestOf(manager string) (setKey string, isGuest bool) {
	setKey, isGuest = strings.CutPrefix(manager, OwnerManager+":")
	if !isGuest || setKey == unnamed {
		return "", isGuest
	}
	return setKey, true
}
