package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/ignore"

	"github.com/eksapply/eksapply/internal/source/document"
)

func readHelmignore(files fs.FS, folder string) (*ignore.Rules, error) {
	var raw []byte
	found, err := find(files, path.Join(folder, ignore.HelmIgnore))
	if err == nil {
		raw, err = (&budget{files: files}).read(found)
	}
	if err != nil && !errors.Is(err, errMissing) {
		return nil, err
	}
	text, err := document.Text(raw)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if err := checkIgnorePatterns(text); err != nil {
		return nil, err
	}
	rules, err := ignore.Parse(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	rules.AddDefaults()
	return rules, nil
}

// checkIgnorePatterns adds what Helm's parser lacks: a limit, and the line of a fault.
func checkIgnorePatterns(text string) error {
	const maxPatterns = 1000
	number, patterns := 0, 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if _, err := path.Match(line, ""); err != nil || strings.Contains(line, "**") {
			return fmt.Errorf("has a pattern on line %d that Helm does not take: it knows *, ? and [a-z], but not **", number)
		}
		if patterns++; patterns > maxPatterns {
			return limitError(fmt.Sprintf("has more than the limit of %d patterns", maxPatterns))
		}
	}
	return nil
}
