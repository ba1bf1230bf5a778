package apply

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// Undo takes back what the set has changed in an object that it lets go. live is nil if
// the object is missing. The outcome is a change only if something came back.
func (e *Engine) Undo(ctx context.Context, at kube.Address, live *kube.Live, entry inventory.Entry) (Result, error) {
	saved := e.Record.Saved(entry.ID())
	o := &bundle.Object{Ref: at.Ref()}
	a := &attempt{Engine: e, Target: Target{Object: o, At: at.Withheld(entry.Secret), Live: live, Recorded: entry}, others: e.Record.Others(e.Client, o.ID())}
	wanted, err := a.isFormerWanted(ctx, saved)
	switch recreating := live == nil || live.Terminating(); {
	case err != nil:
	case wanted && (recreating && saved.State != nil || !recreating && slices.Contains(e.Record.Keys(), live.Annotations[marks.Holder])):
		o.JSON, a.bringsBack = saved.Former, true
		if err = a.persist(ctx, a.bringBack); err == nil {
			err = a.dropIfAbandoned(ctx, saved)
		}
	case (saved.Tracked || len(saved.Fields) > 0) && !recreating:
		a.lettingGo = true
		err = a.persist(ctx, a.takeBack)
	}
	return a.result, err
}

// isFormerWanted is false once the sets that had the object have left, as after a rename that was completed.
func (a *attempt) isFormerWanted(ctx context.Context, saved inventory.Saved) (bool, error) {
	if saved.Former == nil || a.Recorded.Unconfirmed && a.Recorded.Inherited {
		return saved.Former != nil, nil
	}
	former := &kube.Live{}
	_ = json.Unmarshal(saved.Former, &struct{ Metadata *metav1.ObjectMeta }{&former.ObjectMeta}) // it came from JSON
	former.ManagedFields = saved.FormerManagers
	ask := a.others.Named
	if a.Recorded.Unconfirmed { // no set that lists it can be this one's heir
		ask = a.others.All
	}
	listings, err := ask(ctx, a.ID(), ownership.SetsOn(former))
	return len(inventory.Held(listings)) > 0, err
}

// dropIfAbandoned deletes what was brought back for sets that let it go meanwhile, and so never saw it.
func (a *attempt) dropIfAbandoned(ctx context.Context, saved inventory.Saved) error {
	back := a.result.After
	if a.DryRun || a.result.Unmet || back == nil || ownership.IsProtected(back) {
		return nil
	}
	a.others = a.Record.Others(a.Client, a.ID())
	if wanted, err := a.isFormerWanted(ctx, saved); wanted || err != nil {
		return err
	}
	return a.Client.Delete(ctx, a.At, kube.Same(back), metav1.DeletePropagationBackground)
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
	patched := a.Record.Saved(a.ID()).Tracked
	a.ownership = ownership.Leaving(ownership.Facts{Keys: a.Record.Keys(), Live: a.Live, Recorded: a.Recorded}, patched)
	staying := &fieldpath.Set{}
	if a.ownership.Role == ownership.Owner { // it gives back only what it took from other sets
		staying = fieldset.Parse(a.Live.ManagedFields).Named(marks.OwnerManager)
	} else if !patched {
		return nil
	}
	a.JSON, _ = json.Marshal(fieldset.Extract(a.Live.Object().Object, staying)) // it came from JSON
	err := a.apply(ctx)
	if kube.IsInvalid(err) {
		return a.fallBack(ctx, err)
	}
	return err
}
