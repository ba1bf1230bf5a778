package diff

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// holding returns an object as the engine writes it.
func holding(value string) string {
	text, _ := yaml.Marshal(map[string]any{"data": map[string]any{"key": value}, "items": []any{"a"}})
	return string(text)
}

func changedLines(lines []string) (changed []string) {
	for _, line := range lines {
		if line[0] == '+' || line[0] == '-' {
			changed = append(changed, line)
		}
	}
	return changed
}

func TestALongValueIsShortenedAndItsChangeShows(t *testing.T) {
	blob := strings.Repeat("QUJD", 500)
	settings := func(last, ending string) string {
		var text strings.Builder
		for i := range 200 {
			fmt.Fprintf(&text, "setting%d = on%s\n", i, ending)
			if i == 100 {
				text.WriteString(last + ending + "\n")
			}
		}
		return text.String()
	}
	pem := func(line string) string {
		return "-----BEGIN CERTIFICATE-----\n" + strings.Repeat(blob[:64]+"\n", 20) + line + "\n-----END CERTIFICATE-----\n"
	}
	for name, c := range map[string]struct{ before, after, removed, added string }{
		"at the start":        {"old" + blob, "new" + blob, "key: old", "key: new"},
		"in the middle":       {blob + "old" + blob, blob + "new" + blob, "QUJDoldQUJD", "QUJDnewQUJD"},
		"at the end":          {blob + "old", blob + "new", "QUJDold (2008 characters", "QUJDnew (2008 characters"},
		"cut short":           {blob + "more", blob, "QUJDmore (", "QUJD (2005 characters"},
		"to a short one":      {blob, "none", "… (2005 characters", "key: none"},
		"among words":         {strings.Repeat("a word ", 300) + "x", "more " + strings.Repeat("a word ", 300) + "x", "key: a word", "key: more a word"},
		"outside ASCII":       {strings.Repeat("é", 400) + "ü", strings.Repeat("é", 400) + "ö", "éü", "éö"},
		"in a file":           {settings("size = 1", ""), settings("size = 2", ""), "    size = 1", "    size = 2"},
		"with trailing space": {settings("size = 1", " "), settings("size = 22", " "), "    size = 1", "    size = 22"},
		"from Windows":        {settings("size = 1", "\r"), settings("size = 22", "\r"), "    size = 1", "    size = 22"},
		"with emoji and tabs": {settings("size = 1", "\t🙂"), settings("size = 22", "\t🙂"), "    size = 1", "    size = 22"},
		"its last line break": {"a\nb\n", "a\nb", "key: |", "key: |-"},
		"in one certificate":  {pem("AA") + pem("old="), pem("AA") + pem("new="), "CERTIFICATE-----… (23 lines", "CERTIFICATE-----… (23 lines"},
	} {
		t.Run(name, func(t *testing.T) {
			lines := hunks(holding(c.before), holding(c.after), false)
			changed := changedLines(lines)
			if len(changed) != 2 || !strings.Contains(changed[0], c.removed) || !strings.Contains(changed[1], c.added) || changed[0][1:] == changed[1][1:] {
				t.Errorf("want -%s and +%s, got:\n%s", c.removed, c.added, strings.Join(lines, "\n"))
			}
			if size := len(strings.Join(lines, "\n")); size > 500 {
				t.Errorf("it takes %d bytes", size)
			}
		})
	}
	if full := strings.Join(hunks("", holding(blob+"\n"+pem("last")), true), "\n"); !strings.Contains(full, blob) || !strings.Contains(full, "last") {
		t.Errorf("a full diff is shortened:\n%s", full)
	}
}

func TestShorteningHidesNoChange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{
		"\n", "\n", " ", "\t", "\r", ": ", "é", "🙂", "#", "'", `"`, "- ", "x", strings.Repeat("y", 150), strings.Repeat("z", 300),
		"-----BEGIN A-----\nAAAA\n-----END A-----", "-----BEGIN A-----\nAAAB\n-----END A-----",
	}
	for range 2000 {
		var parts []string
		for range 1 + random.IntN(10) {
			parts = append(parts, pieces[random.IntN(len(pieces))])
		}
		before := strings.Join(parts, "")
		parts[random.IntN(len(parts))] = pieces[random.IntN(len(pieces))]
		after := strings.Join(parts, "")
		sides := map[byte]string{}
		for _, line := range changedLines(hunks(holding(before), holding(after), false)) {
			sides[line[0]] += line[1:] + "\n"
		}
		if (sides['-'] == sides['+']) != (before == after) {
			t.Fatalf("%q to %q shows as %q", before, after, sides)
		}
	}
}
