package rollback

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"
)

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
			parse := func(fields string) (schema map[string]any) {
				if err := yaml.Unmarshal([]byte("{"+fields+"}"), &schema); err != nil {
					t.Fatal(err)
				}
				return schema
			}
			got, want := parse(c.earlier), parse(c.earlier)
			if c.want != "" {
				want = parse(c.want)
			}
			if widened := widen(got, parse(c.live)); widened != (c.want != "") || !reflect.DeepEqual(got, want) {
				t.Errorf("got %v (widened: %t), want %v", got, widened, want)
			}
		})
	}
}
