package helmworker

import (
	"cmp"
	"errors"
	"slices"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
)

// Helm cannot go on with a pending revision, and exports no way to run hooks alone. So
// these actions work on a copy that is stored in memory, with its hooks moved to other events.

// resume finishes an install or upgrade as a rollback to its revision. To render again would change what templates make at random.
func (w *work) resume() error {
	w.rendered()
	pending, err := w.revision(w.Revision)
	if err != nil {
		return err
	}
	stored := w.config.Releases
	deployed, err := stored.DeployedAll(w.Name)
	if err != nil && !errors.Is(err, driver.ErrNoDeployedReleases) {
		return err
	}
	pre, post, done := releasev1.HookPreUpgrade, releasev1.HookPostUpgrade, "Upgrade complete"
	if pending.Info.Status == common.StatusPendingInstall {
		pre, post, done = releasev1.HookPreInstall, releasev1.HookPostInstall, "Install complete"
	}
	before, after := movedHooks(pending, pre, releasev1.HookPreRollback), movedHooks(pending, post, releasev1.HookPostRollback)
	markStarted(before, w.Reached)
	markStarted(after, w.Reached-len(before)-1)
	if w.Reached > len(before) { // Helm has cleaned up after them, and a later hook may have the same name
		for _, hook := range before {
			hook.DeletePolicies = neverDeleted
		}
	}

	target, current := copyOf(pending, 1, slices.Concat(before, after)), copyOf(pending, 2, nil)
	for _, revision := range deployed {
		current.Manifest = revision.(*releasev1.Release).Manifest
	}
	if err := w.storeInMemory(target, current); err != nil {
		return err
	}
	*w.strictManifest = pending.Manifest
	if err := w.rollBackTo(target.Version); err != nil {
		pending.SetStatus(common.StatusFailed, err.Error())
		return cmp.Or(stored.Update(pending), err)
	}
	for _, revision := range deployed {
		revision.(*releasev1.Release).Info.Status = common.StatusSuperseded
		if err := stored.Update(revision); err != nil {
			return err
		}
	}
	for _, hook := range pending.Hooks {
		if slices.Contains(hook.Events, pre) || slices.Contains(hook.Events, post) {
			hook.LastRun.Phase = releasev1.HookPhaseSucceeded
		}
	}
	pending.SetStatus(common.StatusDeployed, done)
	return stored.Update(pending)
}

// runHooks uninstalls a copy of the revision that has only the hooks of the event.
func (w *work) runHooks() error {
	w.rendered()
	revision, err := w.revision(w.Revision)
	if err != nil {
		return err
	}
	revision.Manifest, revision.Hooks = "", movedHooks(revision, releasev1.HookEvent(w.Event), releasev1.HookPreDelete)
	markStarted(revision.Hooks, w.Reached)
	if err := w.storeInMemory(revision); err != nil {
		return err
	}
	_, err = action.NewUninstall(w.config).Run(w.Name)
	return err
}

func copyOf(revision *releasev1.Release, number int, hooks []*releasev1.Hook) *releasev1.Release {
	copied, info := *revision, *revision.Info
	copied.Version, copied.Info, copied.Hooks, info.Status = number, &info, hooks, common.StatusSuperseded
	return &copied
}

func (w *work) storeInMemory(revisions ...*releasev1.Release) error {
	memory := driver.NewMemory()
	memory.SetNamespace(w.Namespace)
	w.config.Releases = storage.Init(memory)
	for _, revision := range revisions {
		if err := w.config.Releases.Create(revision); err != nil {
			return err
		}
	}
	return nil
}

// movedHooks returns copies of the hooks of one event for another, in the order in which Helm runs them.
func movedHooks(revision *releasev1.Release, from, to releasev1.HookEvent) (hooks []*releasev1.Hook) {
	for _, hook := range revision.Hooks {
		if slices.Contains(hook.Events, from) {
			moved := *hook
			moved.Events = []releasev1.HookEvent{to}
			hooks = append(hooks, &moved)
		}
	}
	slices.SortStableFunc(hooks, func(a, b *releasev1.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	return hooks
}

// neverDeleted is not empty, since Helm takes no policy to mean before-hook-creation.
var neverDeleted = []releasev1.HookDeletePolicy{"never"}

// markStarted keeps Helm from deleting the first hooks in order to create them again.
func markStarted(hooks []*releasev1.Hook, count int) {
	for _, hook := range hooks[:max(0, min(count, len(hooks)))] {
		others := slices.DeleteFunc(slices.Clone(hook.DeletePolicies), func(policy releasev1.HookDeletePolicy) bool { return policy == releasev1.HookBeforeHookCreation })
		hook.DeletePolicies = slices.Concat(others, neverDeleted)
	}
}
