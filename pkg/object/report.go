package object

import (
	"fmt"
	"slices"
	"strings"
)

// Outcome is what a run did to an object or, in a dry run, would do.
type Outcome string

// The outcomes of an Entry.
const (
	Planned   Outcome = "planned"
	Created   Outcome = "created"
	Updated   Outcome = "updated"
	Replaced  Outcome = "replaced"  // overwritten in place; the uid stays
	Recreated Outcome = "recreated" // deleted and created anew
	Unchanged Outcome = "unchanged"
	Restarted Outcome = "restarted"
	Ready     Outcome = "ready"
	Deleted   Outcome = "deleted"
	Absent    Outcome = "absent" // was to be deleted, and did not exist
	Kept      Outcome = "kept"   // left the bundle, and stays in the cluster
	Failed    Outcome = "failed"
)

// IsChange reports whether the outcome altered the cluster.
func (o Outcome) IsChange() bool {
	switch o {
	case Created, Updated, Replaced, Recreated, Restarted, Deleted:
		return true
	default:
		return false
	}
}

// Entry is what became of one object.
type Entry struct {
	Ref
	Phase Phase
	// File and Line locate the manifest or, after a failure, the field at
	// fault. They are empty for an object that no manifest holds.
	File string
	Line int

	Outcome Outcome
	// Cause says why the object failed, was kept or was deleted.
	Cause string

	UID             string
	ResourceVersion string

	// Version is that of a release's chart. PreviousVersion is set if it had another.
	Version, PreviousVersion string

	// Undone means that the object was kept, and that the set's changes to it were taken back.
	Undone bool
}

// Location returns "file:line", or "" for an object that no manifest holds.
func (e Entry) Location() string {
	if e.Line == 0 {
		return e.File
	}
	return fmt.Sprintf("%s:%d", e.File, e.Line)
}

// Versions is like "1.0.0 → 1.1.0" or "1.1.0", and "" for what is no release.
func (e Entry) Versions() string {
	if e.PreviousVersion == "" {
		return e.Version
	}
	return e.PreviousVersion + " → " + e.Version
}

// Title names the object and, for a release, its chart's versions.
func (e Entry) Title() string { return strings.TrimSpace(e.String() + " " + e.Versions()) }

// Change is what an apply would do to one object.
type Change struct {
	Entry
	// Before and After are the object as YAML, with secret values masked. Before is "" for a new object.
	// For a release they are its chart's version, and the values that change.
	Before, After string
}

// SkippedFile is a file that was left out because tokens in it have no value.
type SkippedFile struct {
	File   string
	Phase  Phase
	Tokens []string
}

// Report is the account of one run. Task results, CloudFormation's data, the
// status in SSM and terminal output are all views of it.
type Report struct {
	// Objects has an entry for each manifest that the run covered, in plan order.
	Objects []Entry
	// Removals has an entry for each object that was up for deletion.
	Removals []Entry
	// Restarts lists the workloads that applier.yaml had rolled.
	Restarts []Entry

	// Skipped lists the gated files of both phases.
	Skipped []SkippedFile
	// Deferred lists the files of the post-Helm phase.
	Deferred []string

	Warnings           []string
	CredentialWarnings []string
	Outputs            map[string]string

	// Unchecked says which of the set's objects a validation had no manifest for.
	Unchecked []string
	// Began means that the run has tried to write to its set's record, and so may have changed something.
	Began bool
	// Revision is the number of the set's revision that the run made, or 0.
	Revision int
	// RolledBackTo is the revision that the run went back to, or 0.
	RolledBackTo int
	// Rollback is the report of the rollback that followed a failure, if one did.
	Rollback *Report
}

// Having returns the entries that have one of the outcomes.
func Having(entries []Entry, outcomes ...Outcome) []Entry {
	var found []Entry
	for _, entry := range entries {
		if slices.Contains(outcomes, entry.Outcome) {
			found = append(found, entry)
		}
	}
	return found
}
