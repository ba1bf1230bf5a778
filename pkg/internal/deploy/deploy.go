package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/helm"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/internal/release"
	"github.com/eksapply/eksapply/pkg/internal/windup"
	"github.com/eksapply/eksapply/pkg/object"
)

// defaultTimeout is that of the helm command.
const defaultTimeout = 5 * time.Minute

// Drop lets go of members that a new revision lacks.
type Drop func(context.Context, []*bundle.Object) error

// Deploy makes a new revision of a rendered change, and leaves in the change the state after it.
func (e *Engine) Deploy(ctx context.Context, c *Change, stamp release.Stamp, drop Drop) error {
	job := c.job(helm.Install)
	job.Labels, job.ServerSide = c.State.Labels(stamp), true
	job.APIVersions = slices.Concat(job.APIVersions, APIVersionsOf(bundle.Definitions(c.CRDs)))
	if c.State.WasDeployed() {
		job.Action, job.ServerSide = helm.Upgrade, c.latest.IsServerSide()
	}
	w := waiter{Engine: e, timeout: c.Timeout(), sensitive: c.Sensitive}
	host := w.host(func(ctx context.Context, applied []*bundle.Object) error {
		if err := drop(ctx, without(c.Before, refsOf(slices.Concat(applied, c.CRDs)))); err != nil {
			return err
		}
		if err := e.awaitKinds(ctx, applied, c.Kinds); err != nil || !c.Release.Wait && !c.Release.Atomic {
			return err
		}
		return w.awaitReady(ctx, applied)
	})
	return e.write(ctx, c.State, job, host)
}

// Timeout is how long each hook, and the wait, may take.
func (c *Change) Timeout() time.Duration { return cmp.Or(c.Release.Timeout, defaultTimeout) }

// RollBack makes a new revision that is a copy of an earlier one.
func (e *Engine) RollBack(ctx context.Context, state *release.State, to release.Revision, sensitive bool, drop Drop) error {
	before, _, err := state.Members(ctx, e.Client)
	if err != nil {
		return err
	}
	content, err := to.Content(ctx, e.Client)
	if err != nil {
		return err
	}
	stamp := release.Stamp{Marks: state.Marks(), Digest: to.Digest(), Until: time.Now().Add(3 * defaultTimeout)}
	if deadline, limited := ctx.Deadline(); limited {
		stamp.Until = deadline
	}
	job := helm.Job{
		Action: helm.Rollback, Namespace: state.Namespace, Name: state.Name,
		Revision: to.Number, ServerSide: content.IsServerSide(), Labels: state.Labels(stamp),
	}
	host := waiter{Engine: e, timeout: defaultTimeout, sensitive: sensitive}.host(func(ctx context.Context, applied []*bundle.Object) error {
		return drop(ctx, without(before, refsOf(applied)))
	})
	return e.write(ctx, state, job, host)
}

// write runs a job that makes a revision, and reads the state again. A revision that the job leaves pending is marked as failed.
func (e *Engine) write(ctx context.Context, state *release.State, job helm.Job, host helm.Host) error {
	next := state.Latest().Number + 1
	_, failure := e.Workers.Run(ctx, job, host)
	ctx, stop := windup.During(ctx)
	defer stop()
	after := release.Read(ctx, e.Client, state.Ref)[0]
	if after.Err != nil {
		return cmp.Or(failure, after.Err)
	}
	*state = *after
	if latest := state.Latest(); latest.Number == next && latest.IsPending() && latest.Bears(job.Labels) {
		_ = state.MarkFailed(ctx, e.Client) // else the next run does it
		return cmp.Or(failure, object.Unavailable.Errorf("Helm could not record the end of its %s: run again", job.Action))
	}
	return failure
}

// AwaitTurn waits until nothing else is at work on the release, and returns its state. keys are the set's.
func (e *Engine) AwaitTurn(ctx context.Context, ref object.Ref, keys []string, limit time.Duration) (state *release.State, _ error) {
	err := e.Client.Until(ctx, limit, func() ([]kube.Address, error) {
		if fresh := release.Read(ctx, e.Client, ref)[0]; fresh.Err != nil {
			return nil, fresh.Err
		} else if state = fresh; !state.Latest().IsAtWork(keys) {
			return nil, nil
		}
		e.Client.Waiting("another Helm operation on " + ref.String() + " to end")
		return []kube.Address{state.Latest().Address()}, nil
	})
	if err != nil && state != nil && kube.Fault(err).Code == 0 {
		latest := state.Latest()
		return nil, object.Unavailable.Errorf("its revision %d is %s, and the helm command or run that began it may still be at work: run again when that has ended; "+
			"if it is dead, `helm rollback %[3]s -n %[4]s` or `helm uninstall %[3]s -n %[4]s` ends it", latest.Number, latest.Status, ref.Name, ref.Namespace)
	}
	return state, err
}

// Recover ends the pending revision of a dead run. The caller has awaited its turn, and holds the set's lock.
func (e *Engine) Recover(ctx context.Context, state *release.State) error {
	if !state.Latest().IsPending() {
		return nil
	}
	return state.MarkFailed(ctx, e.Client)
}

// MakeNamespace creates a namespace as `helm install --create-namespace` does. No set owns it.
func (e *Engine) MakeNamespace(ctx context.Context, name string) error {
	at := kube.Namespaces.At("", name)
	if live, _ := e.Client.GetMetadata(ctx, at); live != nil { // without the right to look, the write finds it out
		return nil
	}
	body := &unstructured.Unstructured{}
	body.SetGroupVersionKind(at.Kind)
	body.SetName(name)
	body.SetLabels(map[string]string{"name": name})
	if _, err := (kube.Writer{Client: e.Client, Manager: marks.HelmManager}).Create(ctx, at, body); err != nil && !kube.IsConflict(err) {
		return fmt.Errorf("its namespace cannot be created: %w", err)
	}
	return nil
}

// Read finds the live objects of members. One whose kind is not served does not exist.
func (e *Engine) Read(ctx context.Context, members []*bundle.Object) (found []Found, _ error) {
	resources, err := kube.LookupEach(kindsOf(members), func(kind schema.GroupVersionKind) (kube.Resource, error) { return e.Client.Lookup(ctx, kind) })
	if err != nil {
		return nil, err
	}
	var addresses []kube.Address
	for _, o := range members {
		if resource, served := resources[o.GroupVersionKind()]; served {
			at := resource.At(o.Namespace, o.Name)
			found, addresses = append(found, Found{Object: o, At: at}), append(addresses, at)
		}
	}
	for i, reading := range e.Client.Read(ctx, addresses, func(schema.GroupKind) bool { return false }) {
		if found[i].Live = reading.Live; reading.Err != nil {
			return nil, fmt.Errorf("%s: %w", found[i].Ref, reading.Err)
		}
	}
	return found, nil
}

// Found is a chart's object whose kind is served.
type Found struct {
	*bundle.Object
	At kube.Address
	// Live is only the metadata, or nil.
	Live *kube.Live
}

func kindsOf(objects []*bundle.Object) (all []schema.GroupVersionKind) {
	for _, o := range objects {
		all = append(all, o.GroupVersionKind())
	}
	return all
}
