package crd

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestOnlySchemasAreCut(t *testing.T) {
	for name, test := range map[string]struct{ before, cut, after string }{
		"up to a sibling":      {"schema:\n  openAPIV3Schema:\n", "    type: object\n\n    description: |\n      a: b\n", "  served: true\n"},
		"up to a document":     {"openAPIV3Schema:\n", "  type: object\n", "---\n  kind: Other\n"},
		"to the end":           {" openAPIV3Schema:\n", "  type: object", ""},
		"not on one line":      {"openAPIV3Schema: {type: object}\n  # more\n", "", ""},
		"not in a comment":     {"# openAPIV3Schema:\n#  a\n", "", ""},
		"not as a list's item": {"- openAPIV3Schema:\n    type: object\n  name: v1\n", "", ""},
		"not with an anchor":   {"a: &a b\nopenAPIV3Schema:\n  enum: [*a, *a]\n", "", ""},
		"not with its own":     {"openAPIV3Schema:\n  enum: [&a b,*a]\n", "", ""},
		"with a rule's and":    {"openAPIV3Schema:\n", "  rule: a && b || c&d\n", ""},
		"not if it is dense":   {"openAPIV3Schema:\n  enum: [" + strings.Repeat("a,", 200_000) + "]\n", "", ""},
		"nor if two are":       {"openAPIV3Schema:\n", "  enum: [" + strings.Repeat("a,", 90_000) + "]\n", "openAPIV3Schema:\n  enum: [" + strings.Repeat("a,", 90_000) + "]\n"},
	} {
		rest, _ := CutSchemas(test.before + test.cut + test.after)
		between, starts := strings.CutPrefix(rest, test.before)
		between, ends := strings.CutSuffix(between, test.after)
		if isComment := strings.HasPrefix(strings.TrimLeft(between, " "), "#") && strings.Count(between, "\n") == 1; !starts || !ends || isComment != (test.cut != "") {
			t.Errorf("%s: %.200q is left", name, rest)
		}
	}
}

func TestEachDocumentIsRestoredAsItWas(t *testing.T) {
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{"openAPIV3Schema:\n", "\n", " ", "  ", "a: b", "# c", "- ", "\r\n", "\n---\n"}))
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(pieces.Draw(t, "pieces"), "")
		rest, restore := CutSchemas(text)
		var restored strings.Builder
		for i, document := range strings.Split(rest, "---") {
			if i > 0 {
				restored.WriteString("---")
			}
			restored.WriteString(restore(document))
		}
		if restored.String() != text {
			t.Fatalf("%q came back as %q", text, restored.String())
		}
	})
}
