package undo

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
)

// Preview is the object as a dry run of the write shows it. Only the server
// knows where a kind's fields end: which lists have keys, and which are replaced whole.
type Preview struct {
	Object map[string]any
	Owners fieldset.Owners
	// Removed are the fields that the write takes away on purpose.
	Removed []fieldpath.Path
}

// Save returns what must be stored before the write goes out. It still has the fields that the write brings back.
func (p Patch) Save(preview Preview, returns Returns) []Field {
	saved := slices.Clone(p.Saved)
	replace := func(path fieldpath.Path, with ...Field) {
		saved = append(slices.DeleteFunc(saved, func(f Field) bool { return fieldset.Under(f.Path.Path, path) }), with...)
	}
	for _, path := range preview.Removed {
		if fieldset.Has(p.Live, path) {
			replace(path, Field{Path: Path{Path: path}, Past: p.pastOfRemoved(path), Removed: true})
		}
	}
	for i, field := range saved { // an apply itself removes a clashing field that is the set's
		if p.isLastWriter(field) && p.names(field) && !fieldset.Has(preview.Object, field.Path.Path) {
			saved[i].Removed = true
		}
	}
	for path := range preview.Owners.Named(p.Manager).Leaves().All() {
		if !fieldset.Has(p.Body, path) || returns.covers(path) {
			continue
		}
		path = path.Copy()
		field, known := find(p.Saved, path)
		field.Path = Path{Path: path}
		live, managers := fieldset.Get(p.Live, path), p.Owners.Of(path)
		others, unchanged := p.others(managers), reflect.DeepEqual(live, fieldset.Get(preview.Object, path))
		switch ours := len(others) < len(managers); {
		case known && (ours && unchanged || p.isLastWriter(field)):
			continue
		case known && field.Removed && live == nil:
			field.Removed = false
		case ours && len(others) == 0: // whoever shared it has dropped it since
			field = Field{Path: field.Path, Past: []Value{{}}}
		default:
			field = Field{Path: field.Path, Past: p.past(path, live)}
		}
		// A value that others hold too stays with them when the set drops it.
		if unchanged && len(others) > 0 && len(field.Past) == 1 {
			saved = slices.DeleteFunc(saved, func(f Field) bool { return f.Path.Equals(path) })
		} else {
			replace(path, field)
		}
	}
	// Replacing an object in place drops whatever its manifest lacks.
	return p.SaveLost(saved, func(path fieldpath.Path) bool { return !fieldset.Has(preview.Object, path) })
}

// SaveLost adds to saved the fields of others that a write drops without naming them.
func (p Patch) SaveLost(saved []Field, drops func(fieldpath.Path) bool) []Field {
	saved = slices.Clone(saved)
	for _, owner := range p.Owners {
		for path := range owner.Fields.Leaves().All() {
			lost := owner.Name != p.Manager && owner.Subresource == "" && fieldset.Has(p.Live, path) && drops(path)
			if lost && !slices.ContainsFunc(saved, func(f Field) bool { return fieldset.Under(path, f.Path.Path) }) {
				saved = append(saved, Field{Path: Path{Path: path.Copy()}, Past: p.past(path, fieldset.Get(p.Live, path)), Removed: true, AtEnd: true})
			}
		}
	}
	slices.SortFunc(saved, func(a, b Field) int { return a.Path.Compare(b.Path.Path) })
	return saved
}

// SaveGuests is Save for an owner. A hand edit that it overwrites is drift, and does not come back.
func (p Patch) SaveGuests() []Field {
	saved := slices.Clone(p.Saved)
	for path := range p.Owners.Named(slices.Collect(maps.Keys(p.Guests))...).Leaves().All() {
		if live := fieldset.Get(p.Live, path); fieldset.Has(p.Body, path) && !reflect.DeepEqual(live, fieldset.Get(p.Body, path)) {
			saved = slices.DeleteFunc(saved, func(f Field) bool { return f.Path.Equals(path) })
			saved = append(saved, Field{Path: Path{Path: path.Copy()}, Past: []Value{valueOf(live, p.Owners.Of(path))}})
		}
	}
	return p.OfGuests(saved)
}

// OfGuests returns of each field the newest value of a set that still lists the object. That is all that an owner gives back.
func (p Patch) OfGuests(fields []Field) (kept []Field) {
	for _, field := range fields {
		for _, value := range field.Past {
			guests := slices.DeleteFunc(slices.Clone(value.Managers), func(m fieldset.Manager) bool { _, lists := p.Guests[m.Name]; return !lists })
			if len(guests) > 0 && !field.Removed {
				kept = append(kept, Field{Path: field.Path, Past: []Value{{JSON: value.JSON, Managers: guests}}})
				break
			}
		}
	}
	return kept
}

// past returns a live value, and under it what the set that wrote it has saved.
func (p Patch) past(path fieldpath.Path, live any) []Value {
	others := p.others(p.Owners.Of(path))
	past := []Value{valueOf(live, others)}
	for _, manager := range others {
		if theirs, found := find(p.Guests[manager.Name].Fields, path); found {
			return append(past, p.withoutOwn(theirs.Past)...)
		}
	}
	return past
}

// withoutOwn is for two sets that take turns at a field, and so find themselves in each other's past.
// The oldest value stays: if it is the set's own, the set had left it behind, and it is the object's now.
func (p Patch) withoutOwn(past []Value) (values []Value) {
	for i, v := range past {
		if len(v.Managers) == 0 || len(p.others(v.Managers)) > 0 {
			values = append(values, v)
		} else if i == len(past)-1 {
			values = append(values, Value{JSON: v.JSON, Managers: []fieldset.Manager{keeper(v.Managers[0].APIVersion)}})
		}
	}
	return values
}

// pastOfRemoved leaves out the set's own earlier changes inside the field.
func (p Patch) pastOfRemoved(path fieldpath.Path) []Value {
	if field, known := find(p.Saved, path); known && p.isLastWriter(field) {
		return field.Past
	}
	original := runtime.DeepCopyJSON(p.Live)
	for _, field := range p.Saved {
		if !fieldset.Under(field.Path.Path, path) || !p.isLastWriter(field) {
			continue
		}
		if held := decoded(p.current(field)); held != nil {
			fieldset.Put(original, field.Path.Path, held, p.Live)
		} else {
			fieldset.Remove(original, field.Path.Path)
		}
	}
	return p.past(path, fieldset.Get(original, path))
}
