package diff

import (
	"errors"
	"fmt"
	"html"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestAComment(t *testing.T) {
	view := sampleView()
	view.items = []item{view.items[0], view.items[3]}
	view.Set, view.Warnings = "shop/Web", []string{"look"}
	want := strings.ReplaceAll(`### eksapply diff of <code>shop/Web</code>

**Summary: 1 to prune, 1 to update, 1 unchanged**

'''text
warning: look
'''

| action | object | lines | source or reason |
| --- | --- | --- | --- |
| **prune** | <code>Job shop/old</code> |  | <code>it has left</code> |

<details><summary>update <code>Job shop/web</code> +1 -1, <code>a.yaml:1</code></summary>

'''diff
@@ -1,2 +1,2 @@
 a: 1
-b: 1
+b: 2
'''

</details>
`, "'", "`")
	if diff := cmp.Diff(want, view.Markdown(MaxComment, false)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestUsersTextStaysTextInMarkdown(t *testing.T) {
	for _, text := range []string{
		"a|b", `a\|b`, "`a`", "````", "</code></details><img src=x>", "&amp;", "[a](b)", "*a* _b_ ~c~ $d$", "@team #1", "https://a.example www.a.example", "a\n\n# b",
	} {
		inner := strings.TrimSuffix(strings.TrimPrefix(code(text), "<code>"), "</code>")
		if strings.ContainsAny(inner, "<>|`*_~[]\\$@\n") || strings.Contains(inner, "://") || strings.Contains(inner, "www.") || html.UnescapeString(inner) != words.OneLine(text) {
			t.Errorf("%q is written as %q", text, inner)
		}
		block := fenced("text", View{Findings: Findings{Err: errors.New("a\n" + text)}}.messages())
		if fence, _, _ := strings.Cut(block, "text"); strings.Count(block, fence) != 2 {
			t.Errorf("%q can close its fence:\n%s", text, block)
		}
	}
}

func TestACommentFitsAndSaysWhatItLeftOut(t *testing.T) {
	items := func(count, lines int, line string) (items []item) {
		for i := range count {
			items = append(items, item{action: creates, Entry: entryOf(fmt.Sprint("job", i), object.Created, ""), note: "a.yaml:1", lines: slices.Repeat([]string{line}, lines)})
		}
		return items
	}
	for name, c := range map[string]struct {
		View
		statOnly bool
		says     string
	}{
		"nearly too long":  {View{items: items(1, 6000, "+12345678")}, false, ""},
		"one long diff":    {View{items: items(1, 9000, "+12345678")}, false, "the end of 1 diff."},
		"many diffs":       {View{items: items(100, 100, "+12345678")}, false, "the whole of 5"},
		"many objects":     {View{items: items(5000, 1, "+a")}, false, "the whole of 4"},
		"only their names": {View{items: items(5000, 1, "+a")}, true, "rows of the table."},
		"one long line":    {View{items: items(1, 1, "+"+strings.Repeat("é", 70_000))}, false, "the end of 1 diff."},
		"control codes":    {View{items: items(50, 1, "+"+strings.Repeat("\x01", 1000))}, false, "the whole of"},
		"long fences":      {View{Findings{Warnings: []string{strings.Repeat("`", 8000)}}, items(50, 1, "+"+strings.Repeat("`", 8000))}, false, "the whole of"},
		"many warnings":    {View{Findings: Findings{Warnings: slices.Repeat([]string{"look"}, 9000)}}, false, "lines of errors and warnings."},
		"a long name":      {View{Findings: Findings{Set: strings.Repeat("<", 70_000)}}, false, ""},
	} {
		c.Report = &object.Report{}
		text := c.Markdown(MaxComment, c.statOnly)
		_, leftOut, _ := strings.Cut(text, "**Left out")
		if len(text) > MaxComment || !strings.Contains(leftOut, c.says) || c.says == "" && leftOut != "" {
			t.Errorf("%s: it has %d bytes, and says %q", name, len(text), leftOut)
		}
		if strings.Count(text, "<details>") != strings.Count(text, "</details>") || !strings.Contains(text, c.Summary()) {
			t.Errorf("%s: it is broken off", name)
		}
	}
}

func TestACommentOfManyChartsKeepsTheLineThatMatters(t *testing.T) {
	for _, releases := range []int{6, 40} {
		text := NewView(anUpgrade(releases, 3000), false).Markdown(MaxComment, false)
		if len(text) > MaxComment || !strings.Contains(text, "+args: [--policy=sync]") || strings.Count(text, "+version: 2.0.0") != releases || strings.Contains(text, "more about a field") {
			t.Errorf("for %d releases, it is:\n%.3000s", releases, text)
		}
	}
}
