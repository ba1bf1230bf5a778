package apply

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/apply/exclusive"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// fallBack answers a 422, by the gentlest way that works. The manifest may clash
// with fields that others own, or change one that is immutable.
func (a *attempt) fallBack(ctx context.Context, refusal error) error {
	if err := a.reread(ctx); err != nil {
		return err
	}
	for _, try := range []func(context.Context, error) error{a.displace, a.replace, a.keepLiveValues} {
		if err := try(ctx, refusal); !kube.IsInvalid(err) {
			return err
		}
	}
	if a.lettingGo {
		a.leave("the set's changes stay, since the object is not valid without them: %v", refusal)
		return nil
	}
	remedy, advice, err := a.remedy(ctx, kube.Fault(refusal).Fields)
	if err != nil {
		return err
	}
	// If the manifest could be created, what stands in its way is the live object.
	obstacle := a.writer(a.ownership.Manager).CouldCreate(ctx, a.At, a.successor(a.stateOf(a.Live)))
	switch {
	case a.goesBack() && (remedy != recreate || obstacle != nil): // a rollback that failed would leave the stack stuck
		a.leave("it cannot go back, and stays as it is: %v; %s", refusal, cmp.Or(advice, "it could not be created anew"))
		return nil
	case kube.IsInvalid(obstacle) && slices.Contains(kube.Fault(refusal).Fields, kube.Fault(obstacle).Fields[0]):
		return refusal
	case remedy == refuse:
		return fmt.Errorf("%w; %s", refusal, advice)
	case obstacle != nil:
		return object.ClassOf(refusal).Errorf("%v; nothing was deleted, since it could not be created anew: %w", refusal, obstacle) // only the obstacle could yet be lifted
	case remedy == leave:
		a.leave("%v; %s", refusal, advice)
		return nil
	default:
		return a.recreate(ctx)
	}
}

// goesBack also covers a manifest that a rollback has applied: its stack goes on with that template.
func (a *attempt) goesBack() bool {
	return a.Mode != Forward || a.bringsBack || a.InForce || a.Recorded.Unmet != "" && a.Recorded.Unmet == a.digest(a.Object)
}

func (a *attempt) leave(format string, args ...any) {
	a.warn(format, args...)
	a.record(object.Unchanged, a.Live)
	a.result.Unmet = true
}

// takesExclusiveFields are the kinds in which a set may remove a clashing field, whoever's the object is.
var takesExclusiveFields = []schema.GroupKind{kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.DisruptionBudget}

// displace removes just the fields of someone else's object that cannot stand beside the manifest's.
func (a *attempt) displace(ctx context.Context, refusal error) error {
	if a.ownership.Role == ownership.Owner || !slices.Contains(takesExclusiveFields, a.GroupKind()) {
		return refusal
	}
	body := a.desired()
	patch, err := a.beginPatch(ctx, body)
	displaced := exclusive.Displaced(a.Live.Object().Object, body.Object)
	if err != nil || len(displaced) == 0 {
		return cmp.Or(err, refusal)
	}
	if patch != nil {
		patch.removed = append(patch.removed, displaced...)
	}
	exclusive.Remove(body.Object, a.Live.Object().Object, displaced)
	return a.overwrite(ctx, patch, body, kube.Writer.MergeLists)
}

// replace overwrites the object in place.
func (a *attempt) replace(ctx context.Context, refusal error) error {
	// Controllers keep a binding or a selector in the specs of these kinds.
	if kind := a.GroupKind(); !a.ownership.MayOverwrite() || kind == kinds.Volume || kind == kinds.Claim || kind == kinds.Job {
		return refusal
	}
	body := a.desired()
	patch, err := a.beginPatch(ctx, body)
	if err != nil {
		return err
	}
	a.addOwnershipMetadata(body)
	carryState(body, a.stateOf(a.Live))
	carryOthers(body, a.Live, a.ownership.Manager)
	return a.overwrite(ctx, patch, body, kube.Writer.Put)
}

func (a *attempt) overwrite(ctx context.Context, p *patch, body *unstructured.Unstructured, write verb) error {
	body.SetUID(a.Live.UID)
	body.SetResourceVersion(a.Live.ResourceVersion)
	replaced, err := a.send(ctx, p, a.Live, body, write)
	if err != nil {
		return err
	}
	a.record(object.Replaced, replaced)
	if a.DryRun {
		return nil
	}
	// The fields that changed belong to an update entry, which later applies would never trim.
	a.Live = replaced
	return a.apply(ctx)
}

// keepLiveValues applies the manifest without the saved values that the server refuses, such as a claim's smaller size.
func (a *attempt) keepLiveValues(ctx context.Context, refusal error) error {
	if patch, err := a.beginPatch(ctx, a.desired()); err != nil || patch == nil || len(patch.returns) == 0 {
		return cmp.Or(err, refusal)
	}
	a.keepsValues = true
	err := a.apply(ctx)
	a.keepsValues = err == nil
	if a.keepsValues {
		a.warn("the values that the set overwrote cannot come back: %v", refusal)
	}
	return err
}

// staysHeadless reports a Service whose manifest has dropped `clusterIP: None`,
// which the server accepts and ignores.
func staysHeadless(after *kube.Live, target Target) bool {
	return target.GroupKind() == kinds.Service && after.Text("spec", "clusterIP") == "None" && !bytes.Contains(target.JSON, []byte(`"clusterIP`))
}

func (a *attempt) leaveHeadless(ctx context.Context) error {
	if err := a.reread(ctx); err != nil {
		return err
	}
	remedy, advice, err := a.remedy(ctx, nil)
	if err != nil {
		return err
	}
	if remedy != recreate {
		a.leave("spec.clusterIP stays None, since it is immutable; %s", advice)
		return nil
	}
	if err := a.writer(a.ownership.Manager).CouldCreate(ctx, a.At, a.successor(a.stateOf(a.Live))); err != nil {
		return err
	}
	return a.recreate(ctx)
}
