package deploy

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/health"
	"github.com/eksapply/eksapply/pkg/internal/helm"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/windup"
	"github.com/eksapply/eksapply/pkg/object"
)

// waiter does a worker's waiting, so that a wait which fails names the pod and its reason.
type waiter struct {
	*Engine
	timeout   time.Duration
	sensitive bool
}

type answer = func(context.Context, []*bundle.Object) error

func (w waiter) host(applied answer) helm.Host {
	return helm.Host{Sensitive: w.sensitive, Applied: w.reading(applied), AwaitHook: w.reading(w.awaitHook), AwaitGone: w.reading(w.awaitGone)}
}

func (w waiter) reading(then answer) func(context.Context, []helm.Object) error {
	return func(ctx context.Context, sent []helm.Object) error {
		objects := make([]*bundle.Object, len(sent))
		for i, o := range sent {
			objects[i] = &bundle.Object{Ref: o.Ref, JSON: o.JSON, Annotations: o.Annotations, HoldsSecretValue: w.sensitive}
		}
		return then(ctx, objects)
	}
}

func (w waiter) awaitReady(ctx context.Context, objects []*bundle.Object) error {
	return w.check(ctx, objects, time.Now().Add(w.timeout))
}

func (w waiter) check(ctx context.Context, objects []*bundle.Object, until time.Time) error {
	members := make([]*bundle.Object, len(objects))
	for i, o := range objects {
		members[i] = health.AsMember(o)
	}
	return health.Checker{Client: w.Client, Plan: &bundle.Plan{}}.Await(ctx, members, until).Worst()
}

// awaitHook waits for a Job or a Pod to complete. Helm takes any other hook as done once it exists.
func (w waiter) awaitHook(ctx context.Context, hooks []*bundle.Object) error {
	for _, hook := range hooks {
		var err error
		switch hook.Annotations = nil; hook.GroupKind() {
		case kinds.Job:
			err = w.awaitReady(ctx, []*bundle.Object{hook})
		case kinds.Pod:
			err = w.awaitPod(ctx, hook)
		case kinds.CRD:
			err = w.awaitKinds(ctx, []*bundle.Object{hook}, nil)
		}
		if err != nil {
			return fmt.Errorf("the hook %w", err)
		}
	}
	return nil
}

func (w waiter) awaitPod(ctx context.Context, hook *bundle.Object) error {
	waiting, stop := windup.Before(ctx)
	defer stop()
	phase := func(pod *kube.Live) string { return pod.Text("status", "phase") }
	w.Client.Waiting(hook.String() + " to complete")
	pod, err := w.Client.Await(waiting, kube.Pods.At(hook.Namespace, hook.Name), w.timeout, func(pod *kube.Live) bool {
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

func (w waiter) awaitGone(ctx context.Context, hooks []*bundle.Object) error {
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
