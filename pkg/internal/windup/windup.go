// Package windup keeps time back from a deadline, so that a run can record and explain what it did.
package windup

import (
	"context"
	"time"
)

// Time is the most that is kept back.
const Time = 5 * time.Second

// Before returns a context that ends in time for the run to wind up.
func Before(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, limited := ctx.Deadline()
	if !limited {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(Time, time.Until(deadline)/4)))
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
