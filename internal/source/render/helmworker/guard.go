package helmworker

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/eksapply/eksapply/internal/source/render/helm"
)

// guard calls trip if the job outgrows its limits before it calls rendered. Once rendered returns, trip will not be called.
func guard(job helm.Request, trip func(helm.Fault)) (rendered func()) {
	debug.SetMemoryLimit(job.RenderBytes * 2 / 3) // so that garbage does not count
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		ticks, timeIsUp := time.Tick(5*time.Millisecond), time.After(job.RenderTime)
		for bytesInUse() <= job.RenderBytes {
			select {
			case <-done:
				return
			case <-timeIsUp:
				trip(helm.OutOfTime)
				return
			case <-ticks:
			}
		}
		trip(helm.OutOfMemory)
	})
	return sync.OnceFunc(func() {
		close(done)
		watcher.Wait()
	})
}

// bytesInUse counts a large allocation before its pages are filled.
func bytesInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
