// Package drift tells people's edits of a live object from what controllers and other sets do. It uses no network.
package drift

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/pkg/object"
)

// Comparison is a live object beside what applying its manifest would make of it.
type Comparison struct {
	Live *kube.Live
	// Applied is nil if applying is known to change nothing.
	Applied *kube.Live
	// Manager is the field manager of the manifest.
	Manager string
	// Manifest, if set, returns the manifest. A field of it is no addition, whoever has it now.
	Manifest func() map[string]any
	// Nulls are the fields that the manifest removes.
	Nulls [][]string

	// Unfinished means that the manifest may never have been applied. Otherwise a field that
	// is still its manager's differs only because a secret was rotated.
	Unfinished bool
	// Owned means that the object is the set's, so that additions count.
	Owned bool
	// Secrets are not spelt out where they are part of a path.
	Secrets mask.Fingerprints
	// CountsScale makes a difference of the scale count, whichever controller has set it.
	CountsScale bool
}

// Fields returns the fields that have drifted, by their paths.
func (c Comparison) Fields() []object.FieldDrift {
	if c.Applied == nil && !c.Live.HasHandEdits() {
		return nil
	}
	owners := fieldset.Parse(c.Live.ManagedFields)
	wanted := owners.Named(c.Manager)
	var fields []object.FieldDrift
	if c.Applied != nil {
		wanted = fieldset.Parse(c.Applied.ManagedFields).Named(c.Manager)
		fields = c.differences(owners, wanted)
	}
	if c.Owned {
		fields = append(fields, c.additions(owners, wanted)...)
	}
	slices.SortStableFunc(fields, func(a, b object.FieldDrift) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(fields, func(a, b object.FieldDrift) bool { return a.Path == b.Path })
}

// secretMark is no field of a manifest, and an earlier release did not write it.
var secretMark = fieldset.Path("metadata", "annotations", marks.HoldsSecret)

func (c Comparison) differences(owners fieldset.Owners, wanted *fieldpath.Set) (fields []object.FieldDrift) {
	live, applied, held := c.Live.Object().Object, c.Applied.Object().Object, owners.Named(c.Manager)
	for path := range wanted.Leaves().All() {
		is, should := fieldset.Get(live, path), fieldset.Get(applied, path)
		managers := owners.Of(path)
		switch {
		case reflect.DeepEqual(is, should), holds(held, path) && !c.Unfinished, path.Equals(secretMark):
		case is == nil:
			gone := outermostItem(path, func(item fieldpath.Path) bool { return !fieldset.Has(live, item) })
			fields = append(fields, object.FieldDrift{Path: c.spell(gone), Change: object.FieldRemoved})
		case !slices.ContainsFunc(managers, func(m fieldset.Manager) bool { return c.mayChange(m, should) }):
			fields = append(fields, object.FieldDrift{Path: c.spell(path), Change: object.FieldChanged, By: lastOf(managers)})
		}
	}
	for _, names := range c.Nulls {
		if path := fieldset.Path(names...); fieldset.Has(live, path) && !fieldset.Has(applied, path) {
			fields = append(fields, object.FieldDrift{Path: c.spell(path), Change: object.FieldAdded, By: lastOf(owners.Of(path))})
		}
	}
	return fields
}

// holds counts a list item that is held as a whole, as each of two with one key is.
func holds(held *fieldpath.Set, path fieldpath.Path) bool {
	for i, element := range path[:len(path)-1] {
		if _, hasFields := held.Children.Get(element); !hasFields {
			return i > 0 && element.Key != nil && held.Members.Has(element)
		}
		held = held.WithPrefix(element)
	}
	return held.Members.Has(path[len(path)-1])
}

// mayChange reports a manager whose value stands by design: another set's or a stack's patch, an autoscaler's, or a controller's in a field left empty for it.
func (c Comparison) mayChange(m fieldset.Manager, planned any) bool {
	if _, isGuest := marks.GuestOf(m.Name); isGuest || m.Name == marks.OwnerManager || m.Name == marks.Keeper || m.Name == marks.PatchManager {
		return m.Name != c.Manager
	}
	return !marks.IsHandTool(m.Name) && (m.Subresource == "scale" && !c.CountsScale || isEmpty(planned))
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	default:
		return value == nil || value == ""
	}
}

// creators made an object before eksapply adopted it, and so have every default.
var creators = []string{"kubectl", "kubectl-create", "kubectl-client-side-apply", "kubectl-last-applied", "kubectl-run", "kubectl-expose"}

func (c Comparison) additions(owners fieldset.Owners, wanted *fieldpath.Set) (fields []object.FieldDrift) {
	for _, owner := range c.strays(owners, wanted) {
		for path := range owner.Fields.Leaves().All() {
			added := outermostItem(path, func(item fieldpath.Path) bool { return isOutside(wanted, item) })
			fields = append(fields, object.FieldDrift{Path: c.spell(added), Change: object.FieldAdded, By: owner.Name})
		}
	}
	return fields
}

// Strays returns the fields of an object that count as added by hand, and the mappings and items that hold nothing of a controller's.
func Strays(live *kube.Live, manager string, manifest map[string]any) *fieldpath.Set {
	c, owners := Comparison{Live: live, Manifest: func() map[string]any { return manifest }}, fieldset.Parse(live.ManagedFields)
	strays := c.strays(owners, owners.Named(manager)).Take(func(fieldset.Manager, fieldpath.Path) bool { return true })
	return strays.Leaves().Union(fieldset.Where(strays, func(path fieldpath.Path) bool {
		return !slices.ContainsFunc(owners.Of(path), func(m fieldset.Manager) bool { return !marks.IsHandTool(m.Name) })
	}))
}

// strays returns people's tools, each with the fields that it has added and the mappings and items above them.
func (c Comparison) strays(owners fieldset.Owners, wanted *fieldpath.Set) (tools fieldset.Owners) {
	adopted := c.Live.Annotations[marks.Origin] == marks.Adopted || c.Live.Annotations[marks.Inherited] != "" || c.followsKubectl()
	isStray := func(path fieldpath.Path) bool {
		return isOutside(wanted, path) && !c.isRoutine(path) && (c.Manifest == nil || !fieldset.Has(c.Manifest(), path))
	}
	for _, owner := range owners {
		if !marks.IsHandTool(owner.Name) || owner.Subresource != "" || adopted && slices.Contains(creators, owner.Name) {
			continue
		}
		leaves := fieldset.Where(owner.Fields.Leaves(), isStray)
		owner.Fields = fieldset.Where(owner.Fields, func(path fieldpath.Path) bool { return !isOutside(leaves, path) && isStray(path) })
		tools = append(tools, owner)
	}
	return tools
}

// followsKubectl reports an object of one of CDK's resources, which CDK's handler may have made.
func (c Comparison) followsKubectl() bool {
	if c.Manifest == nil {
		return marks.HasCDKPruneLabel(c.Live.Labels) || !c.Live.Marks().Ours() && c.Live.Annotations[corev1.LastAppliedConfigAnnotation] != ""
	}
	return marks.HasCDKPruneLabel(c.Live.Labels) || fieldset.Has(c.Manifest(), fieldset.Path("metadata", "annotations", corev1.LastAppliedConfigAnnotation))
}

// isOutside reports a path that is none of the fields, and has none inside it.
func isOutside(fields *fieldpath.Set, path fieldpath.Path) bool {
	return len(fieldset.Owners{{Fields: fields}}.Of(path)) == 0
}

// isRoutine reports what kubectl notes for itself, a scale that the manifest leaves open, and an annotation that protects the object.
func (c Comparison) isRoutine(path fieldpath.Path) bool {
	names := fieldset.Names(path)
	last := names[len(names)-1]
	if len(names) > 1 && names[len(names)-2] == "annotations" {
		return strings.HasPrefix(last, "kubectl.kubernetes.io/") || last == "kubernetes.io/change-cause" || c.Live.Marks().Protects(last)
	}
	// A mapping stays its maker's when its last key is taken away.
	return slices.Equal(names, []string{"spec", "replicas"}) || last == "annotations" || last == "labels"
}

// outermostItem cuts a path after the first item of a list that matches, so that a container counts once and not field by field.
func outermostItem(path fieldpath.Path, matches func(fieldpath.Path) bool) fieldpath.Path {
	for i, element := range path {
		if element.FieldName == nil && matches(path[:i+1]) {
			return path[:i+1]
		}
	}
	return path
}

func (c Comparison) spell(path fieldpath.Path) string {
	var text strings.Builder
	for _, element := range path {
		switch isKnown := !c.Secrets.IsEverything(); {
		case isKnown && element.FieldName != nil && c.Secrets.Has(*element.FieldName):
			text.WriteString(".***")
		case isKnown && element.Value != nil && c.Secrets.Has((*element.Value).Unstructured()),
			isKnown && element.Key != nil && slices.ContainsFunc(*element.Key, func(key value.Field) bool { return c.Secrets.Has(key.Value.Unstructured()) }):
			text.WriteString("[***]")
		default:
			text.WriteString(element.String())
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

func lastOf(managers []fieldset.Manager) string {
	if len(managers) == 0 {
		return ""
	}
	return managers[len(managers)-1].Name
}

// Contains reports that live has all that a manifest says, spelt the same. Then applying it changes nothing.
func Contains(live, manifest any) bool {
	switch manifest := manifest.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, value := range manifest {
			if !Contains(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, manifest, Contains)
	default:
		return manifest == nil || live == manifest
	}
}

// SetByHand returns the fields that people have set in an object of ours. Without its manifest, a change cannot be told from an addition.
func SetByHand(live *kube.Live) []object.FieldDrift {
	fields := Comparison{Live: live, Manager: marks.OwnerManager, Owned: true}.Fields()
	for i := range fields {
		fields[i].Change = object.FieldChanged
	}
	return fields
}
