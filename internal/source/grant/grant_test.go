package grant

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// The clock of a synctest bubble is a fake one.
func TestHowLongADenialIsRetried(t *testing.T) {
	denied := Missing(errors.New("denied"))
	for name, test := range map[string]struct {
		expected       bool
		err            error
		timeout, takes time.Duration
	}{
		"for a minute":              {true, denied, time.Hour, time.Minute},
		"leaving half of the time":  {true, denied, 30 * time.Second, 15 * time.Second},
		"not unless it is expected": {false, denied, time.Hour, 0},
		"and no other failure":      {true, errors.New("no such key"), time.Hour, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithTimeout(t.Context(), test.timeout)
			defer stop()
			if test.expected {
				ctx = Expect(ctx, func(error) {})
			}
			start := time.Now()
			for range 2 { // the calls of a request share the wait
				if _, err := Await(ctx, func() (int, error) { return 0, test.err }); !errors.Is(err, test.err) || time.Since(start) != test.takes {
					t.Errorf("%s: got %v after %s", name, err, time.Since(start))
				}
			}
		})
	}
}

func TestAnInterruptedWaitEndsWithTheDenial(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	denied := Missing(errors.New("denied"))
	ctx = Expect(ctx, func(error) { stop() })
	if _, err := Await(ctx, func() (int, error) { return 0, cmp.Or(ctx.Err(), denied) }); !errors.Is(err, denied) {
		t.Errorf("got %v", err)
	}
}
