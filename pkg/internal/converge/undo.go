package converge

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/fieldset"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/internal/ownership"
)

// Undo takes back what the set has changed in an object that it lets go. live is nil if
// the object is missing. The outcome is a change only if something came back.
func (e *Engine) Undo(ctx context.Context, at kube.Address, live *kube.Live, entry inventory.Entry) (Result, error) {
	saved := e.Record.Saved(entry.ID())
	o := &bundle.Object{Ref: at.Ref()}
	a := &attempt{Engine: e, Target: Target{Object: o, At: at.Withheld(entry.Secret), Live: live, Recorded: entry}, others: e.Record.Others(e.Client)}
	var err error
	switch recreating := live == nil || live.Terminating(); {
	case saved.Former != nil && (recreating && saved.State != nil || !recreating && slices.Contains(e.Record.Keys(), live.Annotations[marks.Holder])):
		o.JSON, a.bringsBack = saved.Former, true
		err = a.persist(ctx, a.bringBack)
	case saved.Tracked && !recreating:
		o.JSON, _ = json.Marshal(map[string]any{"apiVersion": o.APIVersion, "kind": o.Kind, "metadata": map[string]string{"name": o.Name}}) // plain strings
		a.lettingGo = true
		err = a.persist(ctx, a.takeBack)
	}
	return a.result, err
}

// bringBack recreates another set's object as it was, with the managers that it had.
func (a *attempt) bringBack(ctx context.Context) (err error) {
	if !a.result.Outcome.IsChange() {
		if err := a.run(ctx); err != nil || a.DryRun || a.result.Unmet {
			return err
		}
		a.Live = a.result.After
	}
	if a.Live != nil {
		_, err = a.setOwners(ctx, a.Live, fieldset.Parse(a.Record.Saved(a.ID()).FormerManagers), nil)
	}
	return err
}

func (a *attempt) takeBack(ctx context.Context) error {
	if a.Live == nil || a.Live.Terminating() {
		return nil
	}
	if err := a.reread(ctx); err != nil {
		return err
	}
	a.standing = ownership.Leaving(ownership.Facts{Keys: a.Record.Keys(), Live: a.Live})
	err := a.apply(ctx)
	if kube.IsInvalid(err) {
		return a.fallBack(ctx, err)
	}
	return err
}
