// Package workload knows where a kind keeps its pod spec, and what state a Job is in.
package workload

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
)

var podSpecPaths = map[schema.GroupKind][]string{
	{Kind: "Pod"}:                         {"spec"},
	{Kind: "PodTemplate"}:                 {"template", "spec"},
	{Kind: "ReplicationController"}:       {"spec", "template", "spec"},
	{Group: "apps", Kind: "Deployment"}:   {"spec", "template", "spec"},
	{Group: "apps", Kind: "ReplicaSet"}:   {"spec", "template", "spec"},
	{Group: "apps", Kind: "StatefulSet"}:  {"spec", "template", "spec"},
	{Group: "apps", Kind: "DaemonSet"}:    {"spec", "template", "spec"},
	{Group: "batch", Kind: "Job"}:         {"spec", "template", "spec"},
	{Group: "batch", Kind: "CronJob"}:     {"spec", "jobTemplate", "spec", "template", "spec"},
	{Group: "keda.sh", Kind: "ScaledJob"}: {"spec", "jobTargetRef", "template", "spec"},
}

// PodSpecPath returns the field path of a kind's pod spec, or nil if it has none.
// The caller may change or extend the result.
func PodSpecPath(kind schema.GroupKind) []string {
	return slices.Clone(podSpecPaths[kind])
}

// PodSpec decodes an object's pod spec. It returns nil if the kind has none or the manifest
// leaves it out. Unknown fields are ignored, since the cluster may be newer than this program.
func PodSpec(obj *unstructured.Unstructured) (*corev1.PodSpec, error) {
	path := podSpecPaths[obj.GroupVersionKind().GroupKind()]
	if path == nil {
		return nil, nil
	}
	fields := obj.Object
	for i, name := range path {
		switch child := fields[name].(type) {
		case nil:
			return nil, nil
		case map[string]any:
			fields = child
		default:
			return nil, fmt.Errorf("%s must be a mapping", strings.Join(path[:i+1], "."))
		}
	}
	spec, _, err := DecodePodSpec(fields)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid pod spec: %w", strings.Join(path, "."), err)
	}
	return spec, nil
}

// DecodePodSpec decodes the fields of a pod spec. Those it does not know, which includes any in
// the wrong letter case, are left out of the spec and described in unknown.
func DecodePodSpec(fields map[string]any) (spec *corev1.PodSpec, unknown []error, err error) {
	if err := checkQuantities(fields); err != nil {
		return nil, nil, err
	}
	// Unlike the unstructured converter, JSON names the faulty field and catches overflow.
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, nil, err
	}
	spec = new(corev1.PodSpec)
	if unknown, err = kjson.UnmarshalStrict(text, spec, kjson.DisallowUnknownFields); err != nil {
		return nil, nil, err
	}
	return spec, unknown, nil
}

// Sort says which of a pod's three lists a container is in. Its values read well in a message.
type Sort string

// The sorts of container.
const (
	Init      Sort = "init container"
	Ordinary  Sort = "container"
	Ephemeral Sort = "ephemeral container"
)

// Container is a container of any sort.
type Container struct {
	corev1.Container
	Sort Sort
}

// Containers lists a pod's init, ordinary and ephemeral containers, in that order.
// A nil spec has none.
func Containers(spec *corev1.PodSpec) []Container {
	if spec == nil {
		return nil
	}
	all := make([]Container, 0, len(spec.InitContainers)+len(spec.Containers)+len(spec.EphemeralContainers))
	for _, c := range spec.InitContainers {
		all = append(all, Container{c, Init})
	}
	for _, c := range spec.Containers {
		all = append(all, Container{c, Ordinary})
	}
	for _, c := range spec.EphemeralContainers {
		all = append(all, Container{corev1.Container(c.EphemeralContainerCommon), Ephemeral})
	}
	return all
}
