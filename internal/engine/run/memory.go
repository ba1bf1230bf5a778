package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// checkMemory refuses a plan for which this run, or a later one, could be killed. It comes before the objects are read.
func (p Pass) checkMemory(ctx context.Context, c *Changes) error {
	size := p.MemorySize * memory.MiB
	if size == 0 || c.delivery != inventory.Due || p.footprintOf(c.plan, slices.Clip).Fits(size) { // few plans need packing to tell
		return nil
	}
	footprint := p.footprintOf(c.plan, func(json []byte) []byte { return memory.Pack(json) })
	if footprint.Fits(size) {
		return nil
	}
	lack := fmt.Sprintf("the bundle needs a MemorySize of %d, and the function has %d", footprint.Need(size)/memory.MiB, p.MemorySize)
	if p.mayBeRollback(ctx, c) {
		c.warn(lack + ": raise it, or a run may be killed without an answer")
		return nil
	}
	return object.InvalidInput.Errorf("%s, so nothing was changed: raise MemorySize, or split the bundle", lack)
}

func (p Pass) footprintOf(plan *bundle.Plan, pack func([]byte) []byte) *memory.Footprint {
	footprint := &memory.Footprint{HasCharts: hasRelease(plan.Objects)}
	footprint.AddSource(plan.SourceBytes)
	for _, o := range plan.Objects {
		if p.MayRollBack { // to a plan that is taken to be as large
			footprint.AddIdle(len(o.JSON))
		}
		if kind := o.GroupKind(); o.Phase != p.Phase {
			footprint.AddIdle(len(o.JSON))
		} else if apply.NeedsContent(kind) || ready.NeedsStatus(kind) {
			footprint.Add(memory.BulkOf(o.JSON), true, len(pack(o.JSON)))
		} else {
			footprint.Add(memory.BulkOf(o.JSON), false, 0)
		}
	}
	return footprint
}

// mayBeRollback reports whether a stack asks for what it has applied before, since nothing in its request says so.
func (p Pass) mayBeRollback(ctx context.Context, c *Changes) bool {
	if p.RequestID == "" {
		return false
	}
	record := c.engine.Record
	if !record.Exists() && !p.RecordNeverMoves { // the request before may have moved it
		set, err := inventory.Find(ctx, p.Client, record.Set)
		if err == nil {
			record, err = inventory.Read(ctx, p.Client, set)
		}
		if err != nil {
			return true
		}
	}
	return len(record.Requests) > 0 && c.repeats(record.Record, p.Phase)
}

// repeats reports whether a phase is as one of the record's last two requests had it. It may add no object,
// or a stack could outgrow its function step by step. A tenth may differ, as when the function was upgraded since.
func (c *Changes) repeats(record *inventory.Record, phase object.Phase) bool {
	recorded, heldBefore := record.Index(), record.MayHaveHeld(c.outline())
	var all, changed int
	for _, o := range c.plan.In(phase) {
		all += len(o.JSON)
		switch entry, listed := recorded[o.ID()]; {
		case !listed && !heldBefore && o.HoldsSecretValue: // its name may be a hash of a secret that was rotated
			changed += len(o.JSON)
		case !listed && !heldBefore:
			return false
		case entry.Applied() == [2]string{}: // it was pruned since, or the record has no room for hashes
		case o.HoldsSecretValue, o.Release != nil, o.Annotations.On(marks.RestartOnChange): // their hashes cover more than the request
		case !c.engine.WasAppliedBefore(apply.Target{Object: o, Recorded: entry}):
			changed += len(o.JSON)
		}
	}
	return changed <= all/10
}
