package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// waiter does one worker's waiting, so that a wait which fails names the pod and its reason.
type waiter struct {
	*Engine
	state     *release.State
	timeout   time.Duration
	sensitive bool

	// stage is the last one that an earlier invocation reached. It has no Run where none is kept.
	stage inventory.Stage
	// reached counts the stages of this worker, which takes them one by one. until ends the wait of the last.
	reached int
	until   time.Time
}

func (e *Engine) waiter(state *release.State, timeout time.Duration, sensitive bool) *waiter {
	return &waiter{Engine: e, state: state, timeout: timeout, sensitive: sensitive}
}

type answer = func(context.Context, []*bundle.Object) error

// run does a job. A wait that the next invocation will go on with stops the worker: told of a failure, Helm would record it and clean up.
func (w *waiter) run(ctx context.Context, job helm.Job, applied answer) (paused bool, _ error) {
	var unfinished error
	isKept := w.stage.Run != ""
	pausing := func(then answer) answer {
		return func(ctx context.Context, objects []*bundle.Object) error {
			err := then(ctx, objects)
			if err != nil && isKept && w.journal.isPausing(ctx) {
				unfinished = err
				return helm.ErrNoAnswer
			}
			return err
		}
	}
	host := helm.Host{
		Sensitive: w.sensitive, Applied: w.reading(pausing(w.staged(applied))),
		AwaitHook: w.reading(pausing(w.staged(w.awaitHook))), AwaitGone: w.reading(pausing(w.awaitGone)),
	}
	_, err := w.Workers.Run(ctx, job, host)
	paused = unfinished != nil || err != nil && isKept && ctx.Err() != nil && w.journal.isPausing(ctx)
	if !paused {
		w.journal.close(w.state)
	}
	return paused, cmp.Or(unfinished, err)
}

// staged passes over the stages that an earlier invocation has finished, and notes each new one.
func (w *waiter) staged(then answer) answer {
	return func(ctx context.Context, objects []*bundle.Object) error {
		w.until = time.Now().Add(w.timeout)
		w.reached++
		switch {
		case w.reached < w.stage.Reached:
			return nil
		case w.isResuming():
			w.until = w.stage.Since.Add(w.timeout)
		case w.stage.Run != "":
			next := w.stage
			next.Reached = w.reached
			w.journal.reach(ctx, w.state, next)
		}
		return then(ctx, objects)
	}
}

func (w *waiter) isResuming() bool { return w.reached == w.stage.Reached }

func (w *waiter) reading(then answer) func(context.Context, []helm.Object) error {
	return func(ctx context.Context, sent []helm.Object) error {
		objects := make([]*bundle.Object, len(sent))
		for i, o := range sent {
			objects[i] = &bundle.Object{Ref: o.Ref, JSON: o.JSON, Annotations: o.Annotations, HoldsSecretValue: w.sensitive}
		}
		return then(ctx, objects)
	}
}

func (w *waiter) awaitReady(ctx context.Context, objects []*bundle.Object) error {
	return w.check(ctx, objects, w.until)
}

func (w *waiter) check(ctx context.Context, objects []*bundle.Object, until time.Time) error {
	members := make([]*bundle.Object, len(objects))
	for i, o := range objects {
		members[i] = health.AsMember(o)
	}
	return health.Checker{Client: w.Client, Plan: &bundle.Plan{}}.Await(ctx, members, until).Worst()
}

// awaitHook waits for a Job or a Pod to complete. Helm takes any other hook as done once it exists.
func (w *waiter) awaitHook(ctx context.Context, hooks []*bundle.Object) error {
	if w.isResuming() { // one that is gone has succeeded, or Helm would have recorded a failure before it cleaned up
		found, err := w.Read(ctx, hooks)
		if err != nil || !slices.ContainsFunc(found, func(f Found) bool { return f.Live != nil }) {
			return err
		}
	}
	for _, hook := range hooks {
		var err error
		hook.Annotations = nil
		switch hook.GroupKind() {
		case kinds.Job:
			err = w.awaitReady(ctx, []*bundle.Object{hook})
		case kinds.Pod:
			err = w.awaitPod(ctx, hook)
		case kinds.CRD:
			err = w.awaitKinds(ctx, []*bundle.Object{hook})
		}
		if err != nil {
			return fmt.Errorf("the hook %w", err)
		}
	}
	return nil
}

func (w *waiter) awaitPod(ctx context.Context, hook *bundle.Object) error {
	waiting, stop := graceperiod.Before(ctx)
	defer stop()
	phase := func(pod *kube.Live) string { return pod.Text("status", "phase") }
	w.Client.Waiting(hook.String() + " to complete")
	pod, err := w.Client.Await(waiting, kube.Pods.At(hook.Namespace, hook.Name), max(time.Until(w.until), time.Second), func(pod *kube.Live) bool {
		return pod == nil || phase(pod) == "Succeeded" || phase(pod) == "Failed"
	})
	if pod != nil && phase(pod) == "Succeeded" {
		return nil
	}
	if pod == nil && err != nil {
		return fmt.Errorf("%s: %w", hook.Ref, err)
	}
	return cmp.Or(w.check(ctx, []*bundle.Object{hook}, time.Now()), object.NotReady.Errorf("%s is still running: raise spec.timeout", hook.Ref))
}

func (w *waiter) awaitGone(ctx context.Context, hooks []*bundle.Object) error {
	found, err := w.Read(ctx, hooks)
	for _, hook := range found {
		if err == nil && hook.Live != nil {
			if err = w.Client.AwaitGone(ctx, hook.At, hook.Live, w.timeout); err != nil {
				err = fmt.Errorf("the hook %s: %w", hook.Ref, err)
			}
		}
	}
	return err
}
