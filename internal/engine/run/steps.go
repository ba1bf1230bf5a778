package run

import (
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// steps are what a run is to do. A diff shows them, the pre-flight tries them, and the executor carries them out.
type steps struct {
	// listed has a step for each manifest and HelmRelease, as the report does.
	listed   []*step
	releases []*releaseStep

	// The rest are views of those two, which index makes.

	// objects apply one object each, wherever it comes from. all are those and the releases.
	objects, all []*step
	// scheduled are the steps that are not inside another.
	scheduled []*step
	// stepOf prefers a manifest to the release's object that it patches.
	stepOf map[object.ID]*step
	// governing are the steps of custom kinds that decide how new pods start.
	governing []*step
}

// An action is what a step does.
type action interface {
	// prepare brings the step up to date with the tiers before it. No other step is at work meanwhile.
	prepare(context.Context)
	// do carries the step out or, in a dry run, settles it by what the server has said.
	do(context.Context) error
}

// step is the work on one object or release. Its outcome is Planned until that is done.
type step struct {
	finding.Finding
	action
	manifest  *bundle.Object
	target    apply.Target
	ownership ownership.Ownership
	// entry is what the record is to say of the object.
	entry inventory.Entry

	// within is the step that carries this one out, or nil if it is scheduled by itself.
	within *step
	// patched is the step of the release's object that this manifest patches, and patch the other way round.
	patched, patch *step

	// unread is why the run could not see the object, or may not write it.
	unread error
	// unserved means that the cluster lacks the manifest's kind or version, which the run brings.
	unserved bool
	// tried is what the server said to the write as a dry run.
	tried dryRun
	// untried is why a dry run could not try it.
	untried string

	// unmet means that the object was left different from its manifest.
	unmet bool
	// spared means that the object is not to be made, as a Job that has run, whatever else the run does.
	spared bool
	// written means that this invocation has applied the manifest, and made is the change that the run has made by that.
	written bool
	made    object.Outcome
	// terminal means that the step has failed, and that more time would not help.
	terminal bool
}

func newStep(o *bundle.Object) *step {
	return &step{Finding: finding.Finding{Entry: o.Entry(object.Planned)}, manifest: o, target: apply.Target{Object: o}}
}

func (r *Run) newObjectStep(o *bundle.Object) *step {
	s := newStep(o)
	s.action = applyObject{r, s}
	return s
}

func (all *steps) index() {
	all.objects = slices.DeleteFunc(slices.Clone(all.listed), func(s *step) bool { return s.manifest.Release != nil })
	all.all = slices.Clone(all.listed)
	for _, release := range all.releases {
		all.objects, all.all = append(all.objects, release.objects...), append(all.all, release.objects...)
	}
	all.scheduled = slices.DeleteFunc(slices.Clone(all.all), func(s *step) bool { return s.within != nil })
	all.stepOf, all.governing = make(map[object.ID]*step, len(all.all)), nil
	for _, s := range all.all {
		switch first := all.stepOf[s.ID()]; {
		case first == nil:
			all.stepOf[s.ID()] = s
		case first.manifest.Owner.IsSet() && first.patched == nil:
			first.patched, s.patch = s, first
		}
		if order.GovernsPods(s.GroupKind()) {
			all.governing = append(all.governing, s)
		}
	}
}

func (*steps) planned(among []*step) []*step { return finding.Having(among, object.Planned) }

func (s *step) key() inventory.Key {
	return inventory.Entry{Ref: s.Ref, Of: s.manifest.Owner.Release}.Key()
}

// outermost returns the step by which this one is scheduled, or nil for nil.
func (s *step) outermost() *step {
	if s != nil && s.within != nil {
		return s.within
	}
	return s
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

// spare leaves an object as it is, or missing, and does not wait for it.
func (s *step) spare() {
	s.settle(object.Unchanged, s.target.Live)
	s.spared, s.unmet = true, true
}

// isNew reports whether the step made an object that did not exist a moment ago, or would.
func (s *step) isNew() bool {
	return s != nil && (s.Outcome == object.Created || s.Outcome == object.Recreated)
}

func (r *Run) failures() []error {
	failures := slices.Concat(finding.Failures(r.declared), finding.Failures(r.listed))
	for _, s := range r.releases { // whose own line names only the first
		if members := finding.Failures(s.objects); len(members) > 1 && s.Outcome == object.Failed {
			failures = append(failures, members[1:]...)
		}
	}
	return failures
}

func (r *Run) warn(warnings ...string) {
	r.report.Warnings = append(r.report.Warnings, warnings...)
}

// Report returns the account of the run so far.
func (r *Run) Report() *object.Report {
	report := *r.report
	removals := slices.Concat(prune.WithKeptMembers(r.declared), r.pruned)
	report.Objects, report.Removals = finding.Entries(r.listed), finding.Entries(removals)
	report.Warnings = slices.Concat(report.Warnings, finding.Warnings(r.all), r.untriedWarnings(), finding.Warnings(removals))
	return &report
}
