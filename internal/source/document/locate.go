package document

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// LineOf returns the line of a field, or of its nearest parent that the
// document has. It takes the API server's spellings of a path, such as
// `spec.ports[0].port` and `.spec.containers[name="web"].image`.
func (d Document) LineOf(path string) int {
	node, line := d.node, d.node.Line
	for path != "" {
		var label *yaml.Node
		label, node, path = step(resolved(node), strings.TrimPrefix(path, "."))
		if node == nil {
			break
		}
		line = label.Line
	}
	return line
}

// step follows the first element of path. label is the key or item that it names.
func step(node *yaml.Node, path string) (label, value *yaml.Node, rest string) {
	inside, bracketed := strings.CutPrefix(path, "[")
	selector, rest, _ := strings.Cut(inside, "]")
	if node.Kind == yaml.SequenceNode && bracketed {
		for i, item := range node.Content {
			if selector == strconv.Itoa(i) || hasKey(item, selector) {
				return item, item, rest
			}
		}
	}
	if node.Kind != yaml.MappingNode {
		return nil, nil, ""
	}
	if bracketed {
		path = selector + rest
	}
	// A key may hold dots, so the longest one that fits wins.
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		after, fits := strings.CutPrefix(path, key.Value)
		if fits && (after == "" || after[0] == '.' || after[0] == '[') && (label == nil || len(key.Value) > len(label.Value)) {
			label, value, rest = key, node.Content[i+1], after
		}
	}
	return label, value, rest
}

// hasKey reports whether a list item fits a selector such as `port=80,protocol="TCP"`
// or `="text"`. The server may have filled in a field that the item leaves out.
func hasKey(item *yaml.Node, selector string) (fits bool) {
	item = resolved(item)
	for field := range strings.SplitSeq(selector, ",") {
		key, want, _ := strings.Cut(field, "=")
		value := ownChild(item, key)
		if key == "" {
			value = item
		}
		if value == nil {
			continue
		}
		fits = resolved(value).Value == strings.Trim(want, `"`)
		if !fits {
			break
		}
	}
	return fits
}

// Select returns the parts of a document that a pattern such as "patches[].path"
// or "data.*" names. Where "[]" meets no list, it takes the value that is there.
func (d Document) Select(pattern string) (parts []Document) {
	if pattern == "" {
		return []Document{d}
	}
	first, rest, _ := strings.Cut(pattern, ".")
	key, isList := strings.CutSuffix(first, anyItem)
	var below []*yaml.Node
	switch node := d.nodeAt([]string{key}); {
	case key == "*" && d.node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(d.node.Content, 2) {
			below = append(below, pair[1])
		}
	case node == nil:
	case isList && node.Kind == yaml.SequenceNode:
		below = node.Content
	default:
		below = append(below, node)
	}
	for _, node := range below {
		node = resolved(node)
		if node.ShortTag() != "!!null" {
			parts = append(parts, Document{node: node}.Select(rest)...)
		}
	}
	return parts
}

// IsNumber reports whether a part of a document is a number without quotes.
func (d Document) IsNumber() bool {
	return d.node.ShortTag() == "!!int" || d.node.ShortTag() == "!!float"
}
