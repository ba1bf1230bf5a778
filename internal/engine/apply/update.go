package apply

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/engine/apply/rollback"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

var errTenants = errors.New("a tenant submitted an object of this name, whose fields would join the manifest's: delete the tenant's object, or choose another name")

// Ownership returns the set's ownership of a target.
func (e *Engine) Ownership(ctx context.Context, t Target) (ownership.Ownership, error) {
	return e.decide(ctx, t, e.Others)
}

func (e *Engine) decide(ctx context.Context, t Target, others *inventory.Others) (ownership.Ownership, error) {
	body := sync.OnceValue(func() map[string]any { return t.Body().Object })
	manifest := ownership.Manifest{
		Name: t.String(), Body: body, Annotations: t.Annotations, Adopt: e.Adopt, DropsTheRest: t.followsKubectl(),
		WasListed: t.WasListed, WasInstalled: t.WasInstalled, IsPatched: t.Patch != nil, CreateOnly: t.CreateOnly, GoesBack: e.Mode == Rollback,
		TakesKept: t.TakesKept,
	}
	manifest.MayBeUndone = e.MayRollBack && (t.Recorded.Role == ownership.Patcher ||
		t.Recorded.Role == ownership.CoOwner && e.Mode == Rollback && t.Recorded.Manifest != e.digest(t.Object))
	if t.Live != nil && !t.Live.HasBody && !t.CreateOnly && ownership.ComparesSchemas(t.Owner, t.Live) {
		var err error
		if t.Live, err = e.Client.Get(ctx, t.At); err != nil {
			return ownership.Ownership{}, err
		}
	}
	custody := ownership.Unclaimed
	if t.Live != nil && e.Custody != nil {
		var err error
		if custody, err = e.Custody(ctx, t); err != nil {
			return ownership.Ownership{}, err
		}
	}
	among := func(listings []inventory.Listing) ownership.Ownership {
		facts := ownership.Facts{Keys: e.Record.Keys(), Owner: t.Owner, Custody: custody, Live: t.Live, Recorded: t.Recorded, Others: inventory.Held(listings)}
		return ownership.Decide(facts, manifest)
	}
	listings, err := others.Named(ctx, t.ID(), e.SetsOn(t.ID(), t.Live))
	own := among(listings)
	// The object shows no trace of an heir whose fields a third set has overwritten.
	if err == nil && own.TakesOver && t.Live.Marks().Ours() {
		if all, err := others.All(ctx, t.ID(), e.SetsOn(t.ID(), t.Live)); err == nil { // the role may not list records
			own = among(all)
		}
	}
	if err == nil && own.Refusal != "" {
		err = object.InvalidInput.Errorf("%w", Refusal(own.Refusal))
	}
	return own, err
}

// Refusal is an object that its manifest's owner may not have. It names the object.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// SetsOn includes the sets of which the object shows no trace, since this one has overwritten all their fields.
func (e *Engine) SetsOn(id object.ID, live *kube.Live) []string {
	return slices.Concat(ownership.SetsOn(live), e.Record.Saved(id).Sets())
}

func (a *attempt) update(ctx context.Context) (err error) {
	if ownership.IsTenants(a.Live) {
		return errTenants
	}
	if a.ownership, err = a.decide(ctx, a.Target, a.others); err != nil {
		return err
	}
	if a.ownership.LeftTo != "" {
		a.record(object.Unchanged, a.Live)
		return nil
	}
	adapts := a.goesBack() && !a.bringsBack && rollback.Concerns(a.GroupKind())
	// A dry run moves no version, so only content shows its change.
	yields := a.Patch != nil || a.repairs() || len(a.StartingKeys)+len(a.EmptyKeys) > 0
	if !a.Live.HasBody && (a.DryRun || adapts || yields || a.GroupKind() == kinds.CRD || a.tracksChanges() || len(a.nulled()) > 0) {
		if err := a.reread(ctx); err != nil {
			return err
		}
		return a.update(ctx)
	}
	if a.ownership.OwnerLeft && a.ownership.Omits != "" && !a.Adopt {
		a.warn("it keeps %s, which another bundle applied: to take the object over, and drop what this manifest lacks, turn adopt on", a.ownership.Omits)
	}
	if again, err := a.runJobAgain(ctx); again || err != nil {
		return err
	}
	if a.GroupKind() == kinds.CRD && !adapts {
		if err := a.checkSchema(ctx); err != nil {
			return err
		}
	}
	a.findAutoscaler(ctx)
	if adapts {
		err = a.applyAdapted(ctx)
	} else {
		err = a.apply(ctx)
	}
	if kube.IsInvalid(err) && !a.objectsToNulls(err) {
		return a.fallBack(ctx, err)
	}
	if err == nil && a.ownership.Role == ownership.Owner && staysHeadless(a.result.After, a.Target) {
		return a.leaveHeadless(ctx)
	}
	return err
}

// applyAdapted applies an earlier manifest, less what cannot be taken back.
func (a *attempt) applyAdapted(ctx context.Context) error {
	planned := a.Object
	adapted, warning := rollback.Adapt(planned, a.Live)
	a.Object = adapted
	err := a.apply(ctx)
	a.Object = planned
	if err == nil && warning != "" {
		a.warn("%s", warning)
		a.result.Unmet = true
	}
	return err
}

func (a *attempt) apply(ctx context.Context) error {
	body := a.desired()
	a.yieldToPatch(body)
	if err := a.yieldToOthers(ctx, body); err != nil {
		return err
	}
	patch, err := a.beginPatch(ctx, body)
	if err != nil {
		return err
	}
	before, err := a.handOver(ctx, a.Live, body, patch)
	if err != nil {
		return err
	}
	a.addOwnershipMetadata(body)
	body.SetUID(a.Live.UID) // without it, a deleted object would come back unmarked
	after, err := a.send(ctx, patch, before, body, kube.Writer.Apply)
	if err != nil {
		return err
	}
	if after.Terminating() {
		return errStale
	}
	outcome := object.Unchanged
	after, drops := a.withoutAbsorbed(ctx, after, body)
	if drops || a.differs(before, after, patch) || after.Annotations[marks.Origin] != a.Live.Annotations[marks.Origin] {
		outcome = object.Updated
	}
	a.record(outcome, after)
	if err := a.endPatch(ctx, patch); err != nil {
		return err
	}
	if err := a.removeNulled(ctx); err != nil {
		return err
	}
	return a.removeStrays(ctx, body)
}

// body returns the manifest as it is created.
func (a *attempt) body() *unstructured.Unstructured { return a.mended(a.Body()) }

// desired returns the manifest as it is applied to an object that exists.
func (a *attempt) desired() *unstructured.Unstructured {
	body := a.mended(desired(a.Object))
	for _, path := range a.nulled() {
		fieldset.Remove(body.Object, path)
	}
	if a.result.Scaled {
		fieldset.Remove(body.Object, replicas)
	}
	a.keepSuccessors(body)
	return body
}

// mended adapts a manifest to what has been learnt from the cluster.
func (a *attempt) mended(body *unstructured.Unstructured) *unstructured.Unstructured {
	a.dropForeign(body)
	dropNulls(body.Object, "", a.refusedNulls)
	dropFields(body.Object, "", a.unknownFields, func(any) bool { return true })
	a.markTemplate(body)
	return body
}

func desired(o *bundle.Object) *unstructured.Unstructured {
	body := o.Body()
	if o.Autoscaled {
		fieldset.Remove(body.Object, replicas)
	}
	return body
}

// addOwnershipMetadata leaves what the body has: an object that is brought back has another set's.
func (a *attempt) addOwnershipMetadata(body *unstructured.Unstructured) {
	annotations := marks.Annotations{}
	if maps.Copy(annotations, a.ownership.Annotations); a.HoldsSecretValue && a.Owner.IsSet() && a.GroupKind() != kinds.Secret {
		annotations[marks.HoldsSecret] = "true"
	}
	maps.DeleteFunc(annotations, func(_, value string) bool { return value == "" })
	if len(annotations) > 0 {
		maps.Copy(annotations, body.GetAnnotations())
		body.SetAnnotations(annotations)
	}
}
