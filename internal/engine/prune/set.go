package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// DeleteOptions are among those of package applier, which describes them.
type DeleteOptions struct {
	DryRun         bool
	KeepObjects    bool
	KeepAdopted    bool
	Owner          string
	AnyNamespace   bool
	DeleteData     bool
	RequestID      string
	OnlyUnfinished bool
}

// Deletion is the deletion of a whole set.
type Deletion struct {
	Client *kube.Client
	Set    inventory.Set
	DeleteOptions
	Invocation inventory.Invocation
	// RollBack is that of a Job.
	RollBack ReleaseRollback
	Tell     func(object.Entry)
	// Record, if set, is what a dry run takes the set's record to be. Gone is that of a Job.
	Record *inventory.Stored
	Gone   map[object.ID]bool
}

// Run lets every object of the set go, and then removes its record. The report is never nil.
func (d Deletion) Run(ctx context.Context) (*object.Report, error) {
	report := &object.Report{}
	work, stop := graceperiod.Before(graceperiod.Observed(ctx))
	defer stop()
	engine := &apply.Engine{Client: d.Client, DryRun: d.DryRun}
	locked, why, err := d.begin(work, engine)
	if err != nil && d.Invocation.Number > 0 && d.isPausing(work) {
		return report, &inventory.Paused{Began: d.Invocation.Began, Cause: err}
	}
	if why != "" {
		report.Warnings = []string{why + ", so nothing was deleted"}
	}
	if why != "" || err != nil {
		return report, err
	}

	removals := d.empty(locked, engine)
	report.Removals, report.Warnings = finding.Entries(removals), finding.Warnings(removals)
	for _, r := range removals {
		if r.postponed && !r.isContainer() {
			report.Warnings = append(report.Warnings, fmt.Sprintf("%s is left to no set, since %s: delete it once that has ended", r.Ref, r.Cause))
		}
	}
	faults := finding.Failures(removals)
	if d.DryRun {
		return report, object.Join(faults...)
	}
	ctx, stopWindingUp := graceperiod.During(ctx)
	defer stopWindingUp()
	if len(faults) > 0 {
		pausing := d.isPausing(locked)
		engine.Record.Leave(pausing)
		err := object.Join(append(faults, engine.Lock.Unlock(ctx))...)
		if pausing {
			err = &inventory.Paused{Began: engine.Record.Progress.Began, Cause: err}
		}
		return report, err
	}
	if err := PurgeRetired(ctx, d.Client, engine.Record, func(object.Ref) bool { return false }); err != nil {
		report.Warnings = append(report.Warnings, err.Error())
	}
	if err := cmp.Or(engine.Record.LeaveTombstones(ctx, d.Client), engine.Record.FinishMove(ctx, d.Client)); err != nil {
		report.Warnings = append(report.Warnings, "a request of this set that is delivered late may be taken for a new one: "+err.Error())
	}
	return report, engine.Lock.Remove(ctx)
}

// Try is a dry run that returns the removals themselves.
func (d Deletion) Try(ctx context.Context) ([]*Removal, error) {
	d.DryRun = true
	engine := &apply.Engine{Client: d.Client, DryRun: true}
	if _, why, err := d.begin(ctx, engine); why != "" || err != nil {
		return nil, err
	}
	removals := d.empty(ctx, engine)
	return removals, object.Join(finding.Failures(removals)...)
}

func (d Deletion) isPausing(ctx context.Context) bool {
	return graceperiod.RanOut(ctx) && d.Invocation.CanPause()
}

// Request is kept apart from a Create's or an Update's of the same id.
func (d Deletion) Request() string {
	if d.RequestID == "" {
		return ""
	}
	return "delete:" + d.RequestID
}

// begin gives the engine the set's record and lock, or says why the set is left alone.
func (d Deletion) begin(ctx context.Context, engine *apply.Engine) (locked context.Context, why string, _ error) {
	for {
		record, err := d.findRecord(ctx)
		if err != nil {
			return nil, "", err
		}
		delivery, err := record.Delivery(ctx, d.Client, d.Request())
		record.Begin(d.Request())
		engine.Record = record
		switch {
		case err != nil:
			return nil, "", err
		case !record.Exists() && d.Record == nil:
			// Delivered again, this Delete must not take what a new Create has made since.
			if !d.DryRun && delivery == inventory.Due {
				_ = record.LeaveTombstones(ctx, d.Client) // nothing is left, so nothing may fail the stack
			}
			return nil, "set " + d.Set.Name + " has no record in namespace " + record.Set.Address().Namespace, nil
		case delivery != inventory.Due, d.OnlyUnfinished && len(record.Requests) > 0:
			return nil, "set " + d.Set.Name + " has had a later request than this one", nil
		case d.Owner != "" && record.Owner != "" && record.Owner != d.Owner:
			return nil, "set " + d.Set.Name + " now belongs to " + record.Owner, nil
		case d.DryRun:
			return ctx, "", nil
		}
		resumed, err := record.Admit(d.Invocation)
		if err != nil {
			return nil, "", err
		}
		record.Claim(d.Invocation, resumed)
		if engine.Lock, locked, err = record.Lock(ctx, d.Client); !errors.Is(err, inventory.ErrChanged) {
			return locked, "", err
		}
	}
}

func (d Deletion) findRecord(ctx context.Context) (*inventory.Stored, error) {
	if d.Record != nil {
		return d.Record, nil
	}
	record, err := inventory.ReadToWrite(ctx, d.Client, d.Set, d.DryRun)
	if err != nil || record.Exists() || !d.AnyNamespace {
		return record, err
	}
	found, err := inventory.Find(ctx, d.Client, record.Set)
	if err != nil || found == record.Set {
		return record, err
	}
	return inventory.ReadToWrite(ctx, d.Client, found, d.DryRun)
}

func (d Deletion) empty(ctx context.Context, engine *apply.Engine) []*Removal {
	// The post-Helm phase was applied last, whichever pass wrote the record last.
	entries := slices.Clone(engine.Record.Entries)
	slices.SortStableFunc(entries, func(a, b inventory.Entry) int { return cmp.Compare(a.Phase, b.Phase) })
	if d.KeepObjects {
		return KeepAll(entries, "only the record was to be removed")
	}
	// A stack undoes a Create that succeeded by a Delete like any other.
	policy := ownership.Policy{KeepAdopted: d.KeepAdopted, DeleteData: d.DeleteData, MayRollBack: d.Owner != "" && len(engine.Record.Requests) < 2}
	return Job{
		Engine: engine, Policy: policy, Cause: "its set is deleted", Gone: d.Gone,
		Invocation: d.Invocation, RollBack: d.RollBack, Timeout: 10 * time.Minute, Tell: d.Tell,
	}.Run(ctx, entries)
}
