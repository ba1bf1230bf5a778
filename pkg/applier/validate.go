package applier

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Validate checks that every object of both phases exists and is ready. With a
// wait it watches until they all are, or one cannot heal. The report is never nil.
func (c *Cluster) Validate(ctx context.Context, plan *Plan, wait time.Duration) (*object.Report, error) {
	return c.validate(ctx, plan.plan, bothPhases(plan.plan), wait)
}

// ValidateSet is Validate for the phases that a set has applied, as its latest revision has them.
// After a rollback, which starts no Job, Jobs do not count.
func (c *Cluster) ValidateSet(ctx context.Context, set Set, wait time.Duration, secrets SecretSource) (*object.Report, error) {
	record, err := c.readHistory(ctx, set, false)
	if err != nil {
		return &object.Report{}, err
	}
	live := record.History.Latest()
	if live.Number == 0 {
		return &object.Report{}, noRevisions(set)
	}
	state, err := c.stateOf(ctx, record, live, secrets)
	if err != nil {
		return &object.Report{}, err
	}
	var objects []*bundle.Object
	for _, phase := range state.Phases {
		objects = append(objects, state.Plan.In(phase)...)
	}
	for _, phase := range state.Unknown {
		state.Plan.Warnings = append(state.Plan.Warnings, fmt.Sprintf("the %s phase was not validated, since the revision that applied it is not stored", phase))
	}
	state.Plan.JobsHaveRun = live.RollbackTo > 0
	return c.validate(ctx, state.Plan, objects, wait)
}

func (c *Cluster) validate(ctx context.Context, plan *bundle.Plan, objects []*bundle.Object, wait time.Duration) (*object.Report, error) {
	c.client.Hide(plan.Masker())
	report := plan.Report()
	checks := health.Checker{Client: c.client, Plan: plan}.Await(ctx, objects, time.Now().Add(wait))
	for _, check := range checks {
		c.tell(check.Entry)
		report.Objects = append(report.Objects, check.Entry)
	}
	var err error
	report.Unchecked, err = c.heldBack(ctx, plan)
	report.Warnings = slices.Concat(report.Warnings, checks.Warnings(), report.Unchecked)
	return report, object.Join(append(checks.Failures(), err)...)
}

// heldBack names the objects that the set keeps only because a skipped or blank file may hold them.
func (c *Cluster) heldBack(ctx context.Context, plan *bundle.Plan) ([]string, error) {
	if plan.Doubt() == "" {
		return nil, nil
	}
	record, err := inventory.Read(ctx, c.client, inventory.Set(setOf(plan.Settings)))
	if err != nil {
		return nil, err
	}
	return run.Unchecked(slices.DeleteFunc(record.Entries, func(entry inventory.Entry) bool { return plan.Holds(entry.ID()) }), plan.Doubt()), nil
}
