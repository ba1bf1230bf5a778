package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"

	"github.com/eksapply/eksapply/internal/words"
)

func printError(err error) { printMessage(words.Red, "error:", err.Error()) }

func printWarnings(warnings ...string) {
	for _, warning := range warnings {
		printMessage(words.Yellow, "warning:", warning)
	}
}

func printUnchecked(parts []string) {
	for _, part := range parts {
		printMessage(words.Yellow, "not compared:", part)
	}
}

func printNote(text string) { printMessage(words.Faint, "note:", text) }

func printMessage(c words.Colour, label, text string) {
	width, _, _ := term.GetSize(int(os.Stderr.Fd())) // 0 in a pipe
	message := wrapped(label+" "+words.Printable(text), width)
	fmt.Fprintln(os.Stderr, styleFor(os.Stderr).Paint(c, label)+strings.TrimPrefix(message, label))
}

var quotedCommand = regexp.MustCompile("`[^`]*`")

// wrapped indents what does not fit a line, so that each object of a failure stands out at
// the margin. A command stays whole, to be copied. Without a usable width the text is as it was.
func wrapped(text string, width int) string {
	const indent, narrowest, glue = "    ", 40, "\x00" // printable text has no NUL
	if width < narrowest {
		return text
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if len([]rune(line)) > width {
			line = quotedCommand.ReplaceAllStringFunc(line, strings.NewReplacer(" ", glue).Replace)
			lines[i] = strings.NewReplacer("\n", "\n"+indent, glue, " ").Replace(wordwrap.WrapString(line, uint(width-len(indent))))
		}
	}
	return strings.Join(lines, "\n")
}
