package inventory

import (
	"fmt"

	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
)

// Candidate is a recorded object that has left the plan and still exists.
type Candidate struct {
	Entry
	Live *kube.Live
	// ListedBy names another set that lists the object, or is "".
	ListedBy string
	// KeepAdopted spares what an earlier tool made.
	KeepAdopted bool
}

// ReasonToKeep says why the object may not be deleted, or returns "".
func (c Candidate) ReasonToKeep() string {
	annotations := c.Live.Marks()
	switch {
	case !annotations.Ours():
		return "it is borrowed: eksapply did not create it"
	case c.UID != "" && c.UID != string(c.Live.UID):
		return "it is not the recorded object: someone has created it anew"
	case c.ListedBy != "":
		return "the set " + c.ListedBy + " lists it too"
	case c.KeepAdopted && annotations[marks.Origin] == marks.Adopted:
		return "it was adopted, and so is older than this set"
	case annotations.Off(marks.Prune):
		return fmt.Sprintf(`it is annotated %s: "false"`, marks.Prune)
	case HoldsData(c.Live) && !annotations.On(marks.Prune):
		return fmt.Sprintf(`it holds data, and is not annotated %s: "true"`, marks.Prune)
	default:
		return ""
	}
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
