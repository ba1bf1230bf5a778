package memory

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// workerCode is the resident part of the worker's program, which all its processes share.
const workerCode = 40 * MiB

var loans struct {
	sync.Mutex
	total int
}

// Lend gives a child process as many bytes as this one can spare, between two bounds, and holds the collector to the rest until they are back.
// A process that has not called Limit can spare any number.
func Lend(most, least int) (lent int, giveBack func()) {
	if ceiling.Load() == 0 {
		return most, func() {}
	}
	loans.Lock()
	defer loans.Unlock()
	spare := func() int { return mostLive(Size()) - workerCode - loans.total - resident() }
	if spare() < most {
		debug.FreeOSMemory()
	}
	lent = min(most, max(spare(), least))
	addLoan(lent)
	return lent, func() {
		loans.Lock()
		defer loans.Unlock()
		addLoan(-lent)
	}
}

func addLoan(bytes int) {
	limit := runtimeLimit(Size())
	if loans.total += bytes; loans.total > 0 {
		limit = max(limit-workerCode-loans.total, 4*idleHeap)
	}
	debug.SetMemoryLimit(int64(limit))
}

// resident is what the runtime has taken from the system and not given back.
func resident() int {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
