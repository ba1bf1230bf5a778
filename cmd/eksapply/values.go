package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eksapply/eksapply/internal/words"
)

var bareWord = regexp.MustCompile(`^\w+$`)

// asKey saves typing the braces, which shells and YAML both treat specially.
func asKey(key string) (string, error) {
	switch capitals := strings.ToUpper(key); {
	case !bareWord.MatchString(key):
		return key, nil
	case key == capitals:
		return "{{" + key + "}}", nil
	default:
		return "", fmt.Errorf("the key %q would be replaced wherever its letters occur: write %s, for the token {{%[2]s}}", key, capitals)
	}
}

func splitPairs(flag string, pairs []string, into map[string]string) error {
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return fmt.Errorf("%s takes KEY=VALUE", flag)
		}
		key, err := asKey(key)
		if err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
		into[key] = value
	}
	return nil
}

// readValues takes each value as it was typed, so that 1.30 is not 1.3.
func readValues(name string, into map[string]string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	var values map[string]*string
	documents := yaml.NewDecoder(file)
	if err := documents.Decode(&values); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s must map each key to text: %s", name, words.OneLine(err.Error()))
	}
	var more any
	if err := documents.Decode(&more); more != nil || err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s must hold one document", name)
	}
	for key, value := range values {
		if value == nil {
			return fmt.Errorf(`%s has no value in %s: write "" for an empty one, or remove the key, and close its gate with --off`, key, name)
		}
		if key, err = asKey(key); err != nil {
			return err
		}
		into[key] = *value
	}
	return nil
}
