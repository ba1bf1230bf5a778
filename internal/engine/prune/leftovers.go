package prune

import (
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file words what becomes of the things that a deletion does not consider. The report has no other line for them.

// noteClaims adds to the cause of a deleted StatefulSet.
func (r *Removal) noteClaims(going leaving) {
	switch {
	case !r.leavesClaims():
	case going[kinds.NamespaceID(r.Namespace)]:
		r.Cause += "; the claims that it made go with Namespace " + r.Namespace
	default:
		r.Cause += "; the claims that it made stay"
	}
}

// noteLeftovers adds to the cause of an uninstalled release.
func (r *Removal) noteLeftovers(going leaving) {
	var left []string
	crds := 0
	for _, ref := range r.shared {
		switch {
		case going[ref.ID()]:
		case ref.GroupKind() == kinds.CRD:
			crds++
		default:
			left = append(left, ref.String())
		}
	}
	if crds > 0 {
		left = append(left, words.Counted(crds, "CRD")+" of its crds/")
	}
	for _, member := range r.members {
		switch {
		case !member.leavesClaims():
		case going[kinds.NamespaceID(member.Namespace)]:
			r.Cause += "; the claims of " + member.String() + " go with Namespace " + member.Namespace
		default:
			left = append(left, "the claims of "+member.String())
		}
	}
	if len(left) > 0 {
		r.Cause += "; an uninstall leaves " + object.FirstFew(left)
	}
}

// leavesClaims reports a StatefulSet that goes, and does not itself take the claims of its pods along.
func (r *Removal) leavesClaims() bool {
	if r.GroupKind() != kinds.StatefulSet || r.Outcome != object.Planned && r.Outcome != object.Deleted {
		return false
	}
	templates, _ := fieldset.Get(r.Live.Object().Object, fieldset.Path("spec", "volumeClaimTemplates")).([]any)
	return len(templates) > 0 && ownership.Data(r.Live, "") == ""
}
