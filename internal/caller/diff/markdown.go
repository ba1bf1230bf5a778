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
	if whole := v.commentWithin(shares{unlimited, unlimited, unlimited, unlimited}, statOnly); len(whole) <= limit {
		return whole
	}
	most := shares{messages: limit / 8, table: limit / 3, oneDiff: limit / 8, all: limit - forTheLastWords}
	if statOnly || !slices.ContainsFunc(v.items, item.showsLines) {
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
	c.leave(c.addTable(shown, "", "", most.table), "the last %s of the table", "row")
	if !statOnly {
		c.addDiffs(shown)
	}
	unlisted := 0
	for _, fold := range folds {
		items := v.foldedAs(fold)
		unlisted += c.addTable(items, fmt.Sprintf("\n<details><summary>%s (%d)</summary>\n", fold, len(items)), "\n</details>\n", most.all)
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

// addTable returns how many rows did not fit.
func (c *comment) addTable(items []item, before, after string, bytes int) int {
	before += "\n| action | object | lines | source or reason |\n| --- | --- | --- | --- |\n"
	var rows []string
	for _, i := range items {
		rows = append(rows, i.row())
	}
	if rows = fitting(rows, min(bytes, c.most.all-c.Len()-len(before+after))); len(rows) > 0 {
		c.WriteString(before + strings.Join(rows, "\n") + "\n" + after)
	}
	return len(items) - len(rows)
}

// addDiffs makes room for the changes first: a new object can be long, and its source is in the pull request.
func (c *comment) addDiffs(items []item) {
	items = slices.DeleteFunc(slices.Clone(items), func(i item) bool { return !i.showsLines() })
	texts, room, cut, dropped := make([]string, len(items)), c.most.all-c.Len(), 0, 0
	for _, isNew := range []bool{false, true} {
		for n, i := range items {
			if (i.action == creates && !i.isRelease()) != isNew {
				continue
			}
			lines := fitting(i.lines, c.most.oneDiff)
			if i.isRelease() { // whose values are what its author has changed
				lines = fitting(i.lines, 2*c.most.oneDiff)
			}
			if text := i.details(lines); len(text) > room {
				dropped++
			} else if texts[n], room = text, room-len(text); len(lines) < len(i.lines) {
				cut++
			}
		}
	}
	c.WriteString(strings.Join(texts, ""))
	c.leave(cut, "the end of %s", "diff")
	c.leave(dropped, "the whole of %s", "diff")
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
	return fmt.Sprintf("\n<details%s><summary>%s %s</summary>\n\n%s%s\n</details>\n", open, i.verb, code(i.Title()), fenced("diff", lines), more)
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
