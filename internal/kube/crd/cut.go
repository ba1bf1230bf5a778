package crd

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// CutSchemas returns YAML with a comment in place of each CRD's schema, which is nearly all that a parser would spend its time on.
// It goes by indentation alone, so where the rest does not parse, the whole must be tried. restore puts the schemas back into any part.
func CutSchemas(text string) (rest string, restore func(string) string) {
	const key = "openAPIV3Schema:\n"
	var kept strings.Builder
	var pairs []string
	for {
		at := strings.Index(text, key)
		if at < 0 {
			kept.WriteString(text)
			return kept.String(), strings.NewReplacer(pairs...).Replace
		}
		indent, body := text[strings.LastIndexByte(text[:at], '\n')+1:at], text[at+len(key):]
		kept.WriteString(text[:at+len(key)])
		end := 0
		for line := range strings.Lines(body) {
			if line != "\n" && !strings.HasPrefix(line, indent+" ") {
				break
			}
			end += len(line)
		}
		// No cluster stores a larger one, and it takes a parser that can be stopped.
		if end > 0 && end < 3<<20 && strings.Trim(indent, " ") == "" {
			comment := fmt.Sprintf("%s # %s\n", indent, rand.Text())
			kept.WriteString(comment)
			pairs, body = append(pairs, comment, body[:end]), body[end:]
		}
		text = body
	}
}
