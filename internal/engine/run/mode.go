package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// FromRevision says which revision a plan was read from.
type FromRevision struct {
	// To is the revision that a rollback goes back to. It is 0 for the one that is live.
	To int
	// Latest is the revision that was live when To was chosen.
	Latest int
	Pins   inventory.Pins
}

// modeOf decides whether a request is a rollback, and to which state of its releases. A stack does not
// say: it sends the properties that it had before. An exact revert that someone means looks the same.
func modeOf(request Request, record *inventory.Record) (apply.Mode, inventory.Pins) {
	switch revision, stack := request.Revision, request.Stack; {
	case revision != nil && revision.To == 0:
		return apply.Repair, revision.Pins
	case revision != nil:
		return apply.Rollback, revision.Pins
	case stack.Properties == "", stack.OldProperties == "", stack.Properties == stack.OldProperties:
		return apply.Forward, nil
	case stack.Properties == record.Completed.Properties: // it undoes an Update that failed
		return apply.Rollback, record.Completed.Releases
	case stack.Properties == record.Before.Properties: // it undoes an Update that succeeded
		return apply.Rollback, record.Before.Releases
	default:
		return apply.Forward, nil
	}
}

// beginCheckpoints notes what an Update starts from, if an older function or CDK's handler served the request before it.
func (r *Run) beginCheckpoints(ctx context.Context) {
	record := r.engine.Record
	if !r.lacksCheckpoint() {
		return
	}
	var refs []object.Ref
	for _, entry := range record.Entries {
		if release.Is(entry.Ref) {
			refs = append(refs, entry.Ref)
		}
	}
	pins := inventory.Pins{}
	for _, state := range release.Read(ctx, r.Client, refs...) { // one that cannot be read is fetched again on a way back
		pin := record.History.Latest().Phases[r.Phase].Releases.Of(state.Ref)
		pin.Revision = state.LastGood().Number
		pins.Set(state.Ref, pin)
	}
	record.Completed, r.isFirstCheckpoint = inventory.Checkpoint{Properties: r.Stack.OldProperties, Releases: pins}, true
}

func (r *Run) lacksCheckpoint() bool {
	return r.Stack.OldProperties != "" && r.engine.Record.Completed.Properties == ""
}

// checkpoint notes a stack's request that has succeeded.
func (r *Run) checkpoint() {
	record := r.engine.Record
	changes := slices.ContainsFunc(slices.Concat(r.Report().Objects, r.Report().Removals), func(entry object.Entry) bool { return entry.Outcome.IsChange() })
	switch {
	// An Update that changed nothing may itself be the rollback of one that was refused unrecorded.
	case r.engine.Mode == apply.Rollback, r.isFirstCheckpoint && !changes:
		record.Before = inventory.Checkpoint{}
	case record.Completed.Properties != r.Stack.Properties:
		record.Before = record.Completed
	}
	record.Completed = inventory.Checkpoint{Properties: r.Stack.Properties, Releases: r.releasePins()}
}

func (r *Run) releasePins() inventory.Pins {
	pins := inventory.Pins{}
	for _, s := range r.releases {
		pins.Set(s.Ref, s.want.Pinned())
	}
	return pins
}

var errSetChanged = object.InvalidInput.Errorf("another run has changed the set meanwhile: look at its history, and run again if this is still wanted")

// checkLatest refuses to undo a run that came while the revision was being read.
func (r *Run) checkLatest(record *inventory.Stored) error {
	if r.Revision != nil && (record.History.Latest().Number != r.Revision.Latest || !record.Exists()) {
		return errSetChanged
	}
	return nil
}

// warnOfMoves names what a rollback lists again, although it has gone to another set since.
func (r *Run) warnOfMoves() {
	if r.engine.Mode != apply.Rollback {
		return
	}
	for _, s := range r.planned(r.listed) {
		if s.entry.Name == "" && s.ownership.Origin != "" && s.ownership.Role != ownership.Owner && !s.ownership.OwnerLeft {
			r.warn(fmt.Sprintf("%s is another set's now, and the rollback writes over it: if it has moved there, apply that set again", s.Ref))
		}
	}
}
