package applier

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

// StackRequest is an event that a deployment of a CDK app would send. Only package handler can make one.
type StackRequest struct {
	// Path names the resource for a person.
	Path string
	// Request has no Resource for a bundle, and no Type where only the cluster can tell it.
	cdk.Request
	// Bundle, Phase and Outputs are for a bundle's Create or Update, and Delete for its Delete.
	Bundle  *Bundle
	Phase   object.Phase
	Outputs map[string]Output
	Delete  DeleteOptions
	// IsBlind marks the Delete of a resource whose properties are not known.
	IsBlind bool
	// UnknownOptions has the stand-ins of the options that count as not given.
	UnknownOptions string
	// Before is the text of the deployed properties. HasSecret means that those or the new ones refer to a secret, which nothing marks in the cluster.
	Before    string
	HasSecret bool
}

// Check finds what would fail a Create on any cluster, and returns the plan's warnings.
func (r StackRequest) Check() (warnings []string, _ error) {
	if r.Bundle == nil {
		plan, err := r.Plan()
		if plan == nil {
			return nil, err
		}
		return nil, rendering.CheckSources(plan)
	}
	plan, err := NewPlan(*r.Bundle)
	if err == nil {
		_, err = health.PlanOutputs(plan.plan, healthOutputs(r.Outputs))
		warnings = plan.plan.Warnings
	}
	return warnings, err
}

// ReviewDeployment is a dry run of all that a deployment would send, as one review.
func (c *Cluster) ReviewDeployment(ctx context.Context, requests []StackRequest, values unknown.Values) (Review, error) {
	var applies, deletions []*part
	for _, request := range requests {
		switch p := (&part{StackRequest: request, cluster: c, values: values}); {
		case request.Type != cdk.Delete:
			applies = append(applies, p)
		case !slices.ContainsFunc(requests, func(other StackRequest) bool { return request.IsRenamedTo(other.Request) }):
			deletions = append(deletions, p)
		}
	}
	tryApplies(ctx, applies)
	tryDeletions(ctx, deletions, applies)
	return merge(slices.Concat(applies, deletions), values)
}

// tryApplies tries those that fail again for as long as the others bring more, since one resource may need another's namespace or CRD.
func tryApplies(ctx context.Context, parts []*part) {
	var earlier run.Changing
	for due := parts; len(due) > 0; {
		_ = parallel.Each(due, func(p *part) error { p.try(ctx, surroundings{earlier: earlier}); return nil })
		known := len(earlier)
		earlier = nil
		for _, p := range parts {
			earlier = append(earlier, p.changing...)
		}
		due = slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return p.err == nil || len(earlier) <= known && !p.holdBack(ctx) })
	}
}

// tryDeletions tries each as if it came last, which is when it takes the most.
func tryDeletions(ctx context.Context, parts, applies []*part) {
	around := surroundings{leaving: map[string]bool{}, gone: map[object.ID]bool{}}
	for _, p := range parts {
		around.leaving[p.setName()] = true
	}
	for due, known := parts, -1; len(due) > 0 && len(around.gone) > known; {
		_ = parallel.Each(due, func(p *part) error { p.try(ctx, around); return nil })
		known = len(around.gone)
		for _, p := range slices.Concat(applies, parts) {
			for _, entry := range slices.Concat(object.Having(p.Report.Removals, object.Deleted), p.Members) {
				around.gone[entry.ID()] = true
			}
		}
		due = slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return len(object.Having(p.Report.Removals, object.Kept)) == 0 })
	}
}

func merge(parts []*part, values unknown.Values) (Review, error) {
	all, heirs, idle := Review{Phase: object.Base, Report: &object.Report{}}, listers{}, 0
	for _, p := range parts {
		for _, id := range p.lists {
			heirs[id] = p
		}
	}
	var faults []error
	for _, p := range parts {
		p.yieldTo(heirs)
		p.reword()
		all.Changes, all.Hooks, all.Members = append(all.Changes, p.Changes...), append(all.Hooks, p.Hooks...), append(all.Members, p.Members...)
		all.Report.Objects, all.Report.Removals = append(all.Report.Objects, p.Report.Objects...), append(all.Report.Removals, p.Report.Removals...)
		all.Cautions = append(all.Cautions, p.said(slices.Concat(p.Cautions, p.Report.Warnings))...)
		all.Unchecked, all.Notes, all.differs = append(all.Unchecked, p.said(p.Unchecked)...), append(all.Notes, p.said(p.Notes)...), all.differs || p.differs
		if p.err != nil {
			faults = append(faults, object.ClassOf(p.err).Errorf("%s: %s", p.Path, values.Show(p.err.Error())))
		}
		if p.isIdle {
			idle++
		}
	}
	all.Report.Removals = withWhatGoesAlong(all.Report.Removals)
	created := map[object.ID]bool{} // such as a namespace that several charts would make
	all.Changes = slices.DeleteFunc(all.Changes, func(change Change) bool {
		isRepeat := created[change.ID()] && change.Outcome == object.Created && change.GroupKind() == kinds.Namespace
		created[change.ID()] = true
		return isRepeat
	})
	if idle > 0 {
		all.Notes = append(all.Notes, fmt.Sprintf("%s would apply the same as last time, so hand edits to their objects are not shown", words.Counted(idle, "resource")))
	}
	return all, object.Join(faults...)
}

// withWhatGoesAlong has one entry for an object that several resources let go, and keeps none in a namespace that is deleted.
func withWhatGoesAlong(removals []object.Entry) (distinct []object.Entry) {
	deleted, seen := map[object.ID]bool{}, map[object.ID]bool{}
	for _, entry := range object.Having(removals, object.Deleted) {
		deleted[entry.ID()] = true
	}
	for _, entry := range removals {
		if entry.Outcome == object.Kept && !deleted[entry.ID()] && deleted[object.ID{Kind: kinds.Namespace.Kind, Name: entry.Namespace}] {
			entry.Outcome, entry.Undone, entry.Cause = object.Deleted, false, "it goes with its namespace"
		}
		if entry.Outcome == object.Failed || !seen[entry.ID()] && (entry.Outcome == object.Deleted || !deleted[entry.ID()]) {
			seen[entry.ID()], distinct = true, append(distinct, entry)
		}
	}
	return distinct
}

// listers are the resources that will have each object. An id may be unknown in part.
type listers map[object.ID]*part

func (l listers) of(id object.ID) *part {
	for listed, p := range l {
		if l[id] == nil && unknown.In(listed.Namespace+listed.Name) && unknown.MayBe(listed, id) {
			return p
		}
	}
	return l[id]
}

// yieldTo corrects the removals of objects that another resource has. A stack deletes resources last, and updates them in any order.
func (p *part) yieldTo(heirs listers) {
	correct := func(entries []object.Entry) (rest []object.Entry) {
		for _, entry := range entries {
			switch heir := heirs.of(entry.ID()); {
			case heir == nil || heir == p:
			case p.Type == cdk.Delete || entry.Outcome != object.Deleted:
				continue
			default:
				entry.Cause += "; " + heir.Path + " has it now, and creates it anew unless " + p.Path + " depends on that"
			}
			rest = append(rest, entry)
		}
		return rest
	}
	if p.Type == cdk.Delete && slices.ContainsFunc(p.Report.Removals, func(entry object.Entry) bool { return release.Is(entry.Ref) && heirs.of(entry.ID()) != nil }) {
		p.Hooks, p.Cautions = nil, nil
	}
	p.Report.Removals, p.Members = correct(p.Report.Removals), correct(p.Members)
}

// reword names the resource in each entry, and the unknown values.
func (p *part) reword() {
	reword := func(entry *object.Entry) {
		entry.Name, entry.Namespace, entry.Cause = p.values.Show(entry.Name), p.values.Show(entry.Namespace), p.values.Show(entry.Cause)
		if p.Bundle != nil && entry.File != "" {
			entry.File = p.Path + ": " + entry.File
		} else {
			entry.File, entry.Line = p.Path, 0
		}
	}
	for _, changes := range [][]Change{p.Changes, p.Hooks} {
		for i := range changes {
			reword(&changes[i].Entry)
			changes[i].After = p.values.Show(changes[i].After)
		}
	}
	for i := range p.Report.Objects {
		reword(&p.Report.Objects[i])
	}
	for i, removal := range p.Report.Removals {
		reword(&p.Report.Removals[i])
		if p.Type == cdk.Delete && removal.Outcome == object.Deleted {
			p.Report.Removals[i].Cause = p.Path + " has left the app"
		} else {
			p.Report.Removals[i].Cause = p.Path + ": " + removal.Cause
		}
	}
}

func (p *part) said(messages []string) (said []string) {
	for _, message := range messages {
		said = append(said, p.Path+": "+p.values.Show(message))
	}
	return said
}
