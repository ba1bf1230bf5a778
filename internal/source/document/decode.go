package document

import (
	"math"
	"slices"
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
	apiVersion := document.Field("apiVersion")
	d.rules = rulesFor(apiVersion, document.Field("kind"))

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
	switch {
	case depth > MaxDepth:
		return tooDeep(node.Line)
	case d.values > maxValues:
		return pastLimit(node.Line, "one object holds more than the limit of %d values, counting what its aliases stand for", maxValues)
	}
	return d.grow(node, len(node.Value)+1)
}

func (d *Decoder) grow(node *yaml.Node, bytes int) error {
	d.Size += bytes
	if d.Size > MaxBytes {
		return pastLimit(node.Line, "aliases expand the file past the limit of %d MiB", MaxBytes>>20)
	}
	return nil
}

func (d *Decoder) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	onlyMerged := map[string]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if !d.RefuseAliases {
			key = resolved(key)
		}
		if err := checkKey(key); err != nil {
			return nil, err
		}
		if key.Tag == mergeTag {
			if err := d.merge(fields, onlyMerged, value, depth); err != nil {
				return nil, err
			}
			continue
		}
		if _, taken := fields[key.Value]; taken && !onlyMerged[key.Value] {
			return nil, repeated(key)
		}
		delete(onlyMerged, key.Value)
		d.Size += len(key.Value)
		var err error
		if fields[key.Value], err = d.below(key.Value, value, depth); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

func checkKey(key *yaml.Node) error {
	switch {
	case key.Kind != yaml.ScalarNode:
		return errorAt(key.Line, "a key must be text: put quotes around a value that starts with {{, or render the template first")
	case key.Style == 0 && strings.HasPrefix(key.Value, "\u00a0"):
		return errorAt(key.Line, "a no-break space, as text copied from a web page has, is used as indentation: YAML takes only plain spaces there")
	}
	return nil
}

// merge adds the fields that a `<<` key names. As in kubectl, they override
// the keys above it, and give way to those below.
func (d *Decoder) merge(fields map[string]any, onlyMerged map[string]bool, sources *yaml.Node, depth int) error {
	for _, source := range slices.Backward(mergeSources(sources)) {
		value, err := d.value(source, depth)
		if err != nil {
			return err
		}
		inherited, isMapping := value.(map[string]any)
		if !isMapping {
			return errorAt(source.Line, "<< can merge only a mapping")
		}
		for key, value := range inherited {
			if _, taken := fields[key]; !taken {
				onlyMerged[key] = true
			}
			fields[key] = value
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
	switch node.ShortTag() {
	case "!!null":
		// A field may be left without a value, but an argument such as ~ cannot.
		if node.Value != "" && len(d.path) > 0 && d.path[len(d.path)-1] == anyItem && d.rules.takesOnlyText(d.path) {
			return node.Value, nil
		}
		return nil, nil
	case "!!str", "!!timestamp", mergeTag:
		if truth, ok := oldBooleans[node.Value]; ok && node.Style == 0 && !d.rules.takesOnlyText(d.path) {
			return truth, nil
		}
		if d.Rewrite != nil {
			text := d.Rewrite(node.Value)
			return text, d.grow(node, len(text)-len(node.Value))
		}
		return node.Value, nil
	case "!!bool", "!!int", "!!float":
		if d.rules.takesOnlyText(d.path) {
			return node.Value, nil
		}
		return d.typed(node)
	case "!!binary":
		return d.typed(node)
	default: // the tag may be a password, so it is not repeated
		return nil, errorAt(node.Line, "Kubernetes knows no such YAML tag: put quotes around a value that starts with !")
	}
}

func (d *Decoder) typed(node *yaml.Node) (any, error) {
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, errorAt(node.Line, "the value does not fit its tag %s", node.ShortTag())
	}
	var number float64
	switch exact := value.(type) {
	case int:
		value, number = int64(exact), float64(exact)
	case uint64:
		value, number = float64(exact), float64(exact)
	case float64:
		number = exact
	}
	switch {
	case math.IsInf(number, 0) || math.IsNaN(number):
		return nil, errorAt(node.Line, "%s is not a number that JSON can hold: put quotes around it", node.Value)
	case (number > math.MaxInt32 || number < math.MinInt32) && d.rules.takes32Bits(d.path):
		return nil, errorAt(node.Line, "%s: %s is too large: the server would keep only its low 32 bits", strings.Join(d.path, "."), node.Value)
	}
	return value, nil
}
