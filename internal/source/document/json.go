package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// checkJSON accepts one value or, as jq prints them, several.
func checkJSON(text string) *Error {
	values := json.NewDecoder(strings.NewReader(text))
	for {
		err := values.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			continue
		}
		read := strings.TrimRight(text, "\n")
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			read = text[:min(max(int(syntax.Offset)-1, 0), len(text))]
		}
		line := 1 + strings.Count(read, "\n")
		if strings.Contains(err.Error(), "exceeded max depth") {
			return tooDeep(line)
		}
		return errorAt(line, "invalid JSON: %v", err)
	}
}

// parseJSON reads valid JSON, from a source of that text, into YAML's nodes, so that both share one decoder.
func parseJSON(text string, source io.Reader) (roots []*yaml.Node, fault *Error) {
	parser := jsonParser{text: text, tokens: json.NewDecoder(source), line: 1}
	parser.tokens.UseNumber()
	for parser.tokens.More() {
		root, err := parser.value()
		if err != nil {
			return nil, errorAt(parser.line, "invalid JSON: %v", err)
		}
		// Bare values have no separator that checkDensity could count.
		roots = append(roots, root)
		if len(roots) > maxValues {
			return nil, pastLimit(parser.line, "the JSON holds more than the limit of %d values", maxValues)
		}
	}
	return roots, nil
}

type jsonParser struct {
	text   string
	tokens *json.Decoder
	// line is the number of the line that holds offset.
	line   int
	offset int64
}

func (p *jsonParser) value() (*yaml.Node, error) {
	token, err := p.tokens.Token()
	if err != nil {
		return nil, err
	}
	p.line += strings.Count(p.text[p.offset:p.tokens.InputOffset()], "\n")
	p.offset = p.tokens.InputOffset()

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Delim:
		node.Kind = yaml.MappingNode
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
		for p.tokens.More() {
			item, err := p.value()
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, item)
		}
		_, err = p.tokens.Token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
