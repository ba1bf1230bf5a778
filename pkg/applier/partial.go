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

// withoutUnreadable is for a comparison that has failed. It holds back what may be to blame: the objects that still have a
// stand-in, and the Secrets and releases that the caller may not read. It returns nil if there is none.
func (c *Cluster) withoutUnreadable(ctx context.Context, plan *bundle.Plan, secrets unread.Secrets) (_ *bundle.Plan, unchecked []string) {
	var held []object.Ref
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
	for _, o := range plan.Objects {
		var err error
		if o.Release != nil {
			_, err = rendering.Refs(ctx, c.client, release.Read(ctx, c.client, o.Ref)[0])
		} else if o.GroupKind() == kinds.Secret {
			_, err = c.client.GetMetadata(ctx, kube.Secrets.At(o.Namespace, o.Name))
		}
		if kube.IsForbidden(err) {
			hold(o.Ref, "reading it is "+err.Error())
		}
	}
	if len(held) == 0 {
		return nil, nil
	}
	return plan.Holding(held), unchecked
}
