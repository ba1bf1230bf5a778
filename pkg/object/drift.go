package object

// Drift is how a live object differs from its set's current revision. It names fields, and never their values.
type Drift struct {
	Ref
	Set string
	// Release is the HelmRelease whose chart has the object, if one does.
	Release Ref

	// Deleted means that the object is gone.
	Deleted bool
	// Cause is a difference that no list of fields describes.
	Cause  string
	Fields []FieldDrift
}

// FieldChange is what someone did to a field.
type FieldChange string

// An apply undoes the first two, and a mend all three.
const (
	FieldChanged FieldChange = "changed"
	FieldRemoved FieldChange = "removed"
	FieldAdded   FieldChange = "added"
)

// FieldDrift is one field of a Drift.
type FieldDrift struct {
	// Path is such as spec.template.spec.containers[name="web"].image.
	Path   string
	Change FieldChange
	// By is the field manager that did it. A removal leaves no trace of one.
	By string
}
