package apply

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// ErrMissing is an object that a patch needs, and may not create.
var ErrMissing = fmt.Errorf(`it does not exist, and is annotated %s: "true": check its name and namespace, or install it first`, marks.MustExist)

func (a *attempt) createMissing(ctx context.Context) error {
	if a.Annotations.On(marks.MustExist) {
		return ErrMissing
	}
	if state := a.savedState(); state != nil { // a run died between a delete and this create
		return a.create(ctx, a.successor(state), cmp.Or(state.GetAnnotations()[marks.Origin], marks.Created), object.Created)
	}
	return a.create(ctx, a.body(), marks.Created, object.Created)
}

func (a *attempt) create(ctx context.Context, body *unstructured.Unstructured, origin string, outcome object.Outcome) error {
	a.ownership = ownership.Creating(a.Record.Keys(), a.Owner, origin)
	a.addOwnershipMetadata(body)
	a.addGeneratedKeys(body)
	writer := a.writer(a.ownership.Manager)
	writer.MetadataOnly = a.GroupKind() == kinds.CRD && !a.DryRun // it is read once it is established
	created, err := writer.Create(ctx, a.At, body)
	if err != nil {
		return err
	}
	a.record(outcome, created)
	// What the manifest does not name must not stay ours: the next apply would erase it.
	if !a.DryRun && (a.GroupKind() == kinds.Secret || a.GroupKind() == kinds.Volume) {
		settled, err := a.handOver(ctx, created, a.body(), nil)
		if err != nil {
			return err
		}
		a.result.After = settled
	}
	return nil
}

// createAfterTermination creates the object anew once its terminating predecessor has gone.
// An apply would answer 200 and be deleted with it.
func (a *attempt) createAfterTermination(ctx context.Context) error {
	switch {
	case a.Annotations.On(marks.MustExist):
		return ErrMissing
	case a.DryRun:
		a.record(object.Recreated, nil)
		return nil
	case a.GroupKind() == kinds.Volume && a.Live.Marks().Ours() && hasNewHandle(a.Live, a.body()) && isRetained(a.Live):
		return a.swapVolume(ctx, a.Live.Annotations[marks.Origin]) // an earlier run was cut short
	}
	if err := a.Client.AwaitGone(ctx, a.At, a.Live, kube.Timeout); err != nil {
		return err
	}
	return a.createMissing(ctx)
}
