// Package graceperiod keeps time back from a deadline, so that a run can record and explain what it did.
package graceperiod

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Time is the most that is kept back.
const Time = 5 * time.Second

// Before returns a context that ends in time for the run to record its end.
func Before(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, limited := ctx.Deadline()
	if !limited {
		return context.WithCancel(ctx)
	}
	before, stop := context.WithDeadline(ctx, deadline.Add(-min(Time, time.Until(deadline)/4)))
	return before, func() {
		if ranOut, observed := ctx.Value(ranOutKey{}).(*atomic.Bool); observed && isOverdue(before) {
			ranOut.Store(true)
		}
		stop()
	}
}

type ranOutKey struct{}

// Observed returns a context for RanOut.
func Observed(ctx context.Context) context.Context {
	return context.WithValue(ctx, ranOutKey{}, new(atomic.Bool))
}

// RanOut reports that the deadline has ended some work. A wait ends before the context does, to have time for its causes.
func RanOut(ctx context.Context) bool {
	ranOut, observed := ctx.Value(ranOutKey{}).(*atomic.Bool)
	return observed && ranOut.Load() || isOverdue(ctx)
}

func isOverdue(ctx context.Context) bool {
	return errors.Is(context.Cause(ctx), context.DeadlineExceeded)
}

// During returns a context for the last write, which must go out even after Ctrl-C.
func During(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := 30 * time.Second
	if ctx.Err() != nil {
		limit = Time
	}
	if deadline, limited := ctx.Deadline(); limited {
		limit = min(limit, time.Until(deadline))
	}
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

// Leaving returns a context that leaves this much of ctx's time, or a third of it if that is less, for undoing the work.
func Leaving(ctx context.Context, most time.Duration) (context.Context, context.CancelFunc) {
	deadline, limited := ctx.Deadline()
	if !limited {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(most, time.Until(deadline)/3)))
}
