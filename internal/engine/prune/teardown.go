package prune

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// teardownTime fits the five minutes that callers give the task.
const teardownTime = 270 * time.Second

// Teardown deletes the objects in order and in the foreground, each gone before the next. It ends at the first failure.
func (j Job) Teardown(ctx context.Context, refs []object.Ref) (removals []*Removal) {
	ctx, stop := context.WithTimeout(ctx, teardownTime)
	defer stop()
	j.Timeout = teardownTime
	for _, ref := range refs {
		removals = append(removals, Removals(object.Entry{Ref: ref})...)
		r := removals[len(removals)-1]
		Read(ctx, j.Client, []*Removal{r})
		if r.Outcome == object.Planned {
			if r.Outcome = object.Deleted; !j.DryRun {
				j.noteTeardown(ctx, r)
			}
			err := j.deleteNamed(ctx, r, metav1.DeletePropagationForeground)
			if err == nil && !j.DryRun && !r.isRelease() {
				err = j.Client.AwaitGone(ctx, r.At, r.Live, teardownTime)
			}
			if err != nil {
				r.Fail(err)
			}
		}
		j.Tell(r.Entry)
		if r.Outcome == object.Failed {
			break
		}
	}
	return WithKeptMembers(removals)
}

// noteTeardown tells the sets that have an object that it goes on purpose, so that no mend brings it back.
func (j Job) noteTeardown(ctx context.Context, r *Removal) {
	keys := ownership.SetsOn(r.Live)
	if owner := r.Live.Marks().Owner(); !owner.IsSet() {
		keys = append(keys, ownership.SetsOn(release.Read(ctx, j.Client, owner.Release)[0].Live())...)
	}
	for _, key := range keys {
		if err := inventory.NoteTeardown(ctx, j.Client, key, r.Ref); err != nil {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s will count as drift, and a mend would bring it back, since its set's record cannot be written: %v", r.Ref, err))
		}
	}
}
