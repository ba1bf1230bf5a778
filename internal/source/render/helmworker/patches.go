package helmworker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/source/render/helm"
)

// patches are a release's spec.patches, in order.
type patches []*patch

var (
	// documentStart is as lenient as Helm, which also splits where a template has eaten the line break after it.
	documentStart   = regexp.MustCompile(`(?m)^---`)
	leadingComments = regexp.MustCompile(`^(?:[ \t\r]*(?:#.*)?\n)*`)
)

func patchesOf(job helm.Job) (all patches, _ error) {
	var entries []types.Patch
	if len(job.Patches) > 0 {
		if err := json.Unmarshal(job.Patches, &entries); err != nil {
			return nil, fmt.Errorf("spec.patches cannot be read: %w", err)
		}
	}
	for i, entry := range entries {
		field := fmt.Sprintf("spec.patches[%d]", i)
		for _, text := range documentStart.Split(strings.TrimSpace(entry.Patch), -1) {
			p, err := newPatch(field, text, entry.Target, job.Namespace)
			if err != nil {
				return nil, fmt.Errorf("%s cannot be read: %w", field, err)
			}
			if p != nil {
				all = append(all, p)
			}
		}
	}
	return all, nil
}

// applyToStream rewrites only the documents that the patches change.
func (all patches) applyToStream(stream string) (_ string, err error) {
	if len(all) == 0 {
		return stream, nil
	}
	documents := documentStart.Split(stream, -1)
	for i, document := range documents {
		if documents[i], err = all.applyToDocument(document); err != nil {
			return "", err
		}
	}
	return strings.Join(documents, "---"), nil
}

func (all patches) applyToDocument(document string) (string, error) {
	// Helm drops the indentation of a template's first line, and not that of a file in crds/.
	original := parseObject(strings.TrimLeft(document, " \t\r\n"))
	if original == nil {
		original = parseObject(document)
	}
	if original == nil {
		return document, nil // it is empty, or whoever reads it next names the fault
	}
	patched, err := all.applyToObject(original)
	switch {
	case err != nil || reflect.DeepEqual(patched, original):
		return document, err
	case patched == nil:
		return "\n", nil
	}
	text, err := yaml.Marshal(patched)
	return cmp.Or(leadingComments.FindString(document), "\n") + string(text), err
}

func parseObject(document string) (fields map[string]any) {
	text, err := yaml.YAMLToJSON([]byte(document))
	if err != nil || utiljson.Unmarshal(text, &fields) != nil || fields["kind"] == nil {
		return nil
	}
	return fields
}

// applyToObject leaves its argument as it is. It returns nil for an object that a patch deletes.
func (all patches) applyToObject(fields map[string]any) (_ map[string]any, err error) {
	if o := (&unstructured.Unstructured{Object: fields}); o.IsList() && strings.HasSuffix(o.GetKind(), "List") {
		return all.applyToItems(fields)
	}
	for _, p := range all {
		o := &unstructured.Unstructured{Object: fields}
		if fields == nil || !p.matches(o) {
			continue
		}
		p.matched = true
		if fields, err = p.apply(o); err != nil {
			return nil, p.failedOn(o, err)
		}
	}
	return fields, nil
}

func (all patches) applyToItems(list map[string]any) (map[string]any, error) {
	items := []any{}
	for _, item := range list["items"].([]any) {
		if fields, isObject := item.(map[string]any); isObject {
			patched, err := all.applyToObject(fields)
			if err != nil {
				return nil, err
			}
			if patched == nil {
				continue
			}
			item = patched
		}
		items = append(items, item)
	}
	list = maps.Clone(list)
	list["items"] = items
	return list, nil
}

func (all patches) checkMatched() error {
	for _, p := range all {
		if !p.matched {
			return fmt.Errorf("%s matches nothing that the chart renders: check the kind, name and namespace that it asks for, or remove it", p.field)
		}
	}
	return nil
}
