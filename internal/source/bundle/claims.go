package bundle

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/document"
)

// claims are the paths that releases name, and that are therefore no manifests.
// They are read before any file is planned, from gated files too. A token in a
// path stands for any text, so ./values/{{STAGE}}.yaml claims every stage's file.
type claims struct {
	charts, values []string
}

// anyText takes a token's place, since YAML cannot parse one everywhere.
const anyText = "eksapply-any-text"

var (
	// A token alone on its line stands for a block, or for nothing.
	tokenLine = regexp.MustCompile(`(?m)^[ \t]*(` + token.String() + `[ \t]*)+$`)
	globSigns = strings.NewReplacer(anyText, "*", "*", `\*`, "?", `\?`, "[", `\[`)
)

func withoutTokens(text string) string {
	return token.ReplaceAllString(tokenLine.ReplaceAllString(text, ""), anyText)
}

// MayHoldRelease is false only for a text that has none.
func MayHoldRelease(text string) bool { return strings.Contains(text, kinds.HelmRelease.Group+"/v") }

// add notes what the releases in a file's text name.
func (c *claims) add(text string) {
	for doc, err := range document.SplitLeniently(withoutTokens(text)) {
		if err != nil || !isRelease(typeOf(doc)) {
			continue
		}
		// Planning refuses a path without its ./ or its list, and one message is enough.
		if chart := doc.Field("spec", "chart"); doc.Field("spec", "repository") == "" {
			c.charts = append(c.charts, claimPattern(chart))
		}
		for _, written := range doc.Select("spec.valuesFiles[]") {
			c.values = append(c.values, claimPattern(written.Field()))
		}
	}
}

func claimPattern(written string) string { return globSigns.Replace(path.Clean(slashed(written))) }

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // its signs are escaped
		return matches
	})
}

// takesAsValues never says so of what may be a manifest, whose objects would be
// pruned. A file that only a token's stand-in matches gets less benefit of the doubt.
func (c *claims) takesAsValues(name, text string) bool {
	if !matchesAny(c.values, name) {
		return false
	}
	named := slices.Contains(c.values, globSigns.Replace(name))
	for doc, err := range document.SplitLeniently(withoutTokens(text)) {
		switch {
		case err != nil:
			if !named || strings.Contains(text, "apiVersion:") {
				return false
			}
		case doc.Field("metadata", "name")+doc.Field("metadata", "generateName") != "" && (!named || typeOf(doc).APIVersion != "" && typeOf(doc).Kind != ""):
			return false
		case typeOf(doc).APIVersion != "" && !named:
			return false
		}
	}
	return named || strings.TrimSpace(text) != ""
}
