package helmworker

import (
	"fmt"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/eksapply/eksapply/internal/kube/crd"
	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// crdsOf returns the files of every crds/ as one stream, patched.
func crdsOf(loaded *chartv2.Chart, patches patches) (string, error) {
	var files []string
	for _, crd := range loaded.CRDObjects() {
		files = append(files, string(crd.File.Data))
	}
	stream, err := patches.applyToStream(strings.Join(files, "\n---\n"))
	if len(stream) > mostRenderedBytes {
		return "", fmt.Errorf("the chart's crds/ hold more than the limit of %d MiB", mostRenderedBytes>>20)
	}
	return stream, err
}

// definition is the part of a CRD that names its kinds, or a List of CRDs.
type definition struct {
	Kind  string
	Items []definition
	Spec  crd.Head
}

// kindsIn returns what the CRDs of a stream will serve. It leaves it to the parent to say what is wrong with one.
func kindsIn(stream string) map[schema.GroupVersionKind]metav1.APIResource {
	defined := map[schema.GroupVersionKind]metav1.APIResource{}
	heads, restore := crd.CutSchemas(stream)
	for _, document := range documentStart.Split(heads, -1) {
		var parsed definition
		parses := func(text string) bool {
			return yaml.NewYAMLToJSONDecoder(strings.NewReader(text)).Decode(&parsed) == nil
		}
		if !parses(document) && !parses(restore(document)) {
			continue
		}
		for _, crd := range append(parsed.Items, parsed) {
			for _, version := range crd.Spec.Versions {
				if crd.Kind == kinds.CRD.Kind && version.Served {
					kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
					defined[kind] = metav1.APIResource{Name: crd.Spec.Names.Plural, Namespaced: crd.Spec.Scope == "Namespaced"}
				}
			}
		}
	}
	return defined
}
