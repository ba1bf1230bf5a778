package undo

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// Patch is one write of a set to an object that it does not own, or that other sets have added to.
type Patch struct {
	// Owns means that the object is the set's, so that only other sets' values are saved.
	Owns bool

	Live   map[string]any
	Owners fieldset.Owners
	// Manager is the set's own.
	Manager string
	// Body is the manifest, and Nulls the fields that it removes.
	Body  map[string]any
	Nulls []fieldpath.Path
	// LettingGo means that the object has left the set, and Body names nothing.
	LettingGo bool

	Saved []Field
	// Guests has what each other set that still lists the object has saved, by its manager.
	Guests map[string]inventory.Saved
}

// Untracked returns the fields that stand under the set's name although it has saved
// nothing. If a release that saved no values wrote them, they still leave with the
// manifest. Otherwise the set left them when it last let go, and they are the object's now.
func (p Patch) Untracked(byEarlierRelease bool) (fields []Field) {
	for path := range p.Owners.Named(p.Manager).Leaves().All() {
		if managers := p.Owners.Of(path); len(p.others(managers)) == 0 {
			if !byEarlierRelease {
				managers = []fieldset.Manager{keeper(managers[0].APIVersion)}
			}
			fields = append(fields, Field{Path: Path{Path: path.Copy()}, Past: []Value{valueOf(fieldset.Get(p.Live, path), managers)}, AtEnd: byEarlierRelease})
		}
	}
	return fields
}

func keeper(apiVersion string) fieldset.Manager {
	return fieldset.Manager{Name: marks.Keeper, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: apiVersion}
}

func has(s inventory.Saved, field Field) bool {
	_, found := find(s.Fields, field.Path.Path)
	return found
}

func (p Patch) others(managers []fieldset.Manager) []fieldset.Manager {
	return slices.DeleteFunc(slices.Clone(managers), func(m fieldset.Manager) bool { return m.Name == p.Manager })
}

// isLastWriter reports whether the field's value is the set's, and nobody else's who still wants it.
// Whoever changes a value takes the field over.
func (p Patch) isLastWriter(field Field) bool {
	managers := p.Owners.Of(field.Path.Path)
	others := p.others(managers)
	return len(others) < len(managers) && !slices.ContainsFunc(others, func(m fieldset.Manager) bool { return !p.hasLeft(m, field) })
}

// hasLeft reports a set that had this field when ours came to it, and no longer names it.
func (p Patch) hasLeft(manager fieldset.Manager, field Field) bool {
	// Under the oldest value lies nothing that could take its place.
	tracked := field.Past[:max(0, len(field.Past)-1)]
	if key, _ := marks.GuestOf(manager.Name); key == "" || !slices.ContainsFunc(tracked, func(v Value) bool { return slices.Contains(v.Managers, manager) }) {
		return false
	}
	return !has(p.Guests[manager.Name], field)
}

// IsStale reports a claim of a set that has left, which would pin a field that ours has taken over.
func (p Patch) IsStale(manager fieldset.Manager, path fieldpath.Path) bool {
	if key, _ := marks.GuestOf(manager.Name); key == "" || manager.Name == p.Manager {
		return false
	}
	field, saved := find(p.Saved, path)
	return saved && p.hasLeft(manager, field) && p.isLastWriter(field)
}
