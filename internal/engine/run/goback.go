package run

import (
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	charts "github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Return makes a pass one over the plan of a revision.
type Return struct {
	// To is the revision that a rollback goes back to. It is 0 for the one that is live.
	To int
	// Latest is the revision that was live when To was chosen.
	Latest           int
	ResolvedVersions map[string]inventory.ResolvedVersion
	// Drifted are the releases that need a new revision although they are current.
	Drifted []object.ID
}

var errOvertaken = object.InvalidInput.Errorf("another run has changed the set meanwhile: look at its history, and run again if this is still wanted")

// checkReturn refuses to undo a run that came while the revision was being read.
func (p Pass) checkReturn(record *inventory.Stored) error {
	if p.Return == nil {
		return nil
	}
	if latest := record.History.Latest(); latest.Number != p.Return.Latest || !record.Exists() {
		return errOvertaken
	}
	return nil
}

func (r *Return) pin(ch *chart) {
	if r != nil {
		ch.GoesBack, ch.ResolvedVersion, ch.Mends = true, charts.ResolvedVersion(r.ResolvedVersions[editionKey(ch.Ref)]), slices.Contains(r.Drifted, ch.ID())
	}
}

// warnOfMoves names what a rollback lists again, although it has gone to another set since.
func (p Pass) warnOfMoves(c *Changes) {
	if p.Return == nil || p.Return.To == 0 {
		return
	}
	for _, s := range c.planned() {
		if s.entry.Name == "" && s.ownership.Origin != "" && s.ownership.Role != ownership.Owner && !s.ownership.OwnerLeft {
			c.warn(fmt.Sprintf("%s is another set's now, and the rollback writes over it: if it has moved there, apply that set again", s.Ref))
		}
	}
}

// spare leaves a Job as it is, or missing, and does not wait for it.
func (s *step) spare() {
	s.settle(object.Unchanged, s.target.Live)
	s.spared, s.unmet = true, true
}

// needsRestart is false on the way back unless the run has changed what the workload's pods may read.
func (p Pass) needsRestart(c *Changes, workload object.Ref) bool {
	return p.Return == nil || slices.ContainsFunc(c.steps, func(s *step) bool {
		kind := s.GroupKind()
		return s.Outcome.IsChange() && s.Namespace == workload.Namespace && (kind == kinds.ConfigMap || kind == kinds.Secret || kind == kinds.ServiceAccount)
	})
}
