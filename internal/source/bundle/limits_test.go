package bundle

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/eksapply/eksapply/internal/source/document"
)

func widget(spec string) string {
	return manifest("example.com/v1", "Widget", "name: a", "spec: "+spec)
}

func nested(levels int) string {
	return strings.Repeat("[", levels) + "1" + strings.Repeat("]", levels)
}

func numbered(count int) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(configMap(fmt.Sprint("c", i), ""))
	}
	return text.String()
}

func TestEachLimitIsNamed(t *testing.T) {
	mebibyte := strings.Repeat("x", 1<<20)
	bomb := "[&a0 [x]"
	for i := range 12 {
		bomb += fmt.Sprintf(", &a%d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	full := &fstest.MapFile{Data: make([]byte, document.MaxBytes)}
	tokens := []byte(widget(strings.Repeat("{{A}}", 17)))
	for name, test := range map[string]struct {
		source Source
		limit  string
	}{
		"file":           {Source{Files: fstest.MapFS{"a.yaml": {Data: make([]byte, document.MaxBytes+1)}}}, "limit of 16 MiB"},
		"settings":       {Source{Files: fstest.MapFS{"applier.yaml": {Data: make([]byte, document.MaxBytes+1)}}}, "limit of 16 MiB"},
		"text":           {Source{Text: make([]byte, document.MaxBytes+1)}, "limit of 16 MiB"},
		"bundle":         {Source{Files: fstest.MapFS{"a.yaml": full, "b.yaml": full, "c.yaml": full, "d.yaml": full, "e.yaml": {Data: []byte("#")}}}, "limit of 64 MiB"},
		"objects":        {oneFile(numbered(maxObjects + 1)), "limit of 10000 objects"},
		"nesting":        {oneFile(widget(nested(100))), "limit of 100 levels"},
		"parser nesting": {oneFile(widget(nested(20_000))), "limit of 100 levels"},
		"JSON nesting":   {Source{Text: []byte(nested(20_000)), TextName: "a.json"}, "limit of 100 levels"},
		"nested arrays":  {oneFile(nested(200)), "limit of 100 levels"},
		"alias bomb":     {oneFile(widget(bomb+"]") + "never: [read"), "limit of 300000 values"},
		"long aliases":   {oneFile(widget("[&a " + mebibyte + strings.Repeat(", *a", 16) + "]")), "limit of 16 MiB"},
		"dense mapping":  {oneFile(widget("{" + strings.Repeat("a,", 600_000) + "}")), "separators"},
		"dense list":     {oneFile(widget(strings.Repeat("\u2028-", 600_000))), "separators"},
		"replacements":   {Source{Text: tokens, Replacements: texts{"{{A}}": mebibyte}}, "limit of 16 MiB"},
		"secrets":        {Source{Text: tokens, Secrets: texts{"{{A}}": mebibyte}}, "limit of 16 MiB"},
		"secret aliases": {Source{Text: []byte(widget("[&a {{A}}" + strings.Repeat(", *a", 16) + "]")), Secrets: texts{"{{A}}": mebibyte}}, "limit of 16 MiB"},
		"ConfigMap":      {oneFile(configMap("a", "data: {a: "+mebibyte+"}\nbinaryData: {b: YQ==}")), "limit of 1 MiB"},
		"Secret":         {oneFile(manifest("v1", "Secret", "name: a", "stringData: {a: "+mebibyte+"}\ndata: {b: YQ==}")), "limit of 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			if message := wantFault(t, test.source, test.limit); strings.Contains(message, "\n") {
				t.Errorf("planning went on: %.500s", message)
			}
		})
	}
}

func TestJustInsideTheLimits(t *testing.T) {
	wantEqual(t, len(mustLoad(t, oneFile(numbered(maxObjects))).Objects), maxObjects)
	mustLoad(t, oneFile(widget(nested(99))))
	mustLoad(t, oneFile(configMap("a", "data:\n  a: "+strings.Repeat("1,", 1<<19))))
}
