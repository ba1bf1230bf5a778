// Package document turns YAML and JSON text into Kubernetes objects, and
// remembers the lines that they came from.
package document

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is a fault in the text. Line is 0 when the parser names none.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return e.Cause }

func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Cause: fmt.Sprintf(format, args...)}
}

// Text decodes a file that is UTF-8, or UTF-16 with a byte-order mark.
func Text(raw []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), raw)
	if err != nil {
		return "", errorAt(1+strings.Count(string(text), "\n"), "the text is not UTF-8: save the file as UTF-8")
	}
	return string(text), nil
}

// Document is one object as it was typed.
type Document struct {
	node *yaml.Node
	// apiVersion and kind stand in for those that an item of a typed list leaves out.
	apiVersion, kind string
}

// Line returns the line on which the document starts.
func (d Document) Line() int { return d.node.Line }

// Split yields the objects in text: the documents of a YAML stream, and the
// items of arrays and Lists. It passes over empty documents, and ends after
// the first error. With mustBeJSON, text that is not JSON is an error.
func Split(text string, mustBeJSON bool) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		for root, err := range roots(text, mustBeJSON) {
			if err != nil {
				yield(Document{}, err)
				return
			}
			if !expand(Document{node: root}, 0, yield) {
				return
			}
		}
	}
}

func roots(text string, mustBeJSON bool) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		if err := checkDensity(text); err != nil {
			yield(nil, err)
			return
		}
		// JSON is nearly YAML, but its tabs and surrogate pairs are not.
		if err := checkJSON(text); err == nil {
			yield(parseJSON(text))
			return
		} else if mustBeJSON && strings.TrimSpace(text) != "" {
			yield(nil, err)
			return
		}
		decoder := yaml.NewDecoder(strings.NewReader(text))
		for {
			var document yaml.Node
			err := decoder.Decode(&document)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(nil, syntaxError(text, err))
				return
			}
			if !yield(document.Content[0], nil) {
				return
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
		yield(Document{}, tooDeep(d.node))
		return false
	}
	items, item := d.node, Document{}
	if kind, isList := strings.CutSuffix(d.Field("kind"), "List"); isList && child(d.node, "items") != nil && d.Field("metadata", "name") == "" {
		items = child(d.node, "items")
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

// Field returns the text of a scalar, or "". It names an object that cannot be decoded.
func (d Document) Field(path ...string) string {
	node := d.node
	for _, key := range path {
		if node = child(node, key); node == nil {
			return ""
		}
	}
	return node.Value
}

func child(mapping *yaml.Node, key string) *yaml.Node {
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

var (
	yamlComplaint = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	tabIndent     = regexp.MustCompile(`^ *(- *)?\t`)
)

func syntaxError(text string, err error) *Error {
	parts := yamlComplaint.FindStringSubmatch(err.Error())
	if parts == nil {
		return errorAt(0, "invalid YAML: %v", err)
	}
	line, _ := strconv.Atoi(parts[1])
	complaint := parts[2]
	switch {
	case strings.Contains(complaint, "exceeded max depth"):
		return tooDeep(&yaml.Node{Line: line})
	case strings.Contains(complaint, "control characters") && strings.Contains(text, "\x00"):
		return errorAt(1, "the text has NUL bytes, as UTF-16 without a byte-order mark does: save the file as UTF-8")
	case strings.Contains(complaint, "tab character"), strings.Contains(complaint, "cannot start any token"):
		// The parser names the line on which the broken value began, which may be an earlier one.
		number := 0
		for content := range strings.Lines(text) {
			number++
			if number >= line && tabIndent.MatchString(content) && (number <= line+1 || strings.Contains(complaint, "tab")) {
				return errorAt(number, "a tab is used as indentation: YAML takes only spaces there")
			}
		}
	}
	return errorAt(max(line, 1), "invalid YAML: %s", complaint)
}
