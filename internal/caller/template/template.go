// Package template prints a plan's objects as they would be applied, for programs that check or scan them.
package template

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/internal/words"
)

// Print returns a YAML stream of both phases, with the objects and hooks of each release in its place.
// Each stand-in becomes its token again, and what a chart has from a Secret that it looked up becomes ***.
func Print(plan *bundle.Plan, charts []*rendering.Template, secrets unread.Secrets) []byte {
	var pairs []string
	for key := range secrets {
		standIn := unread.StandIn(key)
		pairs = append(pairs, standIn, key, encoded(standIn), encoded(key))
	}
	p := printer{toTokens: strings.NewReplacer(pairs...), keys: slices.Collect(maps.Keys(secrets)), defined: bundle.Definitions(plan.Objects)}
	for _, t := range charts {
		maps.Copy(p.defined, t.Kinds)
	}
	for _, o := range plan.Objects {
		if o.Release == nil {
			p.print(o, o.Entry("").Location(), nil)
			continue
		}
		t := charts[slices.IndexFunc(charts, func(t *rendering.Template) bool { return t.ID() == o.ID() })]
		for _, member := range slices.Concat(t.Objects, t.Hooks) {
			p.print(member, o.Entry("").Location()+", "+o.String(), t.Secrets)
		}
	}
	return p.Bytes()
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

type printer struct {
	bytes.Buffer
	toTokens *strings.Replacer
	keys     []string
	defined  map[schema.GroupKind]bundle.Definition
}

func (p *printer) print(o *bundle.Object, source string, lookedUp mask.Fingerprints) {
	body := o.Body()
	if definition, isDefined := p.defined[o.GroupKind()]; isDefined && !definition.Namespaced {
		body.SetNamespace("")
	}
	hides := func(scalar any) bool { return lookedUp.Has(scalar) }
	side := mask.Side{Value: body.Object, Hides: hides, HidesKey: func(key string) bool { return hides(key) }, HidesOthers: hides}
	fields := p.withTokens(side.Masked(mask.Side{HidesOthers: hides}, "")).(map[string]any)
	if o.GroupKind() == kinds.Secret {
		p.showTokensIn(fields)
	}
	text, _ := yaml.Marshal(fields) // it came from JSON
	fmt.Fprintf(p, "---\n# Source: %s\n%s", words.OneLine(words.Printable(source)), text)
}

func (p *printer) withTokens(node any) any {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			node[key] = p.withTokens(value)
		}
	case []any:
		for i, item := range node {
			node[i] = p.withTokens(item)
		}
	case string:
		return p.toTokens.Replace(node)
	}
	return node
}

// showTokensIn moves a Secret's keys that have a token, or are masked, to where they need no encoding.
func (p *printer) showTokensIn(secret map[string]any) {
	data, _ := secret["data"].(map[string]any)
	for key, value := range data {
		text, _ := value.(string)
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err == nil {
			text = p.toTokens.Replace(string(decoded))
		}
		if err != nil || slices.ContainsFunc(p.keys, func(token string) bool { return strings.Contains(text, token) }) {
			fieldset.Put(secret, fieldset.Path("stringData", key), text, nil)
			delete(data, key)
		}
	}
	if len(data) == 0 {
		delete(secret, "data")
	}
}
