// Package memory keeps a run within the function's MemorySize: it weighs
// objects, bounds the work in flight by weight, and packs what is only kept.
package memory

import (
	"cmp"
	"context"
	"os"
	"strconv"

	"golang.org/x/sync/semaphore"

	"github.com/eksapply/eksapply/internal/kube/parallel"
)

// MiB is Lambda's unit.
const MiB = 1 << 20

// Size returns the function's MemorySize in bytes, or 0 outside Lambda.
func Size() int {
	mebibytes, _ := strconv.Atoi(os.Getenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE"))
	return max(mebibytes, 0) * MiB
}

// Ample is a size at which any bundle within the limits can be planned. A larger one has the same Share.
const Ample = 1024 * MiB

// Share returns what the work in flight may take at a size. The live objects that are
// kept unpacked may take as much again.
func Share(size int) int { return min(cmp.Or(size, Ample), Ample) / 12 }

// TextShare returns what the text of the files may take once they are planned.
func TextShare(size int) int { return Share(size) / 2 }

// A Gate lets work in while its weights add up to no more than a Share. What is heavier goes alone.
type Gate struct {
	// Room is that Share.
	Room  int
	taken *semaphore.Weighted
}

// NewGate returns a gate with nothing inside.
func NewGate() Gate {
	room := Share(Size())
	return Gate{room, semaphore.NewWeighted(int64(room))}
}

// Do waits for room, and then does the work, which must not enter the same gate.
func (g Gate) Do(weight int, work func()) {
	held := int64(min(weight, g.Room))
	_ = g.taken.Acquire(context.Background(), held) // the work inside ends with its own context
	defer g.taken.Release(held)
	work()
}

// Each is parallel.Each behind a gate.
func Each[T any](items []T, weight func(T) int, do func(T)) {
	gate := NewGate()
	_ = parallel.Each(items, func(item T) error {
		gate.Do(weight(item), func() { do(item) })
		return nil
	})
}

// releaseTurns is nil in a process that has not called Limit.
var releaseTurns chan struct{}

func releasesAtOnce(size int) int { return max(1, size/(128*MiB)-1) }

// OpenRelease waits for a turn to hold Helm's records of a release, which may take tens of megabytes, and must not be called again before done.
func OpenRelease() (done func()) {
	if releaseTurns == nil {
		return func() {}
	}
	releaseTurns <- struct{}{} // the work of the others ends with its own context
	return func() { <-releaseTurns }
}
