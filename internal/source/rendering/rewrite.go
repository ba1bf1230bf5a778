package rendering

import (
	"encoding/base64"
	"regexp"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// rewrite changes the strings of a record's manifests. Those that it changes are written anew, so that any value stays text.
func rewrite(manifests string, change func(string) string) string {
	documents := strings.Split(manifests, separator)
	for i, text := range documents {
		asJSON, _ := yaml.YAMLToJSON([]byte(text)) // reading the manifest reports a fault
		if body, changed := withTexts(asJSON, change); changed {
			written, _ := yaml.Marshal(body) // it came from JSON
			documents[i] = sourceComment.FindString(text) + string(written)
		}
	}
	return strings.Join(documents, separator)
}

var sourceComment = regexp.MustCompile(`\A(---\n)?# Source: .*\n`)

// withTexts returns a JSON value with each of its strings changed.
func withTexts(asJSON []byte, change func(string) string) (body any, changed bool) {
	var walk func(node any) any
	walk = func(node any) any {
		switch node := node.(type) {
		case map[string]any:
			for key, value := range node {
				node[key] = walk(value)
			}
		case []any:
			for i, item := range node {
				node[i] = walk(item)
			}
		case string:
			text := change(node)
			changed = changed || text != node
			return text
		}
		return node
	}
	_ = utiljson.Unmarshal(asJSON, &body) // what does not parse has no strings
	body = walk(body)
	return body, changed
}

// alsoEncoded replaces in a text and, if that is base64, in what it stands for.
func alsoEncoded(replacer *strings.Replacer) func(string) string {
	return func(text string) string {
		if plain := decoded(text); replacer.Replace(plain) != plain {
			return base64.StdEncoding.EncodeToString([]byte(replacer.Replace(plain)))
		}
		return replacer.Replace(text)
	}
}
