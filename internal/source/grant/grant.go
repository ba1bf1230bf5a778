// Package grant waits for IAM. A policy that CloudFormation reports complete may still deny for a while.
package grant

import (
	"context"
	"errors"
	"time"

	"github.com/eksapply/eksapply/internal/kube"
)

// Delay is how long a new policy or access entry may take to work.
const Delay = time.Minute

type denial struct{ error }

func (d denial) Unwrap() error { return d.error }

// Missing marks an error as a denial that a grant would lift.
func Missing(err error) error { return denial{err} }

type expectation struct {
	until  time.Time
	onWait func(denial error)
}

// Expect returns a context in which Await retries denials: for Delay from now, or for
// half of the time that is left if that is less, so that the work and the answer have the rest.
func Expect(ctx context.Context, onWait func(denial error)) context.Context {
	wait := Delay
	if deadline, limited := ctx.Deadline(); limited {
		wait = min(wait, time.Until(deadline)/2)
	}
	return context.WithValue(ctx, (*expectation)(nil), expectation{time.Now().Add(wait), onWait})
}

// Await calls try again while it is denied and a grant is expected.
func Await[T any](ctx context.Context, try func() (T, error)) (T, error) {
	expected, _ := ctx.Value((*expectation)(nil)).(expectation)
	result, err := try()
	for first, pauses := true, kube.NewBackoff(); errors.As(err, new(denial)) && time.Now().Before(expected.until); first = false {
		if first {
			expected.onWait(err)
		}
		denied := err
		_ = kube.Sleep(ctx, min(pauses.Step(), time.Until(expected.until)))
		if result, err = try(); err != nil && ctx.Err() != nil { // the denial says more than the interruption
			return result, denied
		}
	}
	return result, err
}
