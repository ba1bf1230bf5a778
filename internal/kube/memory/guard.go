package memory

import (
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// ceiling is the live heap at which a Guard stops, or 0 in a process that has not called Limit.
var ceiling atomic.Int64

// Limit makes the collector work harder as the process nears its Size, and turns the Guards on.
func Limit() {
	size := Size()
	ceiling.Store(int64(max(mostLive(size), 0)))
	if size > 0 {
		debug.SetMemoryLimit(int64(runtimeLimit(size)))
		releaseTurns = make(chan struct{}, releasesAtOnce(size))
	}
}

// runtimeLimit leaves a quarter for the program's code, and for what is allocated while a collection runs.
func runtimeLimit(size int) int { return size / 4 * 3 }

// mostLive leaves room within that limit for stacks, for the runtime's own tables, and for some garbage.
func mostLive(size int) int { return runtimeLimit(size) - 16*MiB }

// A Guard stops a parser before it fills the memory. How much a text takes as nodes shows only as it is parsed.
type Guard struct {
	Source io.Reader
	// Stopped means that the parser's error is the guard's.
	Stopped bool

	unchecked int
}

func (g *Guard) Read(into []byte) (int, error) {
	const interval = 16 << 10 // which make a few megabytes of nodes at most
	if g.unchecked <= 0 {
		g.Stopped, g.unchecked = g.Stopped || isFull(), interval
	}
	if g.Stopped {
		return 0, errors.New("the memory is full")
	}
	count, err := g.Source.Read(into[:min(len(into), interval)])
	g.unchecked -= count
	return count, err
}

func isFull() bool {
	most := ceiling.Load()
	if most == 0 || heapObjects() <= most {
		return false
	}
	runtime.GC()
	return heapObjects() > most
}

// heapObjects includes the garbage since the last collection.
func heapObjects() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
