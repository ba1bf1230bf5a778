package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/source/document"
)

// This file finds the slips that would let a token's own text, or a garbled word, reach the cluster.

var (
	spacedToken = regexp.MustCompile(`\{\{[ \t]*([A-Z0-9_]+)[ \t]*\}\}`)
	bareWord    = regexp.MustCompile(`^\w*[a-z]\w*$`)
)

// checkFilled refuses a YAML text with one of the open tokens, or with a key that misses its mark. Comments do not count.
func (r *replacer) checkFilled(text string, open []string, remedy string) error {
	if found, line := r.outsideComments(text, open); len(found) > 0 {
		return unfilledError(found, line, remedy)
	}
	if found, line := r.outsideComments(text, r.spacedTokens(text)); len(found) > 0 {
		meant := spacedToken.ReplaceAllString(found[0], "{{$1}}")
		return &document.Error{Line: line, Cause: fmt.Sprintf("%s has spaces, so it would stay as it is: write %s or, to keep the text, map it to itself", found[0], meant)}
	}
	for _, key := range slices.Sorted(maps.Keys(r.mentioned)) {
		if found, line := r.outsideComments(text, r.wordsAround(key, text)); len(found) > 0 {
			return &document.Error{Line: line, Cause: fmt.Sprintf("the replacement key %q would change part of the word %q: use a token, such as {{%s}}", key, found[0], strings.ToUpper(key))}
		}
	}
	return nil
}

func unfilledError(tokens []string, line int, remedy string) error {
	return &document.Error{Line: line, Cause: "no replacement for " + strings.Join(tokens, ", ") + ": give it a value" + remedy}
}

// spacedTokens returns the likes of {{ PW }} where {{PW}} is a key or a gate.
func (r *replacer) spacedTokens(text string) (spaced []string) {
	if !strings.Contains(text, "{{") {
		return nil
	}
	for _, match := range spacedToken.FindAllStringSubmatch(text, -1) {
		if meant := "{{" + match[1] + "}}"; match[0] != meant && !r.isKey(match[0]) && (r.isKey(meant) || slices.Contains(r.gates, meant)) {
			spaced = append(spaced, match[0])
		}
	}
	return spaced
}

// wordsAround returns the longer words that have a bare key in them, and are no keys themselves.
func (r *replacer) wordsAround(key, text string) []string {
	if !bareWord.MatchString(key) || !strings.Contains(text, key) {
		return nil
	}
	return slices.DeleteFunc(regexp.MustCompile(`[[:alnum:]]*`+key+`[[:alnum:]]*`).FindAllString(text, -1), r.isKey)
}

func (r *replacer) isKey(text string) bool {
	_, is := r.mentioned[text]
	return is
}

// outsideComments returns those of the words that are content, and the line of the first. Only a parser knows whether a # starts a comment.
func (r *replacer) outsideComments(text string, words []string) (found []string, firstLine int) {
	if len(words) == 0 {
		return nil, 0
	}
	type place struct {
		word, mark string
		line       int
	}
	var places []place
	var marked strings.Builder
	words = slices.Compact(slices.Sorted(slices.Values(words)))
	for number, line := range strings.Split(text, "\n") {
		code, rest, mayBeComment := strings.Cut(line, "#")
		for _, word := range words {
			if strings.Contains(code, word) {
				places = append(places, place{word, "", number + 1})
			} else if strings.Contains(rest, word) {
				mark := fmt.Sprintf("%s%dx", anyText, len(places))
				places, rest = append(places, place{word, mark, number + 1}), strings.ReplaceAll(rest, word, mark)
			}
		}
		if marked.WriteString(code); mayBeComment {
			marked.WriteString("#" + rest)
		}
		marked.WriteString("\n")
	}
	content := sync.OnceValue(func() string {
		replaced, _, _ := r.replace(marked.String()) // loading reports what cannot be replaced or parsed
		return document.Scalars(replaced)
	})
	for _, p := range places {
		if (p.mark == "" || strings.Contains(content(), p.mark)) && !slices.Contains(found, p.word) {
			found, firstLine = append(found, p.word), cmp.Or(firstLine, p.line)
		}
	}
	return found, firstLine
}
