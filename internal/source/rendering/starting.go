package rendering

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
)

// This file finds the values that a chart only starts a key with. To write one over its successor would lose a password or a certificate.

// markEmpty marks the keys that a chart leaves for its controller to fill.
func markEmpty(objects []*bundle.Object) {
	for _, o := range objects {
		if o.GroupKind() == kinds.Secret || o.GroupKind() == kinds.ConfigMap {
			o.EmptyKeys = keysWhere(o, func(value string) bool { return value == "" })
		}
	}
}

// markGenerated marks what a stored rendering may have made at random or looked up: a Secret's
// line or PEM block with a word that is nowhere in the release's manifest, values or templates.
func (r *Rendering) markGenerated(objects []*bundle.Object, record *release.Record) {
	given := sync.OnceValue(func() sets.Set[string] { return r.wordsGiven(record) })
	isGiven := func(text string) bool { return given().HasAll(wordsOf(text)...) }
	for _, o := range objects {
		if o.GroupKind() != kinds.Secret {
			continue
		}
		o.StartingKeys = keysWhere(o, func(encoded string) bool {
			value := strings.TrimSpace(decoded(encoded))
			isFile := strings.Contains(value, "\n") && !strings.HasPrefix(value, "-----BEGIN")
			return value != "" && !isFile && !isGiven(encoded) && (len(wordsOf(value)) == 0 || !isGiven(value))
		})
	}
}

func (r *Rendering) wordsGiven(record *release.Record) sets.Set[string] {
	chart := record.OpenChart()
	var patches any
	_ = json.Unmarshal(r.Release.Patches, &patches) // there may be none
	words := sets.New(wordsOf(fmt.Sprintln(r.Namespace, r.Name, chart.Metadata, chart.Values, record.Values(), patches))...)
	for _, template := range chart.Templates {
		words.Insert(wordsOf(decoded(template.Data))...)
	}
	return words
}

// decoded returns "" for what is not base64.
func decoded(encoded string) string {
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return ""
	}
	return string(text)
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}

func dataOf(o *bundle.Object) map[string]string {
	var manifest struct{ Data map[string]string }
	_ = json.Unmarshal(o.JSON, &manifest) // normalizing has checked it
	return manifest.Data
}

func keysWhere(o *bundle.Object, matches func(value string) bool) (keys []string) {
	for key, value := range dataOf(o) {
		if matches(value) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
