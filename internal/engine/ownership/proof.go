package ownership

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// This file says what an object's marks prove. Annotations alone prove nothing:
// `kubectl get` and `kubectl create` copy them to an object that is someone else's.

// origin returns how the object came to be some set's, or "" if it is none's.
func (f Facts) origin() string {
	annotations, recorded := f.Live.Marks(), f.Recorded
	switch {
	case !f.Owner.IsSet() && f.isHolder():
		return releasesOrigin(f.Live)
	case !f.Owner.IsSet():
		return ""
	case !annotations.Ours() && recorded.UID == string(f.Live.UID) && recorded.Role != Patcher:
		return recorded.Origin // someone has taken the marks off
	case !annotations.Ours():
		return ""
	case isMarkedByASet(f.Live), f.isRestored():
		return annotations[marks.Origin]
	default:
		return ""
	}
}

// isRestored reports an object whose marks agree with the record, although another tool wrote them, as from a backup.
func (f Facts) isRestored() bool {
	if f.Recorded.Role == CoOwner {
		return f.holder() != ""
	}
	return f.isHolder() && (f.Recorded.Role == Owner || f.Recorded.Role == "" && f.Recorded.Origin != "")
}

func isMarkedByASet(live *kube.Live) bool {
	if live.GroupKind() == kinds.HelmRelease { // which has no field managers
		return live.Marks().Ours()
	}
	return slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == marks.OwnerManager && ownsOrigin(entry)
	})
}

var originField = []byte(`"f:` + marks.Origin + `"`)

// ownsOrigin does not parse the entry, since every run asks it of every object.
func ownsOrigin(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && bytes.Contains(fieldset.Unpacked(entry)[0].FieldsV1.GetRawBytes(), originField)
}

// holder is "" for an object that a bundle with no name made.
func (f Facts) holder() string { return f.Live.Annotations[marks.Holder] }
func (f Facts) isHolder() bool {
	if f.Owner.IsSet() {
		return slices.Contains(f.Keys, f.holder())
	}
	// A set's own annotations count for more: a manifest may have been copied from a release's object.
	return f.Live.Marks().Owner() == f.Owner && !isMarkedByASet(f.Live)
}

// IsHandedOn reports whether the object's owner would have deleted it, but for the other sets that listed it.
func IsHandedOn(live *kube.Live) bool { return live.Annotations[marks.HandedOn] == string(live.UID) }

// SetsOn returns the keys of the sets that have written to an object.
func SetsOn(live *kube.Live) (keys []string) {
	if live == nil {
		return nil
	}
	keys = append(keys, live.Annotations[marks.Holder])
	for _, entry := range live.ManagedFields {
		key, _ := marks.GuestOf(entry.Manager)
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == "" })
}

// IsAppliedByASet reports whether a bundle has written to the object.
func IsAppliedByASet(live *kube.Live) bool {
	return live.Marks().Ours() || slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		_, isGuest := marks.GuestOf(entry.Manager)
		return isGuest
	})
}

// IsTenants reports an object that holds a tenant's submission. A manifest
// merged into it would lend the tenant's containers the platform's rights.
func IsTenants(live *kube.Live) bool {
	return live != nil && slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == marks.TenantManager })
}

// Predates reports whether an object that the set comes to list was there before it, and before every other set that lists it.
// Others must then include the sets that are letting it go.
func (f Facts) Predates() bool {
	// Marks that name the set itself may be from an earlier life, which retained the object.
	return !isMarkedByASet(f.Live) || !slices.ContainsFunc(f.Others, func(other inventory.Listing) bool { return !other.Inherited })
}
