package diff

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/eksapply/eksapply/internal/words"
)

var lineColours = map[byte]words.Colour{'+': words.Green, '-': words.Red, '@': words.Cyan}

// Unified shows each object under a heading.
func (v View) Unified(style words.Style) string {
	var text strings.Builder
	put := func(c words.Colour, line string) { text.WriteString(style.Paint(c, words.Printable(line)) + "\n") }
	for _, i := range v.items {
		colour, heading := words.Bold, fmt.Sprintf("# %s: %s (%s)", i.heading, i.title(), i.note)
		if i.destroys() {
			colour += ";" + words.Red
		}
		if i.fold != "" {
			colour, heading = words.Faint, heading+" "+i.size()
		}
		put(colour, words.OneLine(heading))
		if len(i.lines) == 0 || i.fold != "" {
			continue
		}
		name := strings.Replace(i.String(), " ", "/", 1)
		put(words.Faint, "--- live/"+name)
		put(words.Faint, "+++ planned/"+name)
		for _, line := range i.lines {
			put(lineColours[line[0]], line)
		}
	}
	return text.String()
}

// Stat gives each object one line.
func (v View) Stat(style words.Style) string {
	const widestAligned = 50 // one long name must not wrap every line
	verbWidth, nameWidth := 0, 0
	for _, i := range v.items {
		verbWidth = max(verbWidth, len(i.verb))
		if width := utf8.RuneCountInString(i.title()); width <= widestAligned {
			nameWidth = max(nameWidth, width)
		}
	}
	var text strings.Builder
	for _, i := range v.items {
		var details []string
		if len(i.lines) > 0 {
			details = append(details, style.Paint(words.Green, fmt.Sprint("+", i.count('+'))), style.Paint(words.Red, fmt.Sprint("-", i.count('-'))))
		}
		if len(i.lines) == 0 || i.action == runs || i.fold == onlyLabels {
			details = append(details, style.Paint(words.Faint, "("+words.OneLine(words.Printable(i.note))+")"))
		}
		verb := style.Paint(words.OutcomeColours[i.outcome], fmt.Sprintf("%-*s", verbWidth, i.verb))
		fmt.Fprintf(&text, "%s  %-*s  %s\n", verb, nameWidth, i.title(), strings.Join(details, " "))
	}
	return text.String()
}

// HasFolded reports an object whose diff only a full view shows.
func (v View) HasFolded() bool {
	return slices.ContainsFunc(v.items, func(i item) bool { return i.fold != "" && len(i.lines) > 0 })
}
