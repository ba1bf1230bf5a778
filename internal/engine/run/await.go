package run

import (
	"context"
	"time"

	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// await waits until the objects are ready, if the run is to wait, and until the outputs have values.
func (p Pass) await(ctx context.Context, c *Changes) []error {
	until := p.startOf(c, "ready").Add(p.Wait)
	if p.Wait > 0 {
		if faults := p.awaitReady(ctx, c, until); len(faults) > 0 {
			return faults
		}
	}
	return p.readOutputs(ctx, c, until)
}

func (p Pass) checker(c *Changes) health.Checker {
	checker := health.Checker{Client: p.Client, Plan: c.plan}
	for _, s := range c.releases {
		checker.LeftJobs = append(checker.LeftJobs, s.chart.LeftJobs()...)
	}
	return checker
}

func (p Pass) awaitReady(ctx context.Context, c *Changes, until time.Time) []error {
	var steps []*step
	var objects []*bundle.Object
	for _, s := range c.steps {
		if !s.isLeftRunning() {
			steps, objects = append(steps, s), append(objects, s.target.Object)
			s.target.Live = nil // the wait reads it again
		}
	}
	checks := p.checker(c).Await(ctx, objects, until)
	c.warn(checks.Warnings()...)
	for i, check := range checks {
		steps[i].takeVerdict(check)
	}
	return checks.Failures()
}

func (p Pass) readOutputs(ctx context.Context, c *Changes, until time.Time) (faults []error) {
	c.report.Outputs, faults = p.checker(c).Read(ctx, p.Outputs, until)
	if len(faults) == 0 && len(p.Outputs) > 0 && p.CheckOutputs != nil {
		if err := p.CheckOutputs(c.Report()); err != nil {
			return []error{err}
		}
	}
	return faults
}

// answerAgain ends a request that is delivered again as it ended the first time, and writes nothing.
func (p Pass) answerAgain(ctx context.Context, c *Changes, surveyFault error) error {
	c.declared = nil
	for _, s := range c.steps {
		s.settle(object.Unchanged, s.target.Live)
	}
	switch {
	case c.delivery == inventory.Overtaken:
		return object.InvalidInput.Errorf("this request failed before, and the stack has gone on since: nothing was applied")
	case !c.engine.Record.Exists():
		c.warn("this request was completed before, and its set has been deleted since: nothing was applied")
		return nil
	case surveyFault != nil || p.DryRun:
		return surveyFault
	default:
		return object.Join(p.readOutputs(ctx, c, time.Now().Add(p.Wait))...)
	}
}
