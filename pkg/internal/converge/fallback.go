package converge

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/object"
)

// fallBack answers a 422. The manifest may clash with fields that others own,
// which replacing in place mends, or change one that is immutable.
func (a *attempt) fallBack(ctx context.Context, role role, refusal error) error {
	if err := a.reread(ctx); err != nil {
		return err
	}
	if mayReplace(a.GroupKind(), role.mayOverwrite()) {
		if err := a.replace(ctx, role); !kube.IsInvalid(err) {
			return err
		}
	}
	remedy, advice := remedyFor(a.Live, a.Body(), role.ours())
	if remedy != leave && role.omits != "" {
		remedy, advice = refuse, "this manifest only adds to another bundle's object, whose "+role.omits+" would be lost: make the change in that bundle"
	}
	// If the manifest could be created, what stands in its way is the live object.
	obstacle := a.writer(role.manager).CouldCreate(ctx, a.At, a.successor())
	switch {
	case kube.IsInvalid(obstacle) && slices.Contains(kube.Fault(refusal).Fields, kube.Fault(obstacle).Fields[0]):
		return refusal
	case remedy == refuse:
		return fmt.Errorf("%w; %s", refusal, advice)
	case obstacle != nil:
		return fmt.Errorf("%w; nothing was deleted, since it could not be created anew: %v", refusal, obstacle) //nolint:errorlint // only the refusal sets the class
	case remedy == leave:
		a.leave("%v; %s", refusal, advice)
		return nil
	default:
		return a.recreate(ctx, role)
	}
}

// reread makes a.Live whole and current.
func (a *attempt) reread(ctx context.Context) error {
	live, err := a.Client.Get(ctx, a.At)
	if err != nil {
		return err
	}
	if live == nil || live.UID != a.Live.UID || live.Terminating() {
		return errStale
	}
	a.Live = live
	return nil
}

func (a *attempt) leave(format string, args ...any) {
	a.warn(format, args...)
	a.record(object.Unchanged, a.Live)
	a.result.Unmet = true
}

func (a *attempt) replace(ctx context.Context, role role) error {
	body := desired(a.Object)
	role.stamp(body, a.Set)
	a.carryState(body)
	carryOthers(body, a.Live, role)
	if a.GroupKind() == kinds.DisruptionBudget && !role.holds {
		carry(body, a.Live, "spec", "selector") // a partial manifest would be valid without it, and guard no pod
	}
	body.SetUID(a.Live.UID)
	body.SetResourceVersion(a.Live.ResourceVersion)
	replaced, err := a.writer(role.manager).Put(ctx, a.At, body)
	if err != nil {
		return err
	}
	a.record(object.Replaced, replaced)
	if a.DryRun {
		return nil
	}
	// The fields that a PUT changed belong to an update entry, which later applies would never trim.
	a.Live = replaced
	return a.apply(ctx, role)
}

// successor returns the body that takes a deleted object's place.
func (a *attempt) successor() *unstructured.Unstructured {
	body := desired(a.Object)
	a.carryState(body)
	a.addGeneratedKeys(body)
	return body
}

func (a *attempt) recreate(ctx context.Context, role role) error {
	if a.GroupKind() == kinds.Claim {
		if err := a.checkClaimUnused(ctx); err != nil {
			return err
		}
	}
	if a.DryRun {
		a.record(object.Recreated, nil)
		return nil
	}
	if err := a.Client.Delete(ctx, a.At, kube.Untouched(a.Live), propagationFor(a.Live, a.Body())); err != nil {
		return err
	}
	a.record(object.Recreated, nil)
	if a.GroupKind() == kinds.Volume {
		return a.swapVolume(ctx, role.origin)
	}
	if err := a.Client.AwaitGone(ctx, a.At, a.Live, kube.Patience); err != nil {
		return err
	}
	return a.create(ctx, a.successor(), role.origin, object.Recreated)
}

// propagationFor leaves a StatefulSet's pods running, if its successor will take them over.
func propagationFor(live *kube.Live, body *unstructured.Unstructured) metav1.DeletionPropagation {
	selector := func(of *unstructured.Unstructured) any {
		value, _, _ := unstructured.NestedFieldNoCopy(of.Object, "spec", "selector")
		return value
	}
	if body.GroupVersionKind().GroupKind() == kinds.StatefulSet && reflect.DeepEqual(selector(live.Object()), selector(body)) {
		return metav1.DeletePropagationOrphan
	}
	return metav1.DeletePropagationBackground
}

// staysHeadless reports a Service whose manifest has dropped `clusterIP: None`,
// which the server accepts and ignores.
func staysHeadless(after *kube.Live, target Target) bool {
	return target.GroupKind() == kinds.Service && after.Text("spec", "clusterIP") == "None" && !bytes.Contains(target.JSON, []byte(`"clusterIP`))
}

func (a *attempt) leaveHeadless(ctx context.Context, role role) error {
	if !role.holds {
		return nil
	}
	if err := a.reread(ctx); err != nil {
		return err
	}
	if remedy, advice := remedyFor(a.Live, a.Body(), true); remedy != recreate {
		a.leave("spec.clusterIP stays None, since it is immutable; %s", advice)
		return nil
	}
	if err := a.writer(role.manager).CouldCreate(ctx, a.At, a.successor()); err != nil {
		return err
	}
	return a.recreate(ctx, role)
}
