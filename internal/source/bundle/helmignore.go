package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
)

const helmignoreFile = ".helmignore"

// helmignore follows Helm, whose rules are not Git's: no later line takes back
// an earlier one, and `!PATTERN` leaves out all that the pattern does not match.
type helmignore []ignoreRule

type ignoreRule struct {
	pattern                     string
	wholePath, folders, negated bool
}

func readHelmignore(files fs.FS, folder string) (helmignore, error) {
	const maxRules = 1000
	rules := helmignore{{pattern: "templates/.?*", wholePath: true}}
	found, err := find(files, path.Join(folder, helmignoreFile))
	if errors.Is(err, errMissing) {
		return rules, nil
	}
	if err != nil {
		return nil, err
	}
	raw, err := (&budget{files: files}).read(found)
	if err != nil {
		return nil, err
	}
	text, err := document.Text(raw)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if _, err := path.Match(line, ""); err != nil || strings.Contains(line, "**") {
			return nil, fmt.Errorf("has a pattern on line %d that Helm does not take: it knows *, ? and [a-z], but not **", number)
		}
		var rule ignoreRule
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.folders = strings.CutSuffix(line, "/")
		rule.pattern, rule.wholePath = strings.TrimPrefix(line, "/"), strings.Contains(line, "/")
		rules = append(rules, rule)
		if len(rules) > maxRules {
			return nil, limitError(fmt.Sprintf("has more than the limit of %d patterns", maxRules))
		}
	}
	return rules, nil
}

func (h helmignore) covers(name string, isFolder bool) bool {
	return slices.ContainsFunc(h, func(rule ignoreRule) bool {
		subject := name
		if !rule.wholePath {
			subject = path.Base(name)
		}
		matches, _ := path.Match(rule.pattern, subject) // it was checked when it was read
		return (matches && (isFolder || !rule.folders)) != rule.negated
	})
}
