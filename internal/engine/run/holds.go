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

// holds returns the steps with a write that waits, by its annotation or for another that does.
func (r *Run) holds() map[*step]*hold {
	holds, planned := map[*step]*hold{}, r.planned(r.scheduled)
	for _, s := range planned {
		if awaited := r.awaitedBy(s.manifest, map[object.ID]bool{}); len(awaited) > 0 {
			holds[s] = &hold{awaited: awaited}
		}
	}
	// The annotation, and then an earlier rule, wins where it puts an object after what uses it.
	follow := func(s, other *step) (added bool) {
		if holds[s] != nil && slices.Contains(holds[s].needed, other) || r.waitsFor(holds, other, s, map[*step]bool{}) {
			return false
		}
		holds[s] = cmp.Or(holds[s], &hold{})
		holds[s].needed = append(holds[s].needed, other)
		return true
	}
	if len(r.releases) > 0 {
		for _, providers := range []func(*step) []*step{r.homeProviders, r.controllerProviders, r.earlierOperators} {
			for _, s := range planned {
				for _, provider := range r.planned(providers(s)) {
					follow(s, provider)
				}
			}
		}
	}
	for grown := len(holds) > 0; grown; {
		grown = false
		for _, s := range planned {
			for _, other := range r.needed(s) {
				grown = holds[other] != nil && follow(s, other) || grown
			}
		}
	}
	return holds
}

// awaitedBy looks through an object that has nothing to write, which would otherwise break a chain.
func (r *Run) awaitedBy(o *bundle.Object, seen map[object.ID]bool) (awaited []*bundle.Object) {
	for _, target := range r.manifests.After(o) {
		if seen[target.ID()] {
			continue
		}
		seen[target.ID()], awaited = true, append(awaited, target)
		if s := r.stepOf[target.ID()]; s != nil && s.Outcome != object.Planned {
			awaited = append(awaited, r.awaitedBy(target, seen)...)
		}
	}
	return awaited
}

func (r *Run) waitsFor(holds map[*step]*hold, s, other *step, seen map[*step]bool) bool {
	if s == other || holds[s] == nil || seen[s] {
		return s == other
	}
	seen[s] = true
	return slices.ContainsFunc(r.before(holds[s]), func(earlier *step) bool { return r.waitsFor(holds, earlier, other, seen) })
}

func (r *Run) before(h *hold) []*step {
	steps := slices.Clone(h.needed)
	for _, o := range h.awaited {
		if s := r.stepOf[o.ID()]; s != nil {
			steps = append(steps, s)
		}
	}
	return steps
}

// executeHeld carries out each held step as soon as what it awaits is ready, and fails those whose wait is in vain.
func (r *Run) executeHeld(ctx context.Context, holds map[*step]*hold) {
	if len(holds) == 0 {
		return
	}
	until := r.startOf("after").Add(cmp.Or(r.Wait, 24*time.Hour)) // the deadline ends a wait in any case
	verdicts := map[object.ID]*finding.Finding{}
	for len(holds) > 0 {
		var due []*step
		unknown := map[object.ID]*bundle.Object{}
		for _, s := range r.scheduled {
			h := holds[s]
			if h == nil || slices.ContainsFunc(r.before(h), func(earlier *step) bool { return holds[earlier] != nil }) {
				continue
			}
			pending, obstacle := r.obstacleTo(h, verdicts)
			if obstacle != nil {
				s.Fail(obstacle.Class.Errorf("not applied, since it waits for %s%s", obstacle.Ref, r.unreported(obstacle)))
				s.Blocked, pending = r.unreported(obstacle) == "", nil
			}
			if len(pending) == 0 {
				due = append(due, s)
			}
			for _, o := range pending {
				unknown[o.ID()] = o
			}
		}
		if len(due) == 0 {
			r.awaitAny(ctx, slices.Collect(maps.Values(unknown)), until, verdicts)
		}
		r.executeTiers(ctx, due)
		for _, s := range due {
			delete(holds, s)
		}
	}
}

// obstacleTo returns an awaited object that has failed, or else those that are not known to be ready.
func (r *Run) obstacleTo(h *hold, verdicts map[object.ID]*finding.Finding) (pending []*bundle.Object, failed *finding.Finding) {
	for _, o := range h.awaited {
		switch s, verdict := r.stepOf[o.ID()], verdicts[o.ID()]; {
		case s != nil && s.Outcome == object.Failed:
			return nil, &s.Finding
		case verdict != nil && verdict.Outcome == object.Failed:
			return nil, verdict
		case verdict == nil && !r.DryRun && !s.isLeftRunning():
			pending = append(pending, o)
		}
	}
	return pending, nil
}

// unreported returns the cause of an object of the base phase, which has no line of its own.
func (r *Run) unreported(obstacle *finding.Finding) string {
	if r.stepOf[obstacle.ID()] != nil {
		return ""
	}
	return ": " + obstacle.Cause
}

// awaitAny waits for a verdict on at least one of the objects.
func (r *Run) awaitAny(ctx context.Context, objects []*bundle.Object, until time.Time, verdicts map[object.ID]*finding.Finding) {
	slices.SortFunc(objects, func(a, b *bundle.Object) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	decided := func(check *health.Check) bool { return check.Outcome == object.Ready || check.Terminal() }
	checks := r.releaseChecker().AwaitAny(ctx, objects, until, func(checks health.Checks) bool {
		return slices.ContainsFunc(checks, decided)
	})
	timeIsUp := !slices.ContainsFunc(checks, decided)
	for i, check := range checks {
		if timeIsUp || decided(check) {
			verdicts[objects[i].ID()] = &check.Finding
			r.takeVerdict(r.stepOf[objects[i].ID()], check)
		}
	}
}
