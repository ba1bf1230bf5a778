package applier

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube"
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

func (p *part) try(ctx context.Context, earlier run.Changing) {
	p.trial = trial{Review: Review{Report: &object.Report{}, Unchecked: slices.Clone(p.whyHeld), differs: len(p.held) > 0}}
	if p.UnknownOptions != "" {
		p.Unchecked = append(p.Unchecked, p.values.Doubt("its options", p.UnknownOptions))
	}
	record, err := p.readRecord(ctx)
	if p.err = err; err != nil {
		return
	}
	p.ID, p.PhysicalID, p.recorded = rand.Text(), cmp.Or(p.PhysicalID, record.Owner, "new"), slices.Clone(record.Entries)
	switch patch, isPatch := p.Resource.(cdk.Patch); {
	case isPatch:
		p.err = p.tryPatch(ctx, patch, earlier)
	case p.Resource != nil:
		p.err = p.tryCDK(ctx, record, earlier)
	case p.Bundle != nil:
		p.err = p.tryBundle(ctx, record, earlier)
	default:
		p.err = p.tryDeletingBundle(ctx, record)
	}
}

// readRecord follows a record to any namespace, as the request would.
func (p *part) readRecord(ctx context.Context) (*inventory.Stored, error) {
	return inventory.ReadAnywhere(ctx, p.cluster.client, inventory.Set{Name: p.Stack + "/" + p.LogicalID, Namespace: p.RecordNamespace})
}

func (p *part) tryCDK(ctx context.Context, record *inventory.Stored, earlier run.Changing) error {
	foreseen, err := cdk.Foresee(ctx, p.cluster.runner, p.Request, record)
	switch {
	case err != nil:
	case foreseen.Apply != nil:
		err = p.tryApply(ctx, *foreseen.Apply, record, earlier)
	default:
		err = p.tryDeletion(ctx, *foreseen.Deletion)
	}
	p.Report.Removals = append(p.Report.Removals, foreseen.Kept...)
	return err
}

func (p *part) tryBundle(ctx context.Context, record *inventory.Stored, earlier run.Changing) error {
	plan, err := NewPlan(*p.Bundle)
	if err != nil {
		return err
	}
	compared := plan.plan
	if p.unread = plan.unread; len(plan.unread) > 0 {
		p.Unchecked, compared = append(p.Unchecked, plan.unread.Messages(compared)...), p.cluster.assumeUnread(ctx, plan)
	}
	options := ApplyOptions{Phase: p.Phase, RequestID: p.ID, Owner: p.PhysicalID, IsCreate: p.Type == cdk.Create}
	return p.tryApply(ctx, options.request(compared), record, earlier)
}

func (p *part) tryApply(ctx context.Context, request run.Request, record *inventory.Stored, earlier run.Changing) error {
	var recorded []object.Ref
	for _, entry := range record.Entries {
		recorded = append(recorded, entry.Ref)
	}
	plan, unchecked := p.values.Assume(ctx, p.cluster.client, request.Plan, recorded)
	p.plan, p.Unchecked = plan, append(p.Unchecked, unchecked...)
	if live := record.History.Latest().Phases[request.Phase]; p.Type == "" && live.Digest != "" && live.Digest == plan.Digests().Phases[request.Phase] {
		p.isIdle = true
		return nil
	}
	request.Plan, request.DryRun, request.Previews, request.Earlier = plan.Holding(p.held), true, true, earlier
	tried, err := p.cluster.runner.Run(ctx, request)
	p.show(tried.Report(), tried.Preview(ctx))
	p.changing, p.lists = tried.Changing(), tried.Lists()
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
	report, preview, err := p.cluster.runner.PreviewDeletion(ctx, deletion)
	p.show(report, preview)
	return err
}

func (p *part) tryPatch(ctx context.Context, patch cdk.Patch, earlier run.Changing) error {
	text := patch.Apply
	if p.Type == cdk.Delete {
		text = patch.Restore
	}
	if target := patch.Resource + patch.Namespace + patch.Name; unknown.In(target) {
		p.Unchecked = append(p.Unchecked, p.values.Doubt("its object, named", target))
		return nil
	}
	ref, before, after, err := patch.Try(ctx, p.cluster.client, text, func(text json.RawMessage, live *kube.Live) json.RawMessage {
		var fields any
		_ = utiljson.Unmarshal(text, &fields) // it has been checked
		text, _ = json.Marshal(unknown.Fill(fields, live.Object().Object, func(string) {}))
		return text
	})
	isMissing := before == nil && (err == nil || errors.Is(err, kube.ErrNotServed))
	isComing := func(o *bundle.Object) bool { return o.Name == ref.Name && (o.ID() == ref.ID() || err != nil) }
	switch {
	case isMissing && p.Type == cdk.Delete:
	case isMissing && slices.ContainsFunc(earlier, isComing):
		p.Unchecked = append(p.Unchecked, "the patch of "+ref.String()+", which the deployment creates")
	case isMissing:
		return object.InvalidInput.Errorf("%s does not exist: check resourceName and resourceNamespace", ref)
	case kube.IsInvalid(err) && (unknown.In(string(text)) || p.Type == "" && strings.HasPrefix(string(text), "[")):
		p.Unchecked = append(p.Unchecked, "the patch of "+ref.String()+", which may have been made already, or need an unknown value: "+err.Error())
	case err != nil:
		return err
	default:
		p.showPatch(ctx, ref, before, after, string(text))
	}
	return nil
}

func (p *part) showPatch(ctx context.Context, ref object.Ref, before, after *kube.Live, patch string) {
	if unknown.In(patch) {
		p.Unchecked = append(p.Unchecked, p.values.Doubt("the fields of "+ref.String(), patch))
	}
	content, _ := unknown.Fill(apply.Content(after), apply.Content(before), func(string) {}).(map[string]any)
	change := p.cluster.runner.PreviewPatch(ctx, ref, before, content)
	p.show(&object.Report{Objects: []object.Entry{change.Entry}}, run.Preview{Changes: []Change{change}})
}
