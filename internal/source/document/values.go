package document

import (
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Values yields the documents of a chart's values file. No key has a meaning
// there, so nothing is expanded as a List or kept as text. It ends after the first error.
func (d *Decoder) Values(text string) iter.Seq2[map[string]any, error] {
	return func(yield func(map[string]any, error) bool) {
		d.values, d.path, d.rules = 0, d.path[:0], fieldRules{}
		for section := range sections(text, false) {
			roots, fault := section.parse()
			if fault != nil {
				fault.Line += section.linesAbove
				yield(nil, fault)
				return
			}
			for _, root := range roots {
				shift(root, section.linesAbove)
				value, err := d.value(root, 0)
				values, isMapping := value.(map[string]any)
				if err == nil && value != nil && !isMapping {
					err = errorAt(root.Line, "values must be a mapping of keys to values, not bare text or a list")
				}
				if !yield(values, err) || err != nil {
					return
				}
			}
		}
	}
}

// SplitLeniently is Split that passes over the documents that do not parse, yielding their errors.
func SplitLeniently(text string) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		for section := range sections(text, false) {
			for document, err := range section.documents() {
				if !yield(document, err) {
					return
				}
				if err != nil {
					break
				}
			}
		}
	}
}

// Scalars returns the keys and values of a text, one to a line, as far as it parses.
func Scalars(text string) string {
	var all strings.Builder
	var add func(nodes []*yaml.Node)
	add = func(nodes []*yaml.Node) {
		for _, node := range nodes {
			all.WriteString(node.Value + "\n")
			add(node.Content)
		}
	}
	for section := range sections(text, false) {
		roots, _ := section.parse()
		add(roots)
	}
	return all.String()
}
