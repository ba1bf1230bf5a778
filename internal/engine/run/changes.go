package run

import (
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Changes are what a survey found to do, and then what became of it.
type Changes struct {
	// plan has the scope of each kind as the cluster has it.
	plan *bundle.Plan
	// engine has the record, and the lock once that is taken. It is nil if the record could not be read.
	engine   *apply.Engine
	delivery inventory.Delivery
	// resumed is what the run's earlier invocations have done, or nil in its first.
	resumed  *inventory.Progress
	revision openRevision
	// surveyed is false if the survey failed on the way.
	surveyed bool

	steps  []*step
	stepOf map[object.ID]*step
	// governing are the steps of custom kinds that decide how new pods start.
	governing []*step
	// releases are the steps of HelmReleases, and chartOf has those of both phases.
	releases []*step
	chartOf  map[object.ID]*chart
	// releaseOf and leaving name the release whose rendered chart holds an object, or drops it.
	releaseOf, leaving map[object.ID]object.Ref
	// declared are the deletions of applier.yaml, and pruned those of what has left the plan.
	declared, pruned []*prune.Removal
	// excess is why a real run would have been refused, in a dry one.
	excess error

	// report has what belongs to no step or removal.
	report *object.Report
}

// step is the work on one manifest. Its outcome is Planned until that is done.
type step struct {
	finding.Finding
	target    apply.Target
	ownership ownership.Ownership
	// chart is nil unless the manifest is a HelmRelease.
	chart *chart
	// unread is why the survey could not see the object.
	unread error
	// unserved means that the cluster lacks the manifest's kind or version, which the plan's CRD brings.
	unserved bool
	// trial is what the server said to the write as a dry run.
	trial trial

	// entry is what the record is to say of the object.
	entry inventory.Entry
	// unmet means that the object was left different from its manifest.
	unmet bool
	// spared means that a Job is not to be started, whatever else the run does.
	spared bool
	// written means that this invocation has applied the manifest, and made is the change that the run has made by that.
	written bool
	made    object.Outcome
	// terminal means that the step has failed, and that more time would not help.
	terminal bool
	// leftPending means that a release's revision waits for the next invocation.
	leftPending bool
	// preview is the object as a dry run says it would be.
	preview *kube.Live
	// untried is why a dry run could not try it.
	untried string
}

func (s *step) settle(outcome object.Outcome, live *kube.Live) {
	s.Outcome = outcome
	if outcome.IsChange() {
		s.made = outcome
	}
	if live != nil {
		s.UID, s.ResourceVersion = string(live.UID), live.ResourceVersion
	}
}

// isNew reports whether the step made an object that did not exist a moment ago, or would.
func (s *step) isNew() bool {
	return s != nil && (s.Outcome == object.Created || s.Outcome == object.Recreated)
}

func (c *Changes) planned() []*step { return finding.Having(c.steps, object.Planned) }

// leavers returns the entries of a phase that neither phase holds any more.
func (c *Changes) leavers(phase object.Phase) []inventory.Entry {
	declared := map[object.ID]bool{}
	for _, r := range c.declared {
		declared[r.ID()] = r.Outcome != object.Kept && r.Outcome != object.Failed
	}
	return slices.DeleteFunc(slices.Clone(c.engine.Record.Entries), func(entry inventory.Entry) bool {
		return entry.Phase != phase || c.plan.Holds(entry.ID()) || declared[entry.ID()]
	})
}

func (c *Changes) failures() []error {
	return slices.Concat(finding.Failures(c.declared), finding.Failures(c.steps))
}

func (c *Changes) warn(warnings ...string) {
	c.report.Warnings = append(c.report.Warnings, warnings...)
}

// Report returns the account of the run so far.
func (c *Changes) Report() *object.Report {
	report := *c.report
	removals := prune.WithKeptMembers(c.declared)
	for _, s := range c.releases {
		removals = append(removals, s.chart.dropped...)
	}
	removals = append(removals, c.pruned...)
	report.Objects, report.Removals = finding.Entries(c.steps), finding.Entries(removals)
	report.Warnings = slices.Concat(report.Warnings, finding.Warnings(c.steps), c.untriedWarnings(), finding.Warnings(removals))
	return &report
}
