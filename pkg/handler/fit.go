package handler

import (
	"bytes"
	"encoding/json"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/eksapply/eksapply/pkg/object"
)

// maxResultBytes lets several results share one state's 256 KiB.
const maxResultBytes = 100<<10 - 1

// encode leaves <, > and & as they are: escaped, each would cost six bytes.
func encode(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // only our own types come here, and all encode
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// largestFit returns build(n) for the largest n up to most that fits the limit, or else build(0).
func largestFit(most, limit int, build func(n int) []byte) []byte {
	if whole := build(most); len(whole) <= limit {
		return whole
	}
	return build(max(0, sort.Search(most, func(n int) bool { return len(build(n)) > limit })-1))
}

// fitResult returns a result whose lists are cut just enough to fit.
func fitResult(build func(*cutter) any) []byte {
	const moreThanCouldFit = maxResultBytes / 4
	return largestFit(moreThanCouldFit, maxResultBytes, func(n int) []byte { return encode(build(&cutter{most: n})) })
}

// cutter shortens the lists of one result to the same length.
type cutter struct {
	most      int
	truncated bool
}

// cut returns the view of as many items as the cutter allows. It is never nil, so it encodes as a list.
func cut[T, V any](c *cutter, items []T, view func(T) V) []V {
	c.truncated = c.truncated || len(items) > c.most
	views := make([]V, min(len(items), c.most))
	for i := range views {
		views[i] = view(items[i])
	}
	return views
}

// clip shortens text to at most so many characters.
func clip(text string, runes int) string {
	all := []rune(text)
	if len(all) <= runes {
		return text
	}
	if runes == 0 {
		return ""
	}
	return string(all[:runes-1]) + "…"
}

// clipMessage is clip for an error. If even the first failure is too long, it
// keeps the brackets at its end, which name the object.
func clipMessage(message string, runes int) string {
	first, _, _ := strings.Cut(message, "\n")
	if at := strings.LastIndex(first, " ["); at >= 0 && utf8.RuneCountInString(first) > runes {
		if room := runes - utf8.RuneCountInString(first[at:]); room > runes/2 {
			return clip(first[:at], room) + first[at:]
		}
	}
	return clip(message, runes)
}

func clipped(text string) string { return clip(text, 1000) }

// outputsFitAResult leaves room for the counts and the empty lists, which cannot be cut.
func outputsFitAResult(report *object.Report) error {
	const leastResultBytes = 512
	if len(encode(report.Outputs))+leastResultBytes > maxResultBytes {
		return object.InvalidInput.Errorf("the Outputs do not fit a result's 100 KiB: pick smaller values; the objects were applied, and nothing was pruned")
	}
	return nil
}
