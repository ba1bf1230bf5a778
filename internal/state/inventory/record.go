// Package inventory stores a set's record, the values that it has saved, and its lock.
package inventory

import (
	"maps"
	"slices"

	"github.com/eksapply/eksapply/pkg/object"
)

// Record is what a set has applied to a cluster. An older record lacks the
// newer fields, so the absence of each must be the safe reading.
type Record struct {
	Set string `json:"set"`
	// Owner is the physical id of the CloudFormation resource that last completed a request.
	Owner string `json:"owner,omitempty"`
	// Requests are the latest completed requests, oldest first.
	Requests []string `json:"requests,omitempty"`
	// Attempts are the latest requests that began, completed or not, oldest first.
	Attempts []string `json:"attempts,omitempty"`
	// Completed is what the last completed request asked for, and Before what a rollback of that one would.
	Completed Checkpoint `json:"completed,omitzero"`
	Before    Checkpoint `json:"before,omitzero"`
	// Retired are the releases that the set has uninstalled, and whose Helm revisions it keeps for a way back.
	Retired []object.Ref `json:"retired,omitempty"`
	// Sources are those of each phase's last good run.
	Sources map[object.Phase]Source `json:"sources,omitempty"`
	// TornDown are the objects that a teardown has deleted since they were last applied.
	TornDown []object.Ref `json:"tornDown,omitempty"`
	// Moves are where the record was before, for as long as objects may bear those keys.
	Moves []Move `json:"moves,omitempty"`
	// Revision is the number of the latest revision.
	Revision int `json:"revision,omitempty"`
	// Progress is of the run that last held the set, if that could need several invocations.
	Progress *Progress `json:"progress,omitempty"`
	// Displaced are the latest runs that had paused when another took the set, oldest first.
	Displaced []string `json:"displaced,omitempty"`
	// Entries are in the order in which they were planned.
	Entries []Entry `json:"-"`
	// Members are the objects of the set's releases. Each is stored inside its release's entry.
	Members []Entry `json:"-"`
}

// Source is what decides which objects the same files come to. Namespace is "" if each object names its own.
type Source struct {
	Overlay   string `json:"overlay,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// Role is what a set is to an object; see package ownership.
type Role string

// An entry that an earlier release wrote has no role.
const (
	Owner   Role = "owner"
	CoOwner Role = "co-owner"
	Patcher Role = "patcher"
)

// Entry is one object of a set.
type Entry struct {
	object.Ref
	// Of is the release of a member.
	Of    object.Ref   `json:"-"`
	Phase object.Phase `json:"phase"`
	Role  Role         `json:"role,omitempty"`
	// Released means that the set is letting the object go, so that it no longer holds other sets back.
	Released bool `json:"released,omitempty"`
	// Inherited means that the object was there before the set listed it, and belonged to no other.
	Inherited bool `json:"inherited,omitempty"`
	// Received means that the object was another set's when this one came to list it.
	Received bool `json:"received,omitempty"`
	// Provisional means that the run which inherited the object may yet be rolled back.
	Provisional bool `json:"onTrial,omitempty"`
	// Unconfirmed means that no run which listed the object has succeeded.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Unmarked means that the object is the set's own without its marks: CDK's handler made it for the same resource.
	Unmarked bool `json:"unmarked,omitempty"`
	// Restore means that the manifest asked for its changes to be undone when it leaves.
	Restore bool `json:"restore,omitempty"`
	// Shared means that the object is never deleted.
	Shared bool `json:"shared,omitempty"`
	// Unmet is the hash of a manifest that was applied, and from which the object may differ, as after a rollback that kept its data.
	Unmet string `json:"unmet,omitempty"`
	// Secret means that the live object may hold the value of a secret replacement.
	Secret bool `json:"secret,omitempty"`

	// Outcome is the change that an earlier invocation of a paused run made.
	Outcome object.Outcome `json:"outcome,omitempty"`

	// Chart and Version are a release's, as the set last applied it.
	Chart   string `json:"chart,omitempty"`
	Version string `json:"chartVersion,omitempty"`
	// After is a release's annotation of that name, which no object carries.
	After string `json:"after,omitempty"`
	// Removed are the fields that a stack's patch has taken from the object; see fieldset.Encode.
	Removed string `json:"removed,omitempty"`
	// Found is the revision that a release had when the set came to list it.
	Found int `json:"found,omitempty"`

	// UID and Origin are empty from before a write until its result is known.
	UID    string `json:"uid,omitempty"`
	Origin string `json:"origin,omitempty"`

	// These three only save work: without them, the object is applied again.
	Manifest        string `json:"manifest,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
	LiveHash        string `json:"seal,omitempty"`
}

// Key tells entries apart. A manifest that patches a release's object shares its identity.
type Key struct{ Of, ID object.ID }

// Key returns the entry's.
func (e Entry) Key() Key { return Key{e.Of.ID(), e.ID()} }

// IsMember reports an object of a release.
func (e Entry) IsMember() bool { return e.Of.Name != "" }

// All returns the entries, and then the members.
func (r *Record) All() []Entry { return slices.Concat(r.Entries, r.Members) }

// MembersOf returns the objects of one release.
func (r *Record) MembersOf(release object.Ref) []Entry {
	return slices.DeleteFunc(slices.Clone(r.Members), func(e Entry) bool { return e.Of.ID() != release.ID() })
}

// Index returns the entries by identity.
func (r *Record) Index() map[object.ID]Entry {
	index := make(map[object.ID]Entry, len(r.Entries))
	for _, entry := range r.Entries {
		index[entry.ID()] = entry
	}
	return index
}

// Lists reports whether the set holds any object in a phase.
func (r *Record) Lists(phase object.Phase) bool {
	return slices.ContainsFunc(r.Entries, func(e Entry) bool { return e.Phase == phase && !e.Released })
}

// IsBeingDeleted reports that the set is letting go of all that it still has.
func (r *Record) IsBeingDeleted() bool {
	return len(r.Entries) > 0 && !r.Lists(object.Base) && !r.Lists(object.PostHelm)
}

// Put moves the entries to the end of the record, in place of those of the same objects.
func (r *Record) Put(entries ...Entry) {
	r.remove(isAmong(entries))
	for _, entry := range entries {
		if entry.IsMember() {
			r.Members = append(r.Members, entry)
		} else {
			r.Entries = append(r.Entries, entry)
		}
	}
}

// Drop removes the entries of these objects, and with a release its members.
func (r *Record) Drop(entries ...Entry) {
	isDropped := isAmong(entries)
	r.remove(func(e Entry) bool { return isDropped(e) || e.IsMember() && isDropped(Entry{Ref: e.Of}) })
}

func (r *Record) remove(matches func(Entry) bool) {
	r.Entries, r.Members = slices.DeleteFunc(r.Entries, matches), slices.DeleteFunc(r.Members, matches)
}

// Release marks the entries of these objects as released.
func (r *Record) Release(entries ...Entry) {
	isReleased := isAmong(entries)
	r.Edit(func(e *Entry) { e.Released = e.Released || isReleased(*e) })
}

// Edit changes each entry and member in place.
func (r *Record) Edit(change func(*Entry)) {
	for _, list := range [][]Entry{r.Entries, r.Members} {
		for i := range list {
			change(&list[i])
		}
	}
}

func (r *Record) clone() *Record {
	copied := *r
	copied.Entries, copied.Members = slices.Clone(r.Entries), slices.Clone(r.Members)
	copied.Sources, copied.TornDown = maps.Clone(r.Sources), slices.Clone(r.TornDown)
	return &copied
}

func isAmong(entries []Entry) func(Entry) bool {
	keys := make(map[Key]bool, len(entries))
	for _, entry := range entries {
		keys[entry.Key()] = true
	}
	return func(e Entry) bool { return keys[e.Key()] }
}
