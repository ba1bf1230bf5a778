package run

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

func (p Pass) pruneJob(c *Changes) prune.Job {
	return prune.Job{
		Engine: c.engine, Releases: p.Releases, Policy: ownership.Policy{GoingBack: p.Return != nil},
		Staying: prune.IDs(c.plan), Charted: c.releaseOf, Timeout: 30 * time.Second, Tell: p.Tell,
	}
}

// prune lets go of what has left the plan, unless the run cannot be trusted to know that.
func (p Pass) prune(ctx context.Context, c *Changes, runFailed bool) []error {
	for _, r := range c.declared {
		if r.Outcome == object.Deleted || r.Outcome == object.Absent {
			c.engine.Record.Drop(inventory.Entry{Ref: r.Ref})
		}
	}
	switch leavers, doubt := c.leavers(p.Phase), c.plan.Doubt(); {
	case runFailed:
		c.pruned = prune.KeepAll(leavers, "the run had a failure; the next clean one prunes it")
	case doubt != "":
		c.pruned = prune.KeepAll(leavers, doubt+", and may hold it")
	default:
		c.pruned = p.pruneJob(c).Run(ctx, leavers)
		p.inherit(ctx, c, c.pruned)
		for _, r := range c.pruned {
			// A slow finalizer is no reason to roll a stack back. The entry stays for the next run.
			if r.Outcome == object.Failed && r.Class == object.NotReady {
				r.Outcome = object.Kept
			}
		}
		return slices.DeleteFunc(append(finding.Failures(c.pruned), c.excess), func(err error) bool { return err == nil })
	}
	for _, r := range c.pruned {
		p.Tell(r.Entry)
	}
	return nil
}

// checkPrunes holds what the run would delete against MaxPrune, and shows it to the caller.
func (p Pass) checkPrunes(ctx context.Context, c *Changes) error {
	most, leavers := c.plan.Settings.MaxPrune, c.leavers(p.Phase)
	if p.RequestID != "" || p.Return != nil { // a rollback must be able to take away what the run before it added
		leavers = slices.DeleteFunc(leavers, func(entry inventory.Entry) bool { return entry.Unconfirmed })
	}
	if p.RequestID != "" && c.engine.Record.Outlines[0] == c.outline() {
		leavers = nil
	}
	if c.plan.Doubt() != "" {
		leavers = nil
	}
	doomed := finding.Entries(finding.Having(c.declared, object.Planned))
	if most != nil || p.ConfirmPrune != nil {
		doomed = append(doomed, p.foreseeDrops(ctx, c)...)
	}
	if count := len(doomed) + len(leavers); count == 0 || p.ConfirmPrune == nil && count <= ptr.Deref(most, count) {
		return nil
	}
	recorded, err := p.pruneJob(c).Foresee(ctx, leavers)
	doomed = append(doomed, recorded...)
	switch {
	case err != nil:
		return err
	case most != nil && len(doomed) > *most && p.DryRun: // which goes on, to show them
		c.excess = tooMany(doomed, *most)
	case most != nil && len(doomed) > *most:
		return tooMany(doomed, *most)
	case p.ConfirmPrune != nil && len(doomed) > 0:
		return p.ConfirmPrune(doomed)
	}
	return nil
}

func tooMany(doomed []object.Entry, most int) error {
	var names []string
	for _, entry := range doomed {
		names = append(names, entry.String())
	}
	what := fmt.Sprintf("%d objects (%s)", len(names), firstFew(names))
	if len(names) == 1 {
		what = names[0]
	}
	return object.InvalidInput.Errorf("the run would prune %s, and MaxPrune is %d, so nothing was changed: check the bundle, or raise MaxPrune", what, most)
}

// outline is the same for a request and for the rollback that returns to it.
func (c *Changes) outline() string {
	sum := sha256.Sum256(fmt.Append(nil, prune.IDs(c.plan), ptr.Deref(c.plan.Settings.MaxPrune, -1)))
	return fmt.Sprintf("%x", sum[:6])
}
