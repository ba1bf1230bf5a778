package memory

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestPackedTextComesBack(t *testing.T) {
	random := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for _, text := range [][]byte{nil, []byte("a"), bytes.Repeat([]byte("ab"), 100_000), random} {
		if got := Pack(text).Unpack(); !bytes.Equal(got, text) {
			t.Errorf("%d bytes came back as %d others", len(text), len(got))
		}
	}
}

func TestBulkLeavesStringsUncounted(t *testing.T) {
	json := `{"a":"{[,\",\\","b":[1,{"c":2}]}`
	if got, want := BulkOf([]byte(json)), (Bulk{Bytes: len(json), Values: 5, Mappings: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWorkInFlightStaysWithinAShareOrGoesAlone(t *testing.T) {
	share := Share(Size())
	var (
		mutex                 sync.Mutex
		inFlight, weight, ran int
	)
	weights := slices.Repeat([]int{share / 3, share / 2, 2 * share, share / 10}, 10)
	Each(weights, func(w int) int { return w }, func(w int) {
		mutex.Lock()
		inFlight, weight, ran = inFlight+1, weight+w, ran+1
		if weight > share && inFlight > 1 {
			t.Errorf("%d at once weigh %d, and a share is %d", inFlight, weight, share)
		}
		mutex.Unlock()
		time.Sleep(time.Millisecond)
		mutex.Lock()
		inFlight, weight = inFlight-1, weight-w
		mutex.Unlock()
	})
	if ran != len(weights) {
		t.Errorf("%d of %d ran", ran, len(weights))
	}
}

func TestTheSizeThatIsAskedForIsTheFirstToFit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		f := Footprint{HasCharts: random.IntN(2) == 0}
		bytes := 1 + random.IntN(1<<random.IntN(24))
		for range min(10_000, 64*MiB/bytes) {
			f.Add(Bulk{Bytes: bytes, Values: bytes / 20, Mappings: bytes / 50}, true, bytes/2)
		}
		need := f.Need(0)
		if !f.Fits(need) || !f.Fits(2*need) || need > 128*MiB && f.Fits(need-128*MiB) {
			t.Errorf("objects of %d bytes: %d MiB are not the least that fits", bytes, need/MiB)
		}
	}
}
