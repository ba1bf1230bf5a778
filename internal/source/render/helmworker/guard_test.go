package helmworker

import (
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/source/render/helm"
)

func TestGuardTripsOnlyWhileRendering(t *testing.T) {
	defer debug.SetMemoryLimit(math.MaxInt64)
	const plenty, hog = 1 << 30, 64 << 20
	tripped := make(chan helm.Fault, 1)
	trip := func(fault helm.Fault) { tripped <- fault }

	guard(helm.Request{RenderBytes: plenty, RenderTime: time.Millisecond}, trip)
	if fault := <-tripped; fault != helm.OutOfTime {
		t.Errorf("a slow job ended with %q", fault)
	}

	runtime.GC()
	tight := helm.Request{RenderBytes: bytesInUse() + hog/2, RenderTime: time.Hour}
	guard(tight, trip)()
	held := make([]byte, hog)
	select {
	case fault := <-tripped:
		t.Errorf("a job that had been rendered ended with %q", fault)
	case <-time.After(50 * time.Millisecond):
	}

	guard(tight, trip)
	if fault := <-tripped; fault != helm.OutOfMemory {
		t.Errorf("a greedy job ended with %q", fault)
	}
	runtime.KeepAlive(held)
}
