package run

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/kube/kinds"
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

// holds returns the steps with a write that waits, by its annotation or for another that does.
func (c *Changes) holds() map[*step]*hold {
	holds := map[*step]*hold{}
	for _, s := range c.planned() {
		if awaited := c.awaitedBy(s.target.Object, map[object.ID]bool{}); len(awaited) > 0 {
			holds[s] = &hold{awaited: awaited}
		}
	}
	for _, s := range c.planned() {
		for _, provider := range c.providers(s) {
			if !c.waitsFor(holds, provider, s, map[*step]bool{}) {
				holds[s] = cmp.Or(holds[s], &hold{})
				holds[s].needed = append(holds[s].needed, provider)
			}
		}
	}
	for grown := len(holds) > 0; grown; {
		grown = false
		for _, s := range c.planned() {
			for _, id := range c.needs(s) {
				other := c.stepOf[id]
				// The annotation wins where it puts an object after what uses it.
				if holds[other] == nil || holds[s] != nil && slices.Contains(holds[s].needed, other) || c.waitsFor(holds, other, s, map[*step]bool{}) {
					continue
				}
				if holds[s] == nil {
					holds[s] = &hold{}
				}
				holds[s].needed, grown = append(holds[s].needed, other), true
			}
		}
	}
	return holds
}

// awaitedBy looks through an object that has nothing to write, which would otherwise break a chain.
func (c *Changes) awaitedBy(o *bundle.Object, seen map[object.ID]bool) (awaited []*bundle.Object) {
	for _, target := range c.plan.After(o) {
		if seen[target.ID()] {
			continue
		}
		seen[target.ID()], awaited = true, append(awaited, target)
		if s := c.stepOf[target.ID()]; s != nil && s.Outcome != object.Planned {
			awaited = append(awaited, c.awaitedBy(target, seen)...)
		}
	}
	return awaited
}

func (c *Changes) waitsFor(holds map[*step]*hold, s, other *step, seen map[*step]bool) bool {
	if s == other || holds[s] == nil || seen[s] {
		return s == other
	}
	seen[s] = true
	return slices.ContainsFunc(c.before(holds[s]), func(earlier *step) bool { return c.waitsFor(holds, earlier, other, seen) })
}

func (c *Changes) before(h *hold) []*step {
	steps := slices.Clone(h.needed)
	for _, o := range h.awaited {
		if s := c.stepOf[o.ID()]; s != nil {
			steps = append(steps, s)
		}
	}
	return steps
}

// applyHeld applies each held step as soon as what it awaits is ready, and fails those whose wait is in vain.
func (p Pass) applyHeld(ctx context.Context, c *Changes, holds map[*step]*hold) {
	if len(holds) == 0 {
		return
	}
	until := p.startOf(c, "after").Add(cmp.Or(p.Wait, 24*time.Hour)) // the deadline ends a wait in any case
	verdicts := map[object.ID]*finding.Finding{}
	for len(holds) > 0 {
		var due []*step
		unknown := map[object.ID]*bundle.Object{}
		for _, s := range c.steps {
			h := holds[s]
			if h == nil || slices.ContainsFunc(c.before(h), func(earlier *step) bool { return holds[earlier] != nil }) {
				continue
			}
			pending, obstacle := p.obstacleTo(c, h, verdicts)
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
			p.awaitAny(ctx, c, slices.Collect(maps.Values(unknown)), until, verdicts)
		}
		p.applyTiers(ctx, c, due)
		for _, s := range due {
			delete(holds, s)
		}
	}
}

// obstacleTo returns an awaited object that has failed, or else those that are not known to be ready.
func (p Pass) obstacleTo(c *Changes, h *hold, verdicts map[object.ID]*finding.Finding) (pending []*bundle.Object, failed *finding.Finding) {
	for _, o := range h.awaited {
		switch s, verdict := c.stepOf[o.ID()], verdicts[o.ID()]; {
		case s != nil && s.Outcome == object.Failed:
			return nil, &s.Finding
		case verdict != nil && verdict.Outcome == object.Failed:
			return nil, verdict
		case verdict == nil && !p.DryRun && !s.isLeftRunning():
			pending = append(pending, o)
		}
	}
	return pending, nil
}

// unreported returns the cause of an object of the base phase, which has no line of its own.
func (c *Changes) unreported(obstacle *finding.Finding) string {
	if c.stepOf[obstacle.ID()] != nil {
		return ""
	}
	return ": " + obstacle.Cause
}

// awaitAny waits for a verdict on at least one of the objects.
func (p Pass) awaitAny(ctx context.Context, c *Changes, objects []*bundle.Object, until time.Time, verdicts map[object.ID]*finding.Finding) {
	slices.SortFunc(objects, func(a, b *bundle.Object) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	decided := func(check *health.Check) bool { return check.Outcome == object.Ready || check.Terminal() }
	checks := p.checker(c).AwaitAny(ctx, objects, until, func(checks health.Checks) bool {
		return slices.ContainsFunc(checks, decided)
	})
	timeIsUp := !slices.ContainsFunc(checks, decided)
	for i, check := range checks {
		if timeIsUp || decided(check) {
			verdicts[objects[i].ID()] = &check.Finding
			c.stepOf[objects[i].ID()].takeVerdict(check)
		}
	}
}

// isLeftRunning reports the Job that a rollback left to finish. To wait for it is what failed before.
func (s *step) isLeftRunning() bool { return s != nil && s.unmet && s.GroupKind() == kinds.Job }

func (s *step) takeVerdict(check *health.Check) {
	if s == nil || check.Outcome != object.Failed {
		return
	}
	s.Outcome, s.Cause, s.Class, s.terminal = check.Outcome, check.Cause, check.Class, check.Terminal()
	if s.GroupKind() == kinds.Job && check.Terminal() {
		s.entry.UID = "" // so that it runs again, even if its TTL has removed it by then
	}
}
