package converge

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/object"
)

// awaitEstablished waits until the CRD's kind is served, or its names are refused.
func (a *attempt) awaitEstablished(ctx context.Context) error {
	established := func(crd *kube.Live) bool { return crd != nil && condition(crd, "Established")["status"] == "True" }
	if a.DryRun || established(a.result.After) {
		return nil
	}
	a.Client.Waiting(a.String() + " to be established")
	crd, err := a.Client.Await(ctx, a.At, kube.Patience, func(crd *kube.Live) bool {
		return crd == nil || established(crd) || condition(crd, "NamesAccepted")["status"] == "False"
	})
	switch {
	case err != nil:
		return err
	case crd == nil:
		return errStale
	case !established(crd):
		return object.InvalidInput.Errorf("the cluster refuses the CRD's names: %v", condition(crd, "NamesAccepted")["message"])
	}
	a.result.After = crd
	return nil
}

func condition(live *kube.Live, name string) map[string]any {
	conditions, _, _ := unstructured.NestedSlice(live.Object().Object, "status", "conditions")
	for _, item := range conditions {
		if fields, _ := item.(map[string]any); fields["type"] == name {
			return fields
		}
	}
	return nil
}
