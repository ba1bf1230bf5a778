package applier

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file lets a diff or a drift check go on where it may not read a secret.

// UnreadSecrets takes the error of a SecretSource, and returns it as Bundle.UnreadSecrets if it is only that some may not be read.
func UnreadSecrets(err error) (map[string]string, error) {
	causes, isPartial := errors.AsType[object.UnreadSecrets](err)
	if !isPartial {
		return nil, err
	}
	reasons := map[string]string{}
	for key, cause := range causes {
		reasons[key] = "it could not be read (" + cause.Error() + ")"
	}
	return reasons, nil
}

// recordOrNone is for hints. The run reports a record that cannot be read.
func (c *Cluster) recordOrNone(ctx context.Context, set Set) *inventory.Stored {
	if record, err := inventory.Read(ctx, c.client, inventory.Set(set)); err == nil {
		return record
	}
	return &inventory.Stored{Record: &inventory.Record{}}
}

// assumeUnread returns the plan with each unread secret as the cluster has it. The live revision says where that is: in
// the new plan, text that has gone from beside a token would pass for a part of its value. What is not found stays a stand-in.
func (c *Cluster) assumeUnread(ctx context.Context, plan *Plan) *bundle.Plan {
	record, running, stored := c.recordOrNone(ctx, plan.Set()), plan.plan, map[string]string{}
	standIns := func(ctx context.Context, references map[string]string) (map[string]string, error) {
		maps.Copy(stored, references)
		return unread.StandIns(ctx, references)
	}
	if state, err := c.stateOf(ctx, record, record.History.Latest(), standIns); err == nil {
		running = state.Plan
	}
	b := *plan.bundle
	b.Secrets = plan.unread.Assume(ctx, c.client, running)
	maps.DeleteFunc(b.Secrets, func(key, _ string) bool { return !unread.IsSameSecret(b.SecretReferences[key], stored[key]) })
	maps.Copy(b.Secrets, plan.bundle.Secrets)
	if assumed, err := NewPlan(b); err == nil {
		return assumed.plan
	}
	return plan.plan
}

// unreadable is for a comparison that has failed. It returns what may be to blame: the objects that still have a
// stand-in, and the Secrets and releases that the caller may not read.
func (c *Cluster) unreadable(ctx context.Context, plan *bundle.Plan, secrets unread.Secrets, recorded []inventory.Entry) (held []object.Ref, unchecked []string) {
	hold := func(ref object.Ref, why string) {
		if !slices.Contains(held, ref) {
			held, unchecked = append(held, ref), append(unchecked, ref.String()+", since "+why)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(secrets)) {
		for _, ref := range unread.Holders(plan, key) {
			hold(ref, "it may need the real value of "+key)
		}
	}
	var refs []object.Ref
	for _, o := range plan.Objects {
		refs = append(refs, o.Ref)
	}
	for _, entry := range recorded {
		if !plan.Holds(entry.ID()) {
			refs = append(refs, entry.Ref)
		}
	}
	for _, ref := range refs {
		var err error
		if release.Is(ref) {
			_, err = rendering.Refs(ctx, c.client, release.Read(ctx, c.client, ref)[0])
		} else if ref.GroupKind() == kinds.Secret {
			_, err = c.client.GetMetadata(ctx, kube.Secrets.At(ref.Namespace, ref.Name))
		}
		if kube.IsForbidden(err) && plan.Holds(ref.ID()) {
			hold(ref, "reading it is "+err.Error())
		} else if kube.IsForbidden(err) {
			hold(ref, "reading it is "+err.Error()+"; it has left the bundle, and may be PRUNED")
		}
	}
	return held, unchecked
}
