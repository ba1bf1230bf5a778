package ownership

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// Policy is what the caller allows a set to delete.
type Policy struct {
	// KeepAdopted spares what was there before the set.
	KeepAdopted bool
	// MayRollBack means that the deletion may be the rollback of the set's only request.
	MayRollBack bool
	// Rollback means that the set returns to a state which lacks the object, and so to the cluster as it found it.
	Rollback   bool
	DeleteData bool
}

// Departure is a recorded object that has left its set, and still exists.
type Departure struct {
	Facts
	Policy
	// Data is what deleting the object would lose; see [Data].
	Data string
}

// Fate is what becomes of an object that its set lets go.
type Fate struct {
	// Reason says why it is kept. With none, it is deleted.
	Reason string
	// Undo means that the set's changes are taken back.
	Undo bool
	// HandOn means that only other sets' listings keep it, so the last of them may delete it.
	HandOn bool
}

// LetGo decides the fate of an object.
func LetGo(d Departure) Fate {
	if reason := d.notAnySets(); reason != "" {
		return Fate{Reason: reason, Undo: d.isToBeUndone()}
	}
	// After a rename, the new set's changes are the object's state, and nothing to take back.
	coOwns := d.Recorded.Role != Patcher && d.isRecordedObject() && d.omittedPart(nil) == ""
	undo := d.isToBeUndone() || d.owesOtherSets(coOwns)
	if !d.isHolder() && !coOwns && !IsHandedOn(d.Live) {
		return Fate{Reason: cmp.Or(d.listedByAnother(), "this set only patched it"), Undo: undo}
	}
	for _, protection := range protections {
		if reason := protection(d); reason != "" {
			return Fate{Reason: cmp.Or(d.listedByAnother(), reason), Undo: undo}
		}
	}
	if reason := d.listedByAnother(); reason != "" {
		// A co-owner that leaves first must not give away what its owner may yet retain.
		return Fate{Reason: reason, Undo: undo, HandOn: !d.isListedBy(d.holder())}
	}
	return Fate{}
}

// isToBeUndone includes a patch that no successful run has confirmed, which is part of a rollback.
func (d Departure) isToBeUndone() bool {
	return d.Recorded.Restore || d.Recorded.Unconfirmed || d.Rollback
}

// owesOtherSets reports changes to values that other sets still want.
func (d Departure) owesOtherSets(coOwns bool) bool {
	switch {
	case d.hasOtherOwner():
		return true
	case d.isHolder(): // an owner has saved only what it took from other sets
		return len(d.Others) > 0
	default:
		return !coOwns && d.holder() != ""
	}
}

func (d Departure) isRecordedObject() bool {
	return d.Recorded.UID == "" || d.Recorded.UID == string(d.Live.UID)
}

func (d Departure) notAnySets() string {
	switch {
	case (d.Live.Marks().Ours() || d.Recorded.Unmarked || !d.Owner.IsSet()) && d.origin() != "":
		return ""
	case d.Recorded.Origin != "" && !d.isRecordedObject():
		return "it is not the recorded object: someone has created it anew"
	case !d.Owner.IsSet():
		return "it no longer belongs to the release"
	default:
		return "it is borrowed: eksapply did not create it"
	}
}

func (f Facts) listedByAnother() string {
	if len(f.Others) == 0 {
		return ""
	}
	return "the set " + cmp.Or(f.Others[0].Set, f.Others[0].Key) + " lists it too"
}

// protections are the reasons to keep an object that the set could delete.
var protections = []func(Departure) string{isShared, cameWithTheCluster, wasThereBefore, forbidsPruning, hasKeepPolicy, holdsData}

// IsProtected reports an object that some set which let it go might have kept.
func IsProtected(live *kube.Live) bool {
	d := Departure{Facts: Facts{Live: live}, Policy: Policy{KeepAdopted: true}, Data: Data(live, "")}
	return slices.ContainsFunc(protections, func(protection func(Departure) string) bool { return protection(d) != "" })
}

func isShared(d Departure) string {
	if d.Recorded.Shared {
		return "it is never deleted with its release"
	}
	return ""
}

func cameWithTheCluster(d Departure) string {
	if (d.origin() == marks.Adopted || !d.Live.Marks().Ours() && !d.Recorded.Unmarked) && IsStock(d.Live) {
		return "it came with the cluster"
	}
	return ""
}

func wasThereBefore(d Departure) string {
	adopted, inherited := d.origin() == marks.Adopted, d.Recorded.Inherited
	switch {
	case d.KeepAdopted && adopted:
		return "it was adopted, and so is older than this set"
	case inherited && (d.KeepAdopted || !d.isHolder()):
		return "it was there before this set, which did not create it"
	case d.Rollback && (adopted || inherited || d.Recorded.Received):
		return "it was there before this set, and a rollback deletes only what the set created"
	case d.Recorded.Provisional, d.MayRollBack && (adopted || inherited):
		return "it was there before this set, and this run may be undoing the one that added it"
	default:
		return ""
	}
}

func forbidsPruning(d Departure) string {
	if d.Live.Marks().Off(marks.Prune) {
		return fmt.Sprintf(`it is annotated %s: "false"`, marks.Prune)
	}
	return ""
}

func hasKeepPolicy(d Departure) string {
	if d.Live.Marks().KeptByHelm() && (!d.Live.Marks().On(marks.Prune) || d.isOnlyOtherSets(marks.Prune)) {
		return fmt.Sprintf(`it is annotated %s: keep, and not %s: "true"`, marks.ResourcePolicy, marks.Prune)
	}
	return ""
}

func holdsData(d Departure) string {
	switch {
	case d.Data == "" || d.DeleteData:
		return ""
	case !d.Live.Marks().On(marks.Prune):
		return fmt.Sprintf(`it holds data, and is not annotated %s: "true"; deleting it would lose %s`, marks.Prune, d.Data)
	case d.isOnlyOtherSets(marks.Prune):
		return fmt.Sprintf(`it holds data, and only another set annotated it %s: "true"`, marks.Prune)
	default:
		return ""
	}
}

// isOnlyOtherSets reports whether an annotation is there only because other sets applied it.
func (d Departure) isOnlyOtherSets(annotation string) bool {
	managers := fieldset.Parse(d.Live.ManagedFields).Of(fieldset.Path("metadata", "annotations", annotation))
	return len(managers) > 0 && !slices.ContainsFunc(managers, func(m fieldset.Manager) bool {
		_, isGuest := marks.GuestOf(m.Name)
		otherOwner := m.Name == marks.OwnerManager && !d.isHolder()
		return !otherOwner && (!isGuest || slices.Contains(d.guestManagers(), m.Name))
	})
}

// TwoOwners warns if one of two sets that own the same objects is a stack's, and the other is not. That is seldom a rename.
func TwoOwners(one, other, objects string) (warnings []string) {
	stack, plain := inventory.Set{Name: one}, inventory.Set{Name: other}
	if plain.IsStacks() {
		stack, plain = plain, stack
	}
	if !stack.IsStacks() || plain.IsStacks() || plain.Name == "" {
		return nil
	}
	return []string{fmt.Sprintf("the stack's set %s and the set %s both own %s, so neither can prune: apply with --name %[1]s, and end the other set with `eksapply delete %[2]s --keep-objects`",
		stack.ShortName(), plain.Name, objects)}
}
