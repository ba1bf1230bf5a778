package bundle_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/eksapply/eksapply/internal/source/bundle"
)

func TestASlipWithATokenIsRefusedAndACommentIsNone(t *testing.T) {
	const (
		head  = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
		skip  = "unfilledTokens: skip"
		gated = "features: [{gate: TAG}]"
	)
	for name, c := range map[string]struct {
		settings, text, key string
		want                string
	}{
		"unfilled":                     {text: "data: {k: '{{TAG}}'}", want: "no replacement for {{TAG}}"},
		"unfilled and unquoted":        {text: "data:\n  k: {{TAG}}", want: "a.yaml:5"},
		"unfilled, after a comment":    {text: "# {{TAG}}\ndata: {k: '{{TAG}}'}", want: "a.yaml:5"},
		"after a # that is text":       {text: "data:\n  k: |\n    # {{TAG}}", want: "no replacement for {{TAG}}"},
		"after a # in quotes":          {text: "data: {k: 'x # {{TAG}}'}", want: "no replacement for {{TAG}}"},
		"in place of lines":            {text: "data:\n  k: v\n{{MORE}}\n", want: "no replacement for {{MORE}}"},
		"in a comment":                 {text: "# set {{TAG}} here\ndata: {k: v} # {{TAG}}", want: "planned"},
		"a gate":                       {settings: gated, text: "data: {k: '{{TAG}}', other: '{{OTHER}}'}", want: "skipped"},
		"a gate in a comment":          {settings: gated, text: "# {{TAG}}", want: "skipped"},
		"the old rule":                 {settings: skip, text: "data: {k: '{{TAG}}'}", want: "skipped"},
		"the old rule, in a comment":   {settings: skip, text: "# {{TAG}}", want: "skipped"},
		"another rule":                 {settings: "unfilledTokens: ignore", want: "must be skip"},
		"spaces in a token":            {key: "{{PW}}", text: "data: {k: '{{ PW }}'}", want: "write {{PW}}"},
		"a space in a gate":            {settings: gated, text: "data: {k: '{{TAG }}'}", want: "write {{TAG}}"},
		"spaces in a comment":          {key: "{{PW}}", text: "# {{ PW }}", want: "planned"},
		"spaces that are content":      {key: "{{PW}}", text: "data: {k: '{{ OTHER }} {{ pw }}'}", want: "planned"},
		"spaces in the key too":        {key: "{{ PW }}", text: "data: {k: '{{ PW }}'}", want: "planned"},
		"a bare key in a longer word":  {key: "env", text: "data: {environment: env}", want: `"environment"`},
		"a bare key as a word its own": {key: "busybox", text: "data: {image: 'busybox:1'}", want: "planned"},
	} {
		t.Run(name, func(t *testing.T) {
			files := fstest.MapFS{"applier.yaml": {Data: []byte("# settings\n" + c.settings)}, "a.yaml": {Data: []byte(head + c.text)}}
			source := bundle.Source{Files: files}
			if c.key != "" {
				source.Replacements = map[string]string{c.key: "value"}
			}
			var plan *bundle.Plan
			var err error
			if source.Settings, err = bundle.ReadSettings(files); err == nil {
				plan, err = bundle.Load(source)
			}
			got := fmt.Sprint(err)
			if err == nil {
				got = map[int]string{0: "skipped", 1: "planned"}[len(plan.Objects)]
			}
			if !strings.Contains(got, c.want) || err != nil && c.want == "skipped" {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
