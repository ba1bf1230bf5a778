package run

import (
	"context"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file lets a run that outlasts an invocation go on in another. Each invocation is a whole pass, which finds most of its work done.

// resume keeps a later invocation from starting a Job that the run has started, or had no reason to.
func (c *Changes) resume(s *step) {
	if c.resumed == nil || s.GroupKind() != kinds.Job {
		return
	}
	earlier, due := c.resumed.DueJobs[s.String()]
	isNew := func(uid string) bool { return uid != "" && !slices.Contains(earlier, uid) }
	s.target.HasRun = !due || slices.ContainsFunc(s.uids(), isNew)
	if s.target.HasRun && s.target.Live == nil && s.unread == nil { // its TTL has removed it
		s.spare()
	}
}

func (s *step) uids() []string {
	if s.target.Live == nil {
		return []string{s.target.Recorded.UID}
	}
	return []string{s.target.Recorded.UID, string(s.target.Live.UID)}
}

// claim makes the set this invocation's, with the write that takes the lock.
func (p Pass) claim(c *Changes) {
	record := c.engine.Record
	record.Claim(p.Invocation, c.resumed)
	if record.Progress == nil || c.resumed != nil {
		return
	}
	record.Progress.DueJobs, record.Progress.Starts = map[string][]string{}, map[string]time.Time{"restart": time.Now()}
	for _, s := range c.planned() {
		if s.GroupKind() == kinds.Job {
			record.Progress.DueJobs[s.String()] = s.uids()
		}
	}
}

// progress is nil unless the run holds the set, and may pause.
func (c *Changes) progress() *inventory.Progress {
	if c.engine.Lock == nil {
		return nil
	}
	return c.engine.Record.Progress
}

// startOf returns when something began that spans the run's invocations.
func (p Pass) startOf(c *Changes, what string) time.Time {
	progress := c.progress()
	switch {
	case progress == nil && p.Invocation.Run != "" && !p.DryRun && p.Plan.Settings.Name != "": // there was nothing to write, so it came at once
		return p.Invocation.Began
	case progress == nil:
		return time.Now()
	case progress.Starts == nil:
		progress.Starts = map[string]time.Time{}
	}
	if progress.Starts[what].IsZero() {
		progress.Starts[what] = time.Now()
	}
	return progress.Starts[what]
}

// isPausing reports that time has run out, with nothing gone wrong, and that another invocation will follow.
func (p Pass) isPausing(ctx context.Context, c *Changes) bool {
	// Without the record, the next invocation could not tell what this one has done; nor would a stack's be let in.
	isRecorded := c.engine != nil && c.engine.Lock != nil || p.Invocation.Number > 0 || p.RequestID == "" && p.Plan.Settings.Name != ""
	return isRecorded && !p.DryRun && graceperiod.RanOut(ctx) && !slices.ContainsFunc(c.steps, func(s *step) bool { return s.terminal }) && p.Invocation.CanPause()
}

func (p Pass) paused(c *Changes, cause error) error {
	paused := &inventory.Paused{Began: p.Invocation.Began, Cause: cause}
	if c.resumed != nil {
		paused.Began = c.resumed.Began
	}
	return paused
}

// leave ends the invocation in the record. The last one reports what the earlier ones changed.
func (p Pass) leave(ctx context.Context, c *Changes, pausing bool) {
	for _, s := range c.steps {
		if s.made == "" && c.resumed != nil {
			s.made = s.target.Recorded.Outcome
		}
		s.entry.Outcome = ""
		if pausing {
			s.entry.Outcome = s.made
		} else if s.Outcome == object.Unchanged && s.made != "" {
			s.Outcome = s.made
		}
		if progress := c.progress(); progress != nil && s.written {
			delete(progress.DueJobs, s.String())
		}
	}
	for _, s := range c.releases {
		if !pausing && s.leftPending {
			_ = s.chart.State.MarkFailed(ctx, p.Client) // else the next run does it
		}
	}
	c.engine.Record.Leave(pausing)
}
