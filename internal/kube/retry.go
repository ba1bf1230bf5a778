package kube

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksapply/eksapply/internal/kube/parallel"
)

const (
	// Timeout is how long a passing fault is waited out. A quota on a new CRD takes over 100 s to work.
	Timeout = 3 * time.Minute
	// briefTimeout is for a fault that passes in moments, or else is the user's.
	briefTimeout = 10 * time.Second
)

// do sends a call until it succeeds, fails for good, or time runs out.
func (c *Client) do(ctx context.Context, call call) (answer, error) {
	start, pauses := time.Now(), NewBackoff()
	var last *Error
	for {
		got, fault := c.send(ctx, call)
		switch {
		case fault == nil:
			return got, nil
		case last == nil && fault.Stage > Signing && !c.reached.Load() && errors.Is(ctx.Err(), context.DeadlineExceeded):
			return answer{}, fault.classed() // more time is not what a silent endpoint lacks
		case ctx.Err() != nil:
			return answer{}, interrupted(ctx, last)
		}
		if timeout := c.timeoutFor(call, fault, start); time.Since(start) >= timeout {
			// The rest of the run fails at once, instead of waiting as long for each object.
			if timeout == Timeout {
				c.exhausted.Store(true)
			}
			return answer{}, fault.classed()
		}
		last = fault
		c.Waiting("a retry: " + fault.Error())
		if Sleep(ctx, max(pauses.Step(), fault.retryAfter)) != nil {
			return answer{}, interrupted(ctx, last)
		}
	}
}

// timeoutFor returns how long after start a call may still be sent again.
func (c *Client) timeoutFor(call call, fault *Error, start time.Time) time.Duration {
	graceLeft := c.since.Add(c.options.Grace).Sub(start)
	switch {
	case c.options.Once, c.exhausted.Load(), call.impatient && fault.Obstacle != "" && !fault.lacksRight:
		return 0
	case fault.Code == http.StatusUnauthorized && c.authorized.Load():
		return briefTimeout // the token is signed anew
	case fault.Code == http.StatusUnauthorized:
		return graceLeft
	case fault.lacksRight && !call.optional && !c.authorized.Load():
		return graceLeft
	case fault.Code == 0 && fault.timeout > 0 && !c.reached.Load():
		return graceLeft
	default:
		return fault.timeout
	}
}

// NewBackoff returns the pauses between attempts.
func NewBackoff() *wait.Backoff {
	return &wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 3 * time.Second}
}

// Sleep pauses, unless the context ends first.
func Sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return Interrupted(ctx)
	case <-time.After(pause):
		return nil
	}
}

// throttle bounds the requests in flight, and narrows when the server says 429.
type throttle struct {
	free  chan struct{}
	width atomic.Int32
}

func newThrottle() *throttle {
	t := &throttle{free: make(chan struct{}, parallel.Width)}
	t.width.Store(parallel.Width)
	for range parallel.Width {
		t.free <- struct{}{}
	}
	return t
}

func (t *throttle) acquire(ctx context.Context) error {
	select {
	case <-t.free:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// release gives a slot back, or retires it for the rest of the run.
func (t *throttle) release(overloaded bool) {
	const narrowest = 4
	if !overloaded || t.width.Add(-1) < narrowest {
		t.free <- struct{}{}
	}
}
