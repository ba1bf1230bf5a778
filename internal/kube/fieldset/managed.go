package fieldset

import (
	"bytes"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Manager tells one entry of managedFields from the others.
type Manager struct {
	Name        string                            `json:"name"`
	Operation   metav1.ManagedFieldsOperationType `json:"operation"`
	APIVersion  string                            `json:"apiVersion"`
	Subresource string                            `json:"subresource,omitempty"`
}

// Owner is a manager and its fields.
type Owner struct {
	Manager
	Time   *metav1.Time
	Fields *fieldpath.Set
}

// Owners are an object's managedFields, parsed.
type Owners []Owner

// Parse returns the owners of an object's fields.
func Parse(entries []metav1.ManagedFieldsEntry) Owners {
	owners := make(Owners, len(entries))
	for i, entry := range Unpacked(entries...) {
		owners[i] = Owner{Manager{entry.Manager, entry.Operation, entry.APIVersion, entry.Subresource}, entry.Time, &fieldpath.Set{}}
		if entry.FieldsV1 != nil {
			_ = owners[i].Fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) // the server stores only entries that it can read
		}
	}
	return owners
}

// Entries returns the owners as managedFields.
func (os Owners) Entries() (entries []metav1.ManagedFieldsEntry) {
	for _, o := range os {
		if o.Fields.Empty() {
			continue
		}
		encoded, _ := o.Fields.ToJSON() // writes to memory
		entry := metav1.ManagedFieldsEntry{Manager: o.Name, Operation: o.Operation, APIVersion: o.APIVersion, Subresource: o.Subresource, Time: o.Time}
		entries = append(entries, withFields(entry, plainType, encoded))
	}
	return entries
}

// Of returns the managers that own the field at path, or something inside it.
func (os Owners) Of(path fieldpath.Path) (managers []Manager) {
	for _, o := range os {
		inside := o.Fields
		for _, element := range path {
			inside = inside.WithPrefix(element)
		}
		if o.Fields.Has(path) || !inside.Empty() {
			managers = append(managers, o.Manager)
		}
	}
	return managers
}

// Named returns what the managers of these names own, apart from subresources.
func (os Owners) Named(names ...string) *fieldpath.Set {
	fields := &fieldpath.Set{}
	for _, o := range os {
		if o.Subresource == "" && slices.Contains(names, o.Name) {
			fields = fields.Union(o.Fields)
		}
	}
	return fields
}

// Take removes the fields that match from their owners, and returns them.
func (os Owners) Take(matches func(Manager, fieldpath.Path) bool) *fieldpath.Set {
	all := &fieldpath.Set{}
	for i, o := range os {
		taken := Where(o.Fields, func(path fieldpath.Path) bool { return matches(o.Manager, path) })
		os[i].Fields, all = o.Fields.Difference(taken), all.Union(taken)
	}
	return all
}

// Give returns the owners with these fields added to a manager's.
func (os Owners) Give(to Manager, fields *fieldpath.Set) Owners {
	i := slices.IndexFunc(os, func(o Owner) bool {
		// The server keeps one entry for an applier, whatever the version.
		return o.Manager == to || to.Operation == metav1.ManagedFieldsOperationApply && o.Manager == Manager{to.Name, to.Operation, o.APIVersion, to.Subresource}
	})
	if i < 0 {
		return append(os, Owner{Manager: to, Time: new(metav1.Now()), Fields: fields})
	}
	os[i].Fields = os[i].Fields.Union(fields)
	return os
}

// Encode returns fields as text, which is "" for none.
func Encode(fields *fieldpath.Set) string {
	if fields.Empty() {
		return ""
	}
	encoded, _ := fields.ToJSON() // writes to memory
	return string(encoded)
}

// Decode returns the fields that Encode was given.
func Decode(text string) *fieldpath.Set {
	fields := &fieldpath.Set{}
	_ = fields.FromJSON(strings.NewReader(text)) // "" has none
	return fields
}

// Where returns the fields that match.
func Where(fields *fieldpath.Set, matches func(fieldpath.Path) bool) *fieldpath.Set {
	found := &fieldpath.Set{}
	for path := range fields.All() {
		if matches(path) {
			found.Insert(path.Copy())
		}
	}
	return found
}
