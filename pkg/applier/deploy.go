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
	parts := make([]*part, len(requests))
	for i, request := range requests {
		parts[i] = &part{StackRequest: request, cluster: c, values: values}
	}
	// One resource may need another's namespace or CRD, so those that fail are tried again for as long as the others bring more.
	var earlier run.Changing
	for due := parts; len(due) > 0; {
		_ = parallel.Each(due, func(p *part) error { p.try(ctx, earlier); return nil })
		known := len(earlier)
		earlier = nil
		for _, p := range parts {
			earlier = append(earlier, p.changing...)
		}
		due = slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return p.err == nil || len(earlier) <= known && !p.holdBack(ctx) })
	}
	return merge(parts, values)
}

func merge(parts []*part, values unknown.Values) (Review, error) {
	all, listers, idle := Review{Phase: object.Base, Report: &object.Report{}}, map[object.ID]*part{}, 0
	for _, p := range parts {
		for _, id := range p.lists {
			listers[id] = p
		}
	}
	var faults []error
	for _, p := range parts {
		p.yieldTo(listers)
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

// yieldTo corrects the removals of objects that another resource has. A stack deletes resources last, and updates them in any order.
func (p *part) yieldTo(listers map[object.ID]*part) {
	correct := func(entries []object.Entry) (rest []object.Entry) {
		for _, entry := range entries {
			switch heir := listers[entry.ID()]; {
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
	if p.Type == cdk.Delete && slices.ContainsFunc(p.Report.Removals, func(entry object.Entry) bool { return release.Is(entry.Ref) && listers[entry.ID()] != nil }) {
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
