// Package parallel runs functions side by side. A panic in one of them is
// raised again in the caller, where the handler can still answer for it; in a
// bare goroutine it would end the process and leave a stack waiting.
package parallel

import (
	"fmt"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Width is how many calls run at once.
const Width = 32

// Each calls do for every item, and returns the first error in the items'
// order. An error does not stop the other calls.
func Each[T any](items []T, do func(T) error) error {
	var (
		group    errgroup.Group
		errs     = make([]error, len(items))
		once     sync.Once
		panicked string
	)
	group.SetLimit(Width)
	for i, item := range items {
		group.Go(func() error {
			defer func() {
				if value := recover(); value != nil {
					once.Do(func() { panicked = fmt.Sprintf("%v\n%s", value, debug.Stack()) })
				}
			}()
			errs[i] = do(item)
			return nil
		})
	}
	_ = group.Wait()
	if panicked != "" {
		panic(panicked)
	}
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Do calls the functions side by side, and returns the first error in their order.
func Do(calls ...func() error) error {
	return Each(calls, func(call func() error) error { return call() })
}
