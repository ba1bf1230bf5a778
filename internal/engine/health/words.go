package health

import "strings"

const maxReasonRunes = 300

// shown makes a controller's words fit in a list of failures. It masks
// first, since a secret that was folded or cut is harder to find.
func (h Checker) shown(words string) string { return oneLine(h.Client.Mask(words)) }

func oneLine(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if runes := []rune(text); len(runes) > maxReasonRunes {
		return string(runes[:maxReasonRunes-3]) + "..."
	}
	return text
}
