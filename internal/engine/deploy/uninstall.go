package deploy

import (
	"context"
	"fmt"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// Uninstall runs the delete hooks around deleteMembers, and then removes the release. One without such hooks needs no worker.
// It goes on from where an earlier try stopped.
func (e *Engine) Uninstall(ctx context.Context, state *release.State, sensitive bool, deleteMembers func() error) (warnings []string, _ error) {
	content, err := state.Latest().Content(ctx, e.Client)
	if err != nil {
		return nil, err
	}
	paused := false
	runHooks := func(event string) (err error) {
		if !release.HasHook(content.Hooks, event) {
			return nil
		}
		job := helm.Job{Action: helm.RunHooks, Namespace: state.Namespace, Name: state.Name, Revision: state.Latest().Number, Event: event}
		w := e.waiter(state, defaultTimeout, sensitive)
		w.stage = e.journal.stageOf(state, job.Revision, event)
		job.Reached = w.stage.Reached
		if paused, err = w.run(ctx, job, func(context.Context, []*bundle.Object) error { return nil }); err != nil {
			return fmt.Errorf("its %s hooks failed: %w", event, err)
		}
		return nil
	}
	if !state.IsUninstalling() {
		switch err := runHooks(helm.PreDelete); {
		case err == nil:
		case paused:
			return nil, err
		case state.WasDeployed() || ctx.Err() != nil:
			return nil, object.ApplyFailed.Errorf("%v; nothing of it was deleted. Mend the hook, or use `helm uninstall %s -n %s --no-hooks`, which also deletes data",
				err, state.Name, state.Namespace)
		default: // the hook may need what the install never made, and a stack's rollback must end
			warnings = append(warnings, fmt.Sprintf("%s: %v", state.Ref, err))
		}
		if err := state.MarkUninstalling(ctx, e.Client); err != nil {
			return warnings, err
		}
	}
	if err := deleteMembers(); err != nil {
		return warnings, err
	}
	if err := runHooks(helm.PostDelete); paused {
		return warnings, err
	} else if err != nil { // Helm too removes the release in any case
		warnings = append(warnings, fmt.Sprintf("%s: %v", state.Ref, err))
	}
	return warnings, state.Purge(ctx, e.Client)
}
