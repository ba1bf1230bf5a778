package inventory

import (
	"maps"
	"slices"
	"time"

	"github.com/eksapply/eksapply/pkg/object"
)

// History lists a set's revisions. It has a key of its own in the record's Secret, so that damage to it holds up no deployment.
type History struct {
	// Kept is how many revisions the set's last run asked for.
	Kept int `json:"kept"`
	// Revisions are oldest first.
	Revisions []Revision `json:"revisions"`
	// Slots are the Secrets for plans that may exist, in use or not.
	Slots []int `json:"slots,omitempty"`
}

// Revision is one plan that a set has applied, in one phase or both.
type Revision struct {
	Number int       `json:"number"`
	Time   time.Time `json:"time,omitzero"`
	Author
	// RollbackTo is the revision that this one returns to.
	RollbackTo int `json:"rollbackTo,omitempty"`

	// Plan is the digest of what it applies.
	Plan string `json:"plan,omitempty"`
	Place
	// Phases lacks a phase in which the set had nothing.
	Phases map[object.Phase]PhaseState `json:"phases,omitempty"`
	Counts map[object.Outcome]int      `json:"counts,omitempty"`
}

// Author says where a run came from.
type Author struct {
	Caller string `json:"caller,omitempty"`
	// Execution is the id of the state machine's execution that the run is part of.
	Execution string `json:"execution,omitempty"`
	// Packaged means that the plan is of the function's own bundle.
	Packaged bool `json:"packaged,omitempty"`
}

// Place is where a revision's plan is stored. A rollback shares its target's. The zero one is nowhere.
type Place struct {
	Slot int `json:"slot,omitempty"`
	// Sum is the checksum of the stored bytes.
	Sum string `json:"sum,omitempty"`
	// Written is false until the cluster has confirmed the write.
	Written bool `json:"written,omitempty"`
}

// Ending is how the run of a phase ended.
type Ending string

// A run that is at work, has paused or has died is Unfinished.
const (
	Succeeded  Ending = "succeeded"
	Failed     Ending = "failed"
	Unfinished Ending = "unfinished"
)

// PhaseState is one phase of a set, as of a revision.
type PhaseState struct {
	Digest string `json:"digest,omitempty"`
	Ending Ending `json:"ending"`
	// Releases are the Helm revisions that it consists of.
	Releases Pins `json:"editions,omitempty"`
	// Unready means that a wait has failed, and that no run has found the objects ready since.
	Unready bool `json:"unready,omitempty"`
	// From is 0 if this revision applied the phase, and else an earlier one whose plan has it as it is live.
	From int `json:"from,omitempty"`
	// Elsewhere means that this revision's plan says something else for the phase, so only From has what is live.
	Elsewhere bool `json:"elsewhere,omitempty"`
}

// beforeHistory is the From of a phase that was applied before the set kept revisions.
const beforeHistory = -1

// Ending returns the worst of the phases that the revision applied itself.
func (r Revision) Ending() Ending {
	ending := Succeeded
	for _, state := range r.Phases {
		if state.From == 0 && state.Ending != Succeeded && ending != Failed {
			ending = state.Ending
		}
	}
	return ending
}

// IsGood reports that every phase of the set had succeeded as of the revision.
func (r Revision) IsGood() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(r.Phases)), func(state PhaseState) bool { return state.Ending != Succeeded })
}

// Latest returns the revision that is live, or the zero one.
func (h *History) Latest() Revision {
	if len(h.Revisions) == 0 {
		return Revision{}
	}
	return h.Revisions[len(h.Revisions)-1]
}

// Find returns the revision of this number, if it is still kept.
func (h *History) Find(number int) (Revision, bool) {
	at := slices.IndexFunc(h.Revisions, func(r Revision) bool { return r.Number == number })
	if at < 0 {
		return Revision{}, false
	}
	return h.Revisions[at], true
}

// Previous returns the number of the last good revision before the state that is live, or 0.
// So one rollback after another goes further back, unless the first has yet to be finished.
// The revisions of the given execution, if there is one, are passed over.
func (h *History) Previous(execution string) int {
	live := h.Latest()
	if live.RollbackTo > 0 && (!live.IsGood() || live.Phases[object.PostHelm].Elsewhere || execution != "") {
		return live.RollbackTo
	}
	before := live.Number
	for r := live; r.RollbackTo > 0 && r.RollbackTo < before; r, _ = h.Find(before) {
		before = r.RollbackTo
	}
	for i, r := range slices.Backward(h.Revisions) {
		if r.Number < before && r.IsGood() && (execution == "" || r.Execution != execution) && !h.isFirstHalf(i) {
			return r.Number
		}
	}
	return 0
}

// isFirstHalf reports a base pass whose deployment went on in the next revision, with other replacements.
func (h *History) isFirstHalf(i int) bool {
	if i+1 == len(h.Revisions) {
		return false
	}
	r, next := h.Revisions[i], h.Revisions[i+1]
	return r.Phases[object.PostHelm].Elsewhere && next.Phases[object.Base].From == r.Number && next.RollbackTo == 0
}

// An Attempt is the run of one phase of a plan.
type Attempt struct {
	Author
	Time       time.Time
	RollbackTo int
	Kept       int
	// Begins asks for a first revision even if nothing changes.
	Begins bool

	Phase object.Phase
	// Plan is the digest of the whole plan, and Digests those of its phases.
	Plan     string
	Digests  map[object.Phase]string
	Releases Pins
}

// IsBehind reports that the history would be wrong after the attempt, although that writes no object.
func (h *History) IsBehind(a Attempt) bool {
	if len(h.Revisions) == 0 {
		return a.Begins // unasked, an unchanged apply writes nothing
	}
	state, applied := h.Latest().Phases[a.Phase]
	return a.Kept != h.Kept || applied && (state.Ending != Succeeded || state.Digest != a.Digests[a.Phase] && state.Digest != "")
}

// OpenRevision adds an attempt to the history, unless it repeats what has succeeded. It returns the revision that is at work, or nil.
func (s *Stored) OpenRevision(a Attempt) *Revision {
	h := &s.History
	h.Kept = a.Kept
	if a.Kept == 0 {
		h.Revisions = nil
		return nil
	}
	latest := h.Latest()
	state, applied := latest.Phases[a.Phase]
	succeeded := applied && state.Ending == Succeeded && !state.Elsewhere
	switch samePlan := latest.Plan == a.Plan; {
	case samePlan && succeeded && state.Releases.haveVersionsOf(a.Releases):
		h.trim(a.Kept)
		return nil
	case !samePlan || succeeded:
		s.Revision = max(s.Revision, latest.Number) + 1
		next := Revision{Number: s.Revision, RollbackTo: a.RollbackTo, Plan: a.Plan, Phases: s.carriedOver(latest, a)}
		if source, _ := h.Find(a.RollbackTo); source.Plan == a.Plan { // it has just been read, and so is sound
			next.Place = source.Place
		}
		h.Revisions = append(h.Revisions, next)
	}
	open := &h.Revisions[len(h.Revisions)-1]
	open.Time, open.Author = a.Time.UTC().Truncate(time.Second), a.Author
	open.Phases[a.Phase] = PhaseState{Digest: a.Digests[a.Phase], Ending: Unfinished, Releases: a.Releases, Unready: open.Phases[a.Phase].Unready}
	h.trim(a.Kept)
	return &h.Revisions[len(h.Revisions)-1]
}

// carriedOver returns the phase that the attempt leaves as it is.
func (s *Stored) carriedOver(latest Revision, a Attempt) map[object.Phase]PhaseState {
	phases := map[object.Phase]PhaseState{}
	for phase, digest := range a.Digests {
		state, applied := latest.Phases[phase]
		switch {
		case phase == a.Phase:
			continue
		case applied && (state.From == 0 || !state.Elsewhere && state.Digest != digest): // an older one may have gone
			state.From = latest.Number
		case !applied && s.Lists(phase):
			state = PhaseState{Ending: Succeeded, From: beforeHistory}
		case !applied:
			continue
		}
		state.Elsewhere = state.Digest != digest
		phases[phase] = state
	}
	return phases
}

// CloseRevision notes how the attempt of the open revision ended.
func (h *History) CloseRevision(phase object.Phase, ending Ending, unready bool, counts map[object.Outcome]int) {
	open := &h.Revisions[len(h.Revisions)-1]
	state := open.Phases[phase]
	state.Ending, state.Unready = ending, unready
	open.Phases[phase] = state
	if open.IsGood() || counts[object.Failed] > 0 { // a retry has tried those again
		delete(open.Counts, object.Failed)
	}
	for outcome, count := range open.Counts {
		counts[outcome] += count
	}
	open.Counts = counts
	h.trim(h.Kept)
}

// trim forgets the oldest revisions, except for those that the live one and the last good one need.
func (h *History) trim(kept int) {
	needed := map[int]bool{}
	need := func(r Revision) {
		needed[r.Number] = true
		for _, state := range r.Phases {
			needed[state.From] = needed[state.From] || state.Elsewhere
		}
	}
	need(h.Latest())
	if !h.Latest().IsGood() {
		good, _ := h.Find(h.Previous(""))
		need(good)
	}
	excess := len(h.Revisions) - kept
	h.Revisions = slices.DeleteFunc(h.Revisions, func(r Revision) bool {
		goes := excess > 0 && !needed[r.Number]
		if goes {
			excess--
		}
		return goes
	})
}

// openHistory never fails: a damaged history must not hold up a deployment, which starts a new one.
func (s *Stored) openHistory(packed []byte) {
	if len(packed) == 0 {
		return
	}
	s.HistoryDamage = unpack(packed, &s.History)
	if s.HistoryDamage != nil {
		s.History = History{}
	}
}

func (h *History) clone() (copied History) {
	_ = unpack(pack(h), &copied) // it was just packed
	return copied
}

// pack returns nil for a set that has no revisions and no Secrets for them.
func (h *History) pack() []byte {
	if len(h.Revisions)+len(h.Slots) == 0 {
		return nil
	}
	return pack(h)
}
