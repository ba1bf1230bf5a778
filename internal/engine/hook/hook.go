// Package hook runs the hooks of one event, with Helm's order and delete policies.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

const policyAnnotation = "helm.sh/hook-delete-policy"

// The delete policies.
const (
	beforeCreation = "before-hook-creation"
	onSuccess      = "hook-succeeded"
	onFailure      = "hook-failed"
)

// Runner runs the hooks of one release.
type Runner struct {
	*apply.Engine
	// Timeout is for each hook.
	Timeout  time.Duration
	Progress *Progress
	// Warnings is where the hooks' own are added.
	Warnings *[]string
	// LeavesNothing deletes a Job or Pod that fails, whatever its policy.
	LeavesNothing bool
}

// Run takes the hooks one by one, and notes in each how it went.
func (r Runner) Run(ctx context.Context, hooks []*rendering.Hook) error {
	isOver := r.Progress.isPast(len(hooks)) // with their clean-up, and a later hook may have the same name
	for i, hook := range hooks {
		err := r.runOne(ctx, hook)
		if err == nil {
			continue
		}
		if ctx.Err() == nil && !r.Progress.isPausing(ctx) {
			_ = r.remove(ctx, hook, func(o *bundle.Object) bool { return has(hook, onFailure) || r.LeavesNothing && o.RunsToAnEnd() }) // the failure matters more
			_ = r.cleanUp(ctx, hooks[:i])
		}
		return err
	}
	if isOver {
		return nil
	}
	return r.cleanUp(ctx, hooks)
}

func has(hook *rendering.Hook, policy string) bool {
	return slices.Contains(hook.DeletePolicies, policy)
}

func (r Runner) cleanUp(ctx context.Context, succeeded []*rendering.Hook) error {
	for _, hook := range slices.Backward(succeeded) {
		if err := r.remove(ctx, hook, func(*bundle.Object) bool { return has(hook, onSuccess) }); err != nil {
			return err
		}
	}
	return nil
}

func (r Runner) runOne(ctx context.Context, hook *rendering.Hook) (err error) {
	hook.LastRun = release.HookRun{StartedAt: release.Now(), Phase: "Failed"}
	if len(hook.DeletePolicies) == 0 { // Helm too stores its default
		hook.DeletePolicies = []string{beforeCreation}
	}
	stage := r.Progress.Next()
	if stage == Due {
		err = r.start(ctx, hook)
	}
	if stage != Done && err == nil {
		until := r.Progress.Reach(ctx).Add(r.Timeout)
		for _, o := range hook.Objects {
			if err == nil {
				err = r.await(ctx, o, until, stage == Begun)
			}
		}
	}
	if hook.LastRun.CompletedAt = release.Now(); err != nil {
		return fmt.Errorf("the hook %w", err)
	}
	hook.LastRun.Phase = "Succeeded"
	return nil
}

// Charts make a claim or a namespace a hook so that it outlasts the release. Helm's default policy would have the next install wipe it.
var holdsData = []schema.GroupKind{kinds.Claim, kinds.Volume, kinds.Namespace}

// start replaces a Job or Pod whatever its policy: one that is left over would answer with its old result.
func (r Runner) start(ctx context.Context, hook *rendering.Hook) error {
	err := r.remove(ctx, hook, func(o *bundle.Object) bool {
		isSpared := hook.HasPassword || slices.Contains(holdsData, o.GroupKind()) && o.Body().GetAnnotations()[policyAnnotation] == ""
		return o.RunsToAnEnd() || has(hook, beforeCreation) && !isSpared
	})
	if err != nil {
		return err
	}
	for _, o := range hook.Objects {
		at, err := r.locate(ctx, o)
		if err == nil {
			var result apply.Result
			result, err = r.Apply(ctx, apply.Target{Object: o, At: at, WasStarted: true})
			for _, warning := range result.Warnings {
				*r.Warnings = append(*r.Warnings, r.Client.Mask(warning))
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", o.Ref, err)
		}
	}
	return nil
}

// locate allows for discovery, which learns of a new CRD a moment after it is established.
func (r Runner) locate(ctx context.Context, o *bundle.Object) (kube.Address, error) {
	resource, err := r.Client.AwaitKind(ctx, o.GroupVersionKind(), kube.NewKindTimeout)
	return resource.At(o.Namespace, o.Name).Withheld(o.Sensitive()), err
}

// remove deletes the hook's objects that match, and waits until they are gone. Like Helm, it spares every CRD.
func (r Runner) remove(ctx context.Context, hook *rendering.Hook, matches func(*bundle.Object) bool) error {
	for _, o := range hook.Objects {
		if o.GroupKind() == kinds.CRD || !matches(o) {
			continue
		}
		at, err := r.locate(ctx, o)
		var live *kube.Live
		if err == nil {
			live, err = r.Client.GetMetadata(ctx, at)
		}
		if live != nil {
			if err = r.Client.Delete(ctx, at, kube.Same(live), metav1.DeletePropagationBackground); err == nil {
				err = r.Client.AwaitGone(ctx, at, live, r.Timeout)
			}
		}
		if err != nil && !kube.IsConflict(err) {
			return fmt.Errorf("%s: %w", o.Ref, err)
		}
	}
	return nil
}

// await waits for a Job or a Pod to complete. Any other hook is done once it exists.
func (r Runner) await(ctx context.Context, o *bundle.Object, until time.Time, wasBegun bool) error {
	if !o.RunsToAnEnd() {
		return nil
	}
	at, err := r.locate(ctx, o)
	if err == nil && wasBegun { // one that is gone has succeeded, or the failure would have been recorded before the clean-up
		if live, err := r.Client.GetMetadata(ctx, at); live == nil && err == nil {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.Ref, err)
	}
	if o.GroupKind() == kinds.Job {
		return r.check(ctx, o, until)
	}
	waiting, stop := graceperiod.Before(ctx)
	defer stop()
	phase := func(pod *kube.Live) string { return pod.Text("status", "phase") }
	r.Client.Waiting(o.String() + " to complete")
	pod, err := r.Client.Await(waiting, at, max(time.Until(until), time.Second), func(pod *kube.Live) bool {
		return pod == nil || phase(pod) == "Succeeded" || phase(pod) == "Failed"
	})
	switch {
	case pod != nil && phase(pod) == "Succeeded":
		return nil
	case pod == nil && err != nil:
		return fmt.Errorf("%s: %w", o.Ref, err)
	default:
		return cmp.Or(r.check(ctx, o, time.Now()), object.NotReady.Errorf("%s is still running: raise spec.timeout", o.Ref))
	}
}

func (r Runner) check(ctx context.Context, o *bundle.Object, until time.Time) error {
	awaited := *o
	awaited.Annotations = nil // none of them lets a hook off
	return health.Checker{Client: r.Client, Plan: &bundle.Plan{}}.Await(ctx, []*bundle.Object{&awaited}, until).Worst()
}

// Try returns a refusal that is the fault of a hook's own manifest, and writes nothing.
// Custom kinds are passed over, since the run may change their schemas.
func (r Runner) Try(ctx context.Context, hooks []*rendering.Hook) error {
	writer := kube.Writer{Client: r.Client, Manager: marks.HelmManager, Impatient: true, Lenient: true}
	dry := *r.Engine
	dry.DryRun, dry.Impatient = true, true
	for _, hook := range hooks {
		for _, o := range hook.Objects {
			if !kinds.BuiltIn(o.GroupKind()) {
				continue
			}
			at, err := r.locate(ctx, o)
			if errors.Is(err, kube.ErrNotServed) {
				return object.InvalidInput.Errorf("the hook %s: %w", o.Ref, err)
			}
			if err == nil && o.GroupKind() == kinds.CRD { // the one kind that a hook never deletes first
				_, err = dry.Apply(ctx, apply.Target{Object: o, At: at})
			} else if err == nil {
				err = writer.CouldCreate(ctx, at, o.Body())
			}
			if fault := kube.Fault(err); object.ClassOf(err) == object.InvalidInput && fault.Obstacle == "" && !fault.Allocated {
				return fmt.Errorf("the hook %s: %w", o.Ref, err)
			}
		}
	}
	return nil
}
