package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/pkg/object"
)

// awaitEstablished waits until the CRD's kind is served, or its names are refused.
func (a *attempt) awaitEstablished(ctx context.Context) error {
	if a.DryRun {
		return nil
	}
	defer a.Client.ForgetGroupOf(a.Name) // or the undoing of a failed run would take the kind's objects for absent
	established := func(crd *kube.Live) bool { return crd != nil && condition(crd, "Established")["status"] == "True" }
	if established(a.result.After) {
		return nil
	}
	a.Client.Waiting(a.String() + " to be established")
	crd, err := a.Client.Await(ctx, a.At, kube.Timeout, func(crd *kube.Live) bool {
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

// renameDroppedVersions moves every manager's entry to the manifest's version. The server must convert
// the object to each entry's version for an apply, and cannot once the CRD has dropped that.
func (a *attempt) renameDroppedVersions(ctx context.Context, refusal error) error {
	if a.DryRun || a.Live == nil {
		return refusal
	}
	if err := a.reread(ctx); err != nil {
		return err
	}
	var owners fieldset.Owners
	for _, owner := range fieldset.Parse(a.Live.ManagedFields) {
		owner.APIVersion = a.APIVersion
		owners = owners.Give(owner.Manager, owner.Fields)
	}
	renamed, err := a.setOwners(ctx, a.Live, owners, nil)
	if err == nil {
		a.Live, a.renamedVersions = renamed, true
	}
	return err
}
