package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file judges a release by its members, which are watched together with all other objects.

func checkOf(o *bundle.Object) *Check {
	return &Check{Finding: finding.Finding{Entry: o.Entry(object.Planned)}, manifest: o}
}

// openReleases gives each release its members, or else its verdict.
func (h Checker) openReleases(ctx context.Context, releases Checks) {
	_ = parallel.Each(releases, func(check *Check) (err error) {
		check.Outcome = object.Ready
		members, known := h.Members[check.ID()]
		if !known {
			members, err = h.storedMembers(ctx, check)
		}
		if err != nil {
			check.Fail(err)
			check.terminal = true
		} else if !check.needOnlyExist() {
			for _, o := range members {
				check.Members = append(check.Members, checkOf(o))
			}
		}
		return nil
	})
}

func (h Checker) storedMembers(ctx context.Context, check *Check) ([]*bundle.Object, error) {
	state := release.Read(ctx, h.Client, check.Ref)[0]
	if state.Err != nil || !state.Exists() {
		return nil, cmp.Or(state.Err, object.NotReady.Errorf("it is not installed: apply its phase"))
	}
	latest := state.Latest()
	check.UID, check.ResourceVersion = state.UID(), strconv.Itoa(latest.Number)
	if check.needOnlyExist() {
		return nil, nil
	}
	record, err := latest.Read(ctx, h.Client)
	if err != nil {
		return nil, err
	}
	if !state.IsIntact() {
		return nil, object.NotReady.Errorf("its revision %d is %s (%s): apply its phase", latest.Number, latest.Status, h.shown(record.Info.Description))
	}
	return rendering.Objects(check.manifest, record)
}

// verdicts returns a check for each object that was asked about.
func (w *wait) verdicts() Checks {
	for _, check := range w.asked.where(func(c *Check) bool { return len(c.Members) > 0 }) {
		check.Outcome, check.Cause, check.terminal = object.Ready, "", false
		if worst := check.Members.Worst(); worst != nil {
			check.Fail(worst)
			check.terminal = slices.ContainsFunc(check.Members, (*Check).Terminal)
		}
	}
	return w.asked
}

// Worst names the object that is least likely to become ready, and says why. It is nil if all are ready.
func (cs Checks) Worst() error {
	worst, others := cs.worst(), ""
	if worst == nil {
		return nil
	}
	if count := len(cs.unready()); count > 1 {
		others = fmt.Sprintf(" (and %d more are not ready)", count-1)
	}
	return worst.Class.Errorf("%s: %s%s", worst.Ref, worst.Cause, others)
}

func (cs Checks) worst() *Check {
	unready := cs.unready()
	// A budget or a claim mostly waits for a workload, which has the reason.
	return slices.Concat(unready.where((*Check).Terminal), unready.where(func(c *Check) bool { return !c.lacksPods }), unready, Checks{nil})[0]
}
