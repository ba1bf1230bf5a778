package apply

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/source/bundle"
)

// This file is for manifests that take turns with kubectl's client-side apply.

func (t Target) followsKubectl() bool {
	return t.LikeKubectl && t.Live != nil && t.Live.Annotations[corev1.LastAppliedConfigAnnotation] != ""
}

// takeDropped makes the set the only manager of each field that the object's last applied
// configuration names and body does not. So the apply removes it, whoever wrote it, as kubectl's would.
func (a *attempt) takeDropped(owners fieldset.Owners, live *kube.Live, body *unstructured.Unstructured) (_ fieldset.Owners, dropped *fieldpath.Set) {
	last := &unstructured.Unstructured{}
	if !a.LikeKubectl || last.UnmarshalJSON([]byte(live.Annotations[corev1.LastAppliedConfigAnnotation])) != nil || bundle.Normalize(last) != nil {
		return owners, &fieldpath.Set{}
	}
	applier := fieldset.Manager{Name: a.ownership.Manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: last.GetAPIVersion()}
	dropped = owners.Take(func(m fieldset.Manager, path fieldpath.Path) bool {
		return m != applier && m.APIVersion == applier.APIVersion && m.Subresource == "" && a.isDropped(path, last.Object, body.Object)
	})
	return owners.Give(applier, dropped), dropped
}

// isDropped counts the defaults inside a dropped field too, such as a probe's, but not what others have added to it.
func (a *attempt) isDropped(path fieldpath.Path, last, body map[string]any) bool {
	names, named := fieldset.Names(path), fieldset.Has(last, path)
	isAddition := !named && (slices.Contains(names, "labels") || slices.Contains(names, "annotations"))
	if fieldset.Has(body, path) || isAddition || a.LeavesToServer(names) || isState(a.GroupKind(), names, a.Annotations.GeneratedKeys(), !named) {
		return false
	}
	for ; len(path) > 0; path = path[:len(path)-1] {
		if fieldset.Has(last, path) {
			return !fieldset.Has(body, path)
		}
	}
	return false
}

var listItem = regexp.MustCompile(`\[[^]]*\]`)

// skipsUnknown reports whether to try again without the field that the server did not know. An apply, unlike kubectl's, never ignores one.
func (a *attempt) skipsUnknown(err error) bool {
	if !a.SkipValidation || !kube.Fault(err).UnknownField {
		return false
	}
	field := "." + listItem.ReplaceAllString(kube.Fault(err).Fields[0], "[]")
	if slices.Contains(a.unknownFields, field) {
		return false
	}
	a.unknownFields = append(a.unknownFields, field)
	a.warn("its kind has no field %s, so that was left out", a.Client.Mask(kube.WithoutOddKey(kube.Fault(err).Fields[0])))
	return true
}
