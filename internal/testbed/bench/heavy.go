package main

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"

	"github.com/eksapply/eksapply/internal/testbed"
)

// This file makes charts that weigh what public ones do.

var (
	//go:embed heavy/helpers.tpl
	helpers string
	//go:embed heavy/component.yaml
	component string
)

// A shape is what makes a chart heavy.
type shape struct {
	name string
	// crdFolder has the CRDs, which take crdKiB together. Those of templates/ change with every version.
	crdFolder    string
	crds, crdKiB int
	crdsChange   bool
	// Each component is a template of six objects and a section of the values. Only some are enabled.
	components, enabled int
	hasSchema           bool
}

// shapes follow kube-prometheus-stack, Argo CD, cert-manager, KEDA, Traefik, Karpenter and ingress-nginx.
var shapes = []shape{
	{"monitoring", "crds", 10, 4600, true, 200, 19, false},
	{"delivery", "templates", 3, 1750, true, 110, 8, false},
	{"certificates", "templates", 6, 970, true, 40, 7, true},
	{"autoscaler", "templates", 6, 730, true, 30, 4, false},
	{"gateway", "crds", 25, 420, false, 50, 1, true},
	{"nodes", "crds", 4, 130, true, 8, 2, false},
	{"ingress", "", 0, 0, false, 35, 2, false},
}

// writeHeavyCharts returns the folder of a platform.
func (p *programs) writeHeavyCharts() string {
	dir := p.folder("heavy")
	for _, s := range shapes {
		for _, version := range []string{"1.0.0", "1.1.0"} {
			p.write(filepath.Join(dir, s.name+"-"+version+".tgz"), s.chart(version).Tgz())
		}
	}
	return dir
}

func (s shape) named(name string) shape {
	s.name = name
	return s
}

func (s shape) chart(version string) testbed.Chart {
	files, prose := map[string]string{"templates/_helpers.tpl": helpers}, newProse()
	values, sections := "commonLabels: {team: '{{ .Release.Namespace }}'}\n", []string{}
	for i := range s.components {
		part := fmt.Sprint("part", i)
		files["templates/"+part+".yaml"] = strings.ReplaceAll(component, "$PART", part)
		values += fmt.Sprintf("%s:\n  enabled: %t\n  monitored: false\n  replicas: 1\n  image: example.test/%[1]s\n  resources:\n    requests: {cpu: 50m, memory: 64Mi}\n  settings:\n", part, i < s.enabled)
		var settings []string
		for setting := range 10 {
			values += fmt.Sprintf("    # %s\n    setting%d: value\n", prose.sentence(), setting)
			settings = append(settings, fmt.Sprintf(`"setting%d": {"type": "string", "description": %q}`, setting, prose.sentence()+" "+prose.sentence()))
		}
		sections = append(sections, fmt.Sprintf(`%q: {"type": "object", "properties": {"settings": {"type": "object", "properties": {%s}}}}`, part, strings.Join(settings, ",")))
	}
	files["values.yaml"] = values
	if s.hasSchema {
		files["values.schema.json"] = `{"type": "object", "properties": {` + strings.Join(sections, ",") + "}}"
	}
	if !s.crdsChange {
		return s.withCRDs(files, version, "1.0.0")
	}
	return s.withCRDs(files, version, version)
}

func (s shape) withCRDs(files map[string]string, version, crdVersion string) testbed.Chart {
	for i := range s.crds {
		var text strings.Builder
		fmt.Fprintf(&text, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resource%[1]ds.%[2]s.example.test
  annotations: {example.test/version: %[3]s}
spec:
  group: %[2]s.example.test
  scope: Namespaced
  names: {kind: Resource%[1]d, plural: resource%[1]ds}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
`, i, s.name, crdVersion)
		for section := 0; text.Len() < s.crdKiB<<10/s.crds; section++ {
			newProse().writeField(&text, fmt.Sprint("section", section), 3, "          ") // real schemas repeat a pod's, too
		}
		files[fmt.Sprintf("%s/resource%d.yaml", s.crdFolder, i)] = text.String()
	}
	return testbed.NewChart(s.name, version, files)
}

// prose is the same in every run.
type prose struct{ *rand.Rand }

func newProse() prose { return prose{rand.New(rand.NewPCG(1, 2))} }

var vocabulary = strings.Fields(`the a of to is if and that must may be not set field value name list pod container volume selector label namespace secret
	key port default empty optional required object resource controller request limit match expression node policy status condition reference`)

func (p prose) sentence() string {
	const sentences = 30 // with which a chart compresses about as well as a real one
	words, choice := make([]string, 16), rand.New(rand.NewPCG(p.Uint64N(sentences), 0))
	for i := range words {
		words[i] = vocabulary[choice.IntN(len(vocabulary))]
	}
	return strings.Join(words, " ") + "."
}

// writeField writes a schema of this depth.
func (p prose) writeField(text *strings.Builder, name string, depth int, indent string) {
	fmt.Fprintf(text, "%[1]s%[2]s:\n%[1]s  description: |-\n", indent, name)
	for range 1 + p.IntN(4) {
		fmt.Fprintf(text, "%s    %s\n", indent, p.sentence())
	}
	if depth == 0 {
		fmt.Fprintf(text, "%s  type: string\n", indent)
		return
	}
	fmt.Fprintf(text, "%[1]s  type: object\n%[1]s  properties:\n", indent)
	for i := range 3 {
		p.writeField(text, fmt.Sprint("field", i), depth-1, indent+"    ")
	}
}
