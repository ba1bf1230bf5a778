// Package health waits until live objects are ready, and reads outputs from them.
package health

import (
	"context"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// Checker judges the objects of one plan.
type Checker struct {
	Client *kube.Client
	Plan   *bundle.Plan
	// Members are the objects to wait for in a release's place. Of any other release they are read from Helm's record.
	Members map[object.ID][]*bundle.Object
}

// Check is the health of one object. It is Failed, with the reason, until it is Ready.
type Check struct {
	finding.Finding
	manifest *bundle.Object
	at       kube.Address
	live     *kube.Live
	warning  string
	// Members are the checks of a release's objects.
	Members Checks
	// behind are the workloads whose pods it lacks, or nil until those are looked for.
	behind []kube.Address
	// firstSeen is when it was first found with no status.
	firstSeen time.Time
	outlook
}

// outlook is what a verdict means for the rest of the wait.
type outlook struct {
	// watches are what must change for the verdict to, before it expires, if it does.
	watches             []kube.Address
	expires             time.Time
	terminal, lacksPods bool
	// silent means that it passes unless its controller speaks in time.
	silent bool
}

// Terminal reports that the object is not ready, and that waiting cannot help.
func (c *Check) Terminal() bool { return c.terminal }

func (c *Check) needOnlyExist() bool { return c.manifest.Annotations.Off(marks.Wait) }

// isJudged reports whether there is a live object, and its state counts.
func (c *Check) isJudged() bool { return c.live != nil && !c.needOnlyExist() }

// Checks are in the order of their objects.
type Checks []*Check

func (cs Checks) where(keep func(*Check) bool) Checks {
	return slices.DeleteFunc(slices.Clone(cs), func(c *Check) bool { return !keep(c) })
}

func (cs Checks) unready() Checks {
	return cs.where(func(c *Check) bool { return c.Outcome != object.Ready })
}

// Failures lists what cannot heal first, since that is what ended the wait.
func (cs Checks) Failures() (failures []error) {
	for _, terminal := range []bool{true, false} {
		for _, c := range cs.unready() {
			if c.terminal == terminal {
				failures = append(failures, c.Failure())
			}
		}
	}
	for _, c := range cs.unready() { // a release's own line names only its worst
		if worst := c.Members.worst(); worst != nil {
			failures = append(failures, c.Members.where(func(member *Check) bool { return member != worst }).Failures()...)
		}
	}
	return failures
}

// Warnings returns what the checks have to say beside their verdicts.
func (cs Checks) Warnings() (warnings []string) {
	for _, c := range cs {
		if c.warning != "" {
			warnings = append(warnings, c.warning)
		}
	}
	return warnings
}

func (h Checker) judge(c *Check, verdict ready.Verdict, watch kube.Address) {
	c.Outcome, c.Cause = object.Ready, ""
	c.outlook = outlook{watches: []kube.Address{watch}, terminal: verdict.State == ready.Failed, lacksPods: verdict.LacksPods}
	if verdict.State != ready.Ready {
		c.Fail(object.NotReady.Errorf("%s", h.shown(verdict.Reason)))
	}
}

// cannotRead keeps an earlier verdict when only time has run out.
func (c *Check) cannotRead(ctx context.Context, err error) {
	if ctx.Err() == nil || c.Outcome != object.Failed {
		c.Fail(err)
	}
	c.outlook = outlook{watches: []kube.Address{c.at}, terminal: ctx.Err() == nil}
}
