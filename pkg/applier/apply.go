package applier

import (
	"cmp"
	"context"
	"time"

	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// ApplyOptions steer one pass.
type ApplyOptions struct {
	// Phase defaults to object.Base.
	Phase object.Phase
	// DryRun reports what would change, and writes nothing.
	DryRun bool
	// Wait is how long the objects may take to become ready, and outputs to
	// get a value. With none, readiness is not looked at.
	Wait time.Duration
	// Outputs are read from live objects into Report.Outputs.
	Outputs map[string]Output
	// MemorySize, if set, is that of a Lambda function, in MiB. A plan that needs more is refused
	// before the first write, unless a stack's request is a rollback.
	MemorySize int

	// CheckOutputs, if set, sees the report once it has the outputs. Its error fails the run before anything is pruned.
	CheckOutputs func(*object.Report) error
	// ConfirmPrune, if set, sees what the run is going to delete, before its first write. Its error ends the run.
	ConfirmPrune func([]object.Entry) error

	// ConfirmSlip, if set, takes the place of ConfirmPrune where the deletions look like a slip, and is told why. Without it, such a run is refused.
	ConfirmSlip func(why string, deletions []object.Entry) error
	// RequestID marks the run as a stack's request, which a rollback may follow. A
	// repeat of it applies nothing once it has completed, or a later one has begun.
	RequestID string
	// Owner is recorded with a completed RequestID; see DeleteOptions.Owner. A set
	// that has one is taken to apply a single phase, as a stack's resource does.
	Owner string

	// Properties stands for all that a stack's request asks for, and OldProperties for what an Update
	// says that it had before. By these the set knows an Update that undoes the one before it.
	Properties, OldProperties string
	// IsCreate marks a stack's Create. What its set has already, from a resource that was retained, its rollback keeps.
	IsCreate bool
	// Origin goes into the set's history.
	Origin Origin
	// RollbackOnFailure goes back to the last good revision if the run fails after it has begun to write.
	// It waits for 5 minutes if there is no Wait. Apply still returns the failure.
	// Secrets is asked for the values that only that revision needs.
	RollbackOnFailure bool
	Secrets           SecretSource
	// Invocation, if set, lets the run go on in a further call.
	Invocation *Invocation
}

// Output is a value to read from a live object, which need not be in the plan.
type Output struct {
	Kind string
	// JSONPath is in kubectl's dialect, with or without its braces.
	JSONPath string
	// The rest may be left out where the plan has just one object that fits.
	APIVersion, Namespace, Name string
}

// Apply makes the cluster match one phase of a plan. It deletes what
// applier.yaml declares, applies kind by kind, and prunes what has left the set.
// The report is never nil, and covers whatever was done before an error.
//
// Near the context's deadline it stops, and records its progress for the next run.
func (c *Cluster) Apply(ctx context.Context, plan *Plan, options ApplyOptions) (*object.Report, error) {
	if len(plan.unread) > 0 {
		return plan.plan.Report(), object.InvalidInput.Errorf("the plan lacks the values of secret replacements, so nothing was changed")
	}
	apply := c.apply
	if options.RollbackOnFailure {
		apply = c.applyOrRollBack
	}
	report, err := apply(ctx, plan, options)
	return report, c.withMissingRights(ctx, plan.plan, err)
}

func (c *Cluster) apply(ctx context.Context, plan *Plan, options ApplyOptions) (*object.Report, error) {
	outputs, err := health.PlanOutputs(plan.plan, healthOutputs(options.Outputs))
	if err != nil {
		return plan.plan.Report(), err
	}
	request := options.request(plan.plan)
	request.Outputs = outputs
	done, err := c.runner.Run(ctx, request)
	return done.Report(), err
}

func healthOutputs(outputs map[string]Output) map[string]health.Output {
	wanted := map[string]health.Output{}
	for name, output := range outputs {
		wanted[name] = health.Output(output)
	}
	return wanted
}

func (o ApplyOptions) request(plan *bundle.Plan) run.Request {
	return run.Request{
		Plan: plan, Phase: cmp.Or(o.Phase, object.Base), DryRun: o.DryRun, Wait: o.Wait, MemorySize: o.MemorySize, MayRollBack: o.RollbackOnFailure,
		Stack:  run.Stack{RequestID: o.RequestID, Owner: o.Owner, Properties: o.Properties, OldProperties: o.OldProperties, IsCreate: o.IsCreate},
		Author: inventory.Author(o.Origin), Invocation: o.Invocation.orNone(), ConfirmPrune: o.ConfirmPrune, ConfirmSlip: o.ConfirmSlip, CheckOutputs: o.CheckOutputs,
	}
}
