package main

import (
	"os"
	"strings"
	"unicode"

	"github.com/eksapply/eksapply/pkg/object"
)

// colour is an ANSI code.
type colour string

const (
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

var outcomeColours = map[object.Outcome]colour{
	object.Created: green, object.Ready: green,
	object.Updated: cyan, object.Restarted: cyan,
	object.Replaced: yellow, object.Recreated: yellow, object.Kept: yellow,
	object.Deleted: red, object.Failed: red,
}

// style is true where a person is watching and has not asked for plain text.
type style bool

func styleFor(stream *os.File) style {
	return style(isTerminal(stream) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && takesEscapes(stream))
}

func (s style) paint(c colour, text string) string {
	if !s || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// printable keeps what a file or a cluster says from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
