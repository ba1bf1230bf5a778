package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// defaultTimeout is that of the helm command.
const defaultTimeout = 5 * time.Minute

// Drop lets go of members that a new revision lacks.
type Drop func(context.Context, []*bundle.Object) error

// Deploy makes a new revision of a rendered change, and leaves in the change the state after it.
func (e *Engine) Deploy(ctx context.Context, c *Change, stamp release.Stamp, drop Drop) error {
	job, revision := e.deployment(c)
	job.Labels = c.State.Labels(stamp)
	w := e.waiter(c.State, c.Timeout(), c.Sensitive)
	waits := c.Release.Wait || c.Release.Atomic
	if waits || len(c.hooks) > 0 { // else there is nothing that could be repeated
		w.stage = e.journal.stageOf(c.State, revision, "")
		job.Reached = w.stage.Reached
	}
	return e.write(ctx, w, job, func(ctx context.Context, applied []*bundle.Object) error {
		if err := drop(ctx, without(c.Before, refsOf(slices.Concat(applied, c.CRDs)))); err != nil {
			return err
		}
		if err := e.awaitKinds(ctx, applied); err != nil || !waits {
			return err
		}
		if job.SparesJobs {
			applied = withoutJobs(applied)
		}
		return w.awaitReady(ctx, without(applied, c.LeftJobs()))
	})
}

// deployment returns the job for a change, and the revision that it works on.
func (e *Engine) deployment(c *Change) (job helm.Job, revision int) {
	job = c.job(helm.Install)
	job.ServerSide, job.SparesJobs = !c.State.WasDeployed() || c.latest.IsServerSide(), c.sparesJobs()
	job.APIVersions, job.Specs = slices.Concat(job.APIVersions, APIVersionsOf(bundle.Definitions(c.CRDs))), c.specs
	switch latest := c.State.Latest().Number; {
	case e.CanResume(c.State):
		job.Action, job.Revision, job.Chart = helm.Resume, latest, nil
		return job, latest
	case c.original.Number > 0:
		job.Action, job.Revision, job.NoHooks = helm.Rollback, c.original.Number, c.Mends
	case c.State.WasDeployed():
		job.Action, job.NoHooks = helm.Upgrade, c.GoesBack
	}
	return job, c.State.Latest().Number + 1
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
	members, err := release.Parse(ctx, e.Client, state.Namespace, content.Manifest)
	if err != nil {
		return err
	}
	specs, _, err := e.adapt(ctx, members)
	if err != nil {
		return err
	}
	stamp := release.Stamp{Marks: state.Marks(), Digest: to.Digest(), Until: time.Now().Add(3 * defaultTimeout)}
	if deadline, limited := ctx.Deadline(); limited {
		stamp.Until = deadline
	}
	job := helm.Job{
		Action: helm.Rollback, Namespace: state.Namespace, Name: state.Name,
		Revision: to.Number, ServerSide: content.IsServerSide(), Specs: specs, Labels: state.Labels(stamp),
	}
	return e.write(ctx, e.waiter(state, defaultTimeout, sensitive), job, func(ctx context.Context, applied []*bundle.Object) error {
		return drop(ctx, without(before, refsOf(applied)))
	})
}

// write runs a job that makes a revision, and reads the state again. A revision that the
// job leaves pending is marked as failed, unless the next invocation will finish it.
func (e *Engine) write(ctx context.Context, w *waiter, job helm.Job, applied answer) error {
	state := w.state
	next := state.Latest().Number + 1
	paused, failure := w.run(ctx, job, applied)
	ctx, stop := graceperiod.During(ctx)
	defer stop()
	after := release.Read(ctx, e.Client, state.Ref)[0]
	if after.Err != nil {
		return cmp.Or(failure, after.Err)
	}
	*state = *after
	latest := state.Latest()
	isOwn := latest.Number == next && latest.Bears(job.Labels) || job.Action == helm.Resume && latest.Number == job.Revision
	if isOwn && latest.IsPending() && !paused {
		_ = state.MarkFailed(ctx, e.Client) // else the next run does it
		return cmp.Or(failure, object.Unavailable.Errorf("Helm could not record the end of its %s: run again", job.Action))
	}
	return failure
}

// AwaitTurn waits until nothing else is at work on the release, and returns its state. keys are the set's.
func (e *Engine) AwaitTurn(ctx context.Context, ref object.Ref, keys []string, limit time.Duration) (state *release.State, _ error) {
	err := e.Client.Until(ctx, limit, func() ([]kube.Address, error) {
		fresh := release.Read(ctx, e.Client, ref)[0]
		if fresh.Err != nil {
			return nil, fresh.Err
		}
		state = fresh
		if !state.Latest().IsAtWork(keys) {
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
	if !state.Latest().IsPending() || e.CanResume(state) {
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
func (e *Engine) Read(ctx context.Context, members []*bundle.Object) ([]Found, error) {
	return e.read(ctx, members, func(schema.GroupKind) bool { return false })
}

func (e *Engine) read(ctx context.Context, members []*bundle.Object, whole func(schema.GroupKind) bool) (found []Found, _ error) {
	resources, err := e.Client.LookupAll(ctx, kindsOf(members))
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
	for i, reading := range e.Client.Read(ctx, addresses, whole) {
		found[i].Live = reading.Live
		if reading.Err != nil {
			return nil, fmt.Errorf("%s: %w", found[i].Ref, reading.Err)
		}
	}
	return found, nil
}

// Found is a chart's object whose kind is served.
type Found struct {
	*bundle.Object
	At kube.Address
	// Live is nil if it is missing. Read gives only its metadata.
	Live *kube.Live
}

func kindsOf(objects []*bundle.Object) (all []schema.GroupVersionKind) {
	for _, o := range objects {
		all = append(all, o.GroupVersionKind())
	}
	return all
}
