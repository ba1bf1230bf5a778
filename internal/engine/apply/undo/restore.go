package undo

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/apply/exclusive"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
)

// Return is a value that comes back.
type Return struct {
	Path     fieldpath.Path
	Value    any
	Managers []fieldset.Manager
}

// Returns are written together with the manifest, so that no field is ever
// missing in between, and then handed to their managers.
type Returns []Return

func (rs Returns) covers(path fieldpath.Path) bool {
	return slices.ContainsFunc(rs, func(r Return) bool { return fieldset.Under(path, r.Path) })
}

// Returns are the saved values of the fields that the manifest no longer names, unless someone has changed them since.
func (p Patch) Returns() (returns Returns) {
	for _, field := range p.Saved {
		value := p.current(field)
		if held := decoded(value); held != nil && p.isDue(field) && (p.isLastWriter(field) || p.isStillRemoved(field)) {
			returns = append(returns, Return{field.Path.Path, held, value.Managers})
		}
	}
	return returns
}

// Remaining returns the fields that stay saved once the write has gone out.
func (p Patch) Remaining() []Field {
	return slices.DeleteFunc(slices.Clone(p.Saved), func(f Field) bool { return p.isDue(f) || f.AtEnd && !f.Removed && !p.names(f) })
}

func (p Patch) isDue(field Field) bool { return p.LettingGo || !field.AtEnd && !p.names(field) }

// names reports whether the manifest sets the field, removes it, or sets one that leaves it no room.
func (p Patch) names(field Field) bool {
	path := field.Path.Path
	return fieldset.Has(p.Body, path) || fieldset.Under(path, p.Nulls...) || fieldset.Under(path, exclusive.Displaced(p.alone(field), p.Body)...)
}

// alone returns an object with nothing but the field's saved value.
func (p Patch) alone(field Field) map[string]any {
	object := map[string]any{}
	if held := decoded(p.current(field)); held != nil {
		fieldset.Put(object, field.Path.Path, held, nil)
	}
	return object
}

// isStillRemoved reports whether nobody has set the field again, or another in its place.
func (p Patch) isStillRemoved(field Field) bool {
	return field.Removed && !fieldset.Has(p.Live, field.Path.Path) &&
		!slices.ContainsFunc(exclusive.Displaced(p.Live, p.alone(field)), func(rival fieldpath.Path) bool { return len(p.others(p.Owners.Of(rival))) > 0 })
}

// current returns the newest saved value that somebody still wants.
func (p Patch) current(field Field) (value Value) {
	for _, value = range field.Past {
		wanted := slices.DeleteFunc(slices.Clone(value.Managers), func(m fieldset.Manager) bool { return p.hasLeft(m, field) })
		if len(wanted) > 0 || len(value.Managers) == 0 {
			return Value{JSON: value.JSON, Managers: p.keepers(wanted, field)}
		}
	}
	return value
}

// keepers adds the Keeper to the managers of a value that a set had left behind, whose next apply would otherwise remove it.
func (p Patch) keepers(managers []fieldset.Manager, field Field) []fieldset.Manager {
	leftIt := func(m fieldset.Manager) bool {
		key, _ := marks.GuestOf(m.Name)
		return key != "" && m.Name != p.Manager && !has(p.Guests[m.Name], field)
	}
	if !p.Owns && slices.ContainsFunc(managers, leftIt) {
		return append(managers, keeper(managers[0].APIVersion))
	}
	return managers
}

// HandBack returns the owners of an object to which the returns were written: each has
// its own managers again, and the set keeps only what its manifest names.
func (p Patch) HandBack(owners fieldset.Owners, returns Returns) fieldset.Owners {
	released := owners.Take(func(m fieldset.Manager, path fieldpath.Path) bool {
		return m.Name == p.Manager && (!fieldset.Has(p.Body, path) || returns.covers(path) && p.LettingGo)
	})
	for _, r := range returns {
		for _, manager := range r.Managers {
			owners = owners.Give(manager, fieldset.Where(released, func(path fieldpath.Path) bool { return fieldset.Under(path, r.Path) }))
		}
	}
	return owners
}
