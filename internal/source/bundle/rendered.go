package bundle

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/kube/crd"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file plans what a chart has rendered. Its user cannot edit that, so it is read as Helm reads it, and repaired where that is safe.

// Rendered is a YAML stream of a release.
type Rendered struct {
	Text string
	// Of is the HelmRelease, whose namespace, phase and place the objects get.
	Of    *Object
	Claim marks.Claim
	// NameSeed decides the names of the objects that have only a generateName.
	NameSeed string
}

// Objects returns the normalized objects. Of two with one identity, the last counts.
func (r Rendered) Objects() (objects []*Object, warnings []string, err error) {
	places := map[object.ID]int{}
	err = r.each(func(ref object.Ref, body *unstructured.Unstructured) error {
		o := &Object{
			Ref: ref, Phase: r.Of.Phase, File: r.Of.File, Line: r.Of.Line, Owner: marks.Owner{Release: r.Of.Ref, Claim: r.Claim},
			HoldsSecretValue: r.Of.HoldsSecretValue, SkipValidation: true,
			CreateOnly: r.Claim == marks.Shared && r.Of.Release != nil && r.Of.Release.KeepsCRDs,
			TakesKept:  r.Of.Release != nil && r.Of.Release.TakesKept,
		}
		o.NamesNamespace = body.GetNamespace() != ""
		repaired := repairs{lenient: true}
		if err := o.fillRendered(body, &repaired); err != nil {
			return fmt.Errorf("%s: %w", ref, err)
		}
		for _, warning := range repaired.warnings {
			warnings = append(warnings, fmt.Sprintf("%s: %v", ref, &warning))
		}
		if place, repeats := places[o.ID()]; repeats {
			objects[place] = o
		} else {
			places[o.ID()], objects = len(objects), append(objects, o)
		}
		return nil
	})
	if err == nil && r.Claim == marks.Whole {
		warnings = append(warnings, linkAmong(objects)...)
	}
	return objects, warnings, err
}

// linkAmong resolves the annotation after within one chart. Helm ignores it, and so a faulty one only costs the order.
func linkAmong(objects []*Object) (warnings []string) {
	if !slices.ContainsFunc(objects, func(o *Object) bool { return o.Annotations[marks.After] != "" }) {
		return nil
	}
	chart := (&Plan{secrets: newSecrets(nil, nil)}).With(objects, Definitions(objects))
	for _, fault := range chart.link() {
		warnings = append(warnings, fmt.Sprintf("%v; the chart's objects are applied in the default order", fault))
		for _, o := range objects {
			o.after = nil
		}
	}
	return warnings
}

func (o *Object) fillRendered(body *unstructured.Unstructured, repaired *repairs) (err error) {
	if err := repaired.normalize(body); err != nil {
		return err
	}
	o.Nulls, o.Annotations = repaired.nulls, marks.Annotations{}
	maps.Copy(o.Annotations, body.GetAnnotations())
	maps.Copy(o.Annotations, o.Owner.Annotations())
	setTextMap(mappingAt(body.Object, "metadata"), "annotations", o.Annotations)
	if o.Owner.Claim == marks.Whole {
		_ = unstructured.SetNestedField(body.Object, "Helm", "metadata", "labels", marks.ManagedBy) // normalizing made them a mapping
	}
	// A chart's Service may select pods that are not the chart's, and never come. Its workloads speak for themselves.
	if o.GroupKind() == kinds.Service && !o.Annotations.Off(marks.AllowEmptyEndpoints) {
		o.Annotations[marks.AllowEmptyEndpoints] = "true"
	}
	body.SetNamespace("")
	o.JSON, err = encode(body.Object)
	return err
}

// Refs returns only the objects' names, and so takes whatever Helm has taken.
func (r Rendered) Refs() (refs []object.Ref, err error) {
	heads, _ := crd.CutSchemas(r.Text)
	for _, text := range []string{heads, r.Text} {
		r.Text, refs = text, nil
		if err = r.each(func(ref object.Ref, _ *unstructured.Unstructured) error { refs = append(refs, ref); return nil }); err == nil {
			break
		}
	}
	return refs, err
}

func (r Rendered) each(visit func(object.Ref, *unstructured.Unstructured) error) error {
	names := nameGenerator{set: r.Of.String() + r.NameSeed, uses: map[object.ID]int{}}
	var visitNode func(node any) error
	visitNode = func(node any) error {
		fields, isMapping := node.(map[string]any)
		if node == nil || isMapping && len(fields) == 0 {
			return nil
		}
		body := &unstructured.Unstructured{Object: fields}
		if items, hasItems := fields["items"]; hasItems && strings.HasSuffix(body.GetKind(), "List") {
			list, _ := items.([]any)
			for _, item := range list {
				if err := visitNode(item); err != nil {
					return err
				}
			}
			return nil
		}
		if body.GetName() == "" && body.GetGenerateName() != "" {
			body.SetName(names.next(body, r.Of.Namespace))
		}
		if kinds.ClusterScoped(body.GroupVersionKind().GroupKind()) {
			body.SetNamespace("")
		}
		ref, err := Identify(body, r.Of.Namespace)
		if err != nil {
			return fmt.Errorf("a manifest is no Kubernetes object: its %w", err)
		}
		if kinds.ClusterScoped(ref.GroupKind()) {
			ref.Namespace = ""
		}
		return visit(ref, body)
	}
	for _, document := range documentsOf(r.Text) {
		var node any
		if document.err == nil {
			document.err = utiljson.Unmarshal(document.text, &node) // which keeps integers
		}
		if err := cmp.Or(document.err, visitNode(node)); err != nil {
			return err
		}
		document.text = nil
	}
	return nil
}

type renderedDocument struct {
	text []byte
	err  error
}

// documentsOf turns a stream into JSON, on all processors: one chart's CRDs may be most of a run's work.
func documentsOf(stream string) (documents []*renderedDocument) {
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(stream))); ; {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if documents = append(documents, &renderedDocument{text, err}); err != nil {
			break
		}
	}
	const nodesPerText = 10
	parsing := memory.NewGate()
	_ = parallel.Each(documents, func(d *renderedDocument) error {
		if d.err == nil {
			parsing.Do(max(nodesPerText*len(d.text), parsing.Room/runtime.GOMAXPROCS(0)), func() { d.text, d.err = yaml.YAMLToJSON(d.text) })
		}
		return nil
	})
	return documents
}

// With returns the plan with its releases' objects, and the kinds that those define. Find prefers a manifest of the same object.
func (p *Plan) With(objects []*Object, defined map[schema.GroupKind]Definition) *Plan {
	wider := *p
	wider.Objects = slices.Concat(p.Objects, objects)
	wider.held, wider.definitions = map[object.ID]*Object{}, map[schema.GroupKind]Definition{}
	maps.Copy(wider.definitions, defined)
	for _, o := range slices.Backward(wider.Objects) {
		wider.held[o.ID()] = o
	}
	maps.Copy(wider.definitions, p.definitions)
	return &wider
}
