package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

func checkJSON(text string) error {
	var nothing json.RawMessage
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &nothing)); ok {
		return errorAt(1+strings.Count(text[:syntax.Offset], "\n"), "invalid JSON: %v", syntax)
	}
	return nil
}

// parseJSON reads valid JSON into YAML's nodes, so that both share one decoder.
func parseJSON(text string) (*yaml.Node, error) {
	parser := jsonParser{text: text, tokens: json.NewDecoder(strings.NewReader(text)), line: 1}
	parser.tokens.UseNumber()
	return parser.value()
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
