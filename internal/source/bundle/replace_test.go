package bundle

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestReplacements(t *testing.T) {
	for _, test := range []struct {
		data         string
		replacements texts
		want         string
	}{
		{`{a: "{{A}} {{B}}"}`, texts{"{{A}}": "{{B}}", "{{B}}": "{{A}}"}, `{"a":"{{B}} {{A}}"}`},
		{"{a: web:1.2 web:1}", texts{"web:1": "short", "web:1.2": "long"}, `{"a":"long short"}`},
		{`{a: "{{A}}-b"}`, texts{"{{A}}-b": "c"}, `{"a":"c"}`},
		{`{a: "{{A}}"}`, texts{"{{A}}": ""}, `{"a":""}`},
		{`{a: "{{pod}} {{ A }}"}`, nil, `{"a":"{{pod}} {{ A }}"}`},
		{"{a: {{A}}}", texts{"{{A}}": "012345670123"}, `{"a":"012345670123"}`},
		{"\n  {{A}}", texts{"{{A}}": "a: b\n  c: |\n    ---"}, `{"a":"b","c":"---\n"}`},
		{"\r\n  a: b\r\n  c: d", texts{"b\n  c: d": "e"}, `{"a":"e"}`},
	} {
		source := oneFile(configMap("x", "data: "+test.data))
		source.Replacements = test.replacements
		wantEqual(t, field(mustLoad(t, source).Objects[0], "data"), test.want)
	}
}

func TestLinesAreTheUsersAfterReplacements(t *testing.T) {
	text := configMap("a", "data:\n  {{A}}\n  x: 1\n  y: 2") + configMap("b", "data: {c: d}")
	for _, replacements := range []texts{
		{"{{A}}": "a: 1"},
		{"{{A}}": "a: 1\n  b: 2\n  c: 3"},
		{"{{A}}\n  x: 1": "a: 1"},
		{"{{A}}\n  x: 1": "a: 1\n  b: 2\n  c: 3", "y: 2": "y: |\n    2"},
	} {
		source := oneFile(text)
		source.Replacements = replacements
		objects := mustLoad(t, source).Objects
		wantEqual(t, []int{objects[0].LineOf("data.a"), objects[0].LineOf("data.y"), objects[1].Line, objects[1].LineOf("data.c")}, []int{5, 7, 9, 12})
		source.Files = oneFile(text + "a:\n\tb: c").Files
		wantFault(t, source, "a tab", "a.yaml:15]")
	}
}

func TestBadReplacements(t *testing.T) {
	source := oneFile(configMap("a", "data:\n  a: {{A}}"))
	for _, value := range []string{"b\n---\nkind: Pod", "b\r--- {}", "b\n...\nkind: Pod", "b\u2028---\u2028kind: Pod", "b\n---"} {
		source.Replacements = texts{"{{A}}": value}
		wantFault(t, source, "adds a YAML document", "a.yaml:5]")
	}
	source.Replacements = texts{"": "a"}
	wantFault(t, source, "empty key")
	source.Replacements, source.Secrets = texts{"{{A}}": "a"}, texts{"{{A}}": "b"}
	wantFault(t, source, "both a replacement and a secret")
}

func TestAnOpenTokenSkipsAFileIfToldToButFailsText(t *testing.T) {
	text := configMap("a", "data: {k: '{{B}}, {{A}}, {{B}} and {{C}}'}")
	plan := mustLoad(t, Source{Files: folder(texts{"applier.yaml": "unfilledTokens: skip", "post-helm-a.yaml": text}), Replacements: texts{"{{C}}": "c"}})
	wantEqual(t, len(plan.Objects), 0)
	wantEqual(t, plan.Skipped, []object.SkippedFile{{File: "post-helm-a.yaml", Phase: object.PostHelm, Tokens: []string{"{{A}}", "{{B}}"}}})
	wantFault(t, Source{Text: []byte(text)}, "no replacement for {{A}}, {{B}}, {{C}}", "Manifest:4]")
}

var awkwardSecrets = []string{`it's "quoted"`, "a\nb\r\n", "x\n---\nkind: Pod", "{{OTHER}} {{S}}", "#: [*&!", "0123", "true", `back\slash`, " <é🙂> ", "\x00\x07\x1b\t"}

func TestSecretValuesArriveWhole(t *testing.T) {
	text := manifest("v1", "Secret", "name: a", "stringData:\n  a: {{S}}") + configMap("b", `data:
  plain: {{S}}
  quoted: "<{{S}}>"
  block: |
    {{S}}`) + configMap("c", "# {{S}}")
	for _, value := range append(awkwardSecrets, "") {
		plan := mustLoad(t, Source{Text: []byte(text), Secrets: texts{"{{S}}": value}})
		all := bodies(plan)
		wantEqual[any](t, all[0]["data"], map[string]any{"a": base64.StdEncoding.EncodeToString([]byte(value))})
		wantEqual[any](t, all[1]["data"], map[string]any{"plain": value, "quoted": "<" + value + ">", "block": value + "\n"})
		wantEqual(t, []bool{plan.Objects[1].Sensitive(), plan.Objects[2].Sensitive()}, []bool{true, false})
		if value != "" {
			wantEqual(t, plan.Mask(fmt.Sprintf("%s|%q", value, value)), `***|"***"`)
			wantEqual(t, []bool{plan.Reveals("is " + value), plan.Reveals("other")}, []bool{true, false})
		}
	}
}

func TestSecretValuesAreInNoFault(t *testing.T) {
	const value = "hunter2-hunter2"
	for text, cause := range map[string]string{
		configMap("{{S}}", ""):                                            "metadata.name may not hold a secret replacement: results and logs show it [ConfigMap {{S}},",
		configMap("a, namespace: {{S}}", ""):                              "metadata.namespace may not hold",
		"a: &a {{S}}\n" + configMap("*a", ""):                             "metadata.name may not hold",
		configMap("a, <<: {name: {{S}}}", ""):                             "metadata.name may not hold",
		manifest("{{S}}", "Pod", "name: a", ""):                           "apiVersion may not hold",
		"apiVersion: v1\nkind: {{S}}List\nitems: [{metadata: {name: a}}]": "kind may not hold",
		configMap("a", "data: { {{S}}: b }"):                              "stands in a key",
		configMap("a", "spec: !!int {{S}}"):                               "does not fit",
		configMap("a", "data: {a: {{S}}"):                                 "invalid YAML",
		manifest("v1", "Secret", "name: a", "data: {a: {{S}}}"):           "data.a is not base64",
		manifest("v1", "Secret", "name: a, annotations: {eksapply.io/generate-keys: {{S}}}", "stringData: {hunter2-hunter2: b}"): "ask to generate",
	} {
		if message := wantFault(t, Source{Text: []byte(text), Secrets: texts{"{{S}}": value}}, cause); strings.Contains(message, value) {
			t.Errorf("%q shows the secret", message)
		}
	}
}
