package rendering

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
)

// This file finds the values that a chart only starts a key with. To write one over its successor would lose a password or a certificate.

// markEmpty marks the keys that a chart leaves for its controller to fill.
func markEmpty(objects []*bundle.Object) {
	for _, o := range objects {
		if o.GroupKind() == kinds.Secret || o.GroupKind() == kinds.ConfigMap {
			markKeys(o, func(value string) bool { return value == "" })
		}
	}
}

// markGenerated marks what a stored rendering may have made at random or looked up: a Secret's line or PEM block that none of the values has.
func markGenerated(objects []*bundle.Object, record *release.Record) {
	given := sync.OnceValue(func() []string { return textsIn([]any{record.Values(), record.OpenChart().Values}, nil) })
	for _, o := range objects {
		if o.GroupKind() != kinds.Secret {
			continue
		}
		markKeys(o, func(encoded string) bool {
			decoded, _ := base64.StdEncoding.DecodeString(encoded) // normalizing encoded it
			value := strings.TrimSpace(string(decoded))
			if strings.Contains(value, "\n") && !strings.HasPrefix(value, "-----BEGIN") {
				return false
			}
			return value == "" || !slices.ContainsFunc(given(), func(text string) bool { return text == encoded || strings.TrimSpace(text) == value })
		})
	}
}

func markKeys(o *bundle.Object, isStarting func(value string) bool) {
	var manifest struct{ Data map[string]string }
	_ = json.Unmarshal(o.JSON, &manifest) // normalizing has checked it
	o.StartingKeys = nil
	for key, value := range manifest.Data {
		if isStarting(value) {
			o.StartingKeys = append(o.StartingKeys, key)
		}
	}
}

func textsIn(node any, texts []string) []string {
	switch node := node.(type) {
	case string:
		return append(texts, node)
	case []any:
		for _, item := range node {
			texts = textsIn(item, texts)
		}
	case map[string]any:
		for _, value := range node {
			texts = textsIn(value, texts)
		}
	}
	return texts
}
