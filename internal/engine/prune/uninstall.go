package prune

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/hook"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// unconfirmedTimeout is for the hooks of a release that never worked. They may share its bad image, and a rollback must end.
const unconfirmedTimeout = 30 * time.Second

// Uninstall removes a release, whoever's it is, and returns it with the members that stay.
func (j Job) Uninstall(ctx context.Context, recorded inventory.Entry) []*Removal {
	removals := removalsOf([]inventory.Entry{recorded})
	Read(ctx, j.Client, removals)
	j.judgeMembers(ctx, candidates(removals), removals)
	j.uninstallInOrder(ctx, candidates(removals), removals, nil)
	return WithKeptMembers(removals)
}

func (j Job) uninstall(ctx context.Context, r *Removal, all []*Removal) (err error) {
	if !j.DryRun {
		r.state, err = release.Read(ctx, j.Client, r.Ref)[0].AwaitTurn(ctx, j.Client, j.Record.Keys(), j.Timeout)
		if err != nil || !r.state.Exists() {
			return err
		}
		err = j.takeDown(ctx, r, all)
	}
	going := leavingAmong(withMembers(all))
	for _, member := range finding.Having(r.members, object.Kept) {
		member.Cause += "; it was part of " + r.String()
		if err == nil && !member.isOverruled(going) {
			j.Tell(member.Entry)
		}
	}
	return err
}

// takeDown runs the delete hooks around the deletion of the members. It goes on from where an earlier try stopped.
func (j Job) takeDown(ctx context.Context, r *Removal, all []*Removal) error {
	record, err := r.state.Latest().Read(ctx, j.Client)
	if err != nil {
		return err
	}
	neverWorked := !r.state.WasDeployed() || r.recorded.Unconfirmed
	if !r.state.IsUninstalling() {
		switch paused, err := j.runHooks(ctx, r, record, "pre-delete", neverWorked); {
		case err == nil:
		case paused:
			return err
		case !neverWorked && !j.Policy.Rollback || ctx.Err() != nil:
			return object.ApplyFailed.Errorf("%v; nothing of it was deleted. Mend the hook, or use `helm uninstall %s -n %s --no-hooks`, which also deletes data",
				err, r.Name, r.Namespace)
		default:
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %v", r.Ref, err))
		}
		if err := r.state.MarkUninstalling(ctx, j.Client, j.Record.Set.Key()); err != nil {
			return err
		}
	}
	if err := j.deleteMembers(ctx, r, all); err != nil {
		return err
	}
	if paused, err := j.runHooks(ctx, r, record, "post-delete", neverWorked); paused {
		return err
	} else if err != nil { // Helm too removes the release in any case
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %v", r.Ref, err))
	}
	if !j.KeepsHistory || len(j.Record.Pinned(r.Ref)) == 0 {
		return r.state.Purge(ctx, j.Client)
	}
	return r.state.Retire(ctx, j.Client)
}

func (j Job) runHooks(ctx context.Context, r *Removal, record *release.Record, event string, neverWorked bool) (paused bool, _ error) {
	revision := r.state.Latest().Number
	runner := hook.Runner{Engine: j.Engine, Timeout: rendering.DefaultTimeout, Warnings: &r.Warnings}
	runner.Progress = hook.NewProgress(j.Engine, j.Invocation, r.ID(), revision, event)
	if neverWorked {
		runner.Timeout, runner.LeavesNothing = unconfirmedTimeout, true
	}
	hooks, err := rendering.Hooks(&bundle.Object{Ref: r.Ref, HoldsSecretValue: r.recorded.Secret}, record, event, revision)
	if err == nil {
		err = runner.Run(ctx, hooks)
	}
	if paused = runner.Progress.End(ctx, err); err != nil {
		return paused, fmt.Errorf("its %s hooks failed: %w", event, err)
	}
	return false, nil
}

func (j Job) deleteMembers(ctx context.Context, r *Removal, all []*Removal) error {
	j.Tell = func(object.Entry) {}
	j.judgeMembers(ctx, []*Removal{r}, all) // the hooks have had their time
	j.deleteInOrder(ctx, r.members, all)
	if r.Outcome == object.Failed {
		return r.Class.Errorf("%s", r.Cause)
	}
	return finding.First(r.members)
}

// PurgeRetired deletes the Helm revisions of the releases that the set has uninstalled, unless they are still needed.
func PurgeRetired(ctx context.Context, client *kube.Client, record *inventory.Stored, isNeeded func(object.Ref) bool) error {
	var faults []error
	record.Retired = slices.DeleteFunc(record.Retired, func(ref object.Ref) bool {
		if isNeeded(ref) {
			return false
		}
		state := release.Read(ctx, client, ref)[0]
		err := state.Err
		if err == nil && state.IsRetiredBy(record.Keys()) {
			err = state.Purge(ctx, client)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("the Helm history of %s is left (%w): `helm uninstall %s -n %s` removes it", ref, err, ref.Name, ref.Namespace))
		}
		return err == nil
	})
	return object.Join(faults...)
}
