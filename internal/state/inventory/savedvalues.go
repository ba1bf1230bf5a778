package inventory

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
)

// Saved is what a set keeps about one object. It is stored beside the record.
type Saved struct {
	// Tracked means that Fields has each field that the set has changed. An owner's are only those that it took from other sets.
	Tracked bool         `json:"tracked,omitempty"`
	Fields  []SavedField `json:"fields,omitempty"`

	// State is the scale and the generated keys of an object that is being recreated.
	State json.RawMessage `json:"state,omitempty"`
	// RecreatedFor is the hash of the manifest for which a stack's request recreated the object.
	RecreatedFor string `json:"recreatedFor,omitempty"`
	// Former is an object that the set did not make, as it was before this set recreated it.
	Former         json.RawMessage             `json:"former,omitempty"`
	FormerManagers []metav1.ManagedFieldsEntry `json:"formerManagers,omitempty"`

	// Stage is how far a long run has come with a release.
	Stage Stage `json:"stage,omitzero"`
}

// Stage is a hook that has been created, or the wait for a revision's objects.
type Stage struct {
	Run      string `json:"run"`
	Revision int    `json:"revision"`
	Event    string `json:"event,omitempty"`
	// Reached counts the stages, this one included.
	Reached int       `json:"reached"`
	Since   time.Time `json:"since"`
}

// IsZero reports that nothing is saved.
func (s Saved) IsZero() bool {
	return !s.Tracked && len(s.Fields) == 0 && s.State == nil && s.RecreatedFor == "" && s.Former == nil && s.Stage.Run == ""
}

// Sets returns the keys of the other sets on whose records the saved values depend.
func (s Saved) Sets() (keys []string) {
	for _, field := range s.Fields {
		for _, value := range field.Past {
			for _, manager := range value.Managers {
				if key, _ := marks.GuestOf(manager.Name); key != "" && !slices.Contains(keys, key) {
					keys = append(keys, key)
				}
			}
		}
	}
	return keys
}

// SavedField is one field that a set has added, overwritten or removed.
type SavedField struct {
	Path Path `json:"path"`
	// Past are its values, newest first. Under another set's value lies what that
	// set had saved, since it may let go first, as the old half of a rename does.
	Past []SavedValue `json:"past"`
	// Removed means that the set took the field away, and so has no claim that shows it is still the last writer.
	Removed bool `json:"removed,omitempty"`
	// AtEnd means that it comes back only when the set lets go of the object.
	AtEnd bool `json:"atEnd,omitempty"`
}

// SavedValue is what a field held, and whose it was. JSON is empty for a field that was absent.
type SavedValue struct {
	JSON     json.RawMessage    `json:"value,omitempty"`
	Managers []fieldset.Manager `json:"managers,omitempty"`
}

// Path is a field's path, stored in the spelling of managedFields.
type Path struct{ fieldpath.Path }

// MarshalJSON writes the path as a list of its elements.
func (p Path) MarshalJSON() (_ []byte, err error) {
	elements := make([]string, len(p.Path))
	for i, element := range p.Path {
		if elements[i], err = fieldpath.SerializePathElement(element); err != nil {
			return nil, err
		}
	}
	return json.Marshal(elements)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (p *Path) UnmarshalJSON(text []byte) error {
	var elements []string
	if err := json.Unmarshal(text, &elements); err != nil {
		return err
	}
	for _, spelt := range elements {
		element, err := fieldpath.DeserializePathElement(spelt)
		if err != nil {
			return err
		}
		p.Path = append(p.Path, element)
	}
	return nil
}
