package applier_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
)

var firstSeed, histories = testbed.SeedFlags(10)

// A history is what befalls two sets that share a namespace, with faults on the way.
type history struct {
	scene
	random *rand.Rand
	// sets has every set there has been, and current the two that go on.
	sets    []*playedSet
	current [2]*playedSet
	// lasting is the first sight of each piece that must last.
	lasting map[string]string
	// retained are the pieces that existed when a set was deleted without its objects.
	retained map[string]bool
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

func (h *history) newSet(ofStack, adopt bool) *playedSet {
	set := &playedSet{scene: h.inSet(fmt.Sprint(len(h.sets))), ofStack: ofStack, held: map[string]holding{}}
	set.adopt = adopt
	h.sets = append(h.sets, set)
	return set
}

func (h *history) newWishes(slot int) map[string]wish {
	wishes := map[string]wish{}
	for _, name := range slices.Sorted(maps.Keys(pieces)) {
		w := wish{file: pick(h.random, "main.yaml", "main.yaml", "gated.yaml", "post-helm-late.yaml"), value: pick(h.random, "Recreate", "RollingUpdate")}
		if h.current[slot].ofStack {
			w.file = "main.yaml"
		}
		if pieces[name].takesKeys && h.oneIn(3) {
			w.key = fmt.Sprint("added", slot)
		}
		w.restore = pieces[name].isForeign() && h.oneIn(2)
		if h.random.IntN(5) < 3 {
			wishes[name] = w
		}
	}
	return wishes
}

func (h *history) step() {
	slot := h.random.IntN(len(h.current))
	set := h.current[slot]
	switch move := h.random.IntN(10); {
	case set.wishes == nil:
		h.create(slot, set, h.newWishes(slot))
	case move == 0:
		h.remove(set)
	case move <= 2:
		h.rename(slot)
	case move == 3:
		h.runBothAtOnce()
	case move == 4 && !set.ofStack:
		set.gateOn = !set.gateOn
		_ = h.attempt(set)
	case set.ofStack:
		h.update(set, h.newWishes(slot))
	default:
		set.wishes = h.newWishes(slot)
		_ = h.attempt(set)
	}
	h.redeliver()
}

func (h *history) remove(set *playedSet) {
	set.wishes, set.keepObjects = nil, h.oneIn(3)
	if set.keepObjects {
		for name := range h.look() {
			h.retained[name] = true
		}
	}
	if set.ofStack && h.oneIn(2) {
		h.clean(set)
	} else {
		set.requests = nil // a spoilt Delete may fail to remember them
		_ = h.attempt(set)
	}
}

// create makes a set. A stack whose Create fails, or that fails elsewhere, deletes it again.
func (h *history) create(slot int, set *playedSet, wishes map[string]wish) (stands bool) {
	if set.keepObjects || set.ofStack {
		h.clean(set) // finish the deletion of its last life
	}
	request := h.beginRequest(wishes)
	set.wishes, set.keepObjects, set.failing = wishes, false, set.ofStack && h.oneIn(3)
	failed := h.attempt(set) != nil
	request.fellShort, set.failing = set.fellShort, false
	if !set.ofStack || !failed && !h.oneIn(4) {
		h.current[slot] = set
		return !failed
	}
	set.wishes = nil
	h.clean(set)
	h.checkWentBack(set, request)
	return false
}

// rename creates the new set, perhaps with new values, and then deletes the old one or, in a rollback, the new.
func (h *history) rename(slot int) {
	old := h.current[slot]
	renamed, wishes := h.newSet(old.ofStack, old.adopt), maps.Clone(old.wishes)
	for _, name := range slices.Sorted(maps.Keys(wishes)) {
		if w := wishes[name]; h.oneIn(2) {
			w.value = pick(h.random, "Recreate", "RollingUpdate")
			wishes[name] = w
		}
	}
	renamed.gateOn = old.gateOn
	leaver := old
	if !h.create(slot, renamed, wishes) {
		leaver, h.current[slot] = renamed, old
	}
	leaver.wishes, leaver.requests = nil, nil
	_ = h.attempt(leaver)
}

// update is a stack's Update. If it fails, or another resource does, an Update with the old bundle follows.
func (h *history) update(set *playedSet, wishes map[string]wish) {
	h.clean(set) // the rollback applies the old bundle, so that must be what is live
	request, old := h.beginRequest(wishes), set.wishes
	set.wishes, set.failing = wishes, h.oneIn(3)
	failed := h.attempt(set) != nil
	request.fellShort, set.failing = set.fellShort, false
	request.removals = set.removals
	if failed || h.oneIn(3) {
		set.wishes = old
		h.clean(set)
		h.checkWentBack(set, request)
	}
}

func (h *history) runBothAtOnce() {
	for slot, set := range h.current {
		if set.wishes != nil {
			set.wishes = h.newWishes(slot)
		}
	}
	var runs sync.WaitGroup
	for _, set := range h.current {
		runs.Go(func() { h.Logf("%s wishes %v, at once: %v", set.set, set.wishes, set.converge()) })
	}
	runs.Wait()
	h.checkNothingIsLost()
}

// redeliver sends a request again that a later one has overtaken.
func (h *history) redeliver() {
	set := pick(h.random, h.sets...)
	overtaken := len(set.requests)
	if set.wishes != nil {
		overtaken--
	}
	if n := h.random.IntN(100); overtaken > 0 {
		before := h.look()
		set.requests[n%overtaken]()
		h.checkUnchanged(before, "a late request of "+set.set)
	}
}

// attempt runs a set with one request spoilt. Mostly the run dies there: nothing more of it reaches the cluster.
func (h *history) attempt(set *playedSet) error {
	fault := pick(h.random, testbed.Fault{Drop: true}, testbed.Fault{Cut: true}, testbed.Fault{Cut: true},
		testbed.Fail(http.StatusInternalServerError), testbed.Fail(http.StatusForbidden))
	dies, atWrite := !h.oneIn(3), !h.oneIn(4)
	at := 1 + h.random.Int64N(map[bool]int64{true: 24, false: 70}[atWrite])
	var seen atomic.Int64
	h.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		switch {
		case dies && seen.Load() >= at:
			return testbed.Fail(http.StatusForbidden)
		case (r.IsWrite() && !r.Query.Has("dryRun") || !atWrite) && seen.Add(1) == at:
			return fault
		default:
			return testbed.Fault{}
		}
	})
	err := set.converge()
	h.proxy.Intercept(nil)
	h.Logf("%s wishes %v, gate %t; fault at %d (of writes: %t, dies: %t): %.150v", set.set, set.wishes, set.gateOn, at, atWrite, dies, err)
	set.expireLock()
	h.checkNothingIsLost()
	return err
}

// clean runs a set with no fault, which must succeed.
func (h *history) clean(set *playedSet) {
	h.Helper()
	h.Logf("%s wishes %v, gate %t; no fault", set.set, set.wishes, set.gateOn)
	h.must(nil, set.converge())
	h.checkNothingIsLost()
}

func TestHistories(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := &history{scene: newScene(t), random: rand.New(rand.NewPCG(seed, 0)), lasting: map[string]string{}, retained: map[string]bool{}}
			h.connect.Grace = time.Second // so that a run outlives a fault in its first request
			h.given("helm", configMap("borrowed", ""))
			for _, piece := range pieces {
				if piece.given != "" {
					h.given(piece.maker, piece.given)
				}
			}
			for slot := range h.current {
				h.current[slot] = h.newSet(!h.oneIn(3), h.oneIn(3))
			}
			h.checkNothingIsLost()
			for range 8 {
				h.step()
			}
			h.checkConverges()

			for _, set := range h.sets {
				set.wishes = nil
			}
			h.checkConverges()
			h.checkNoRecordIsLeft()
		})
	}
}
