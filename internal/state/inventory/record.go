// Package inventory stores a set's record, the values that it has saved, and its lock.
package inventory

import (
	"slices"

	"github.com/eksapply/eksapply/pkg/object"
)

// Record is what a set has applied to a cluster. A release that does not know a
// field drops it, so the absence of each must be the safe reading.
type Record struct {
	Set string `json:"set"`
	// Owner is the physical id of the CloudFormation resource that last completed a request.
	Owner string `json:"owner,omitempty"`
	// Requests are the latest completed requests, oldest first.
	Requests []string `json:"requests,omitempty"`
	// Attempts are the latest requests that began, completed or not, oldest first.
	Attempts []string `json:"attempts,omitempty"`
	// Outlines are hashes of which objects the last two completed requests held, oldest first.
	Outlines [2]string `json:"outlines,omitzero"`
	// Moves are where the record was before, for as long as objects may bear those keys.
	Moves []Move `json:"moves,omitempty"`
	// Revision is the number of the latest revision. A release that keeps none drops it, and so gives its run away.
	Revision int `json:"revision,omitempty"`
	// Progress is of the run that last held the set, if that could need several invocations.
	Progress *Progress `json:"progress,omitempty"`
	// Displaced are the latest runs that had paused when another took the set, oldest first.
	Displaced []string `json:"displaced,omitempty"`
	// Entries are in the order in which they were planned.
	Entries []Entry `json:"entries"`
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
	// Earlier are the hashes of the manifests that were applied before a stack's latest request, oldest first.
	Earlier [2]string `json:"earlier,omitzero"`
	// Secret means that the live object may hold the value of a secret replacement.
	Secret bool `json:"secret,omitempty"`

	// Outcome is the change that an earlier invocation of a paused run made.
	Outcome object.Outcome `json:"outcome,omitempty"`

	// After is a release's annotation of that name, which no object carries.
	After string `json:"after,omitempty"`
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

// Applied returns the hashes of the last two manifests that were applied, oldest first.
func (e Entry) Applied() [2]string { return lastTwo(e.Earlier, e.Manifest) }

func lastTwo(hashes [2]string, latest string) [2]string {
	if latest == "" || latest == hashes[1] {
		return hashes
	}
	return [2]string{hashes[1], latest}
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
	r.Drop(entries...)
	r.Entries = append(r.Entries, entries...)
}

// Drop removes the entries of these objects.
func (r *Record) Drop(entries ...Entry) {
	dropped := (&Record{Entries: entries}).Index()
	r.Entries = slices.DeleteFunc(r.Entries, func(entry Entry) bool {
		_, found := dropped[entry.ID()]
		return found
	})
}

// Release marks the entries of these objects as released.
func (r *Record) Release(entries ...Entry) {
	released := (&Record{Entries: entries}).Index()
	for i, entry := range r.Entries {
		if _, found := released[entry.ID()]; found {
			r.Entries[i].Released = true
		}
	}
}
