package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/eksapply/eksapply/pkg/object"
)

// savedValues have a key of their own in the record's Secret. So they need no further right, and can be written alone.
type savedValues struct {
	mutex sync.Mutex
	byID  map[object.ID]Saved
}

type savedEntry struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Saved
}

func (v *savedValues) put(id object.ID, saved Saved) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.byID == nil {
		v.byID = map[object.ID]Saved{}
	}
	v.byID[id] = saved
	if saved.IsZero() {
		delete(v.byID, id)
	}
}

func (r *Record) listed() map[object.ID]bool {
	ids := make(map[object.ID]bool, len(r.Entries)+len(r.Members))
	r.Edit(func(e *Entry) { ids[e.ID()] = true })
	return ids
}

// pack returns the values of the listed objects, or nil if there are none.
func (v *savedValues) pack(listed map[object.ID]bool) []byte {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	var entries []savedEntry
	for id, saved := range v.byID {
		if listed[id] {
			entries = append(entries, savedEntry{id.Group, id.Kind, id.Namespace, id.Name, saved})
		}
	}
	if len(entries) == 0 {
		return nil
	}
	slices.SortFunc(entries, func(a, b savedEntry) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return pack(entries)
}

func (v *savedValues) unpack(packed []byte, listed map[object.ID]bool) error {
	var entries []savedEntry
	if len(packed) > 0 && unpack(packed, &entries) != nil {
		return errors.New("its saved values cannot be read") // the parser's words could repeat one
	}
	for _, e := range entries {
		if id := (object.ID{Group: e.Group, Kind: e.Kind, Namespace: e.Namespace, Name: e.Name}); listed[id] {
			v.put(id, e.Saved)
		}
	}
	return nil
}

// Saved returns what the set has saved about an object. It is safe for concurrent use, as is Note.
func (s *Stored) Saved(id object.ID) Saved {
	s.saved.mutex.Lock()
	defer s.saved.mutex.Unlock()
	return s.saved.byID[id]
}

// Note changes what is saved about an object, with the record's next write.
func (s *Stored) Note(id object.ID, saved Saved) { s.saved.put(id, saved) }

// ErrNoRoom means that saved values do not fit beside the record.
var ErrNoRoom = object.InvalidInput.Errorf("they do not fit the 1 MiB of the set's record: move the manifest to a set of its own")

// A batch is the values that wait for the same write.
type batch struct {
	saved  map[object.ID]Saved
	faults map[object.ID]error
}

// Keep is Note that returns once the cluster has the values. Calls that overlap share a write.
func (l *Lock) Keep(ctx context.Context, id object.ID, saved Saved) error {
	l.batching.Lock()
	if l.waiting == nil {
		l.waiting = &batch{saved: map[object.ID]Saved{}}
	}
	own := l.waiting
	own.saved[id] = saved
	l.batching.Unlock()

	l.keeping.Lock()
	defer l.keeping.Unlock()
	if own.faults == nil {
		l.batching.Lock()
		l.waiting = nil
		l.batching.Unlock()
		own.faults = map[object.ID]error{}
		l.keepAll(ctx, own.saved, own.faults)
	}
	return own.faults[id]
}

func (l *Lock) keepAll(ctx context.Context, all map[object.ID]Saved, faults map[object.ID]error) {
	before := map[object.ID]Saved{}
	for id, saved := range all {
		before[id] = l.stored.Saved(id)
		l.stored.Note(id, saved)
	}
	const uidBytes = 32 // which each entry gains when its result is written
	packed, err := l.stored.saved.pack(l.stored.listed()), ErrNoRoom
	if len(packed)+l.recordBytes+uidBytes*(len(l.stored.Entries)+len(l.stored.Members)) <= maxStoredBytes {
		if err = l.describe(l.write(ctx, map[string][]byte{savedKey: packed}, true)); err == nil {
			return
		}
	}
	for id := range all {
		l.stored.Note(id, before[id])
		faults[id] = fmt.Errorf("it was left as it is, since its values could not be saved first: %w", err)
	}
	if errors.Is(err, ErrNoRoom) && len(all) > 1 { // some may fit
		for id, saved := range all {
			delete(faults, id)
			l.keepAll(ctx, map[object.ID]Saved{id: saved}, faults)
		}
	}
}
