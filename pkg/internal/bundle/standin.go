package bundle

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// secrets keeps secret values away from the parser. A plain word stands in
// for each until the file is parsed, so any value stays text.
type secrets struct {
	standIns map[string]string
	prefix   string
	plain    map[string]string // by stand-in

	toValues, toTokens, masker *strings.Replacer
}

// Masking a shorter value would garble messages, and so give it away.
const minMaskedLength = 4

func newSecrets(values map[string]string) *secrets {
	s := &secrets{standIns: map[string]string{}, plain: map[string]string{}, prefix: "secret" + rand.Text()}
	toTokens, masks := map[string]string{}, map[string]string{}
	for key, value := range values {
		standIn := fmt.Sprintf("%s%dx", s.prefix, len(s.standIns))
		s.standIns[key], s.plain[standIn], toTokens[standIn] = standIn, value, key
		if len(value) >= minMaskedLength {
			inGo := strconv.Quote(value)
			inJSON, _ := json.Marshal(value) // a string always encodes
			for _, spelling := range []string{value, inGo[1 : len(inGo)-1], string(inJSON[1 : len(inJSON)-1])} {
				masks[spelling] = "***"
			}
		}
	}
	s.toValues, s.toTokens, s.masker = longestFirst(s.plain), longestFirst(toTokens), longestFirst(masks)
	return s
}

func (s *secrets) standsIn(text string) bool { return strings.Contains(text, s.prefix) }
func (s *secrets) values(text string) string { return s.toValues.Replace(text) }
func (s *secrets) tokens(text string) string { return s.toTokens.Replace(text) }
func (s *secrets) mask(text string) string   { return s.masker.Replace(text) }

func (s *secrets) occurIn(text string) bool {
	return text != "" && (s.mask(text) != text || slices.Contains(slices.Collect(maps.Values(s.plain)), text))
}

// growth returns how much longer text is with the values in it.
func (s *secrets) growth(text string) (bytes int) {
	for standIn, value := range s.plain {
		bytes += strings.Count(text, standIn) * (len(value) - len(standIn))
	}
	return bytes
}
