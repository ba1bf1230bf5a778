package mask

import (
	"maps"
	"reflect"
	"slices"
)

// Side is one version of an object in a diff, or a part of it.
type Side struct {
	Value any
	// Hides reports a value that may depend on a secret, and HidesKey such a key.
	Hides    func(scalar any) bool
	HidesKey func(key string) bool
	// HidesOthers reports a value whose Counterpart on the other side must be hidden with it.
	HidesOthers func(scalar any) bool
}

func (s Side) at(value any) Side { s.Value = value; return s }

// Masked returns the side with *** for each secret, and with ifChanged where the other side has another value.
func (s Side) Masked(other Side, ifChanged string) any {
	switch value := s.Value.(type) {
	case nil:
		return nil
	case map[string]any:
		others, _ := other.Value.(map[string]any)
		fields := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			shown := key
			if s.HidesKey(key) {
				shown = "***"
			}
			fields[shown] = s.at(value[key]).Masked(other.at(others[key]), ifChanged)
		}
		return fields
	case []any:
		others, _ := other.Value.([]any)
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = s.at(item).Masked(other.at(Counterpart(item, i, others)), ifChanged)
		}
		return items
	}
	switch isScalar := reflect.ValueOf(other.Value).Comparable() && other.Value != nil; {
	case !s.Hides(s.Value) && (!isScalar || !other.HidesOthers(other.Value)):
		return s.Value
	case !isScalar || other.Value == s.Value:
		return "***"
	default:
		return ifChanged
	}
}

// Counterpart finds an item on the other side by its name, if it has one, and else by its place.
func Counterpart(item any, place int, others []any) any {
	nameOf := func(item any) string {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	if nameOf(item) != "" {
		place = slices.IndexFunc(others, func(other any) bool { return nameOf(other) == nameOf(item) })
	}
	if place < 0 || place >= len(others) {
		return nil
	}
	return others[place]
}
