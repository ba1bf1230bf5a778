package policy

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// Check returns every violation of a manifest that has been prepared and given its namespace.
// One that leaves out its pod spec or an image passes: the API server refuses to create such an
// object, and an update is for CheckResult to judge.
func (p Policy) Check(obj *unstructured.Unstructured) []string {
	violations := p.checkIdentity(obj)
	if deeperThan(p.MaxDepth, obj.Object) {
		return append(violations, fmt.Sprintf("nesting is deeper than %d levels", p.MaxDepth))
	}
	violations = append(violations, checkMetadata(obj.Object)...)
	return slices.Concat(violations, p.Block.checkService(obj), p.checkPodsOf(obj, true))
}

// CheckResult returns the violations in the pods, claims and ports of an object as the API server would store it.
// Unknown fields pass here, since a newer server fills in defaults that this program has not met.
func (p Policy) CheckResult(obj *unstructured.Unstructured) []string {
	return append(p.Block.checkService(obj), p.checkPodsOf(obj, false)...)
}

func (p Policy) checkIdentity(obj *unstructured.Unstructured) []string {
	var violations []string
	for _, required := range []struct{ field, value string }{
		{"apiVersion", obj.GetAPIVersion()},
		{"kind", obj.GetKind()},
		{"metadata.name", obj.GetName()},
	} {
		if required.value == "" {
			violations = append(violations, required.field+" is required, as a string")
		}
	}
	if name := obj.GetName(); name == "." || name == ".." || strings.ContainsAny(name, "/%") {
		violations = append(violations, fmt.Sprintf("metadata.name %q is not the name of an object", name))
	}
	// A tenant who took a record's name first could block its set, or have it prune what the tenant listed.
	if obj.GroupVersionKind().GroupKind() == kinds.Secret && strings.HasPrefix(obj.GetName(), marks.RecordPrefix) {
		violations = append(violations, fmt.Sprintf("the names of Secrets that start with %q are reserved for eksapply", marks.RecordPrefix))
	}
	// A forged revision would have its hooks run with the platform's rights.
	if obj.GroupVersionKind().GroupKind() == kinds.Secret && strings.HasPrefix(obj.GetName(), marks.RevisionPrefix) {
		violations = append(violations, fmt.Sprintf("the names of Secrets that start with %q are reserved for Helm", marks.RevisionPrefix))
	}
	violations = append(violations, p.admitNamespace(obj.GetNamespace())...)
	if obj.GetAPIVersion() == "" || obj.GetKind() == "" {
		return violations
	}
	version, err := schema.ParseGroupVersion(obj.GetAPIVersion())
	if err != nil || version.Version == "" {
		return append(violations, fmt.Sprintf("apiVersion %q is not of the form v1 or batch/v1", obj.GetAPIVersion()))
	}
	return append(violations, p.admitKind(version.WithKind(obj.GetKind()).GroupKind())...)
}

func (p Policy) checkPodsOf(obj *unstructured.Unstructured, refuseUnknown bool) []string {
	found, err := findPodSpecs(obj)
	if err != nil {
		return []string{err.Error()}
	}
	var violations []string
	var specs []*corev1.PodSpec
	for _, pod := range found {
		spec, unknown, err := workload.DecodePodSpec(pod.fields)
		if err != nil {
			violations = append(violations, fmt.Sprintf("%s is not a valid pod spec: %v", pod.path, err))
			continue
		}
		if refuseUnknown && pod.certain {
			for _, err := range unknown {
				violations = append(violations, fmt.Sprintf("%s: %v", pod.path, err))
			}
		}
		specs = append(specs, spec)
	}
	return slices.Concat(violations, p.checkPods(specs), p.checkStorage(claimsOf(obj), specs))
}

func (p Policy) checkPods(specs []*corev1.PodSpec) []string {
	var violations []string
	for _, spec := range specs {
		violations = append(violations, p.Block.check(spec)...)
		violations = append(violations, p.checkImages(spec)...)
	}
	return append(violations, p.checkTotals(specs)...)
}

// deeperThan reports whether a value lies more than the given number of levels below a node.
func deeperThan(levels int, node any) bool {
	if levels < 0 {
		return true
	}
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			if deeperThan(levels-1, child) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return deeperThan(levels-1, item) })
	}
	return false
}

func describe(c workload.Container) string { return fmt.Sprintf("%s %q", c.Sort, c.Name) }
