package helmworker

import (
	"slices"

	"helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// Helm deletes a hook before it runs it again, even if the chart names no policy. Charts make
// a claim or a namespace a hook so that it outlasts the release, and the next install would wipe it.

func isSpared(info *resource.Info) bool {
	annotations, _ := meta.NewAccessor().Annotations(info.Object) // Helm has parsed it
	holdsData := slices.Contains([]schema.GroupKind{kinds.Claim, kinds.Volume, kinds.Namespace}, info.Mapping.GroupVersionKind.GroupKind())
	return holdsData && annotations[releasev1.HookAnnotation] != "" && annotations[releasev1.HookDeleteAnnotation] == ""
}

func withoutSpared(hooks kube.ResourceList) kube.ResourceList {
	return hooks.Filter(func(info *resource.Info) bool { return !isSpared(info) })
}

// Delete gets only hooks.
func (c ruledClient) Delete(hooks kube.ResourceList, policy metav1.DeletionPropagation) (*kube.Result, []error) {
	hooks = withoutSpared(hooks)
	if len(hooks) == 0 {
		return &kube.Result{}, nil
	}
	return c.Interface.Delete(hooks, policy)
}

// Create applies a spared hook, since it may exist.
func (c ruledClient) Create(resources kube.ResourceList, options ...kube.ClientCreateOption) (*kube.Result, error) {
	if c.skipsWrite() {
		return &kube.Result{}, nil
	}
	if slices.ContainsFunc(resources, isSpared) {
		options = append(options, kube.ClientCreateOptionServerSideApply(true, true))
	}
	return c.Interface.Create(resources, options...)
}
