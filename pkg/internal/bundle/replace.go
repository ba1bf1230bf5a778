package bundle

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/eksapply/eksapply/pkg/internal/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// Only upper-case tokens gate a file: {{pod}} in a dashboard is content.
var token = regexp.MustCompile(`\{\{[A-Z0-9_]+\}\}`)

// replacer makes literal replacements in one pass, longest key first.
type replacer struct {
	values *strings.Replacer
	// closer erases the keys that give a token its value.
	closer    *strings.Replacer
	secrets   *secrets
	multiline bool
	// mentioned says of each key whether a file has had it.
	mentioned map[string]bool
}

func newReplacer(plain, secret map[string]string) (*replacer, error) {
	r := &replacer{secrets: newSecrets(secret), mentioned: map[string]bool{}}
	values := maps.Clone(r.secrets.standIns)
	for key, value := range plain {
		if _, twice := values[key]; twice {
			return nil, object.InvalidInput.Errorf("%q is both a replacement and a secret replacement: remove one", key)
		}
		values[key] = value
		r.multiline = r.multiline || strings.Contains(value, "\n")
	}
	closing := map[string]string{}
	for key := range values {
		if key == "" {
			return nil, object.InvalidInput.Errorf("a replacement has an empty key")
		}
		r.mentioned[key] = false
		if token.MatchString(key) {
			closing[key] = " "
		}
	}
	r.values, r.closer = longestFirst(values), longestFirst(closing)
	return r, nil
}

func longestFirst(values map[string]string) *strings.Replacer {
	var pairs []string
	for _, key := range slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, key, values[key])
	}
	return strings.NewReplacer(pairs...)
}

// openTokens returns the tokens in text that have no value, and notes the keys that text mentions.
func (r *replacer) openTokens(text string) []string {
	for key, seen := range r.mentioned {
		r.mentioned[key] = seen || strings.Contains(text, key)
	}
	if !strings.Contains(text, "{{") {
		return nil
	}
	open := token.FindAllString(r.closer.Replace(text), -1)
	slices.Sort(open)
	return slices.Compact(open)
}

// replace returns the replaced text and, if lines were added, the original number of each line.
func (r *replacer) replace(text string) (replaced string, lines []int, err error) {
	if len(r.mentioned) == 0 {
		return text, nil, nil
	}
	out := boundedText{room: document.MaxBytes}
	if _, err := r.values.WriteString(&out, text); err != nil {
		return "", nil, err
	}
	replaced = out.text.String()
	if boundaries(replaced) > boundaries(text) {
		return "", nil, r.addedDocument(text)
	}
	if r.multiline {
		number := 0
		for line := range strings.Lines(text) {
			number++
			lines = append(lines, slices.Repeat([]int{number}, max(1, strings.Count(r.values.Replace(line), "\n")))...)
		}
	}
	return replaced, lines, nil
}

func (r *replacer) addedDocument(text string) error {
	fault := &document.Error{Cause: "a replacement adds a YAML document: its value may not have a line that starts with --- or ..."}
	for line := range strings.Lines(text) {
		if fault.Line++; boundaries(r.values.Replace(line)) > boundaries(line) {
			break
		}
	}
	return fault
}

func boundaries(text string) (count int) {
	endsLine := func(r rune) bool { return strings.ContainsRune("\n\r\u0085\u2028\u2029", r) }
	for line := range strings.FieldsFuncSeq(text, endsLine) {
		if document.IsBoundary(line) {
			count++
		}
	}
	return count
}

// boundedText refuses to grow past a file's limit, which a long value at many tokens could reach.
type boundedText struct {
	text strings.Builder
	room int
}

func (b *boundedText) Write(part []byte) (int, error) {
	if b.room -= len(part); b.room < 0 {
		return 0, fmt.Errorf("replacements make the file larger than the limit of %d MiB", document.MaxBytes>>20)
	}
	return b.text.Write(part)
}

// secrets keeps secret values away from the parser. A plain word stands in
// for each until the file is parsed, so any value stays text.
type secrets struct {
	standIns map[string]string
	prefix   string
	plain    []string

	toValues, toTokens, masker *strings.Replacer
}

// Masking a shorter value would garble messages, and so give it away.
const minMaskedLength = 4

func newSecrets(values map[string]string) *secrets {
	s := &secrets{standIns: map[string]string{}, prefix: "secret" + rand.Text()}
	toValues, toTokens, masks := map[string]string{}, map[string]string{}, map[string]string{}
	for key, value := range values {
		standIn := fmt.Sprintf("%s%dx", s.prefix, len(s.standIns))
		s.standIns[key], toValues[standIn], toTokens[standIn] = standIn, value, key
		s.plain = append(s.plain, value)
		if len(value) >= minMaskedLength {
			inGo := strconv.Quote(value)
			inJSON, _ := json.Marshal(value) // a string always encodes
			for _, spelling := range []string{value, inGo[1 : len(inGo)-1], string(inJSON[1 : len(inJSON)-1])} {
				masks[spelling] = "***"
			}
		}
	}
	s.toValues, s.toTokens, s.masker = longestFirst(toValues), longestFirst(toTokens), longestFirst(masks)
	return s
}

func (s *secrets) standsIn(text string) bool { return strings.Contains(text, s.prefix) }
func (s *secrets) values(text string) string { return s.toValues.Replace(text) }
func (s *secrets) tokens(text string) string { return s.toTokens.Replace(text) }
func (s *secrets) mask(text string) string   { return s.masker.Replace(text) }

func (s *secrets) occurIn(text string) bool {
	return text != "" && (s.mask(text) != text || slices.Contains(s.plain, text))
}
