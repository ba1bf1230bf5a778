package apply

import (
	"context"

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
	if conditionsOf(a.result.After)["Established"].Status == "True" {
		return nil
	}
	a.Client.Waiting(a.String() + " to be established")
	var conditions map[string]condition
	crd, err := a.Client.AwaitAfter(ctx, a.At, a.result.After, kube.Timeout, func(crd *kube.Live) bool {
		if crd != nil {
			conditions = conditionsOf(crd)
		}
		return crd == nil || conditions["Established"].Status == "True" || conditions["NamesAccepted"].Status == "False"
	})
	switch {
	case err != nil:
		return err
	case crd == nil:
		return errStale
	case conditions["Established"].Status != "True":
		return object.InvalidInput.Errorf("the cluster refuses the CRD's names: %s", conditions["NamesAccepted"].Message)
	}
	a.result.After = crd
	return nil
}

type condition struct{ Type, Status, Message string }

func conditionsOf(live *kube.Live) map[string]condition {
	var part struct {
		Status struct{ Conditions []condition }
	}
	live.Part(&part)
	byType := map[string]condition{}
	for _, c := range part.Status.Conditions {
		byType[c.Type] = c
	}
	return byType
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
