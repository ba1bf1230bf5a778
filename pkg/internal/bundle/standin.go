package bundle

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/pkg/internal/mask"
)

// secrets keeps secret values away from the parser. A plain word stands in
// for each until the file is parsed, so any value stays text.
type secrets struct {
	standIns map[string]string
	prefix   string
	plain    map[string]string // by stand-in

	toValues, toTokens *strings.Replacer

	// The maskers are made for the first message, which most runs never have.
	masker         func() *mask.Masker
	planMasker     *mask.Masker
	planMaskerOnce sync.Once
}

func newSecrets(values map[string]string) *secrets {
	s := &secrets{standIns: map[string]string{}, plain: map[string]string{}, prefix: "secret" + rand.Text()}
	toTokens := map[string]string{}
	for key, value := range values {
		standIn := fmt.Sprintf("%s%dx", s.prefix, len(s.standIns))
		s.standIns[key], s.plain[standIn], toTokens[standIn] = standIn, value, key
	}
	s.toValues, s.toTokens = longestFirst(s.plain), longestFirst(toTokens)
	s.masker = sync.OnceValue(func() *mask.Masker { return mask.New(hiddenReplacements(s.plain)) })
	return s
}

func (s *secrets) standsIn(text string) bool { return strings.Contains(text, s.prefix) }
func (s *secrets) values(text string) string { return s.toValues.Replace(text) }
func (s *secrets) tokens(text string) string { return s.toTokens.Replace(text) }
func (s *secrets) mask(text string) string   { return s.masker().Mask(text) }

// maskWithData also hides the data of the Secrets, and the passwords of the releases, among a finished plan's objects.
func (s *secrets) maskWithData(objects []*Object, text string) string {
	s.planMaskerOnce.Do(func() {
		s.planMasker = mask.New(slices.Concat(hiddenReplacements(s.plain), hiddenPasswords(objects), hiddenData(objects)))
	})
	return s.planMasker.Mask(text)
}

// occurIn looks for whole values only: an output may well be the host that a secret URL names.
func (s *secrets) occurIn(text string) bool {
	inText := func(spelling string) bool { return strings.Contains(text, spelling) }
	for _, value := range s.plain {
		if value != "" && value == text || len(value) >= mask.Shortest && slices.ContainsFunc(mask.Quotings(value), inText) {
			return true
		}
	}
	return false
}

// growth returns how much longer text is with the values in it.
func (s *secrets) growth(text string) (bytes int) {
	for standIn, value := range s.plain {
		bytes += strings.Count(text, standIn) * (len(value) - len(standIn))
	}
	return bytes
}
