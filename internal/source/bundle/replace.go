package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// Only upper-case tokens gate a file: {{pod}} in a dashboard is content.
var token = regexp.MustCompile(`\{\{[A-Z0-9_]+\}\}`)

// replacer makes literal replacements in one pass, longest key first.
type replacer struct {
	values *strings.Replacer
	// closer erases the keys that give a token its value.
	closer *strings.Replacer
	// liner leaves of each replacement only a mark for every line that it adds or takes.
	liner         *strings.Replacer
	multilineKeys []string
	secrets       *secrets
	// mentioned says of each key whether a file has had it.
	mentioned map[string]bool
	// gates are the tokens that applier.yaml declares.
	gates []string
}

func newReplacer(plain map[string]string, secret *secrets) (*replacer, error) {
	r := &replacer{secrets: secret, mentioned: map[string]bool{}}
	values := maps.Clone(r.secrets.standIns)
	for key, value := range plain {
		if _, twice := values[key]; twice {
			return nil, object.InvalidInput.Errorf("%q is both a replacement and a secret replacement: remove one", key)
		}
		values[key] = value
	}
	closing, lining := map[string]string{}, map[string]string{}
	for key, value := range values {
		if key == "" {
			return nil, object.InvalidInput.Errorf("a replacement has an empty key")
		}
		r.mentioned[key] = false
		if token.MatchString(key) {
			closing[key] = " "
		}
		lining[key] = strings.Repeat(addedLine, strings.Count(value, "\n")) + strings.Repeat(takenLine, strings.Count(key, "\n"))
		if lining[key] != "" {
			r.multilineKeys = append(r.multilineKeys, key)
		}
	}
	r.values, r.closer, r.liner = longestFirst(values), longestFirst(closing), longestFirst(lining)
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

// replace returns the replaced text and, if a replacement spans lines, the original number of each line.
func (r *replacer) replace(text string) (replaced string, lines []int32, err error) {
	if len(r.mentioned) == 0 {
		return text, nil, nil
	}
	out := boundedText{room: document.MaxBytes}
	out.text.Grow(len(text) + len(text)/16)
	if _, err := r.values.WriteString(&out, text); err != nil {
		return "", nil, err
	}
	replaced = out.text.String()
	if replaced == text {
		return text, nil, nil
	}
	if r.secrets.growth(replaced) > out.room {
		return "", nil, outgrown()
	}
	if boundaries(replaced) > boundaries(text) {
		return "", nil, r.addedDocument(text)
	}
	if slices.ContainsFunc(r.multilineKeys, func(key string) bool { return strings.Contains(text, key) }) {
		lines = r.originalLines(text, strings.Count(replaced, "\n")+1)
	}
	return replaced, lines, nil
}

// Text that parses has neither of these characters.
const addedLine, takenLine = "\x00", "\x01"

func (r *replacer) originalLines(text string, count int) []int32 {
	number := int32(1)
	lines := append(make([]int32, 0, count), number)
	for _, mark := range []byte(r.liner.Replace(text)) {
		if mark == '\n' || mark == takenLine[0] {
			number++
		}
		if mark == '\n' || mark == addedLine[0] {
			lines = append(lines, number)
		}
	}
	return lines
}

func (r *replacer) addedDocument(text string) error {
	fault := &document.Error{Cause: "a replacement adds a YAML document: its value may not have a line that starts with --- or ..."}
	for line := range strings.Lines(text) {
		fault.Line++
		if boundaries(r.values.Replace(line)) > boundaries(line) {
			break
		}
	}
	return fault
}

func boundaries(text string) (count int) {
	endsLine := func(r rune) bool { return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029' }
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

func (b *boundedText) Write(part []byte) (int, error) { return b.WriteString(string(part)) }

// WriteString spares the replacer a copy of each part.
func (b *boundedText) WriteString(part string) (int, error) {
	b.room -= len(part)
	if b.room < 0 {
		return 0, outgrown()
	}
	return b.text.WriteString(part)
}

func outgrown() error {
	return &document.Error{Cause: fmt.Sprintf("replacements make the file larger than the limit of %d MiB", document.MaxBytes>>20), PastLimit: true}
}
