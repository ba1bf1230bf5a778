package parallel

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachRunsWidthAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		release := make(chan struct{})
		go func() {
			_ = Each(make([]int, 3*Width), func(int) error { started.Add(1); <-release; return errors.New("stops no other") })
		}()
		synctest.Wait()
		atOnce := started.Load()
		close(release)
		synctest.Wait()
		if atOnce != Width || started.Load() != 3*Width {
			t.Errorf("%d ran at once, and %d in all", atOnce, started.Load())
		}
	})
}

func TestDoReturnsTheFirstErrorInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := errors.New("slow")
		err := Do(func() error { return nil }, func() error { time.Sleep(time.Second); return slow }, func() error { return errors.New("fast") })
		if !errors.Is(err, slow) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAPanicReachesTheCallerWithItsStack(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "broken") || !strings.Contains(got, "parallel_test.go") {
			t.Errorf("recovered %s", got)
		}
	}()
	_ = Do(func() error { panic("broken") })
}
