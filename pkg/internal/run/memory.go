package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/converge"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/internal/memory"
	"github.com/eksapply/eksapply/pkg/internal/ready"
	"github.com/eksapply/eksapply/pkg/object"
)

// checkMemory refuses a plan for which this run, or a later one, could be killed. It comes before the objects are read.
func (p Pass) checkMemory(ctx context.Context, c *Changes) error {
	size := p.MemorySize * memory.MiB
	if size == 0 || c.delivery != inventory.Due || footprintOf(c.plan, p.Phase, slices.Clip).Fits(size) { // few plans need packing to tell
		return nil
	}
	footprint := footprintOf(c.plan, p.Phase, func(json []byte) []byte { return memory.Pack(json) })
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

func footprintOf(plan *bundle.Plan, phase object.Phase, pack func([]byte) []byte) *memory.Footprint {
	footprint := &memory.Footprint{HasCharts: hasRelease(plan.Objects)}
	footprint.AddSource(plan.SourceBytes)
	for _, o := range plan.Objects {
		if kind := o.GroupKind(); o.Phase != phase {
			footprint.Add(memory.Bulk{Bytes: len(o.JSON)}, false, 0)
		} else if converge.NeedsContent(kind) || ready.NeedsStatus(kind) {
			footprint.Add(memory.BulkOf(o.JSON), true, len(pack(o.JSON)))
		} else {
			footprint.Add(memory.BulkOf(o.JSON), false, 0)
		}
	}
	return footprint
}

// mayBeRollback reports whether a stack asks for what it has applied before, since nothing in its request
// says so. A little may differ: a secret may have been rotated, and a release has another kind of hash.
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
	recorded, heldBefore := record.Index(), slices.Contains(record.Outlines[:], c.outline())
	var all, strange int
	for _, o := range c.plan.In(p.Phase) {
		entry, listed := recorded[o.ID()]
		known := heldBefore // and pruned since
		if listed {         // the hash of a workload that restarts on change also covers its config
			known = o.Annotations.On(marks.RestartOnChange) || c.engine.WasAppliedBefore(converge.Target{Object: o, Recorded: entry})
		}
		all += len(o.JSON)
		if !known {
			strange += len(o.JSON)
		}
	}
	return len(record.Requests) > 0 && strange <= all/10
}
