package crd

import (
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, fields string) (mapping map[string]any) {
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &mapping); err != nil {
		t.Fatal(err)
	}
	return mapping
}

func TestASchemaIsWidenedByJustWhatItWouldPrune(t *testing.T) {
	const open = preservesUnknown + ": true"
	for name, c := range map[string]struct{ earlier, live, want string }{
		"a new field":            {"properties: {a: {}}", "properties: {b: {type: string}}", "properties: {a: {}, b: {type: string}}"},
		"in a list":              {"items: {}", "items: {properties: {b: {}}}", "items: {properties: {b: {}}}"},
		"in a mapping's values":  {"additionalProperties: {}", "additionalProperties: {properties: {b: {}}}", "additionalProperties: {properties: {b: {}}}"},
		"a new mapping":          {"", "additionalProperties: {type: string}", "additionalProperties: {type: string}"},
		"any field":              {"", open, open},
		"a field that it allows": {open, "properties: {b: {}}", ""},
		"a mapping's key":        {"additionalProperties: {}", "properties: {b: {}}", ""},
		"another type":           {"type: string", "type: object, properties: {b: {}}", ""},
		"another limit":          {"properties: {a: {maximum: 1}}", "properties: {a: {maximum: 2}}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			got, want := parse(t, c.earlier), parse(t, c.earlier)
			if c.want != "" {
				want = parse(t, c.want)
			}
			if widened := Widen(got, parse(t, c.live)); widened != (c.want != "") || !reflect.DeepEqual(got, want) {
				t.Errorf("got %v (widened: %t), want %v", got, widened, want)
			}
		})
	}
}

func TestWhatANewSchemaErases(t *testing.T) {
	const (
		both = "properties: {a: {}, b: {}}"
		open = preservesUnknown + ": true"
	)
	for name, c := range map[string]struct{ old, next, spec, want string }{
		"a dropped field":          {both, "properties: {a: {}}", "{a: 1, b: 2}", "spec.b"},
		"one that is not set":      {both, "properties: {a: {}}", "{a: 1}", ""},
		"in a list":                {"items: {" + both + "}", "items: {}", "[{a: 1}, {a: 2, b: 2}]", "spec[].a spec[].b"},
		"in a mapping's values":    {"additionalProperties: {" + both + "}", "additionalProperties: {properties: {a: {}}}", "{k: {b: 2}}", "spec.k.b"},
		"a mapping that is closed": {open, both, "{a: 1, c: 3}", "spec.c"},
		"a mapping that is opened": {both, open, "{a: 1}", ""},
		"an object becomes text":   {both, "type: string", "{a: 1}", "spec.a"},
		"a default":                {"properties: {a: {default: 1}}", "", "{a: 1}", ""},
		"a default of defaults":    {"properties: {a: {default: {}, properties: {b: {default: 2}}}}", "", "{a: {b: 2}}", ""},
		"other than its default":   {"properties: {a: {default: {}, properties: {b: {default: 2}}}}", "", "{a: {b: 3}}", "spec.a"},
		"an embedded object":       {open, "x-kubernetes-embedded-resource: true", "{kind: A, metadata: {name: a}, c: 3}", "spec.c"},
	} {
		t.Run(name, func(t *testing.T) {
			old, next := parse(t, "properties: {status: {}, spec: {"+c.old+"}}"), parse(t, "properties: {status: {}, spec: {"+c.next+"}}")
			got := strings.Join(Erased(parse(t, "kind: A, metadata: {name: a}, status: {gone: 1}, spec: "+c.spec), old, next), " ")
			if got != c.want || c.want != "" && !Lacks(next, old) || Lacks(old, old) {
				t.Errorf("erased %q, want %q; it lacks a field: %t", got, c.want, Lacks(next, old))
			}
		})
	}
}
