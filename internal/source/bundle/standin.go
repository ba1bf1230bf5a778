package bundle

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/render/kustomize"
)

// secrets keeps secret values away from the parser. A plain word stands in
// for each until the file is parsed, so any value stays text.
type secrets struct {
	standIns map[string]string
	prefix   string
	// These three are by stand-in. An encoded text has further stand-ins, and is filled in as base64.
	plain   map[string]string
	sources map[string]secretSource
	encoded map[string]string

	toValues, toTokens *strings.Replacer

	// The maskers are made for the first message, which most runs never have.
	masker         func() *mask.Masker
	planMasker     func() *mask.Masker
	planMaskerOnce sync.Once
}

// secretSource is all that a revision keeps of a secret replacement.
type secretSource struct {
	Key       string `json:"key"`
	Reference string `json:"reference,omitempty"`
}

// newSecrets takes the values and their references by key.
func newSecrets(values, references map[string]string) *secrets {
	prefix, sources := "secret"+rand.Text(), map[string]secretSource{}
	for key := range values {
		sources[fmt.Sprintf("%s%dx", prefix, len(sources))] = secretSource{key, references[key]}
	}
	s := secretsFrom(sources, values)
	s.prefix = prefix
	return s
}

func secretsFrom(sources map[string]secretSource, values map[string]string) *secrets {
	s := &secrets{standIns: map[string]string{}, plain: map[string]string{}, sources: sources}
	toTokens := map[string]string{}
	for standIn, source := range sources {
		s.standIns[source.Key], s.plain[standIn], toTokens[standIn] = standIn, values[source.Key], source.Key
	}
	s.toValues, s.toTokens = longestFirst(s.plain), longestFirst(toTokens)
	s.masker = sync.OnceValue(func() *mask.Masker { return mask.New(hiddenReplacements(s.plain)) })
	return s
}

// addEncoded makes known the stand-ins for what a Kustomize generator has encoded.
func (s *secrets) addEncoded(texts map[string]string) {
	s.encoded = texts
	s.toValues = longestFirst(s.fillings())
}

func (s *secrets) fillings() map[string]string {
	fillings, toPlain := maps.Clone(s.plain), longestFirst(s.plain)
	for standIn, text := range s.encoded {
		fillings[standIn] = kustomize.Encode(toPlain.Replace(text))
	}
	return fillings
}

// valuesInJSON fills in the stand-ins of a JSON text, all of which are inside strings.
func (s *secrets) valuesInJSON(text []byte) []byte {
	fillings := s.fillings()
	for standIn, value := range fillings {
		quoted, _ := encode(value) // a string always encodes
		fillings[standIn] = string(quoted[1 : len(quoted)-1])
	}
	return []byte(longestFirst(fillings).Replace(string(text)))
}

// DecoyValues returns a release's values with decoys in place of its secret replacements, or nil if they have none.
func (p *Plan) DecoyValues(release *Object) []byte {
	if release.unfilled == nil {
		return nil
	}
	values := map[string]string{}
	for standIn, source := range p.secrets.sources {
		values[source.Key] = mask.Decoy(p.secrets.plain[standIn])
	}
	decoys := secretsFrom(p.secrets.sources, values)
	decoys.addEncoded(p.secrets.encoded)
	if filled := decoys.valuesInJSON(release.unfilled.values); !bytes.Equal(filled, release.unfilled.values) {
		return filled
	}
	return nil
}

// joined returns the secrets of two plans as one.
func (s *secrets) joined(other *secrets) *secrets {
	sources, values, encoded := map[string]secretSource{}, map[string]string{}, map[string]string{}
	references := map[string]string{}
	for _, each := range []*secrets{s, other} {
		for standIn, source := range each.sources {
			if taken, twice := references[source.Key]; twice && taken != source.Reference {
				source.Key += " (" + source.Reference + ")"
			}
			sources[standIn], references[source.Key], values[source.Key] = source, source.Reference, each.plain[standIn]
		}
		maps.Copy(encoded, each.encoded)
	}
	both := secretsFrom(sources, values)
	both.addEncoded(encoded)
	return both
}

func (s *secrets) standsIn(text string) bool { return strings.Contains(text, s.prefix) }
func (s *secrets) values(text string) string { return s.toValues.Replace(text) }
func (s *secrets) tokens(text string) string { return s.toTokens.Replace(text) }
func (s *secrets) mask(text string) string   { return s.masker().Mask(text) }

// maskerWithData also hides the data of the Secrets, and the passwords of the releases, among a finished plan's objects.
func (s *secrets) maskerWithData(objects []*Object) func(string) string {
	s.planMaskerOnce.Do(func() {
		hidden := slices.Concat(hiddenReplacements(s.plain), hiddenPasswords(objects), hiddenData(objects))
		s.planMasker = sync.OnceValue(func() *mask.Masker { return mask.New(hidden) })
	})
	masker := s.planMasker
	return func(text string) string { return masker().Mask(text) }
}

// occurIn looks for whole values only: an output may well be the host that a secret URL names.
func (s *secrets) occurIn(text string) bool {
	inText := func(spelling string) bool { return strings.Contains(text, spelling) }
	for _, value := range s.plain {
		if value != "" && value == text || len(value) >= mask.Shortest && slices.ContainsFunc(append(mask.Quotings(value), base64.StdEncoding.EncodeToString([]byte(value))), inText) {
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
