package applier

import (
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/unknown"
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
