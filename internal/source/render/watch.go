package render

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// exitOutOfMemory stands for an answer, which would take time in which the renderer goes on.
const exitOutOfMemory = 90

// Watch ends this process if it takes more than limit bytes. Once stop has returned, it no longer does.
func Watch(limit int64) (stop func()) {
	debug.SetMemoryLimit(limit / 3 * 2) // so that garbage does not count
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ticks := time.Tick(5 * time.Millisecond); bytesInUse() <= limit; {
			select {
			case <-done:
				return
			case <-ticks:
			}
		}
		os.Exit(exitOutOfMemory)
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

// bytesInUse counts a large allocation before its pages are filled.
func bytesInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// Shrink gives the memory of a large job back to the system, for the parent to use.
func Shrink() {
	const worthACollection = 16 << 20
	if bytesInUse() > worthACollection {
		debug.FreeOSMemory()
	}
}
