// Package words shapes text for people, whatever a file or a cluster has put into it.
package words

import (
	"fmt"
	"strings"
	"unicode"
)

// OneLine folds all white space.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Printable keeps text from steering a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Counted is like "1 object" or "2 objects".
func Counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
