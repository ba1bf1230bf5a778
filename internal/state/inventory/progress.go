package inventory

import (
	"errors"
	"slices"
	"time"

	"github.com/eksapply/eksapply/pkg/object"
)

// Invocation is one invocation's share of a run that may need several.
type Invocation struct {
	// Run is the same in each invocation. With none, the run cannot pause.
	Run string
	// Number counts the invocations before this one, if the caller can.
	Number int
	Began  time.Time
	// MayPause is asked when time runs out. With a yes, the caller must bring about the next invocation.
	MayPause func() bool
}

// CanPause reports whether another invocation will follow one whose time has run out.
func (l Invocation) CanPause() bool { return l.Run != "" && l.MayPause != nil && l.MayPause() }

// Progress is what the next invocation must know of the run that last held the set.
type Progress struct {
	Run        string    `json:"run"`
	Invocation int       `json:"leg,omitempty"`
	Began      time.Time `json:"began"`
	// Paused means that a further invocation was asked for, and Ended that none is needed any more.
	Paused bool `json:"paused,omitempty"`
	Ended  bool `json:"ended,omitempty"`
	// Starts are when the waits began, and the time of the restart.
	Starts map[string]time.Time `json:"starts,omitempty"`
	// DueJobs are the Jobs that the run has yet to start, each with the uids of its earlier runs.
	DueJobs map[string][]string `json:"dueJobs,omitempty"`
}

// Paused is the error of a run whose time has run out, and that the next invocation can take up.
type Paused struct {
	// Began is when the first invocation did.
	Began time.Time
	// Cause is the run's error if no invocation follows.
	Cause error
}

func (p *Paused) Error() string { return p.Cause.Error() }
func (p *Paused) Unwrap() error { return p.Cause }

var (
	// ErrStaleInvocation means that another invocation of the same run has the work, and the answer.
	ErrStaleInvocation = errors.New("another invocation has taken this request over")

	errDisplaced = object.InvalidInput.Errorf("a later request for the set arrived before this one had finished, so this one has ended: deploy again if it is still wanted")
)

// Admit returns the progress that an invocation goes on from, or nil for a run that starts. Its error ends the invocation.
func (r *Record) Admit(invocation Invocation) (*Progress, error) {
	switch p := r.Progress; {
	case invocation.Run == "":
		return nil, nil
	case slices.Contains(r.Displaced, invocation.Run):
		return nil, errDisplaced
	case (p == nil || p.Run != invocation.Run) && invocation.Number > 0:
		return nil, errDisplaced
	case p == nil || p.Run != invocation.Run:
		return nil, nil
	case invocation.Number < p.Invocation, invocation.Number > p.Invocation && p.Ended:
		return nil, ErrStaleInvocation
	case p.Ended && invocation.Number == 0:
		return nil, nil
	default: // the next invocation, or the same again after it was killed
		return p, nil
	}
}

// AwaitsOther reports that a run other than this one has paused, or died, and may go on.
func (r *Record) AwaitsOther(invocation Invocation) bool {
	return r.Progress != nil && !r.Progress.Ended && r.Progress.Run != invocation.Run
}

// IsPaused reports that a run is between two invocations. One that began longer ago than any may take has died.
func (r *Record) IsPaused() bool {
	return r.Progress != nil && r.Progress.Paused && !r.Progress.Ended && time.Since(r.Progress.Began) < time.Hour
}

// Claim makes the set the invocation's, with the record's next write. resumed is what Admit returned.
func (r *Record) Claim(invocation Invocation, resumed *Progress) {
	if r.AwaitsOther(invocation) && r.Progress.Paused {
		r.Displaced = remembering(r.Displaced, r.Progress.Run)
	}
	r.Progress = resumed
	if resumed == nil && invocation.Run != "" {
		r.Progress = &Progress{Run: invocation.Run, Began: invocation.Began}
	}
	if r.Progress != nil {
		r.Progress.Invocation, r.Progress.Ended = invocation.Number, false
	}
}

// Leave ends an invocation. What a run that never paused knew is of no more use.
func (r *Record) Leave(pausing bool) {
	switch p := r.Progress; {
	case p == nil:
	case pausing:
		p.Paused = true
	case p.Paused:
		p.Ended = true
	default:
		r.Progress = nil
	}
}
