package words

import "github.com/eksapply/eksapply/pkg/object"

// Colour is an ANSI code.
type Colour string

// The colours in use.
const (
	Bold   Colour = "1"
	Faint  Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
)

// OutcomeColours has none for an outcome that is no news.
var OutcomeColours = map[object.Outcome]Colour{
	object.Created: Green, object.Ready: Green,
	object.Updated: Cyan, object.Restarted: Cyan,
	object.Replaced: Yellow, object.Recreated: Yellow, object.Kept: Yellow,
	object.Deleted: Red, object.Failed: Red,
}

// Style is true where a person is watching and has not asked for plain text.
type Style bool

// Paint colours text, if the style has colours.
func (s Style) Paint(c Colour, text string) string {
	if !s || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}
