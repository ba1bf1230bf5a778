package applier

import (
	"context"
	"time"

	"github.com/eksapply/eksapply/pkg/internal/health"
	"github.com/eksapply/eksapply/pkg/object"
)

// Validate checks that every object of both phases exists and is ready. With a
// wait it watches until they all are, or one cannot heal. The report is never nil.
func (c *Cluster) Validate(ctx context.Context, plan *Plan, wait time.Duration) (*object.Report, error) {
	c.client.Hide(plan.plan.Mask)
	report := plan.plan.Report()
	checks := health.Checker{Client: c.client, Plan: plan.plan}.Await(ctx, bothPhases(plan.plan), time.Now().Add(wait))
	for _, check := range checks {
		c.tell(check.Entry)
		report.Objects = append(report.Objects, check.Entry)
	}
	report.Warnings = append(report.Warnings, checks.Warnings()...)
	return report, object.Join(checks.Failures()...)
}
