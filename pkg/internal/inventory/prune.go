package inventory

import (
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
)

// Candidate is a recorded object that has left the plan and still exists.
type Candidate struct {
	Entry
	Live *kube.Live
	Set  Set
	// Others are the listings of other sets.
	Others []Listing
	// KeepAdopted spares what was there before the set.
	KeepAdopted bool
	// PruneMarkIsStale means that only another set's manifest has the prune annotation.
	PruneMarkIsStale bool
}

// ReasonToKeep says why the object may not be deleted, or returns "".
func (c Candidate) ReasonToKeep() string {
	annotations := c.Live.Marks()
	switch {
	case !annotations.Ours():
		return "it is borrowed: eksapply did not create it"
	case !c.isKnownAs(c.UID):
		return "it is not the recorded object: someone has created it anew"
	case len(c.Others) > 0:
		return "the set " + c.Others[0].Set + " lists it too"
	case c.KeepAdopted && annotations[marks.Origin] == marks.Adopted:
		return "it was adopted, and so is older than this set"
	case c.Inherited && (c.KeepAdopted || annotations[marks.Holder] != c.Set.Key()):
		return "it was there before this set, which did not create it"
	case c.OnTrial:
		return "it was there before this set, and this run may be undoing the one that added it"
	case annotations.Off(marks.Prune):
		return fmt.Sprintf(`it is annotated %s: "false"`, marks.Prune)
	case HoldsData(c.Live) && !annotations.On(marks.Prune):
		return fmt.Sprintf(`it holds data, and is not annotated %s: "true"`, marks.Prune)
	case HoldsData(c.Live) && c.PruneMarkIsStale:
		return fmt.Sprintf(`it holds data, and only another set annotated it %s: "true"`, marks.Prune)
	default:
		return ""
	}
}

// isKnownAs reports whether a recorded uid stands for the live object.
func (c Candidate) isKnownAs(uid string) bool {
	return uid == "" || uid == string(c.Live.UID) || c.Live.Annotations[marks.HandedOn] == string(c.Live.UID)
}

// HandOnPatch returns the merge patch that must precede leaving the object to
// other sets, or nil. One that recorded it before we recreated it would take it
// for a stranger's, and never delete it.
func (c Candidate) HandOnPatch() map[string]any {
	if !c.Live.Marks().Ours() || !c.isKnownAs(c.UID) || !slices.ContainsFunc(c.Others, func(l Listing) bool { return !c.isKnownAs(l.UID) }) {
		return nil
	}
	return map[string]any{"metadata": map[string]any{"uid": c.Live.UID, "annotations": map[string]any{marks.HandedOn: c.Live.UID}}}
}

// HoldsData reports whether deleting an object loses something that no manifest can bring back.
func HoldsData(live *kube.Live) bool {
	switch live.Object().GroupVersionKind().GroupKind() {
	case kinds.Namespace, kinds.CRD, kinds.Claim, kinds.Volume:
		return true
	case kinds.Secret:
		return len(live.Marks().GeneratedKeys()) > 0
	case kinds.StatefulSet:
		return live.Text("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
	default:
		return false
	}
}
