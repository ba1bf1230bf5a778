package bundle

import (
	"fmt"
	"strings"
	"testing"
)

func textPart(name, text string) Part          { return Part{Name: name, Text: []byte(text)} }
func folderPart(name string, files texts) Part { return Part{Name: name, Files: folder(files)} }

func planParts(parts ...Part) (*Plan, error) {
	settings, err := ReadSettings(Parts(parts))
	if err != nil {
		return nil, err
	}
	return Load(Source{Files: Parts(parts), Settings: settings})
}

func TestEachPartIsReadAsItWouldBeAlone(t *testing.T) {
	withChart := func(name string) Part {
		return folderPart(name, texts{
			"release.yaml":     manifest("eksapply.io/v1", "HelmRelease", "name: "+name, "spec: {chart: ./chart}"),
			"chart/Chart.yaml": "{apiVersion: v2, name: " + name + ", version: 1.0.0}",
		})
	}
	plan, err := planParts(
		textPart("conf/applier.yaml", "{name: shop, unfilledTokens: skip}"),
		folderPart("x", texts{"a.yaml": configMap("x", ""), "blank.yaml": "", "gated.yaml": configMap("'{{OFF}}'", "")}),
		folderPart("y", texts{"kustomization.yaml": "{resources: [a.yaml], namePrefix: built-}", "a.yaml": configMap("why", "")}),
		textPart("late/post-helm-z.yaml", configMap("z", "")),
		withChart("one"), withChart("two"),
	)
	if err != nil {
		t.Fatal(err)
	}
	var planned []string
	for _, o := range plan.Objects {
		planned = append(planned, fmt.Sprint(o.Name, " ", o.File, " ", o.Phase))
	}
	wantEqual(t, planned, []string{
		"x x/a.yaml base", "built-why y/a.yaml base", "z late/post-helm-z.yaml post-helm", "one one/release.yaml base", "two two/release.yaml base",
	})
	wantEqual(t, plan.Settings.Name, "shop")
	// Either holds pruning back.
	wantEqual(t, plan.Blank, []string{"x/blank.yaml"})
	wantEqual(t, plan.Skipped[0].File, "x/gated.yaml")
}

func TestPartsThatAreRefused(t *testing.T) {
	good := folderPart("good", texts{"a.yaml": configMap("a", "")})
	named := func(name string) Part {
		return folderPart(name, texts{"applier.yaml": "name: " + name, "a.yaml": configMap(name, "")})
	}
	for says, parts := range map[string][]Part{
		"one and two both give an applier.yaml": {named("one"), named("two")},
		"first defined at good/a.yaml:1":        {good, textPart("b.yaml", configMap("a", ""))},
		"b.yaml holds no manifest":              {good, textPart("b.yaml", "# nothing\n")},
		"empty holds no manifest":               {good, folderPart("empty", texts{"README.md": ""})},
		"the file is empty":                     {good, textPart("applier.yaml", "\n")},
		"a.yaml:1] in broken":                   {good, folderPart("broken", texts{"a.yaml": "kind: ["})},
		"no replacement for {{TAG}}":            {good, textPart("b.yaml", configMap("'{{TAG}}'", ""))},
		"not clear in which source":             {good, folderPart("other", texts{}), textPart("applier.yaml", "kustomize: prod")},
	} {
		if _, err := planParts(parts...); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}
