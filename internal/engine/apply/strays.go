package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/engine/drift"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// removeStrays takes out what was added by hand, which no apply would. It is one write, so that a refusal leaves the fields their managers, and in sight.
func (a *attempt) removeStrays(ctx context.Context, manifest *unstructured.Unstructured) error {
	if !a.HasStrays || a.DryRun {
		return nil
	}
	live := a.result.After
	body := live.Object().DeepCopy()
	for path := range drift.Strays(live, a.ownership.Manager, manifest.Object).All() {
		fieldset.Remove(body.Object, path)
	}
	mended, err := a.writer(marks.Keeper).Put(ctx, a.At, body)
	if kube.IsInvalid(err) {
		a.warn("the fields that were added by hand cannot be removed: %v", err)
		return nil
	}
	if err == nil {
		a.record(object.Updated, mended)
	}
	return err
}
