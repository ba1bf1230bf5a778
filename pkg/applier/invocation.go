package applier

import (
	"time"

	"github.com/eksapply/eksapply/internal/state/inventory"
)

// Invocation makes a call one of several that carry out a single run, each with a deadline of its own.
// A later invocation repeats no restart, Job or hook, and fails if another run has taken the set in between.
type Invocation struct {
	// Run is the same in each invocation, and in no other run.
	Run string
	// Number counts the invocations before this one. It may stay 0 if no two can overlap.
	Number int
	// Began is when the first invocation did.
	Began time.Time
	// MayPause is asked, perhaps more than once, when the deadline is near. With
	// a yes the call returns a [*PausedError], and the caller must make the next one.
	MayPause func() bool
}

// PausedError asks for the next invocation. It reads, and has the class, of the failure that the run is without one.
type PausedError = inventory.Paused

// ErrStaleInvocation means that another invocation of the same run has taken over, and will report its end.
var ErrStaleInvocation = inventory.ErrStaleInvocation

func (i *Invocation) orNone() inventory.Invocation {
	if i == nil {
		return inventory.Invocation{}
	}
	return inventory.Invocation(*i)
}
