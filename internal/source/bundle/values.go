package bundle

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
)

// otherFileError is a fault that an object has in a file other than its own.
type otherFileError struct {
	file *file
	error
}

func (e *otherFileError) Unwrap() error { return e.error }

var errSecretInKey = errors.New("a secret replacement stands in a key: it can only be part of a value")

// mergeValues returns a release's values as JSON.
func (l *loader) mergeValues(o *Object, spec *releaseSpec, repaired *repairs) ([]byte, error) {
	merged := map[string]any{}
	decoder := document.Decoder{Rewrite: l.secretFiller(o)}
	for i, written := range spec.valuesFiles {
		field := itemPath("spec.valuesFiles", i)
		found, err := l.locate(o, field, written)
		if err != nil {
			return nil, err
		}
		if found.IsDir() {
			return nil, badField(field, "names the folder %s: list each file", found.name)
		}
		raw, err := l.carried.read(found)
		if err != nil {
			return nil, atPath(field, found.name, err)
		}
		file := &file{name: found.name}
		if err := l.mergeFile(merged, file, raw, &decoder); err != nil {
			return nil, &otherFileError{file, err}
		}
		repaired.valuesTexts = append(repaired.valuesTexts, file.text)
	}
	overlay(merged, spec.values)
	return encode(merged)
}

func (l *loader) mergeFile(merged map[string]any, file *file, raw []byte, decoder *document.Decoder) error {
	text, err := document.Text(raw)
	if err != nil {
		return err
	}
	// To skip only this file would install the chart without the values that may keep its data.
	if err := l.replacer.checkFilled(text, l.replacer.openTokens(text), " or, to gate the release, put the token in the release's own file too"); err != nil {
		return err
	}
	if strings.TrimSpace(text) == "" && !slices.Contains(l.plan.Blank, file.name) {
		l.plan.Blank, l.plan.blankValues = append(l.plan.Blank, file.name), file.name
	}
	if file.text, file.lines, err = l.replacer.replace(text); err != nil {
		return err
	}
	for values, err := range decoder.Values(file.text) {
		if err != nil {
			return err
		}
		if textOf(values, "apiVersion") != "" && textOf(values, "kind") != "" && textOf(values["metadata"], "name") != "" {
			return &document.Error{Line: 1, Cause: "this is a manifest, but spec.valuesFiles names it: correct the path"}
		}
		if encoded, _ := encode(values); bytes.Contains(encoded, []byte(l.replacer.secrets.prefix)) {
			return errSecretInKey
		}
		overlay(merged, values)
	}
	return nil
}

// overlay merges as `helm -f a -f b` does: mappings key by key, while a list or a null replaces what was there.
func overlay(below, above map[string]any) {
	for key, value := range above {
		lower, lowerIsMapping := below[key].(map[string]any)
		if upper, isMapping := value.(map[string]any); isMapping && lowerIsMapping {
			overlay(lower, upper)
		} else {
			below[key] = value
		}
	}
}
