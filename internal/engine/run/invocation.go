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

// This file lets a run that outlasts an invocation go on in another. Each invocation is a whole run, which finds most of its work done.

// resume keeps a later invocation from starting a Job that the run has started, or had no reason to.
func (r *Run) resume(s *step) {
	if r.resumed == nil || s.GroupKind() != kinds.Job {
		return
	}
	earlier, due := r.resumed.DueJobs[s.String()]
	isNew := func(uid string) bool { return uid != "" && !slices.Contains(earlier, uid) }
	s.target.WasStarted = !due || slices.ContainsFunc(s.uids(), isNew)
	if s.target.WasStarted && s.target.Live == nil && s.unread == nil { // its TTL has removed it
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
func (r *Run) claim() {
	record := r.engine.Record
	record.Claim(r.Invocation, r.resumed)
	if record.Progress == nil || r.resumed != nil {
		return
	}
	record.Progress.DueJobs, record.Progress.Starts = map[string][]string{}, map[string]time.Time{"restart": time.Now()}
	for _, s := range r.planned(r.objects) {
		if s.GroupKind() == kinds.Job {
			record.Progress.DueJobs[s.String()] = s.uids()
		}
	}
}

// progress is nil unless the run holds the set, and may pause.
func (r *Run) progress() *inventory.Progress {
	if r.engine.Lock == nil {
		return nil
	}
	return r.engine.Record.Progress
}

// startOf returns when something began that spans the run's invocations.
func (r *Run) startOf(what string) time.Time {
	r.starting.Lock()
	defer r.starting.Unlock()
	progress := r.progress()
	switch {
	case progress == nil && r.Invocation.Run != "" && !r.DryRun && r.Plan.Settings.Name != "": // there was nothing to write, so it came at once
		return r.Invocation.Began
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
func (r *Run) isPausing(ctx context.Context) bool {
	// Without the record, the next invocation could not tell what this one has done; nor would a stack's be let in.
	isRecorded := r.engine != nil && r.engine.Lock != nil || r.Invocation.Number > 0 || r.Stack.RequestID == "" && r.Plan.Settings.Name != ""
	return isRecorded && !r.DryRun && graceperiod.RanOut(ctx) && !slices.ContainsFunc(r.all, func(s *step) bool { return s.terminal }) && r.Invocation.CanPause()
}

func (r *Run) paused(cause error) error {
	paused := &inventory.Paused{Began: r.Invocation.Began, Cause: cause}
	if r.resumed != nil {
		paused.Began = r.resumed.Began
	}
	return paused
}

// endInvocation ends the invocation in the record. The last one reports what the earlier ones changed.
func (r *Run) endInvocation(ctx context.Context, pausing bool) {
	for _, s := range r.all {
		if s.made == "" && r.resumed != nil {
			s.made = s.target.Recorded.Outcome
		}
		s.entry.Outcome = ""
		if pausing {
			s.entry.Outcome = s.made
		} else if s.Outcome == object.Unchanged && s.made != "" {
			s.Outcome = s.made
		}
		if progress := r.progress(); progress != nil && s.written {
			delete(progress.DueJobs, s.String())
		}
	}
	for _, s := range r.releases {
		if !pausing && s.leftPending {
			_ = s.want.State.MarkFailed(ctx, r.Client) // else the next run does it
		}
	}
	r.engine.Record.Leave(pausing)
}
