package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubectl "sigs.k8s.io/yaml"
)

func decodeAll(decoder *Decoder, text string) (bodies []map[string]any, err error) {
	for document, err := range Split(text, false) {
		if err != nil {
			return nil, err
		}
		body, err := decoder.Decode(document)
		if err != nil {
			return nil, err
		}
		bodies = append(bodies, body)
	}
	return bodies, nil
}

func asJSON(t *testing.T, text string) string {
	t.Helper()
	bodies, err := decodeAll(new(Decoder), text)
	if err != nil || len(bodies) != 1 {
		t.Fatalf("%q gave %d objects and %v", text, len(bodies), err)
	}
	encoded, err := json.Marshal(bodies[0])
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestMeansWhatItMeansToKubectl(t *testing.T) {
	values := strings.Fields(`0 -0 +1 12 0644 0o644 089 012345670123 0x1F 0b101 -0b11 1_000 4294967298 9223372036854775807
		1.30 1. .5 -.5 1e3 1E-3 1.0 1_0.5 12:30 1:2:3.5 1.2.3 500m 1Gi 50% = << ~ null Null NULL nil "null"
		y Y yes Yes YES yEs n N no No NO on On ON off Off OFF true True TRUE tRue false "no" 'on'
		2024-01-02 2024-01-02T03:04:05Z 2001-12-14t21:59:43.10-05:00 [] {} [yes,0644,a] "\u00e9\t\x41" 'it''s' a#b é`)
	values = append(values, "", "a # note", "!!str 12", "!!str no", `!!int "12"`, "!!float 1", "!!binary aGk=",
		"|\n  a\n  ---\n  b\n", "|-\n  a\n\n", "|+\n  a\n\n", ">\n  a\n  b\n\n  c\n", "a\n  b",
		"[&a {b: 1}, *a]", "[&a no, *a]",
		"[&a {b: 1, c: 1}, {<<: *a, c: 2}, {c: 2, <<: *a}]",
		"[&a {b: 1}, &c {b: 2, d: 2}, {<<: [*a, *c]}, {<<: *a, <<: *c}]",
		"[&a {b: 1}, &c {<<: *a, d: 2}, {<<: *c}, {'<<': *a}]")
	for _, value := range values {
		text := "apiVersion: example.com/v1\nkind: Widget\nspec: " + value + "\n"
		want, err := kubectl.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatalf("%q: %v", value, err)
		}
		if got := asJSON(t, text); got != string(want) {
			t.Errorf("%q:\n got %s\nwant %s", value, got, want)
		}
	}
}

func TestStaysAsTypedOnlyWhereTextMustStand(t *testing.T) {
	const pod, widget = "apiVersion: v1, kind: Pod, ", "apiVersion: example.com/v1, kind: Widget, "
	for _, test := range []struct {
		fields string
		typed  bool
	}{
		{pod + "metadata: {name: %s}", true},
		{pod + "metadata: {labels: {a: %s}}", true},
		{pod + "metadata: {annotations: {a: %s}}", true},
		{pod + "spec: {nodeSelector: {a: %s}}", true},
		{pod + "spec: {containers: [{env: [{value: %s}]}]}", true},
		{pod + "spec: {initContainers: [{command: [%s]}]}", true},
		{pod + "spec: {containers: [{args: [%s]}]}", true},
		{pod + "spec: {dnsConfig: {options: [{value: %s}]}}", true},
		{"apiVersion: v1, kind: ConfigMap, data: {a: %s}", true},
		{"apiVersion: v1, kind: Secret, stringData: {a: %s}", true},
		{"<<: {apiVersion: v1, kind: ConfigMap}, data: {<<: {a: %s}}", true},
		{"apiVersion: v1, kind: ConfigMapList, items: [{data: {a: %s}}]", true},
		{"apiVersion: v1, kind: Service, spec: {selector: {a: %s}}", true},
		{"apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: %s}}}", true},
		{widget + "spec: {template: {metadata: {labels: {a: %s}}}}", true},
		{widget + "spec: {%s: keys too}", true},
		{pod + "spec: {hostNetwork: %s}", false},
		{pod + "spec: {volumes: [{secret: {optional: %s}}]}", false},
		{widget + "data: {a: %s}", false},
		{widget + "spec: {args: [%s]}", false},
		{"apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {properties: {matchLabels: {nullable: %s}}}", false},
	} {
		for _, value := range []string{"012345670123", "1.30", "no", "on", "True", "1e3", "0x1F"} {
			got := asJSON(t, "{"+fmt.Sprintf(test.fields, value)+"}")
			if strings.Contains(got, `"`+value+`"`) != test.typed {
				t.Errorf("%s in %s gave %s", value, test.fields, got)
			}
		}
	}
	want := `{"apiVersion":"v1","args":["~","null","12:30","="],"env":[{"value":null}],"kind":"Pod"}`
	if got := asJSON(t, "{"+pod+"args: [~, null, 12:30, =], env: [{value: null}]}"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFaultsNameCauseAndLine(t *testing.T) {
	const above = "a: 1\n---\n# note\n"
	for _, test := range []struct {
		text  string
		line  int
		cause string
	}{
		{"a: 1\nb: 2\na: 3\n", 3, `the key "a" is repeated`},
		{"<<: {a: 1}\na: 2\na: 3\n", 3, `the key "a" is repeated`},
		{"kind: List\nitems: [{a: 1}]\nitems: [{a: 2}]\n", 3, `the key "items" is repeated`},
		{"a:\n\tb: 1\n", 2, "a tab is used"},
		{"a:\n  b: 1\n\n\tc: 2\nd: 1\n", 4, "a tab is used"},
		{"a: |\n  b\n\tc\n", 3, "a tab is used"},
		{"a:\n\u00a0\u00a0b: 1\n", 2, "no-break space"},
		{"a:\u00a01\nb: 2\n", 1, "no-break space"},
		{"a:\u00a01\n\n\nb: 2\n", 1, "no-break space"},
		{"a: 1\nb:\u00a02\nc: 3\n", 2, "no-break space"},
		{"a: 1\nb:\u00a02\n", 2, "no-break space"},
		{"```yaml\na: 1\n```\n", 1, "Markdown fence"},
		{"a: 1\nb: @c\n", 2, "put quotes around"},
		{"a: 1\n```\n", 2, "Markdown fence"},
		{"a:\n  b:\n    c: 1\n    d: 2\n   e: 3\nf: 4\n", 5, "check the indentation"},
		{"a:\n  - b\n  - c\n  d: 1\ne: 1\n", 4, "check the indentation"},
		{"a: 1\nb: c: d\ne: 1\n", 2, `holds ": "`},
		{"a: 1\nb\nc: 1\n", 2, "expected ':'"},
		{"a: \"x\n  y\"\nb: \"open\nc: 1\n", 3, "end of stream"},
		{"a: 1\nb: [1, 2\nc: 1\n", 2, "expected ',' or ']'"},
		{"a: 1\nb: \x07\nc: 1\n", 2, "control characters"},
		{"a: 1\nb: *hunter2\nc: 1\n", 2, "names no anchor"},
		{"a: &b 1\n---\nc: *b\n", 3, "names no anchor"},
		{"a: 1\nb: !hunter2\n", 2, "starts with !"},
		{"a: 1\nb: {{ .Values.b }}\n", 2, "render the template"},
		{"a: 1\nb: .inf\n", 2, "put quotes"},
		{"a: 1\nb: !!int x\n", 2, "does not fit"},
		{"a: 1\n<<: 2\n", 2, "only a mapping"},
		{"just text\n", 1, "must be a mapping"},
		{"a: &a [*a]\n", 1, "deeper than"},
		{"&a {<<: [*a, *a]}\n", 1, "deeper than"},
	} {
		for _, prefix := range []string{"", above} {
			_, err := decodeAll(new(Decoder), prefix+test.text)
			fault, _ := errors.AsType[*Error](err)
			line := test.line + strings.Count(prefix, "\n")
			if fault == nil || fault.Line != line || !strings.Contains(fault.Cause, test.cause) || strings.Contains(fault.Cause, "hunter2") {
				t.Errorf("%q: got %#v, want line %d and %q", prefix+test.text, err, line, test.cause)
			}
		}
	}
}

func TestRefusesNumbersThatTheServerWouldCut(t *testing.T) {
	for fields, refused := range map[string]bool{
		"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 4294967298}":                    true,
		"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 4.294967298e9}":                 true,
		"apiVersion: apps/v1, kind: Deployment, spec: {replicas: -4294967294}":                   true,
		"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 18446744073709551615}":          true,
		"apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 4294967298":               true,
		"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2147483647}":                    false,
		"apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, target: {value: 4294967298}": false,
		"apiVersion: example.com/v1, kind: Widget, spec: {replicas: 4294967298}":                 false,
	} {
		if _, err := decodeAll(new(Decoder), "{"+fields+"}"); strings.Contains(fmt.Sprint(err), "32 bits") != refused {
			t.Errorf("%s: %v", fields, err)
		}
	}
}

func TestRefuseAliases(t *testing.T) {
	for _, text := range []string{"a: &a 1\nb: *a", "a: &a {}\n<<: *a", "a: &a b\n*a : 1", "kind: List\nitems: [&a {b: 1}, *a]", "kind: List\na: &a [{}]\nitems: *a"} {
		if _, err := decodeAll(&Decoder{RefuseAliases: true}, text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestBookmarksOpenTheirDocuments(t *testing.T) {
	var lines []int
	for document, err := range Split("a: 1\n---\n---\nkind: List\nitems:\n- a: 1\n- a: 2\n...\n[{},\n{}]", false) {
		if err != nil {
			t.Fatal(err)
		}
		again, _ := document.Bookmark().Open()
		lines = append(lines, again.Line())
	}
	if diff := cmp.Diff([]int{1, 6, 7, 9, 10}, lines); diff != "" {
		t.Error(diff)
	}
}
