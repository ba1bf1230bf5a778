package helmworker

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

// A template that takes the values whole may use any of them.
var takesAllValues = regexp.MustCompile(`(to(Yaml|Json|PrettyJson)|range[^}]*:=)\s+\$?\.Values\s*(\||-?}})|{{-?\s*\$?\.Values\s*\|\s*to(Yaml|Json)`)

// unknownValues returns the top-level keys that can have no effect. given is the values as text, where `tpl` may use a key.
func unknownValues(loaded *chartv2.Chart, values map[string]any, given []byte) []string {
	var schema struct{ Properties map[string]any }
	_ = json.Unmarshal(loaded.Schema, &schema) // rendering reports a damaged one
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(key string) bool {
		_, isDefined := loaded.Values[key]
		return isDefined || schema.Properties[key] != nil || key == "global" || key == "tags" || isForASubchart(loaded, key)
	})
	if len(keys) == 0 {
		return nil
	}
	templates, defaults := string(given)+templatesOf(loaded), ""
	for _, file := range loaded.Raw {
		if file.Name == "values.yaml" {
			defaults = string(file.Data)
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool {
		name := regexp.QuoteMeta(key)
		used := regexp.MustCompile(`[vV]alues\)?\.` + name + `\b|Values(\.AsMap)?\s+"` + name + `"|"` + name + `"[^}]*\.Values[\s)}]`)
		commentedOut := regexp.MustCompile(`(?m)^#+ ?` + name + `:`)
		return used.MatchString(templates) || used.MatchString(defaults) || commentedOut.MatchString(defaults) || takesAllValues.MatchString(templates)
	})
}

func isForASubchart(loaded *chartv2.Chart, key string) bool {
	return slices.ContainsFunc(loaded.Dependencies(), func(sub *chartv2.Chart) bool { return sub.Name() == key }) ||
		slices.ContainsFunc(loaded.Metadata.Dependencies, func(d *chartv2.Dependency) bool {
			return d.Alias == key || strings.Contains(","+strings.ReplaceAll(d.Condition, ".", ",")+",", ","+key+",")
		})
}

// templatesOf returns all that runs with the chart's own values: its templates, the files that they may run, and its libraries.
func templatesOf(loaded *chartv2.Chart) string {
	var text strings.Builder
	for _, file := range slices.Concat(loaded.Templates, loaded.Files) {
		if !strings.HasPrefix(file.Name, "crds/") && path.Ext(file.Name) != ".md" {
			text.Write(file.Data)
		}
	}
	for _, sub := range loaded.Dependencies() {
		if sub.Metadata.Type == "library" {
			text.WriteString(templatesOf(sub))
		}
	}
	return text.String()
}
