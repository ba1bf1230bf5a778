package applier

import (
	"time"

	"github.com/eksapply/eksapply/pkg/internal/inventory"
)

// Leg makes a call one of several that carry out a single run, each with a deadline of its own.
// A later leg repeats no restart, Job or hook, and fails if another run has taken the set in between.
type Leg struct {
	// Run is the same in each leg, and in no other run.
	Run string
	// Number counts the legs before this one. It may stay 0 if no two can overlap.
	Number int
	// Began is when the first leg did.
	Began time.Time
	// MayPause is asked, perhaps more than once, when the deadline is near. With
	// a yes the call returns a [*PausedError], and the caller must make the next one.
	MayPause func() bool
}

// PausedError asks for the next leg. It reads, and has the class, of the failure that the run is without one.
type PausedError = inventory.Paused

// ErrStaleLeg means that another leg of the same run has taken over, and will report its end.
var ErrStaleLeg = inventory.ErrStaleLeg

func (l *Leg) orNone() inventory.Leg {
	if l == nil {
		return inventory.Leg{}
	}
	return inventory.Leg(*l)
}
