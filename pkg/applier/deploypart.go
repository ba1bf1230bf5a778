package applier

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// A part is the dry run of one request of a deployment.
type part struct {
	StackRequest
	cluster *Cluster
	values  unknown.Values
	// held are the objects that it does not try, and whyHeld says so.
	held    []object.Ref
	whyHeld []string

	trial
}

// trial is what the last try of a part has found.
type trial struct {
	surroundings
	Review
	err      error
	plan     *bundle.Plan
	unread   unread.Secrets
	recorded []inventory.Entry
	changing run.Changing
	lists    []object.ID
	// isIdle means that it has most likely been deployed as it is.
	isIdle bool
}

// surroundings are what a part takes the others to have done.
type surroundings struct {
	earlier run.Changing
	// leaving are the sets that are deleted, and gone the objects.
	leaving map[string]bool
	gone    map[object.ID]bool
}

func (p *part) setName() string { return p.Stack + "/" + p.LogicalID }

func (p *part) try(ctx context.Context, around surroundings) {
	p.trial = trial{surroundings: around, Review: Review{Report: &object.Report{}, Unchecked: slices.Clone(p.whyHeld), differs: len(p.held) > 0}}
	if p.UnknownOptions != "" {
		p.Unchecked = append(p.Unchecked, p.values.Doubt("its options", p.UnknownOptions))
	}
	record, err := p.readRecord(ctx)
	if p.err = err; err != nil {
		return
	}
	p.ID, p.PhysicalID, p.recorded = rand.Text(), cmp.Or(p.PhysicalID, record.Owner, "new"), slices.Clone(record.Entries)
	record.Disregards = func(set string, id object.ID) bool { return around.leaving[set] || around.gone[id] }
	switch patch, isPatch := p.Resource.(cdk.Patch); {
	case isPatch:
		p.err = p.tryPatch(ctx, patch)
	case p.Resource != nil:
		p.err = p.tryCDK(ctx, record)
	case p.Bundle != nil:
		p.err = p.tryBundle(ctx, record)
	default:
		p.err = p.tryDeletingBundle(ctx, record)
	}
}

// readRecord follows a record to any namespace, as the request would.
func (p *part) readRecord(ctx context.Context) (*inventory.Stored, error) {
	return inventory.ReadAnywhere(ctx, p.cluster.client, inventory.Set{Name: p.setName(), Namespace: p.RecordNamespace})
}

func (p *part) tryCDK(ctx context.Context, record *inventory.Stored) error {
	foreseen, err := cdk.Foresee(ctx, p.cluster.runner, p.Request, record)
	switch {
	case err != nil:
	case foreseen.Apply != nil:
		err = p.tryApply(ctx, *foreseen.Apply, record)
	default:
		err = p.tryDeletion(ctx, *foreseen.Deletion)
	}
	p.Report.Removals = append(p.Report.Removals, foreseen.Removals...)
	if foreseen.Assumed != "" {
		p.Unchecked = append(p.Unchecked, p.values.Doubt("the names", foreseen.Assumed))
	}
	return err
}

func (p *part) tryBundle(ctx context.Context, record *inventory.Stored) error {
	given := *p.Bundle
	if last := record.Sources[p.Phase].Namespace; unknown.IsWhole(given.Namespace) && last != "" {
		p.Unchecked, given.Namespace = append(p.Unchecked, p.values.Doubt("the names", given.Namespace)), last
	}
	plan, err := NewPlan(given)
	if err != nil {
		return err
	}
	compared := plan.plan
	if p.unread = plan.unread; len(plan.unread) > 0 {
		p.Unchecked, compared = append(p.Unchecked, plan.unread.Messages(compared)...), p.cluster.assumeUnread(ctx, plan)
	}
	options := ApplyOptions{Phase: p.Phase, RequestID: p.ID, Owner: p.PhysicalID, IsCreate: p.Type == cdk.Create}
	return p.tryApply(ctx, options.request(compared), record)
}

func (p *part) tryApply(ctx context.Context, request run.Request, record *inventory.Stored) error {
	var recorded []object.Ref
	for _, entry := range record.Entries {
		recorded = append(recorded, entry.Ref)
	}
	assumed := p.values.Assume(ctx, p.cluster.client, request.Plan, recorded, p.Before)
	plan := assumed.Plan
	p.plan, p.Unchecked, request.MasksAll = plan, append(p.Unchecked, assumed.Unchecked...), p.HasSecret
	if live := record.History.Latest().Phases[request.Phase]; p.Type == "" && live.Digest != "" && live.Digest == plan.Digests().Phases[request.Phase] {
		p.isIdle = true
		return nil
	}
	request.Plan, request.DryRun, request.Previews, request.Earlier = plan.Holding(p.held), true, true, p.earlier
	tried, err := p.cluster.runner.Run(ctx, request)
	p.show(tried.Report(), tried.Preview(ctx))
	p.changing, p.lists = tried.Changing(), tried.Lists()
	for _, ref := range slices.Concat(assumed.Unnamed, p.held) {
		p.lists = append(p.lists, ref.ID())
	}
	// The templates differ, so something may well change in what was assumed.
	p.differs = p.differs || p.Type != "" && len(assumed.Unchecked) > 0 && !p.Alters()
	for _, entry := range p.Report.Restarts {
		p.Notes = append(p.Notes, "it also restarts "+entry.String())
	}
	return err
}

// show takes a write for no change if it only brings an object's ownership metadata up to date.
func (p *part) show(report *object.Report, preview run.Preview) {
	p.Report, p.Hooks, p.Members, p.Cautions = report, preview.Hooks, preview.Members, preview.Cautions
	for _, change := range preview.Changes {
		at := slices.IndexFunc(report.Objects, func(entry object.Entry) bool { return entry.ID() == change.ID() })
		if change.Outcome != object.Updated || change.Before != change.After || change.Before != "" && release.Is(change.Ref) {
			p.Changes = append(p.Changes, change)
		} else if at >= 0 {
			report.Objects[at].Outcome = object.Unchanged
		}
	}
}

// holdBack is for a try that has failed. It reports whether there are further objects whose missing values may be to blame.
func (p *part) holdBack(ctx context.Context) bool {
	if p.plan == nil || len(p.held) > 0 {
		return false
	}
	failed := object.Having(p.Report.Objects, object.Failed)
	for _, o := range p.plan.Objects {
		at := slices.IndexFunc(failed, func(entry object.Entry) bool { return entry.ID() == o.ID() })
		switch {
		case !unknown.Holds(o):
		case at >= 0:
			p.held, p.whyHeld = append(p.held, o.Ref), append(p.whyHeld, o.String()+", which has an unknown value, and without it fails: "+failed[at].Cause)
		case len(failed) == 0 && o.Release != nil:
			p.held, p.whyHeld = append(p.held, o.Ref), append(p.whyHeld, o.String()+", which has an unknown value, and without it fails: "+p.err.Error())
		}
	}
	unreadable, why := p.cluster.unreadable(ctx, p.plan, p.unread, p.recorded)
	p.held, p.whyHeld = append(p.held, unreadable...), append(p.whyHeld, why...)
	return len(p.held) > 0
}

func (p *part) tryDeletingBundle(ctx context.Context, record *inventory.Stored) error {
	if at := slices.IndexFunc(record.Entries, cdk.IsOfPatch); p.IsBlind && at >= 0 {
		p.differs, p.Unchecked = true, append(p.Unchecked, record.Entries[at].String()+", which gets the restore patch of the deployed template")
		return nil
	}
	options := p.Delete
	options.Owner = p.PhysicalID
	deletion := p.cluster.deletion(Set(record.Set), options)
	deletion.Record = record
	err := p.tryDeletion(ctx, deletion)
	for i, removal := range p.Report.Removals {
		if p.IsBlind && removal.Outcome == object.Kept {
			p.differs = true
			p.Report.Removals[i].Cause += "; deleteData or deleteAdopted in the deployed template may have it DELETED"
		}
	}
	return err
}

func (p *part) tryDeletion(ctx context.Context, deletion prune.Deletion) error {
	deletion.Gone = p.gone
	report, preview, err := p.cluster.runner.PreviewDeletion(ctx, deletion)
	p.show(report, preview)
	return err
}
