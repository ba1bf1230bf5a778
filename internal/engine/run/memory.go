package run

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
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

// resolveWithinMemory stops rendering once the releases so far are too much, since all of them would kill the function before checkMemory.
func (r *Run) resolveWithinMemory(ctx context.Context) error {
	size := r.MemorySize * memory.MiB
	if size == 0 || r.engine.Mode == apply.Rollback {
		return parallel.Each(r.releases, func(s *releaseStep) error { s.resolve(ctx); return nil })
	}
	var (
		isFull    atomic.Bool
		weighing  sync.Mutex // guards the next two
		footprint = &memory.Footprint{HasCharts: true}
		weighed   int
	)
	_ = parallel.Each(r.releases, func(s *releaseStep) error {
		s.awaitTurn(ctx)
		defer memory.OpenRelease()()
		if isFull.Load() {
			return nil
		}
		s.resolveNow(ctx)
		weighing.Lock()
		defer weighing.Unlock()
		weighed++
		footprint.AddRelease(s.want.RecordSize, s.want.Downloaded)
		r.addObjects(footprint, s.want.Objects, func([]byte) []byte { return nil }) // the least that packing could make of them
		isFull.Store(!footprint.Fits(size))
		return nil
	})
	if weighed == len(r.releases) {
		return nil
	}
	return object.InvalidInput.Errorf("%d of the bundle's %d releases fill the function's MemorySize of %d, so nothing was changed: raise MemorySize, perhaps to %d, or split the bundle",
		weighed, len(r.releases), r.MemorySize, footprint.Scaled(len(r.releases), weighed).Need(size)/memory.MiB)
}

func (r *Run) footprint(pack func([]byte) []byte) *memory.Footprint {
	footprint := &memory.Footprint{HasCharts: len(r.releases)+len(r.elsewhere) > 0}
	footprint.AddSource(r.Plan.SourceBytes)
	for _, s := range r.releases {
		footprint.AddRelease(s.want.RecordSize, s.want.Downloaded)
	}
	archives := map[string]bool{} // which releases may share
	for _, o := range r.Plan.Objects {
		if spec := o.Release; spec != nil && spec.Archive != nil && !archives[spec.ArchiveDigest+spec.LockedDigest] {
			archives[spec.ArchiveDigest+spec.LockedDigest] = true
			footprint.AddIdle(len(spec.Archive))
		}
	}
	r.addObjects(footprint, r.desired.Objects, pack)
	if r.Previews && r.isObserved {
		for _, s := range r.planned(r.objects) {
			footprint.AddPreview(memory.BulkOf(s.target.JSON))
		}
	}
	return footprint
}

func (r *Run) addObjects(footprint *memory.Footprint, objects []*bundle.Object, pack func([]byte) []byte) {
	for _, o := range objects {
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
}
