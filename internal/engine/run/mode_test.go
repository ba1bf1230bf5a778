package run

import (
	"testing"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

func TestModeOf(t *testing.T) {
	pinned := func(revision int) inventory.Pins { return inventory.Pins{"shop/web": {Revision: revision}} }
	update := func(from, to string) Request { return Request{Stack: Stack{OldProperties: from, Properties: to}} }
	// The stack was created with a, and updated to b.
	record := inventory.Record{
		Before:    inventory.Checkpoint{Properties: "a", Releases: pinned(1)},
		Completed: inventory.Checkpoint{Properties: "b", Releases: pinned(2)},
	}
	for name, c := range map[string]struct {
		request  Request
		record   inventory.Record
		mode     apply.Mode
		revision int
	}{
		"a task":                               {Request{}, record, apply.Forward, 0},
		"a task on a set of no stack":          {Request{}, inventory.Record{}, apply.Forward, 0},
		"a revision":                           {Request{Revision: &FromRevision{To: 3, Pins: pinned(7)}}, record, apply.Rollback, 7},
		"the live revision":                    {Request{Revision: &FromRevision{Pins: pinned(8)}}, record, apply.Repair, 8},
		"a Create with known properties":       {update("", "b"), record, apply.Forward, 0},
		"an Update to new properties":          {update("b", "c"), record, apply.Forward, 0},
		"an Update that changes no property":   {update("b", "b"), record, apply.Forward, 0},
		"a fix after a failed Update":          {update("c", "d"), record, apply.Forward, 0},
		"the undoing of a failed Update":       {update("c", "b"), record, apply.Rollback, 2},
		"the undoing of one that succeeded":    {update("b", "a"), record, apply.Rollback, 1},
		"the same after a completed rollback":  {update("b", "a"), inventory.Record{Completed: record.Completed}, apply.Forward, 0},
		"an Update of a set without a history": {update("b", "a"), inventory.Record{}, apply.Forward, 0},
	} {
		if mode, pins := modeOf(c.request, &c.record); mode != c.mode || pins["shop/web"].Revision != c.revision {
			t.Errorf("%s: got mode %v and %v, want mode %v and revision %d", name, mode, pins, c.mode, c.revision)
		}
	}
}
