// Package document turns YAML and JSON text into Kubernetes objects, and
// remembers the lines that they came from.
package document

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is a fault in the text. Line is 0 when the parser names none.
type Error struct {
	Line  int
	Cause string
	// PastLimit means that reading on would be costly.
	PastLimit bool
}

func (e *Error) Error() string { return e.Cause }

func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Cause: fmt.Sprintf(format, args...)}
}

// Text decodes a file that is UTF-8, or UTF-16 with a byte-order mark. Every line end becomes "\n".
func Text(raw []byte) (string, error) {
	var err error
	decoded := raw
	if !utf8.Valid(raw) || bytes.HasPrefix(raw, []byte("\ufeff")) { // else decoding would only copy it
		decoded, _, err = transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), raw)
	}
	text := strings.ReplaceAll(strings.ReplaceAll(string(decoded), "\r\n", "\n"), "\r", "\n")
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", errorAt(1+strings.Count(before, "\n"), "the text has NUL bytes, as UTF-16 without a byte-order mark does: save the file as UTF-8")
	}
	if err != nil {
		return "", errorAt(1+strings.Count(text, "\n"), "the text is not UTF-8: save the file as UTF-8")
	}
	return text, nil
}

// Document is one object as it was typed.
type Document struct {
	node *yaml.Node
	// apiVersion and kind stand in for those that an item of a typed list leaves out.
	apiVersion, kind string
	bookmark         Bookmark
}

// Line returns the line on which the document starts.
func (d Document) Line() int { return d.node.Line }

// Split yields the objects in text: the documents of a YAML or JSON stream, and
// the items of arrays and Lists. It passes over empty documents, and ends after
// the first error. With mustBeJSON, text that is not JSON is an error.
func Split(text string, mustBeJSON bool) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		for section := range sections(text, mustBeJSON) {
			for document, err := range section.documents() {
				if !yield(document, err) || err != nil {
					return
				}
			}
		}
	}
}

// expand yields d, or its items where it is an array or a List.
func expand(d Document, depth int, yield func(Document, error) bool) bool {
	if d.node.ShortTag() == "!!null" {
		return true
	}
	if depth > MaxDepth {
		yield(Document{}, tooDeep(d.node.Line))
		return false
	}
	items, item := d.node, Document{}
	// A custom kind may end in List too, but its objects have names.
	if kind, isList := strings.CutSuffix(d.field([]string{"kind"}), "List"); isList && (kind == "" || d.Field("metadata", "name") == "") && ownChild(d.node, "items") != nil {
		// Two Lists with no --- between them would lose the objects of one.
		if key := repeatedKey(d.node); key != nil {
			yield(Document{}, repeated(key))
			return false
		}
		items = ownChild(d.node, "items")
		if kind != "" {
			item = Document{apiVersion: d.Field("apiVersion"), kind: kind}
		}
		if items.ShortTag() == "!!null" {
			return true
		}
	}
	if items.Kind != yaml.SequenceNode {
		return yield(d, nil)
	}
	for _, item.node = range items.Content {
		if !expand(item, depth+1, yield) {
			return false
		}
	}
	return true
}

func repeatedKey(mapping *yaml.Node) *yaml.Node {
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if seen[pair[0].Value] {
			return pair[0]
		}
		seen[pair[0].Value] = true
	}
	return nil
}

func repeated(key *yaml.Node) *Error {
	return errorAt(key.Line, "the key %q is repeated: remove one, or put --- between two objects", key.Value)
}

// Field returns the text of a scalar, or "". It names an object that cannot be decoded.
func (d Document) Field(path ...string) string {
	if value := d.field(path); value != "" || len(path) != 1 {
		return value
	}
	return map[string]string{"apiVersion": d.apiVersion, "kind": d.kind}[path[0]]
}

func (d Document) field(path []string) string {
	if node := d.nodeAt(path); node != nil {
		return node.Value
	}
	return ""
}

func (d Document) nodeAt(path []string) *yaml.Node {
	node := d.node
	for _, key := range path {
		merges := MaxDepth
		node = child(node, key, &merges)
		if node == nil {
			return nil
		}
	}
	return node
}

// child returns the value that decoding would give a key. It follows at most
// *merges merge keys, which may form a loop.
func child(mapping *yaml.Node, key string, merges *int) *yaml.Node {
	mapping = resolved(mapping)
	if mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		name, value := resolved(mapping.Content[i]), mapping.Content[i+1]
		if name.Value == key {
			return resolved(value)
		}
		if name.Tag != mergeTag {
			continue
		}
		for _, source := range mergeSources(value) {
			*merges--
			if *merges < 0 {
				return nil
			}
			if found := child(source, key, merges); found != nil {
				return found
			}
		}
	}
	return nil
}

// ownChild is child without aliases and merges.
func ownChild(mapping *yaml.Node, key string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

const mergeTag = "!!merge"

// mergeSources returns what the value of a `<<` key names, strongest first.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}
