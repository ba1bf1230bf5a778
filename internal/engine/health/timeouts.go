package health

import (
	"context"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file holds the verdicts that change with time alone.

// firstWordTimeout is short, since many kinds have a status that nothing ever writes.
const firstWordTimeout = 10 * time.Second

// awaitFirstWords holds back the new custom resources whose controllers have yet to speak.
func (w *wait) awaitFirstWords(ctx context.Context, cs Checks) {
	for _, check := range cs {
		if check.Outcome != object.Ready || !check.isJudged() || kinds.BuiltIn(check.GroupKind()) || !ready.Silent(check.live.Object()) {
			continue
		}
		// The server's clock may be ahead of ours.
		check.firstSeen = earliest(check.firstSeen, time.Now())
		expires := earliest(check.firstSeen, check.live.CreationTimestamp.Time).Add(firstWordTimeout)
		if now := time.Now(); now.Before(expires) && now.Before(w.until) && w.Client.HasStatus(ctx, check.at.Resource) {
			w.judge(check, ready.Verdict{State: ready.Pending, Reason: "its controller has written no status yet"}, check.at)
			check.silent, check.expires = true, expires
		}
	}
}

// earliest passes over a first time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// renewDeadlines goes on waiting for the rollouts that timed out before the last change, which may have mended them.
func (w *wait) renewDeadlines(cs Checks) {
	failed := cs.where(func(c *Check) bool { return c.terminal && c.Class == object.NotReady && c.isJudged() })
	if len(failed) == 0 {
		return
	}
	changed := w.lastChange()
	for _, check := range failed {
		if deadline := ready.RenewedDeadline(check.live.Object(), changed); time.Now().Before(deadline) {
			check.terminal, check.expires = false, deadline
		}
	}
}

// lastChange returns when eksapply or Helm last changed one of the objects, by the server's clock.
func (w *wait) lastChange() (last time.Time) {
	for _, check := range w.all.where(func(c *Check) bool { return c.live != nil }) {
		for _, entry := range check.live.ManagedFields {
			if (strings.HasPrefix(entry.Manager, "eksapply") || entry.Manager == marks.HelmManager) && entry.Time != nil && entry.Time.After(last) {
				last = entry.Time.Time
			}
		}
	}
	return last
}
