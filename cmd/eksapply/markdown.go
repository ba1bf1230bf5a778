package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxComment is GitHub's limit in characters. It is held in bytes, which are never fewer.
const maxComment = 65_536

// comment is a diff for a pull request.
type comment struct {
	diffView
	// set is "" for a bundle that keeps no record.
	set string
	// messages are the error, the warnings and the notes, each line with its label.
	messages []string
	statOnly bool
}

// shares are the bytes that the parts of a comment may take, if it is too long as a whole.
type shares struct{ messages, table, oneDiff, all int }

func (c comment) markdown() string {
	const unlimited, forTheLastWords = 1 << 60, 500
	if whole := c.within(shares{unlimited, unlimited, unlimited, unlimited}); len(whole) <= maxComment {
		return whole
	}
	most := shares{messages: maxComment / 8, table: maxComment / 2, oneDiff: maxComment / 8, all: maxComment - forTheLastWords}
	if c.statOnly || !slices.ContainsFunc(c.items, func(item diffItem) bool { return len(item.lines) > 0 }) {
		most.table = most.all
	}
	return c.within(most)
}

func (c comment) within(most shares) string {
	var (
		text    strings.Builder
		leftOut []string
	)
	leave := func(count int, format, noun string) {
		if count > 0 {
			leftOut = append(leftOut, fmt.Sprintf(format, counted(count, noun)))
		}
	}
	text.WriteString("### eksapply diff")
	if c.set != "" {
		text.WriteString(" of " + code(c.set))
	}
	text.WriteString("\n\n**" + c.summary() + "**\n")

	messages := fitting(c.messages, most.messages)
	if len(messages) > 0 {
		text.WriteString("\n" + fenced("text", messages))
	}
	leave(len(c.messages)-len(messages), "%s of errors and warnings", "line")

	var rows []string
	for _, item := range c.items {
		rows = append(rows, item.row())
	}
	rows = fitting(rows, min(most.table, most.all-text.Len()))
	if len(rows) > 0 {
		text.WriteString("\n| action | object | lines | source or reason |\n| --- | --- | --- | --- |\n" + strings.Join(rows, "\n") + "\n")
	}
	leave(len(c.items)-len(rows), "the last %s of the table", "row")

	cut, dropped := 0, 0
	for _, item := range c.items {
		if len(item.lines) == 0 || c.statOnly {
			continue
		}
		lines := fitting(item.lines, most.oneDiff)
		details := item.details(lines)
		if text.Len()+len(details) > most.all {
			dropped++
			continue
		}
		text.WriteString(details)
		if len(lines) < len(item.lines) {
			cut++
		}
	}
	leave(cut, "the end of %s", "diff")
	leave(dropped, "the whole of %s", "diff")

	if len(leftOut) > 0 {
		text.WriteString("\n**Left out, to fit a comment:** " + strings.Join(leftOut, "; ") + ". The summary counts everything, and `eksapply diff` shows it.\n")
	}
	return text.String()
}

// fitting returns the first lines that take no more than a number of bytes, made printable.
func fitting(lines []string, bytes int) (kept []string) {
	for _, line := range lines {
		line = printable(line)
		bytes -= len(line) + 1
		if bytes < 0 {
			break
		}
		kept = append(kept, line)
	}
	return kept
}

func (item diffItem) row() string {
	verb := item.verb
	if item.destroys() {
		verb = "**" + verb + "**"
	}
	return fmt.Sprintf("| %s | %s | %s | %s |", verb, code(item.ref.String()), item.size(), code(item.note))
}

func (item diffItem) details(lines []string) string {
	more := ""
	if missing := len(item.lines) - len(lines); missing > 0 {
		more = "\n" + counted(missing, "more line") + " left out.\n"
	}
	return fmt.Sprintf("\n<details><summary>%s %s</summary>\n\n%s%s\n</details>\n", item.verb, code(item.ref.String()), fenced("diff", lines), more)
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
	return "<code>" + markup.ReplaceAllStringFunc(oneLine(printable(text)), func(found string) string {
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
