package helmworker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// patch is one document of an entry of spec.patches. It works on one object at a time, since
// a whole build of Kustomize refuses two of one name, as a hook and its namesake are.
type patch struct {
	field string
	// It has either operations or a fragment to merge.
	operations jsonpatch.Patch
	fragment   map[string]any

	identity            *types.SelectorRegex
	labels, annotations labels.Selector
	// namespace is the release's.
	namespace string
	matched   bool
}

func newPatch(field, text string, target *types.Selector, namespace string) (_ *patch, err error) {
	p := &patch{field: field, namespace: namespace}
	content, err := yaml.YAMLToJSON([]byte(text))
	switch {
	case err != nil, string(content) == "null":
		return nil, err
	case content[0] == '[':
		p.operations, err = jsonpatch.DecodePatch(content)
	default:
		err = utiljson.Unmarshal(content, &p.fragment)
	}
	if target == nil {
		target = namedBy(&unstructured.Unstructured{Object: p.fragment}, namespace)
	}
	var identityErr, labelsErr, annotationsErr error
	p.identity, identityErr = types.NewSelectorRegex(target)
	p.labels, labelsErr = labels.Parse(target.LabelSelector)
	p.annotations, annotationsErr = labels.Parse(target.AnnotationSelector)
	return p, cmp.Or(err, identityErr, labelsErr, annotationsErr)
}

// namedBy returns the target of a patch that has none.
func namedBy(fragment *unstructured.Unstructured, namespace string) *types.Selector {
	exactly := func(text string) string { return "^" + regexp.QuoteMeta(text) + "$" } // "" would match anything
	kind := fragment.GroupVersionKind()
	id := resid.ResId{Gvk: resid.Gvk{Kind: exactly(fragment.GetKind())}, Name: exactly(fragment.GetName())}
	if fragment.GetAPIVersion() != "" {
		id.Group, id.Version = exactly(kind.Group), exactly(kind.Version)
	}
	id.Namespace = exactly(cmp.Or(fragment.GetNamespace(), namespace)) + "|" + exactly("")
	return &types.Selector{ResId: id}
}

func (p *patch) matches(o *unstructured.Unstructured) bool {
	kind, namespace := o.GroupVersionKind(), cmp.Or(o.GetNamespace(), p.namespace)
	if kinds.ClusterScoped(kind.GroupKind()) {
		namespace = ""
	}
	return p.identity.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) &&
		p.identity.MatchName(o.GetName()) && p.identity.MatchNamespace(namespace) &&
		p.labels.Matches(textsAt(o, "labels")) && p.annotations.Matches(textsAt(o, "annotations"))
}

// textsAt keeps the other entries where a template has left one without a value.
func textsAt(o *unstructured.Unstructured, field string) labels.Set {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", field)
	entries, _ := value.(map[string]any)
	texts := labels.Set{}
	for key, entry := range entries {
		texts[key], _ = entry.(string)
	}
	return texts
}

// apply returns the patched object, or nil if the patch deletes it.
func (p *patch) apply(o *unstructured.Unstructured) (patched map[string]any, err error) {
	text, err := json.Marshal(o.Object)
	if err != nil {
		return nil, err
	}
	if p.fragment != nil {
		text, err = p.mergeInto(o, text)
	} else {
		text, err = p.operations.Apply(text) // Kustomize's filter around this would round large integers
	}
	if err != nil {
		return nil, err
	}
	return patched, utiljson.Unmarshal(text, &patched)
}

func (p *patch) mergeInto(o *unstructured.Unstructured, text []byte) ([]byte, error) {
	// As in Kustomize, a fragment never renames what it is merged into.
	fragment := (&unstructured.Unstructured{Object: p.fragment}).DeepCopy()
	fragment.SetGroupVersionKind(o.GroupVersionKind())
	fragment.SetName("")
	fragment.SetNamespace("")
	fragmentText, encodeErr := json.Marshal(fragment.Object)
	change, changeErr := kyaml.Parse(string(fragmentText))
	original, originalErr := kyaml.Parse(string(text))
	if err := cmp.Or(encodeErr, changeErr, originalErr); err != nil {
		return nil, err
	}
	nodes, err := patchstrategicmerge.Filter{Patch: change}.Filter([]*kyaml.RNode{original})
	if err != nil {
		return nil, withoutContents(err)
	}
	var merged map[string]any
	if len(nodes) > 0 && !nodes[0].IsNilOrEmpty() {
		if err := nodes[0].YNode().Decode(&merged); err != nil {
			return nil, withoutContents(err)
		}
	}
	return json.Marshal(merged)
}

// withoutContents cuts off the part of the object that the library repeats, which may be a Secret's data.
func withoutContents(err error) error {
	firstLine, _, _ := strings.Cut(err.Error(), "\n")
	cause, _, _ := strings.Cut(firstLine, ": node contents")
	return errors.New(cause)
}

func (p *patch) failedOn(o *unstructured.Unstructured, err error) error {
	return fmt.Errorf("%s cannot be applied to %s %s: %w", p.field, o.GetKind(), o.GetName(), err)
}
