package run

import (
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// checkMemory refuses a plan for which this run, or a later one, could be killed. It comes before the objects are read.
func (r *Run) checkMemory() error {
	size := r.MemorySize * memory.MiB
	if size == 0 || r.delivery != inventory.Due || r.footprint(slices.Clip).Fits(size) { // few plans need packing to tell
		return nil
	}
	footprint := r.footprint(func(json []byte) []byte { return memory.Pack(json) })
	if footprint.Fits(size) {
		return nil
	}
	lack := fmt.Sprintf("the bundle needs a MemorySize of %d, and the function has %d", footprint.Need(size)/memory.MiB, r.MemorySize)
	if r.engine.Mode == apply.Rollback {
		r.warn(lack + ": raise it, or a run may be killed without an answer")
		return nil
	}
	return object.InvalidInput.Errorf("%s, so nothing was changed: raise MemorySize, or split the bundle", lack)
}

func (r *Run) footprint(pack func([]byte) []byte) *memory.Footprint {
	footprint := &memory.Footprint{HasCharts: len(r.releases)+len(r.elsewhere) > 0}
	footprint.AddSource(r.Plan.SourceBytes)
	for _, s := range r.releases {
		if record := s.want.Record; record != nil {
			footprint.AddIdle(len(record.Chart) + len(record.Manifest))
		}
	}
	for _, o := range r.desired.Objects {
		if r.MayRollBack { // to a plan that is taken to be as large
			footprint.AddIdle(len(o.JSON))
		}
		if kind := o.GroupKind(); o.Phase != r.Phase {
			footprint.AddIdle(len(o.JSON))
		} else if apply.NeedsContent(kind) || ready.NeedsStatus(kind) {
			footprint.Add(memory.BulkOf(o.JSON), true, len(pack(o.JSON)))
		} else {
			footprint.Add(memory.BulkOf(o.JSON), false, 0)
		}
	}
	return footprint
}
