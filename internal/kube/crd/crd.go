// Package crd compares the schemas of CustomResourceDefinitions. The server erases from an object what its schema lacks.
package crd

import (
	"maps"
	"reflect"
	"slices"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
)

// Schema is an openAPIV3Schema, or a part of one. It is nil for a field that the schema lacks.
type Schema = map[string]any

const preservesUnknown = "x-kubernetes-preserve-unknown-fields"

// Schemas returns those of a CRD by version.
func Schemas(crd map[string]any) map[string]Schema {
	schemas := map[string]Schema{}
	for _, version := range versionsOf(crd) {
		schemas[nameOf(version)] = mappingAt(version, "schema", "openAPIV3Schema")
	}
	return schemas
}

// Version returns the name of the first version for which a switch, storage or served, is on.
func Version(crd map[string]any, switches ...string) string {
	for _, version := range versionsOf(crd) {
		if !slices.ContainsFunc(switches, func(name string) bool { return mappingAt(version)[name] != true }) {
			return nameOf(version)
		}
	}
	return ""
}

func versionsOf(crd map[string]any) []any {
	versions, _ := mappingAt(crd, "spec")["versions"].([]any)
	return versions
}

func nameOf(version any) string {
	name, _ := mappingAt(version)["name"].(string)
	return name
}

// IsBehind reports a CRD that lacks a version or a field of another.
func IsBehind(crd, other map[string]any) bool {
	schemas := Schemas(crd)
	for version, schema := range Schemas(other) {
		if Lacks(schemas[version], schema) {
			return true
		}
	}
	return false
}

// Lacks reports that a schema would erase something which another lets an object hold.
func Lacks(schema, other Schema) bool {
	if schema == nil || other == nil {
		return other != nil
	}
	takesAny := func(s Schema) bool { return s[preservesUnknown] == true || s["additionalProperties"] != nil }
	if takesAny(other) && !takesAny(schema) {
		return true
	}
	for name := range mappingAt(other, "properties") {
		if field, isFree := fieldOf(schema, name); !isFree && Lacks(field, mappingAt(other, "properties", name)) {
			return true
		}
	}
	return slices.ContainsFunc([]string{"items", "additionalProperties"}, func(part string) bool {
		return mappingAt(schema, part) != nil && Lacks(mappingAt(schema, part), mappingAt(other, part))
	})
}

// fieldOf returns the schema of a mapping's field, or reports that the field may hold anything.
func fieldOf(schema Schema, name string) (_ Schema, isFree bool) {
	for _, field := range []Schema{mappingAt(schema, "properties", name), mappingAt(schema, "additionalProperties")} {
		if field != nil {
			return field, false
		}
	}
	return nil, schema[preservesUnknown] == true || schema["additionalProperties"] == true
}

// Erased returns the fields outside status that an object would lose to a new schema, sorted and spelt as spec.parts[].size.
// A field that has the old schema's default is no loss: the server has filled it in.
func Erased(obj map[string]any, old, next Schema) []string {
	fields := maps.Clone(obj)
	for _, name := range append(identity, "status") {
		delete(fields, name)
	}
	return slices.Compact(slices.Sorted(slices.Values(erased(fields, old, next, ""))))
}

var identity = []string{"apiVersion", "kind", "metadata"}

func erased(value any, old, next Schema, path string) (paths []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			was, _ := fieldOf(old, name)
			switch field, isFree := fieldOf(next, name); {
			case isFree, next["x-kubernetes-embedded-resource"] == true && slices.Contains(identity, name):
			case field != nil:
				paths = append(paths, erased(child, was, field, path+"."+name)...)
			case isSet(child, was):
				paths = append(paths, (path + "." + name)[1:])
			}
		}
	case []any:
		for _, item := range value {
			if items := mappingAt(next, "items"); items != nil || next[preservesUnknown] != true {
				paths = append(paths, erased(item, mappingAt(old, "items"), items, path+"[]")...)
			}
		}
	}
	return paths
}

func isSet(value any, schema Schema) bool {
	fields, isMapping := value.(map[string]any)
	if value == nil || reflect.DeepEqual(value, schema["default"]) {
		return false
	}
	if !isMapping || schema["default"] == nil {
		return true
	}
	for name, child := range fields { // the defaults of its own fields are added to a default
		if field, _ := fieldOf(schema, name); isSet(child, field) {
			return true
		}
	}
	return false
}

// Widen adds to a schema whatever the live one lets an object hold, and it would erase.
func Widen(wanted, live Schema) (widened bool) {
	if wanted == nil || live == nil || wanted["type"] != live["type"] {
		return false
	}
	if live[preservesUnknown] == true && wanted[preservesUnknown] != true {
		wanted[preservesUnknown], widened = true, true
	}
	if values := live["additionalProperties"]; values != nil && wanted["additionalProperties"] == nil && wanted["properties"] == nil && wanted[preservesUnknown] != true {
		wanted["additionalProperties"], widened = values, true
	}
	for name, field := range mappingAt(live, "properties") {
		if known := mappingAt(wanted, "properties", name); known != nil {
			widened = Widen(known, mappingAt(field)) || widened
		} else if wanted[preservesUnknown] != true && wanted["additionalProperties"] == nil {
			fieldset.Put(wanted, fieldset.Path("properties", name), field, nil)
			widened = true
		}
	}
	for _, part := range []string{"items", "additionalProperties"} {
		widened = Widen(mappingAt(wanted, part), mappingAt(live, part)) || widened
	}
	return widened
}

func mappingAt(node any, names ...string) map[string]any {
	mapping, _ := fieldset.Get(node, fieldset.Path(names...)).(map[string]any)
	return mapping
}

// Head is the part of a CRD's spec that names its kind. Decoding it passes over the schemas.
type Head struct {
	Group, Scope string
	Names        struct{ Kind, Plural string }
	Versions     []struct {
		Name   string
		Served bool
	}
}
