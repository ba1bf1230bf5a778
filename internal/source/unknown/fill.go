package unknown

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/eksapply/eksapply/internal/kube/mask"
)

// A Filler takes unknown values to be what the cluster has in their place, so that only the rest can differ.
type Filler struct {
	// Before is the JSON of the deployed properties, if that is known.
	Before string
	// Assumed gathers the texts in which it has done so.
	Assumed string
}

// Fill returns planned with what live has in the place of each stand-in. One that has no such place stays.
func (f *Filler) Fill(planned, live any) any {
	switch planned := planned.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		filled := make(map[string]any, len(planned))
		for key, value := range planned {
			if isAssumable(key) {
				f.Assumed += key
				key = liveKey(key, planned, fields)
			}
			filled[key] = f.Fill(value, fields[key])
		}
		return filled
	case []any:
		items, _ := live.([]any)
		filled := make([]any, len(planned))
		for i, item := range planned {
			filled[i] = f.Fill(item, counterpart(item, i, planned, items))
		}
		return filled
	case string:
		return f.fillScalar(planned, live)
	default:
		return planned
	}
}

func liveKey(key string, planned, live map[string]any) string {
	var found []string
	for other := range live {
		if _, isPlanned := planned[other]; !isPlanned && Matches(key, other) {
			found = append(found, other)
		}
	}
	if len(found) == 1 {
		return found[0]
	}
	return key
}

// counterpart follows a text, such as an argument, that has moved within its list.
func counterpart(item any, place int, planned, live []any) any {
	text, isText := item.(string)
	if fields, _ := item.(map[string]any); !isText {
		if name, _ := fields["name"].(string); In(name) {
			item = nil // it goes by its place
		}
		return mask.Counterpart(item, place, live)
	}
	isUnclaimed := func(other any, among []any) bool {
		otherText, _ := other.(string)
		return otherText == "" || !slices.ContainsFunc(among, func(item any) bool { return item == any(otherText) })
	}
	fits := func(other any, text string) bool {
		otherText, isText := other.(string)
		return isUnclaimed(other, planned) && (isText && Matches(text, otherText) || IsWhole(text))
	}
	// The nth stand-in that fits an item takes the nth such item.
	earlier := 0
	for _, other := range planned[:place] {
		if otherText, _ := other.(string); In(otherText) && Replace(otherText, "") == Replace(text, "") {
			earlier++
		}
	}
	if fitting := slices.DeleteFunc(slices.Clone(live), func(other any) bool { return !In(text) || !fits(other, text) }); earlier < len(fitting) {
		return fitting[earlier]
	}
	if other := mask.Counterpart(item, place, live); !IsWhole(text) {
		return other
	}
	return nil
}

func (f *Filler) fillScalar(planned string, live any) any {
	liveText, _ := live.(string)
	switch plain, err := base64.StdEncoding.DecodeString(planned); {
	case live == nil:
		return planned
	case IsWhole(planned) && isAssumable(planned): // which may be a number, or anything else
		f.Assumed += planned
		return live
	case In(planned):
		return f.fillText(planned, liveText)
	case err == nil && In(string(plain)):
		livePlain, _ := base64.StdEncoding.DecodeString(liveText)
		return base64.StdEncoding.EncodeToString([]byte(f.fillText(string(plain), string(livePlain))))
	default:
		return planned
	}
}

// A value within a text that may have changed is taken to have no space or quote. Otherwise it would swallow whatever has gone from beside it.
var (
	gap       = regexp.MustCompile(`[\s"']`)
	wordOrGap = regexp.MustCompile(`[^\s"']+|` + gap.String())
)

// wasDeployed reports a text that has not changed, in which a value may therefore be anything.
func (f *Filler) wasDeployed(text string) bool {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.Contains(f.Before, strings.TrimSpace(quoted.String()))
}

func (f *Filler) fillText(planned, live string) string {
	if f.wasDeployed(planned) && matches(planned, live, "(?s:.*)") {
		f.Assumed += planned
		return live
	}
	words, liveWords := wordOrGap.FindAllString(planned, -1), wordOrGap.FindAllString(live, -1)
	// Each word that a stand-in's word may come to is spelt like that one, so that the two align.
	patterns := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !In(word) })
	isPlanned := map[string]bool{}
	for _, word := range words {
		isPlanned[word] = true
	}
	shapes := func(words []string) []string {
		shapes := slices.Clone(words)
		for i, word := range words {
			if In(word) || !isPlanned[word] && slices.ContainsFunc(patterns, func(pattern string) bool { return Matches(pattern, word) }) {
				shapes[i] = ""
			}
		}
		return shapes
	}
	// take fills a word from the first of some live ones that fits, and returns the place after that.
	take := func(i, from, to int) int {
		for j := from; j < to && isAssumable(words[i]); j++ {
			standsAlike := wordAt(words, i-1) == wordAt(liveWords, j-1) && wordAt(words, i+1) == wordAt(liveWords, j+1)
			if !gap.MatchString(liveWords[j]) && Matches(words[i], liveWords[j]) && (standsAlike || !isQuoted(words, i)) {
				f.Assumed += words[i]
				words[i] = liveWords[j]
				return j + 1
			}
		}
		return from
	}
	end := lcs.Diff{Start: len(words), End: len(words), ReplStart: len(liveWords), ReplEnd: len(liveWords)}
	i, j := 0, 0
	for _, differing := range append(lcs.DiffLines(shapes(words), shapes(liveWords)), end) {
		for ; i < differing.Start; i, j = i+1, j+1 {
			take(i, j, j+1)
		}
		for ; i < differing.End; i++ {
			j = take(i, j, differing.ReplEnd)
		}
		j = differing.ReplEnd
	}
	return strings.Join(words, "")
}

func isQuoted(words []string, i int) bool {
	return strings.ContainsAny(wordAt(words, i-1), `"'`) && wordAt(words, i-1) == wordAt(words, i+1)
}

func wordAt(words []string, i int) string {
	if i < 0 || i >= len(words) {
		return ""
	}
	return words[i]
}
