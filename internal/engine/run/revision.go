package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file stores a run's plan as a revision. Whatever goes wrong with that costs a warning, and never the run.

// newRevision is the revision that a run is making.
type newRevision struct {
	*inventory.Revision
	// plan is nil if the revision has its plan already, or cannot have it.
	plan []byte
	// written gives the result of the plan's write.
	written chan error
}

// attempt returns the run as its set's history sees it.
func (r *Run) attempt() inventory.Attempt {
	a := inventory.Attempt{Author: r.Author, Time: time.Now(), Kept: r.Plan.Settings.KeptRevisions(), Phase: r.Phase}
	if a.Caller == "" && r.Stack.RequestID != "" {
		a.Caller = "stack request " + r.Stack.RequestID
	}
	if a.Kept == 0 {
		return a
	}
	a.Begins = r.Plan.Settings.History != nil && r.engine.Record.Exists()
	digests := r.Plan.Digests()
	a.Plan, a.Digests, a.Releases = digests.Whole, digests.Phases, inventory.Pins{}
	for _, s := range r.releases { // Helm's revisions are known only in the end
		a.Releases.Set(s.Ref, inventory.Pin{Version: s.want.Resolved.Version, Digest: s.want.Resolved.Digest, Chart: s.want.To.Version})
	}
	if r.Revision != nil {
		a.RollbackTo = r.Revision.To
	}
	return a
}

// openRevision adds the revision to the record, whose next write takes the lock.
func (r *Run) openRevision(a inventory.Attempt) {
	record := r.engine.Record
	if record.HistoryDamage != nil && a.Kept > 0 {
		r.warn(fmt.Sprintf("the set's history is damaged (%v), so a new one begins", record.HistoryDamage))
	}
	r.revision.Revision = record.OpenRevision(a)
	if r.revision.Revision == nil || r.revision.Written {
		return
	}
	plan, err := r.Plan.Pack(inventory.PlanRoom)
	if errors.Is(err, bundle.ErrTooLarge) {
		err = errors.New("it takes more than a Secret's 1 MiB when compressed: split the bundle into several sets, or set History to 0")
	}
	if err != nil {
		r.warnOfLostPlan(err)
		return
	}
	r.revision.plan = plan
	record.History.Reserve(r.revision.Revision, plan)
}

func (r *Run) warnOfLostPlan(err error) {
	r.revision.Place = inventory.Place{}
	r.warn(fmt.Sprintf("the plan of revision %d was not stored, so the set cannot go back to it: %v", r.revision.Number, err))
}

// storePlan starts the write, which goes on beside those of the objects.
func (r *Run) storePlan(locked context.Context) {
	if plan := r.revision.plan; plan != nil {
		const timeout = 10 * time.Second
		slot, written := r.revision.Slot, make(chan error, 1)
		r.revision.written = written
		go func() {
			ctx, stop := context.WithTimeout(locked, timeout)
			defer stop()
			written <- r.engine.Lock.WritePlan(ctx, slot, plan)
		}()
	}
}

// awaitPlan comes before the time for the grace period, which a write that hangs would use up.
func (r *Run) awaitPlan() {
	if r.revision.written == nil {
		return
	}
	switch err := <-r.revision.written; {
	case kube.IsForbidden(err):
		r.warnOfLostPlan(fmt.Errorf("%w; `eksapply rbac` prints the rights that revisions need, and History 0 turns them off", err))
	case err != nil:
		r.warnOfLostPlan(err)
	default:
		r.revision.Written = true
	}
}

// closeRevision notes how the run ended, with the record's last write.
func (r *Run) closeRevision(ctx context.Context, ending inventory.Ending) {
	record := r.engine.Record
	if r.revision.Revision != nil {
		r.report.Revision = r.revision.Number
		unready, verdict := r.revision.Phases[r.Phase].Unready && ending != inventory.Succeeded, ending
		if r.unready && ending != inventory.Unfinished {
			unready, verdict = true, inventory.Failed
		}
		record.History.CloseRevision(r.Phase, verdict, unready, r.counts(ending))
	}
	if ending == inventory.Succeeded {
		record.History.Pin(r.Phase, r.releasePins())
	}
	_ = record.DeleteSparePlans(ctx, r.Client)
}

// counts waits for the last invocation, whose report has the changes of them all.
func (r *Run) counts(ending inventory.Ending) map[object.Outcome]int {
	counts, report := map[object.Outcome]int{}, r.Report()
	for _, entry := range slices.Concat(report.Objects, report.Removals) {
		if ending != inventory.Unfinished && (entry.Outcome.IsChange() || entry.Outcome == object.Failed) {
			counts[entry.Outcome]++
		}
	}
	return counts
}
