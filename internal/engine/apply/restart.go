package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// markTemplate copies a workload's config hash to its pod template, which rolls its pods. That waits
// until the hash first changes, so that merely annotating a running workload restarts nothing.
func (a *attempt) markTemplate(body *unstructured.Unstructured) {
	if !a.Annotations.On(marks.RestartOnChange) {
		return
	}
	pod, hash := workload.PodSpecPath(a.GroupKind()), body.GetAnnotations()[marks.ConfigHash]
	path := fieldset.Path(slices.Concat(pod[:len(pod)-1], []string{"metadata", "annotations", marks.ConfigHash})...)
	if a.Live != nil && !fieldset.Has(a.Live.Object().Object, path) {
		if known := a.Live.Annotations[marks.ConfigHash]; known == hash || known == "" && !a.NewConfig {
			return
		}
	}
	fieldset.Put(body.Object, path, hash, nil)
}
