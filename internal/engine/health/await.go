package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// wait is one call of Await or AwaitAny.
type wait struct {
	Checker
	// asked are the caller's objects, and all are those that are watched: a release's members in its place.
	asked, all Checks
	until      time.Time
	workloads  *Workloads
	// searched holds the live workloads of each namespace that was listed.
	searched map[string][]workload
}

// Await watches until all the objects are ready, one cannot heal, or the time is up. It looks at least once.
func (h Checker) Await(ctx context.Context, objects []*bundle.Object, until time.Time) Checks {
	w := h.newWait(ctx, objects, until)
	w.watch(ctx, func() bool { return slices.ContainsFunc(w.verdicts(), (*Check).Terminal) })
	return w.conclude(ctx)
}

// AwaitAny is Await that also returns as soon as enough says so, after a look. An object that cannot
// heal ends it only if no other can. When enough ends it, only the terminal ones get a cause from pods and events.
func (h Checker) AwaitAny(ctx context.Context, objects []*bundle.Object, until time.Time, enough func(Checks) bool) Checks {
	w, satisfied := h.newWait(ctx, objects, until), false
	w.watch(ctx, func() bool {
		satisfied = enough(w.verdicts())
		terminal := len(w.all.where((*Check).Terminal))
		return satisfied || terminal > 0 && terminal == len(w.all.unready())
	})
	if !satisfied {
		return w.conclude(ctx)
	}
	w.explain(ctx, w.all.where((*Check).Terminal))
	return w.verdicts()
}

func (h Checker) newWait(ctx context.Context, objects []*bundle.Object, until time.Time) *wait {
	w := &wait{Checker: h, asked: make(Checks, len(objects)), until: until, searched: map[string][]workload{}}
	for i, o := range objects {
		w.asked[i] = checkOf(o)
	}
	h.openReleases(ctx, w.asked.where(func(c *Check) bool { return c.manifest.Release != nil }))
	var stored []*bundle.Object
	for _, check := range w.asked {
		w.all = append(w.all, check.Members...)
		for _, member := range check.Members {
			if h.Plan.Find(member.ID()) == nil {
				stored = append(stored, member.manifest)
			}
		}
		if check.manifest.Release == nil {
			w.all = append(w.all, check)
		}
	}
	if len(stored) > 0 {
		w.Plan = h.Plan.With(stored, nil)
	}
	w.workloads = WorkloadsOf(w.Plan)
	if h.Plan.JobsHaveRun {
		w.all = slices.DeleteFunc(w.all, func(c *Check) bool {
			if c.GroupKind() == kinds.Job {
				c.Outcome, c.Cause = object.Ready, ""
			}
			return c.GroupKind() == kinds.Job
		})
	}
	return w
}

// watch looks until all are ready, the time is up, or over says so.
func (w *wait) watch(ctx context.Context, over func() bool) {
	ctx, stop := graceperiod.Before(ctx)
	defer stop()
	// An error here is the end of the wait, and each check has its own reason by then.
	_ = w.Client.Follow(ctx, time.Until(w.until), func() (kube.Pending, error) {
		earlier := w.all.where(func(c *Check) bool { return c.Outcome == object.Ready })
		w.look(ctx, w.all.unready())
		if len(w.all.unready()) == 0 {
			w.look(ctx, earlier) // they may have broken since
		}
		unready := w.all.unready()
		if over() || len(unready) == 0 || !time.Now().Before(w.until) {
			return kube.Pending{}, nil
		}
		w.Client.Waiting(describeWait(unready))
		return pendingOf(unready), nil
	})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && time.Now().Before(w.until) {
		for _, check := range w.all.unready() {
			check.Cause += "; time ran out before the wait did: raise the function's timeout, or ServiceTimeout"
		}
	}
}

func (w *wait) conclude(ctx context.Context) Checks {
	// A silent object is no failure. If there is no other, a last look decides.
	silent := w.all.where(func(c *Check) bool { return c.silent })
	for _, check := range silent {
		w.judge(check, ready.Verdict{State: ready.Ready}, check.at)
	}
	if len(silent) > 0 && len(w.all.unready()) == 0 {
		w.until = time.Now()
		last, stop := graceperiod.Before(ctx)
		defer stop()
		w.look(last, w.all)
	}
	w.explain(ctx, w.all.unready())
	return w.verdicts()
}

func pendingOf(unready Checks) (pending kube.Pending) {
	for _, check := range unready {
		pending.Changes = append(pending.Changes, check.watches...)
		if !check.expires.IsZero() {
			pending.Time = earliest(pending.Time, check.expires)
		}
	}
	return pending
}

func describeWait(unready Checks) string {
	if len(unready) == 1 {
		return unready[0].String() + " to be ready"
	}
	return fmt.Sprintf("%s and %d more to be ready", unready[0].Ref, len(unready)-1)
}
