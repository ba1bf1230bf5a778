package crd

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
)

const schemaKey = "openAPIV3Schema:\n"

// mostNodes is five times what a large public CRD has.
const mostNodes = 120_000

// CutSchemas returns YAML with a comment in place of each CRD's schema, which is nearly all that a parser would spend its time on.
// It goes by indentation alone, so where the rest does not parse, the whole must be tried. restore puts the schemas back into any part.
//
// What could fill a parser's memory stays in, so that it first meets one that can be stopped.
func CutSchemas(text string) (rest string, restore func(string) string) {
	var kept strings.Builder
	var pairs []string
	for nodes, mayCut := 0, strings.Contains(text, schemaKey) && !mayHaveAnchor(text); mayCut; {
		before, body, found := strings.Cut(text, schemaKey)
		if !found {
			break
		}
		if strings.Contains(before, "\n---") || strings.HasPrefix(before, "---") {
			nodes = 0
		}
		indent := before[strings.LastIndexByte(before, '\n')+1:]
		schema := blockUnder(indent, body)
		kept.WriteString(before + schemaKey)
		if nodes += nodesIn(schema); schema != "" && nodes <= mostNodes {
			comment := fmt.Sprintf("%s # %s\n", indent, rand.Text())
			pairs = append(pairs, comment, schema)
			kept.WriteString(comment)
		} else {
			kept.WriteString(schema)
		}
		text = body[len(schema):]
	}
	return kept.String() + text, strings.NewReplacer(pairs...).Replace
}

// blockUnder returns the first lines of a text, as far as they are deeper than a key that begins its line.
func blockUnder(indent, text string) string {
	if strings.Trim(indent, " ") != "" {
		return ""
	}
	end, deeper := 0, indent+" "
	for line := range strings.Lines(text) {
		if line != "\n" && !strings.HasPrefix(line, deeper) {
			break
		}
		end += len(line)
	}
	return text[:end]
}

// nodesIn counts what may begin one.
func nodesIn(text string) (count int) {
	for _, mark := range []string{",", ":", "- ", "? ", "[", "{"} {
		count += strings.Count(text, mark)
	}
	return count
}

var anchor = regexp.MustCompile(`&[\w-]`)

func mayHaveAnchor(text string) bool {
	for _, at := range anchor.FindAllStringIndex(text, -1) {
		if before := text[:at[0]]; before == "" || strings.ContainsAny(before[len(before)-1:], " \t\r\n[{,:?") || before[len(before)-1] >= 0x80 {
			return true
		}
	}
	return false
}
