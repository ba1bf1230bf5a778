package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	charts "github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file stores a run's plan as a revision. Whatever goes wrong with that costs a warning, and never the run.

// openRevision is the revision that a run is making.
type openRevision struct {
	*inventory.Revision
	// plan is nil if the revision has its plan already, or cannot have it.
	plan []byte
	// written gives the result of the plan's write.
	written chan error
}

// attemptOf returns the run as its set's history sees it.
func (p Pass) attemptOf(c *Changes) inventory.Attempt {
	a := inventory.Attempt{Author: p.Author, Time: time.Now(), Kept: p.Plan.Settings.KeptRevisions(), Phase: p.Phase}
	if a.Caller == "" && p.RequestID != "" {
		a.Caller = "stack request " + p.RequestID
	}
	if a.Kept == 0 {
		return a
	}
	a.Begins = p.Plan.Settings.History != nil && c.engine.Record.Exists()
	digests := p.Plan.Digests()
	a.Plan, a.Digests, a.ResolvedVersions = digests.Whole, digests.Phases, map[string]inventory.ResolvedVersion{}
	for _, s := range c.releases {
		if s.chart.ResolvedVersion != (charts.ResolvedVersion{}) {
			a.ResolvedVersions[editionKey(s.Ref)] = inventory.ResolvedVersion(s.chart.ResolvedVersion)
		}
	}
	if p.Return != nil {
		a.RollbackTo = p.Return.To
	}
	return a
}

func editionKey(release object.Ref) string { return release.Namespace + "/" + release.Name }

// beginRevision adds the revision to the record, whose next write takes the lock.
func (p Pass) beginRevision(c *Changes, a inventory.Attempt) {
	record := c.engine.Record
	if record.HistoryDamage != nil && a.Kept > 0 {
		c.warn(fmt.Sprintf("the set's history is damaged (%v), so a new one begins", record.HistoryDamage))
	}
	c.revision.Revision = record.OpenRevision(a)
	if c.revision.Revision == nil || c.revision.Written {
		return
	}
	plan, err := p.Plan.Pack(inventory.PlanRoom)
	if errors.Is(err, bundle.ErrTooLarge) {
		err = errors.New("it takes more than a Secret's 1 MiB when compressed: split the bundle into several sets, or set History to 0")
	}
	if err != nil {
		c.warnOfLostPlan(err)
		return
	}
	c.revision.plan = plan
	record.History.Reserve(c.revision.Revision, plan)
}

func (c *Changes) warnOfLostPlan(err error) {
	c.revision.Place = inventory.Place{}
	c.warn(fmt.Sprintf("the plan of revision %d was not stored, so the set cannot go back to it: %v", c.revision.Number, err))
}

// storePlan starts the write, which goes on beside those of the objects.
func (c *Changes) storePlan(locked context.Context) {
	if plan := c.revision.plan; plan != nil {
		const timeout = 10 * time.Second
		slot, written := c.revision.Slot, make(chan error, 1)
		c.revision.written = written
		go func() {
			ctx, stop := context.WithTimeout(locked, timeout)
			defer stop()
			written <- c.engine.Lock.WritePlan(ctx, slot, plan)
		}()
	}
}

// awaitPlan comes before the time for the grace period, which a write that hangs would use up.
func (c *Changes) awaitPlan() {
	if c.revision.written == nil {
		return
	}
	switch err := <-c.revision.written; {
	case kube.IsForbidden(err):
		c.warnOfLostPlan(fmt.Errorf("%w; `eksapply rbac` prints the rights that revisions need, and History 0 turns them off", err))
	case err != nil:
		c.warnOfLostPlan(err)
	default:
		c.revision.Written = true
	}
}

// endRevision notes how the run ended, with the record's last write.
func (p Pass) endRevision(ctx context.Context, c *Changes, ending inventory.Ending) {
	record := c.engine.Record
	if c.revision.Revision != nil {
		c.report.Revision = c.revision.Number
		record.History.CloseRevision(p.Phase, ending, c.counts(ending))
	}
	_ = record.DeleteSparePlans(ctx, p.Client)
}

// counts waits for the last invocation, whose report has the changes of them all.
func (c *Changes) counts(ending inventory.Ending) map[object.Outcome]int {
	counts, report := map[object.Outcome]int{}, c.Report()
	for _, entry := range slices.Concat(report.Objects, report.Removals) {
		if ending != inventory.Unfinished && (entry.Outcome.IsChange() || entry.Outcome == object.Failed) {
			counts[entry.Outcome]++
		}
	}
	return counts
}
