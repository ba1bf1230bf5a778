package cdk

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

const defaultNamespace = "default"

// Objects are the manifests of a resource, in the order given.
type Objects []*unstructured.Unstructured

// ParseObjects reads a JSON array of objects and Lists. No error repeats the text, which may hold a Secret.
func ParseObjects(text string) (Objects, error) {
	var items []any
	if utiljson.Unmarshal([]byte(text), &items) != nil {
		return nil, object.InvalidInput.Errorf("Manifest is not a JSON array: look for a token whose value has a quote or a line end, which CloudFormation does not escape")
	}
	var objects Objects
	for i, item := range items {
		if item != nil && !objects.add(item) { // an empty YAML document gives a null
			return nil, object.InvalidInput.Errorf("item %d of Manifest is not a Kubernetes object: give each as a mapping with apiVersion, kind and metadata", i+1)
		}
	}
	return objects.lastOfEach(), nil
}

func (os *Objects) add(item any) (isObject bool) {
	fields, isObject := item.(map[string]any)
	body := &unstructured.Unstructured{Object: fields}
	if items, hasItems := fields["items"].([]any); hasItems && strings.HasSuffix(body.GetKind(), "List") {
		return !slices.ContainsFunc(items, func(item any) bool {
			// The items of a ConfigMapList need not repeat their kind.
			if member, _ := item.(map[string]any); member != nil && member["kind"] == nil && member["apiVersion"] == nil {
				member["apiVersion"], member["kind"] = body.GetAPIVersion(), strings.TrimSuffix(body.GetKind(), "List")
			}
			return !os.add(item)
		})
	}
	if isObject {
		*os = append(*os, body)
	}
	return isObject
}

// lastOfEach lets an object's last manifest take the place of its first, which is what applying both comes to.
func (os Objects) lastOfEach() (distinct Objects) {
	places := map[object.ID]int{}
	for _, body := range os {
		ref, err := bundle.Identify(body.DeepCopy(), defaultNamespace)
		if place, seen := places[ref.ID()]; seen && err == nil {
			distinct[place] = body
			continue
		}
		places[ref.ID()], distinct = len(distinct), append(distinct, body)
	}
	return distinct
}

// refs leaves out what names no object, and so made none.
func (os Objects) refs() (refs []object.Ref) {
	for _, body := range os {
		if ref, err := bundle.Identify(body.DeepCopy(), defaultNamespace); err == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

// load plans the objects from a text that has one to a line, so that a message's "Manifest:3" means the third.
func (os Objects) load(settings bundle.Settings, name string) (*bundle.Plan, error) {
	var text bytes.Buffer
	for _, body := range os {
		_ = json.NewEncoder(&text).Encode(body.Object) // it came from JSON
	}
	// JSON has two opening braces only inside a string, where the escape keeps {{TEXT}} from being a token.
	escaped := bytes.ReplaceAll(text.Bytes(), []byte("{{"), []byte(`{\u007b`))
	return bundle.Load(bundle.Source{Text: escaped, TextName: name, Settings: settings, LikeKubectl: true})
}

func (m Manifest) plan(settings bundle.Settings) (*bundle.Plan, error) {
	plan, err := m.Objects.load(settings, "Manifest")
	if err != nil {
		return nil, err
	}
	for _, o := range plan.Objects {
		o.LikeKubectl, o.SkipValidation = true, m.SkipValidation
		addLastApplied(o, m.Objects[o.Line-1])
	}
	return plan, nil
}

// addLastApplied annotates a manifest as kubectl would, which drops a field, and prunes an object, only by that annotation.
func addLastApplied(o *bundle.Object, given *unstructured.Unstructured) {
	given = given.DeepCopy()
	given.SetNamespace(o.Namespace)
	given.SetName(o.Name)
	annotations, _, _ := unstructured.NestedNullCoercingStringMap(given.Object, "metadata", "annotations") // planning has checked them
	others := map[string]string{}
	maps.Copy(others, annotations)
	delete(others, corev1.LastAppliedConfigAnnotation)
	given.SetAnnotations(others)
	lastApplied, _ := given.MarshalJSON() // it came from JSON

	body := o.Body()
	all := map[string]string{corev1.LastAppliedConfigAnnotation: string(lastApplied)}
	maps.Copy(all, body.GetAnnotations())
	const roomForOthers = 1024
	if size := len(lastApplied) + roomForOthers; size+sizeOf(others) > validation.TotalAnnotationSizeLimitB {
		return // kubectl cannot apply such an object at all
	}
	body.SetAnnotations(all)
	body.SetNamespace("")
	o.JSON, _ = body.MarshalJSON()
}

// contentOf returns the manifest in an object's annotation, without what differs from one resource to the next. It is nil if there is none.
func contentOf(annotations map[string]string) map[string]any {
	body := &unstructured.Unstructured{}
	if body.UnmarshalJSON([]byte(annotations[corev1.LastAppliedConfigAnnotation])) != nil {
		return nil
	}
	labels := body.GetLabels()
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, marks.CDKPruneLabel) })
	body.SetLabels(maps.Collect(maps.All(labels)))
	body.SetAnnotations(maps.Collect(maps.All(body.GetAnnotations())))
	body.SetNamespace("")
	return body.Object
}

func sizeOf(annotations map[string]string) (size int) {
	for key, value := range annotations {
		size += len(key) + len(value)
	}
	return size
}
