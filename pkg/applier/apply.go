package applier

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/converge"
	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/health"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/windup"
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

	// RequestID, once completed, is remembered: a repeat of it applies nothing.
	RequestID string
	// Owner is recorded with a completed RequestID; see DeleteOptions.Owner. A set
	// that has one is taken to apply a single phase, as a stack's resource does.
	Owner string
}

// Apply makes the cluster match one phase of a plan. It deletes what
// applier.yaml declares, applies kind by kind, and prunes what has left the set.
// The report is never nil, and covers whatever was done before an error.
//
// Near the context's deadline it stops, and records its progress for the next run.
func (c *Cluster) Apply(ctx context.Context, plan *Plan, options ApplyOptions) (*object.Report, error) {
	p, err := c.runPass(ctx, plan, options)
	return p.report, err
}

// pass is one run of one phase.
type pass struct {
	*Cluster
	ApplyOptions
	plan    *bundle.Plan
	engine  *converge.Engine
	outputs health.Outputs
	report  *object.Report

	record *inventory.Stored
	// lock is nil when the pass keeps no record, or has nothing to write.
	lock     *inventory.Lock
	steps    []*step
	stepOf   map[object.ID]*step
	declared []*removal
	// recorded are the removals of what has left the plan.
	recorded []*removal
}

func (c *Cluster) runPass(ctx context.Context, plan *Plan, options ApplyOptions) (*pass, error) {
	options.Phase = cmp.Or(options.Phase, object.Base)
	p := &pass{Cluster: c, ApplyOptions: options, plan: plan.plan, report: plan.plan.Report()}
	c.client.Hide(plan.plan.Mask)
	p.engine = &converge.Engine{
		Client: c.client, Set: inventory.Set(plan.Set()).Key(), Adopt: p.plan.Settings.Adopt, DryRun: options.DryRun,
		Lists: (&inventory.Others{Client: c.client}).Lists,
	}
	var err error
	wanted := map[string]health.Output{}
	for name, output := range options.Outputs {
		wanted[name] = health.Output(output)
	}
	if p.outputs, err = health.PlanOutputs(p.plan, wanted); err != nil {
		return p, err
	}
	work, stop := windup.Before(ctx)
	defer stop()
	if work, err = p.begin(work); err != nil {
		return p, err
	}
	faults := p.work(work)
	if p.lock != nil {
		faults = append(faults, p.recordResult(ctx, len(faults) == 0))
	}
	p.fillReport()
	if p.Phase == object.PostHelm && p.plan.FromText && len(p.steps) == 0 {
		p.report.Warnings = append(p.report.Warnings, "nothing was applied: only files named post-helm-* are in the post-Helm phase")
	}
	return p, object.Join(faults...)
}

// begin looks at the cluster and, if there is anything to write, records the
// intent under the set's lock. The context that it returns ends with that lock.
func (p *pass) begin(ctx context.Context) (context.Context, error) {
	for {
		if err := p.survey(ctx); err != nil {
			return nil, err
		}
		if !p.needsLock() {
			return ctx, nil
		}
		if err := p.makeRecordNamespace(ctx); err != nil {
			return nil, err
		}
		p.recordIntent(ctx)
		lock, locked, err := p.record.Lock(ctx, p.client)
		if !errors.Is(err, inventory.ErrChanged) {
			p.lock = lock
			return locked, err
		}
	}
}

func (p *pass) work(ctx context.Context) []error {
	if !p.isRepeat() {
		p.removeDeclared(ctx)
		p.applySteps(ctx)
		if p.Phase == object.Base {
			p.restart(ctx)
			p.checkCredentials(ctx)
		}
	}
	faults := slices.Concat(finding.Failures(p.declared), finding.Failures(p.steps))
	if len(faults) == 0 && !p.DryRun {
		faults = p.awaitResults(ctx)
	}
	if p.isRepeat() {
		return faults
	}
	// Pruning comes last, so that a run which is rolled back has deleted nothing.
	return append(faults, p.pruneRecorded(ctx, len(faults) > 0)...)
}

func (p *pass) awaitResults(ctx context.Context) []error {
	checker, until := health.Checker{Client: p.client, Plan: p.plan}, time.Now().Add(p.Wait)
	if p.Wait > 0 && !p.isRepeat() {
		checks := checker.Await(ctx, p.plan.In(p.Phase), until)
		p.report.Warnings = append(p.report.Warnings, checks.Warnings()...)
		for i, check := range checks {
			if check.Outcome == object.Failed {
				p.steps[i].Outcome, p.steps[i].Cause = check.Outcome, check.Cause
			}
		}
		if faults := checks.Failures(); len(faults) > 0 {
			return faults
		}
	}
	var faults []error
	p.report.Outputs, faults = checker.Read(ctx, p.outputs, until)
	return faults
}

func (p *pass) isRepeat() bool {
	return p.RequestID != "" && slices.Contains(p.record.Requests, p.RequestID)
}

func (p *pass) needsLock() bool {
	if p.DryRun || p.record.Set.Name == "" || p.isRepeat() {
		return false
	}
	return p.RequestID != "" ||
		slices.ContainsFunc(p.steps, func(s *step) bool { return s.Outcome == object.Planned || s.target.Recorded.OnTrial }) ||
		slices.ContainsFunc(p.declared, func(r *removal) bool { return r.Outcome == object.Planned && !r.live.Terminating() }) ||
		len(p.leavers()) > 0 && len(p.plan.Ungated()) == 0
}

func (p *pass) fillReport() {
	for _, s := range p.steps {
		p.report.Objects = append(p.report.Objects, s.Entry)
		p.report.Warnings = append(p.report.Warnings, s.warnings...)
	}
	p.report.Removals = finding.Entries(slices.Concat(p.declared, p.recorded))
}

// Output is a value to read from a live object, which need not be in the plan.
type Output struct {
	Kind string
	// JSONPath is in kubectl's dialect, with or without its braces.
	JSONPath string
	// The rest may be left out where the plan has just one object that fits.
	APIVersion, Namespace, Name string
}
