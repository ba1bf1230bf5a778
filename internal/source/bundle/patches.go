package bundle

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksapply/eksapply/internal/source/document"
)

// readPatches checks all that can be known of a release's patches before its chart is rendered.
func readPatches(into *[]byte) fieldReader {
	return func(value any, at string) error {
		var items []any
		err := readAs(&items, "a list, such as [{target: {kind: Deployment}, patch: …}]")(value, at)
		for i, item := range items {
			err = cmp.Or(err, checkPatch(item, itemPath(at, i)))
		}
		if err == nil && len(items) > 0 {
			*into, err = encode(items)
		}
		return err
	}
}

func checkPatch(item any, at string) error {
	var text string
	var target map[string]any
	err := readMapping(map[string]fieldReader{
		"patch": readAs(&text, "text: write `patch: |` above it"),
		"target": func(value any, at string) error {
			target, _ = value.(map[string]any)
			return checkTarget(value, at)
		},
	})(item, at)
	return cmp.Or(err, checkPatchText(text, target != nil, at+".patch"))
}

var checkTarget = func() fieldReader {
	pattern := checkText("a regular expression", func(text string) error {
		_, err := regexp.Compile(text)
		return err
	})
	selector := checkText("a selector, such as app=web", func(text string) error {
		_, err := labels.Parse(text)
		return err
	})
	return readMapping(map[string]fieldReader{
		"group": pattern, "version": pattern, "kind": pattern, "name": pattern, "namespace": pattern,
		"labelSelector": selector, "annotationSelector": selector,
	})
}()

func checkText(wanted string, parse func(string) error) fieldReader {
	return func(value any, at string) error {
		text, isText := value.(string)
		if !isText {
			return badField(at, "must be text")
		}
		if err := parse(text); err != nil {
			return badField(at, "must be %s: %v", wanted, err)
		}
		return nil
	}
}

// checkPatchText reads nodes, so that no alias is expanded outside the worker.
func checkPatchText(text string, hasTarget bool, at string) error {
	decoder, found := yaml.NewDecoder(strings.NewReader(strings.TrimSpace(text))), false
	for {
		var parsed yaml.Node
		err := decoder.Decode(&parsed)
		switch {
		case errors.Is(err, io.EOF) && !found:
			return badField(at, "is missing")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return badField(at, "is neither YAML nor JSON: %v", err)
		}
		root := parsed.Content[0]
		var head struct {
			Kind     string
			Metadata struct{ Name string }
		}
		switch {
		case root.ShortTag() == "!!null":
			continue
		case root.Kind == yaml.ScalarNode:
			return badField(at, "must be a part of a manifest, or a list of JSON patch operations")
		case hasTarget:
		case root.Kind == yaml.SequenceNode:
			return badField(at, "is a JSON patch, which needs a target beside it")
		case root.Decode(&head) != nil || head.Kind == "" || head.Metadata.Name == "":
			return badField(at, "names no object: give it kind and metadata.name, or a target beside it")
		}
		found = true
	}
}

// refuseSecretPatches keeps secret values from the worker's parser, which would take their characters for syntax.
func (l *loader) refuseSecretPatches(doc document.Document) error {
	fields, _ := new(document.Decoder).Decode(doc) // it has passed once; this time the stand-ins stay
	patches, _ := mappingAt(fields, "spec")["patches"].([]any)
	for i, patch := range patches {
		if text, _ := encode(patch); l.replacer.secrets.standsIn(string(text)) {
			return badField(itemPath("spec.patches", i), "may not hold a secret replacement: put the value in spec.values, or in a Secret that the patch refers to")
		}
	}
	return nil
}
