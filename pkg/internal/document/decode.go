package document

import (
	"cmp"
	"math"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Decoder decodes the documents of one file.
type Decoder struct {
	// RefuseAliases makes an alias an error.
	RefuseAliases bool
	// Rewrite, if set, is applied to every string but the keys.
	Rewrite func(string) string

	// Size counts the bytes decoded so far, with aliases expanded.
	Size int

	values int
	rules  fieldRules
	path   []string
}

// Decode returns the object that a document means to kubectl, except that
// keys, and values where only a string can stand, stay as typed.
func (d *Decoder) Decode(document Document) (map[string]any, error) {
	d.values, d.path = 0, d.path[:0]
	apiVersion := cmp.Or(document.Field("apiVersion"), document.apiVersion)
	d.rules = rulesFor(apiVersion, cmp.Or(document.Field("kind"), document.kind))

	value, err := d.value(document.node, 0)
	if err != nil {
		return nil, err
	}
	body, isMapping := value.(map[string]any)
	if !isMapping {
		return nil, errorAt(document.Line(), "a document must be a mapping of keys to values, not bare text or a list")
	}
	if document.kind != "" && body["kind"] == nil {
		body["apiVersion"], body["kind"] = apiVersion, document.kind
	}
	return body, nil
}

func (d *Decoder) value(node *yaml.Node, depth int) (any, error) {
	if node.Kind == yaml.AliasNode {
		if d.RefuseAliases {
			return nil, errorAt(node.Line, "the policy allows no YAML alias: write *%s out in full", node.Value)
		}
		node = node.Alias
	}
	if err := d.charge(node, depth); err != nil {
		return nil, err
	}
	switch node.Kind {
	case yaml.MappingNode:
		return d.mapping(node, depth+1)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = d.below(anyItem, item, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return d.scalar(node)
	}
}

func (d *Decoder) below(key string, node *yaml.Node, depth int) (any, error) {
	d.path = append(d.path, key)
	value, err := d.value(node, depth)
	d.path = d.path[:len(d.path)-1]
	return value, err
}

// charge counts a node against the limits each time that it is visited, which
// is what stops an alias bomb.
func (d *Decoder) charge(node *yaml.Node, depth int) error {
	d.values++
	d.Size += len(node.Value) + 1
	switch {
	case depth > MaxDepth:
		return tooDeep(node)
	case d.values > maxValues:
		return errorAt(node.Line, "one object holds more than the limit of %d values once its aliases are expanded", maxValues)
	case d.Size > MaxBytes:
		return errorAt(node.Line, "aliases expand the file past the limit of %d MiB", MaxBytes>>20)
	}
	return nil
}

func (d *Decoder) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	var merged []*yaml.Node
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if key.Kind == yaml.AliasNode && !d.RefuseAliases {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return nil, errorAt(key.Line, "a key must be text: put quotes around a value that starts with {{, or render the template first")
		}
		if key.Tag == "!!merge" {
			merged = append(merged, value)
			continue
		}
		if _, repeated := fields[key.Value]; repeated {
			return nil, errorAt(key.Line, "the key %q is repeated: remove one, or put --- between two objects", key.Value)
		}
		d.Size += len(key.Value)
		var err error
		if fields[key.Value], err = d.below(key.Value, value, depth); err != nil {
			return nil, err
		}
	}
	return fields, d.merge(fields, merged, depth)
}

// merge adds the fields of `<<` values. Own keys win, and then earlier sources.
func (d *Decoder) merge(fields map[string]any, sources []*yaml.Node, depth int) error {
	for _, source := range sources {
		if source.Kind == yaml.SequenceNode {
			if err := d.merge(fields, source.Content, depth+1); err != nil {
				return err
			}
			continue
		}
		value, err := d.value(source, depth)
		if err != nil {
			return err
		}
		inherited, isMapping := value.(map[string]any)
		if !isMapping {
			return errorAt(source.Line, "<< can merge only a mapping")
		}
		for key, value := range inherited {
			if _, own := fields[key]; !own {
				fields[key] = value
			}
		}
	}
	return nil
}

// oldBooleans are the words that YAML 1.1, and so kubectl, reads as booleans.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func (d *Decoder) scalar(node *yaml.Node) (any, error) {
	switch tag := node.ShortTag(); tag {
	case "!!null":
		return nil, nil
	case "!!str", "!!timestamp", "!!merge":
		if truth, ok := oldBooleans[node.Value]; ok && node.Style == 0 && !d.rules.takesOnlyText(d.path) {
			return truth, nil
		}
		if d.Rewrite != nil {
			return d.Rewrite(node.Value), nil
		}
		return node.Value, nil
	case "!!bool", "!!int", "!!float":
		if d.rules.takesOnlyText(d.path) {
			return node.Value, nil
		}
		return d.typed(node)
	case "!!binary":
		return d.typed(node)
	default:
		return nil, errorAt(node.Line, "Kubernetes knows no YAML tag %s: put quotes around a value that starts with !", tag)
	}
}

func (d *Decoder) typed(node *yaml.Node) (any, error) {
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, errorAt(node.Line, "the value does not fit its tag %s", node.ShortTag())
	}
	switch number := value.(type) {
	case int:
		if int(int32(number)) != number && d.rules.takes32Bits(d.path) {
			return nil, errorAt(node.Line, "%s: %s is too large: the server would keep only its low 32 bits", strings.Join(d.path, "."), node.Value)
		}
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, errorAt(node.Line, "%s is not a number that JSON can hold: put quotes around it", node.Value)
		}
	}
	return value, nil
}
