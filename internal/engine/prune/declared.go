package prune

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// Declared returns what applier.yaml has a pass delete, whoever's it is. Those that it will delete are Planned.
func Declared(ctx context.Context, client *kube.Client, plan *bundle.Plan, phase object.Phase) []*Removal {
	removals := Removals(plan.Prunes(phase)...)
	Read(ctx, client, removals)
	for _, r := range candidates(removals) {
		switch {
		case plan.Holds(r.ID()): // its reference gave a cluster-scoped kind a namespace
			r.keep("the bundle holds it")
		case r.Live.Terminating():
			r.Outcome = object.Absent
		case r.isContainer():
			r.keepForResidents(IDs(plan))
		}
	}
	return removals
}

// IDs returns the identities of all that a plan holds.
func IDs(plan *bundle.Plan) []object.ID {
	ids := make([]object.ID, len(plan.Objects))
	for i, o := range plan.Objects {
		ids[i] = o.ID()
	}
	return append(ids, plan.SkippedHooks()...)
}

// ForeseeDeclared finds the objects of the releases among them.
func (j Job) ForeseeDeclared(ctx context.Context, removals []*Removal) {
	j.judgeMembers(ctx, releasesAmong(removals), removals)
}

// DeleteDeclared deletes the objects one by one as written, and does not wait for finalizers.
func (j Job) DeleteDeclared(ctx context.Context, removals []*Removal) {
	for _, r := range removals {
		if r.Outcome == object.Planned {
			r.Outcome = object.Deleted
			if err := j.deleteNamed(ctx, r, metav1.DeletePropagationBackground); err != nil {
				r.Fail(err)
			}
		}
		j.Tell(r.Entry)
	}
}

func (j Job) deleteNamed(ctx context.Context, r *Removal, policy metav1.DeletionPropagation) error {
	if r.isRelease() {
		j.KeepsHistory = false // the name may be meant for something else
		j.judgeMembers(ctx, []*Removal{r}, []*Removal{r})
		return j.uninstall(ctx, r, []*Removal{r})
	}
	if j.DryRun {
		return nil
	}
	return j.Client.Delete(ctx, r.At, metav1.Preconditions{}, policy)
}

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
			r.Outcome = object.Deleted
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
