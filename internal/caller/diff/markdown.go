package diff

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/words"
)

// MaxComment is GitHub's limit in characters. It is held in bytes, which are never fewer.
const MaxComment = 65_536

// Markdown is a comment for a pull request, of at most so many bytes. With statOnly it has no diffs.
func (v View) Markdown(limit int, statOnly bool) string {
	const unlimited, forTheLastWords = 1 << 60, 500
	if whole := v.commentWithin(shares{unlimited, unlimited, unlimited / 4, unlimited}, statOnly); len(whole) <= limit {
		return whole
	}
	most := shares{messages: limit / 8, table: limit / 3, oneDiff: limit / 8, all: limit - forTheLastWords}
	if !slices.ContainsFunc(v.items, item.showsLines) {
		most.table = most.all
	}
	return v.commentWithin(most, statOnly)
}

// shares are the bytes that the parts of a comment may take, if it is too long as a whole.
type shares struct{ messages, table, oneDiff, all int }

// A comment is written in the order of importance, so that what does not fit matters least.
type comment struct {
	strings.Builder
	most    shares
	leftOut []string
}

func (v View) commentWithin(most shares, statOnly bool) string {
	c := &comment{most: most}
	c.WriteString("### eksapply diff")
	if v.Set != "" {
		c.WriteString(" of " + code(v.Set))
	}
	c.WriteString("\n\n**" + v.Summary() + "**\n")

	all := v.messages()
	messages := fitting(all, most.messages)
	if len(messages) > 0 {
		c.WriteString("\n" + fenced("text", messages))
	}
	c.leave(len(all)-len(messages), "%s of errors and warnings", "line")

	shown := v.foldedAs("")
	if statOnly {
		c.leave(c.addTable(shown, "", most.all), "the last %s of the table", "row")
	} else {
		leading := slices.DeleteFunc(slices.Clone(shown), func(i item) bool { return i.showsLines() && !i.isGrave() })
		c.leave(c.addTable(leading, "", most.table), "the last %s of the table", "row")
		dropped := c.addDiffs(slices.DeleteFunc(shown, func(i item) bool { return !i.showsLines() }))
		c.leave(len(dropped), "the whole of %s", "diff")
		c.addTable(dropped, "Changes whose diffs did not fit", most.all)
	}
	unlisted := 0
	for _, fold := range folds {
		unlisted += c.addTable(v.foldedAs(fold), string(fold), most.all)
	}
	c.leave(unlisted, "%s of CRDs, version labels and hooks", "row")

	if len(c.leftOut) > 0 {
		c.WriteString("\n**Left out, to fit a comment:** " + strings.Join(c.leftOut, "; ") + ". The summary counts everything, and `eksapply diff` shows it.\n")
	}
	return c.String()
}

func (v View) foldedAs(fold fold) []item {
	return slices.DeleteFunc(slices.Clone(v.items), func(i item) bool { return i.fold != fold })
}

// messages are the error, the warnings and the notes, each line with its label.
func (v View) messages() (lines []string) {
	add := func(label string, messages ...string) {
		const indent = "    " // no fence closes after it
		for _, message := range messages {
			lines = append(lines, strings.Split(label+strings.ReplaceAll(message, "\n", "\n"+indent), "\n")...)
		}
	}
	if v.Err != nil {
		add("error: ", v.Err.Error())
	}
	add("not compared: ", v.Unchecked...)
	add("warning: ", v.Warnings...)
	add("note: ", v.Notes...)
	return lines
}

func (c *comment) leave(count int, format, noun string) {
	if count > 0 {
		c.leftOut = append(c.leftOut, fmt.Sprintf(format, words.Counted(count, noun)))
	}
}

// addTable returns how many rows did not fit. With a title, the table opens on a click.
func (c *comment) addTable(items []item, title string, bytes int) int {
	before, after := "\n| action | object | lines | source or reason |\n| --- | --- | --- | --- |\n", ""
	if title != "" {
		before, after = fmt.Sprintf("\n<details><summary><b>%s</b> (%d)</summary>\n%s", title, len(items), before), "\n</details>\n"
	}
	var rows []string
	for _, i := range items {
		rows = append(rows, i.row())
	}
	if rows = fitting(rows, min(bytes, c.most.all-c.Len()-len(before+after))); len(rows) > 0 {
		c.WriteString(before + strings.Join(rows, "\n") + "\n" + after)
	}
	return len(items) - len(rows)
}

// addDiffs returns the items that did not fit. It leaves some room to name them.
func (c *comment) addDiffs(items []item) (dropped []item) {
	room, cut := c.most.all-c.Len(), 0
	for _, i := range items {
		share, spare := c.most.oneDiff, c.most.oneDiff
		if i.isRelease() { // whose values are what the author has changed
			share, spare = 2*share, 0
		}
		lines := fitting(i.lines, share)
		text := i.details(lines)
		if len(text) > room-spare {
			dropped = append(dropped, i)
			continue
		}
		c.WriteString(text)
		if room -= len(text); len(lines) < len(i.lines) {
			cut++
		}
	}
	c.leave(cut, "the end of %s", "diff")
	return dropped
}

// fitting returns the first lines that take no more than a number of bytes, made printable.
func fitting(lines []string, bytes int) (kept []string) {
	for _, line := range lines {
		line = words.Printable(line)
		bytes -= len(line) + 1
		if bytes < 0 {
			break
		}
		kept = append(kept, line)
	}
	return kept
}

func (i item) showsLines() bool { return len(i.lines) > 0 && i.fold == "" }

func (i item) row() string {
	verb := i.verb
	if i.destroys() {
		verb = "**" + verb + "**"
	}
	return fmt.Sprintf("| %s | %s | %s | %s |", verb, code(i.Title()), i.size(), code(i.note))
}

func (i item) details(lines []string) string {
	open, more := "", ""
	if i.isRelease() && i.action != creates {
		open = " open"
	}
	if missing := len(i.lines) - len(lines); missing > 0 {
		more = "\n" + words.Counted(missing, "more line") + " left out.\n"
	}
	return fmt.Sprintf("\n<details%s><summary>%s %s %s, %s</summary>\n\n%s%s\n</details>\n", open, i.verb, code(i.Title()), i.size(), code(i.note), fenced("diff", lines), more)
}

var (
	backticks = regexp.MustCompile("`+")
	// GitHub would also make links of addresses.
	markup = regexp.MustCompile("[&<>|`*_~\\[\\]\\\\!$@#]|://|(?i:www)\\.")
)

// code shows text as it is. Unlike backticks, the tag works alike in a table and in a <summary>, and mentions nobody.
func code(text string) string {
	const longest = 500
	if text == "" {
		return ""
	}
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "…"
	}
	return "<code>" + markup.ReplaceAllStringFunc(words.OneLine(words.Printable(text)), func(found string) string {
		return fmt.Sprintf("&#%d;%s", found[0], found[1:])
	}) + "</code>"
}

// fenced has a longer fence than any that its lines could close.
func fenced(language string, lines []string) string {
	body, fence := strings.Join(lines, "\n"), "```"
	for _, run := range backticks.FindAllString(body, -1) {
		fence = max(fence, run+"`")
	}
	return fence + language + "\n" + body + "\n" + fence + "\n"
}
