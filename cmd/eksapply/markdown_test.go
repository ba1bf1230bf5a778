package main

import (
	"errors"
	"fmt"
	"html"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestAComment(t *testing.T) {
	view := sampleView()
	view.items = []diffItem{view.items[0], view.items[3]}
	want := strings.ReplaceAll(`### eksapply diff of <code>shop/Web</code>

**Summary: 1 to prune, 1 to update, 1 unchanged**

'''text
warning: look
'''

| action | object | lines | source or reason |
| --- | --- | --- | --- |
| **prune** | <code>Job shop/old</code> |  | <code>it has left</code> |
| update | <code>Job shop/web</code> | +1 -1 | <code>a.yaml:1</code> |

<details><summary>update <code>Job shop/web</code></summary>

'''diff
@@ -1,2 +1,2 @@
 a: 1
-b: 1
+b: 2
'''

</details>
`, "'", "`")
	if diff := cmp.Diff(want, comment{view, "shop/Web", labelled(nil, []string{"look"}, nil), false}.markdown()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestUsersTextStaysTextInMarkdown(t *testing.T) {
	for _, text := range []string{
		"a|b", `a\|b`, "`a`", "````", "</code></details><img src=x>", "&amp;", "[a](b)", "*a* _b_ ~c~ $d$", "@team #1", "https://a.example www.a.example", "a\n\n# b",
	} {
		inner := strings.TrimSuffix(strings.TrimPrefix(code(text), "<code>"), "</code>")
		if strings.ContainsAny(inner, "<>|`*_~[]\\$@\n") || strings.Contains(inner, "://") || strings.Contains(inner, "www.") || html.UnescapeString(inner) != oneLine(text) {
			t.Errorf("%q is written as %q", text, inner)
		}
		block := fenced("text", labelled(errors.New("a\n"+text), nil, nil))
		if fence, _, _ := strings.Cut(block, "text"); strings.Count(block, fence) != 2 {
			t.Errorf("%q can close its fence:\n%s", text, block)
		}
	}
}

func TestACommentFitsAndSaysWhatItLeftOut(t *testing.T) {
	items := func(count, lines int, line string) (items []diffItem) {
		for i := range count {
			items = append(items, diffItem{actions[5], object.Ref{Kind: "Job", Name: fmt.Sprint("job", i)}, "a.yaml:1", slices.Repeat([]string{line}, lines)})
		}
		return items
	}
	for name, c := range map[string]struct {
		comment
		says string
	}{
		"nearly too long":  {comment{diffView: diffView{items: items(1, 6000, "+12345678")}}, ""},
		"one long diff":    {comment{diffView: diffView{items: items(1, 9000, "+12345678")}}, "the end of 1 diff."},
		"many diffs":       {comment{diffView: diffView{items: items(100, 100, "+12345678")}}, "the whole of 4"},
		"many objects":     {comment{diffView: diffView{items: items(5000, 1, "+a")}}, "rows of the table; the whole of"},
		"only their names": {comment{diffView: diffView{items: items(5000, 1, "+a")}, statOnly: true}, "rows of the table."},
		"one long line":    {comment{diffView: diffView{items: items(1, 1, "+"+strings.Repeat("é", 70_000))}}, "the end of 1 diff."},
		"control codes":    {comment{diffView: diffView{items: items(50, 1, "+"+strings.Repeat("\x01", 1000))}}, "the whole of"},
		"long fences":      {comment{diffView: diffView{items: items(50, 1, "+"+strings.Repeat("`", 8000))}, messages: []string{strings.Repeat("`", 8000)}}, "the whole of"},
		"many warnings":    {comment{messages: slices.Repeat([]string{"warning: look"}, 9000)}, "lines of errors and warnings."},
		"a long name":      {comment{set: strings.Repeat("<", 70_000)}, ""},
	} {
		text := c.markdown()
		_, leftOut, _ := strings.Cut(text, "**Left out")
		if len(text) > maxComment || !strings.Contains(leftOut, c.says) || c.says == "" && leftOut != "" {
			t.Errorf("%s: it has %d bytes, and says %q", name, len(text), leftOut)
		}
		if strings.Count(text, "<details>") != strings.Count(text, "</details>") || !strings.Contains(text, c.summary()) {
			t.Errorf("%s: it is broken off", name)
		}
	}
}
