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
	manifest := ownership.Manifest{Body: body, Annotations: t.Annotations, Adopt: e.Adopt, DropsTheRest: t.followsKubectl()}
	manifest.MayBeUndone = e.ForStack && t.Recorded.Role == ownership.Patcher ||
		t.Recorded.Role == ownership.CoOwner && e.WasAppliedBefore(t) && t.Recorded.Manifest != e.digest(t.Object)
	among := func(listings []inventory.Listing) ownership.Ownership {
		return ownership.Decide(ownership.Facts{Keys: e.Record.Keys(), Live: t.Live, Recorded: t.Recorded, Others: inventory.Held(listings)}, manifest)
	}
	listings, err := others.Named(ctx, t.ID(), e.SetsOn(t.ID(), t.Live))
	own := among(listings)
	// The object shows no trace of an heir whose fields a third set has overwritten.
	if err == nil && own.TakesOver && t.Live.Marks().Ours() {
		if all, err := others.All(ctx, t.ID(), e.SetsOn(t.ID(), t.Live)); err == nil { // the role may not list records
			own = among(all)
		}
	}
	return own, err
}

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
	retreats := a.GoingBack && rollback.Concerns(a.GroupKind())
	if !a.Live.HasBody && (a.DryRun || retreats || a.tracksChanges() || len(a.nulled()) > 0) { // a dry run moves no version, so only content shows its change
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
	if retreats {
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
	patch, err := a.beginPatch(ctx, body)
	if err != nil {
		return err
	}
	before, err := a.handOver(ctx, a.Live, body, patch)
	if err != nil {
		return err
	}
	a.stamp(body)
	body.SetUID(a.Live.UID) // without it, a deleted object would come back unmarked
	after, err := a.send(ctx, patch, before, body, kube.Writer.Apply)
	if err != nil {
		return err
	}
	if after.Terminating() {
		return errStale
	}
	outcome := object.Unchanged
	if a.differs(before, after, patch) || after.Annotations[marks.Origin] != a.Live.Annotations[marks.Origin] {
		outcome = object.Updated
	}
	a.record(outcome, after)
	if err := a.endPatch(ctx, patch); err != nil {
		return err
	}
	return a.removeNulled(ctx)
}

// body returns the manifest as it is created.
func (a *attempt) body() *unstructured.Unstructured { return a.mended(a.Body()) }

// desired returns the manifest as it is applied to an object that exists.
func (a *attempt) desired() *unstructured.Unstructured {
	body := a.mended(desired(a.Object))
	for _, path := range a.nulled() {
		fieldset.Remove(body.Object, path)
	}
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

// stamp marks an object of the set's own.
func (a *attempt) stamp(body *unstructured.Unstructured) {
	if a.ownership.Role == ownership.Owner {
		annotations := a.marks()
		maps.Copy(annotations, body.GetAnnotations())
		body.SetAnnotations(annotations)
	}
}

func (a *attempt) marks() map[string]string {
	annotations := map[string]string{marks.Origin: a.ownership.Origin}
	if key := a.Record.Set.Key(); key != "" {
		annotations[marks.Holder] = key
	}
	return annotations
}
