package run

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// A hold keeps a step out of its tier.
type hold struct {
	// awaited must be ready first.
	awaited []*bundle.Object
	// needed are held steps that must be applied first, such as the ConfigMap of a workload.
	needed []*step
}

// A schedule orders steps that are peers: those of the run, or those inside one release.
type schedule struct {
	*Run
	peers []*step
	// stepOf has only the peers.
	stepOf map[object.ID]*step

	holds    map[*step]*hold
	verdicts map[object.ID]*finding.Finding
}

// execute does what waits for nothing, tier by tier, and then the rest as its turn comes.
func (r *Run) execute(ctx context.Context, peers []*step) {
	s := &schedule{Run: r, peers: peers, stepOf: map[object.ID]*step{}, holds: map[*step]*hold{}, verdicts: map[object.ID]*finding.Finding{}}
	for _, peer := range slices.Backward(peers) {
		s.stepOf[peer.ID()] = peer
	}
	s.findHolds()
	r.executeTiers(ctx, slices.DeleteFunc(slices.Clone(peers), func(peer *step) bool { return s.holds[peer] != nil }), peers)
	s.executeHeld(ctx)
}

// findHolds finds the steps with a write that waits, by its annotation or for another that does.
func (c *schedule) findHolds() {
	planned := c.planned(c.peers)
	for _, s := range planned {
		if awaited := c.awaitedBy(s.manifest, map[object.ID]bool{}); len(awaited) > 0 {
			c.holds[s] = &hold{awaited: awaited}
		}
	}
	if len(c.releases) > 0 && len(planned) > 0 && planned[0].within == nil {
		for _, providers := range []func(*step) []*step{c.homeProviders, c.controllerProviders, c.earlierOperators} {
			for _, s := range planned {
				for _, provider := range c.planned(providers(s)) {
					c.follow(s, provider)
				}
			}
		}
	}
	for grown := len(c.holds) > 0; grown; {
		grown = false
		for _, s := range planned {
			for _, other := range c.needed(s) {
				grown = c.holds[other] != nil && c.follow(s, other) || grown
			}
		}
	}
}

// follow holds s for other. The annotation, and then an earlier rule, wins where it puts an object after what uses it.
func (c *schedule) follow(s, other *step) (added bool) {
	if c.holds[s] != nil && slices.Contains(c.holds[s].needed, other) || c.waitsFor(other, s, map[*step]bool{}) {
		return false
	}
	c.holds[s] = cmp.Or(c.holds[s], &hold{})
	c.holds[s].needed = append(c.holds[s].needed, other)
	return true
}

// awaitedBy looks through an object that has nothing to write, which would otherwise break a chain.
func (c *schedule) awaitedBy(o *bundle.Object, seen map[object.ID]bool) (awaited []*bundle.Object) {
	for _, target := range c.desired.After(o) {
		if seen[target.ID()] {
			continue
		}
		seen[target.ID()], awaited = true, append(awaited, target)
		if s := c.stepOf[target.ID()]; s != nil && s.Outcome != object.Planned {
			awaited = append(awaited, c.awaitedBy(s.manifest, seen)...)
		}
	}
	return awaited
}

func (c *schedule) waitsFor(s, other *step, seen map[*step]bool) bool {
	if s == other || c.holds[s] == nil || seen[s] {
		return s == other
	}
	seen[s] = true
	return slices.ContainsFunc(c.before(c.holds[s]), func(earlier *step) bool { return c.waitsFor(earlier, other, seen) })
}

func (c *schedule) before(h *hold) []*step {
	steps := slices.Clone(h.needed)
	for _, o := range h.awaited {
		if s := c.stepOf[o.ID()]; s != nil {
			steps = append(steps, s)
		}
	}
	return steps
}

// executeHeld carries out each held step as soon as what it awaits is ready, and fails those whose wait is in vain.
func (c *schedule) executeHeld(ctx context.Context) {
	if len(c.holds) == 0 {
		return
	}
	until := c.startOf("after").Add(cmp.Or(c.Wait, 24*time.Hour)) // the deadline ends a wait in any case
	for len(c.holds) > 0 {
		var due []*step
		unknown := map[object.ID]*bundle.Object{}
		for _, s := range c.peers {
			h := c.holds[s]
			if h == nil || slices.ContainsFunc(c.before(h), func(earlier *step) bool { return c.holds[earlier] != nil }) {
				continue
			}
			pending, obstacle := c.obstacleTo(h)
			if obstacle != nil {
				s.Fail(obstacle.Class.Errorf("not applied, since it waits for %s%s", obstacle.Ref, c.unreported(obstacle)))
				s.Blocked, pending = c.unreported(obstacle) == "", nil
			}
			if len(pending) == 0 {
				due = append(due, s)
			}
			for _, o := range pending {
				unknown[o.ID()] = o
			}
		}
		if len(due) == 0 {
			c.awaitAny(ctx, slices.Collect(maps.Values(unknown)), until)
		}
		c.executeTiers(ctx, due, c.peers)
		for _, s := range due {
			delete(c.holds, s)
		}
	}
}

// obstacleTo returns an awaited object that has failed, or else those that are not known to be ready.
func (c *schedule) obstacleTo(h *hold) (pending []*bundle.Object, failed *finding.Finding) {
	for _, o := range h.awaited {
		switch s, verdict := c.stepOf[o.ID()], c.verdicts[o.ID()]; {
		case s != nil && s.Outcome == object.Failed:
			return nil, &s.Finding
		case verdict != nil && verdict.Outcome == object.Failed:
			return nil, verdict
		case verdict == nil && !c.DryRun && !s.isLeftRunning():
			pending = append(pending, o)
		}
	}
	return pending, nil
}

// unreported returns the cause of an object of the base phase, which has no line of its own.
func (c *schedule) unreported(obstacle *finding.Finding) string {
	if c.stepOf[obstacle.ID()] != nil {
		return ""
	}
	return ": " + obstacle.Cause
}

// awaitAny waits for a verdict on at least one of the objects.
func (c *schedule) awaitAny(ctx context.Context, objects []*bundle.Object, until time.Time) {
	slices.SortFunc(objects, func(a, b *bundle.Object) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	decided := func(check *health.Check) bool { return check.Outcome == object.Ready || check.Terminal() }
	checks := c.checkerOf(objects).AwaitAny(ctx, objects, until, func(checks health.Checks) bool {
		return slices.ContainsFunc(checks, decided)
	})
	timeIsUp := !slices.ContainsFunc(checks, decided)
	for i, check := range checks {
		if timeIsUp || decided(check) {
			c.verdicts[objects[i].ID()] = &check.Finding
			c.takeVerdict(c.stepOf[objects[i].ID()], check)
		}
	}
}
