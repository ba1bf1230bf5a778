// Package tenant acts for callers who are not trusted with the cluster.
package tenant

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/policy"
	"github.com/eksapply/eksapply/pkg/object"
)

// ErrRefused is a tenant's request that the policy does not allow.
var ErrRefused = errors.New("refused")

func refusal(violations ...string) error {
	return object.InvalidInput.Errorf("%w: %s", ErrRefused, strings.Join(violations, "; "))
}

// Fence stays within the policy's namespaces and kinds, and sees only what tenants submitted.
type Fence struct {
	Client *kube.Client
	Policy policy.Policy
	Tell   func(object.Entry)
}

// isSubmitted tells a tenant's object from the platform's. The label alone
// cannot: a bundle may have come to use an object that a tenant named first.
func isSubmitted(live *kube.Live) bool {
	return live != nil && live.Labels[marks.Submitted] == "true" && !ownership.IsAppliedByASet(live)
}

// address returns the address of an object that tenants may ask about.
func (t Fence) address(ctx context.Context, ref object.Ref) (kube.Address, error) {
	if err := bundle.CheckRef(ref, ""); err != nil {
		return kube.Address{}, object.InvalidInput.Errorf("%w", err)
	}
	if violations := t.Policy.Admit(ref.Namespace, ref.GroupKind()); len(violations) > 0 {
		return kube.Address{}, refusal(violations...)
	}
	resource, err := t.Client.Lookup(ctx, ref.GroupVersionKind())
	switch {
	case errors.Is(err, kube.ErrNotServed):
		err = refusal(err.Error())
	case err == nil && !resource.Namespaced:
		err = refusal(fmt.Sprintf("kind %q is not allowed: it is cluster-scoped", ref.Kind))
	}
	return resource.At(ref.Namespace, ref.Name), err
}

// find returns nil for the platform's objects, so that a tenant learns nothing of them.
func (t Fence) find(ctx context.Context, ref object.Ref) (kube.Address, *kube.Live, error) {
	at, err := t.address(ctx, ref)
	if err != nil {
		return at, nil, err
	}
	live, err := t.Client.Get(ctx, at)
	if !isSubmitted(live) {
		live = nil
	}
	return at, live, err
}

// Get returns a submitted object, or nil if there is none.
func (t Fence) Get(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	_, live, err := t.find(ctx, ref)
	if live == nil {
		return nil, err
	}
	return live.Object(), nil
}

// Delete deletes a submitted object, and a Job's pods with it. The outcome is Deleted or Absent.
func (t Fence) Delete(ctx context.Context, ref object.Ref, dryRun bool) (object.Outcome, error) {
	at, live, err := t.find(ctx, ref)
	if live == nil {
		return object.Absent, err
	}
	if !dryRun {
		if err := t.Client.Delete(ctx, at, kube.Same(live), metav1.DeletePropagationBackground); err != nil {
			return object.Failed, err
		}
		t.Tell(object.Entry{Ref: ref, Outcome: object.Deleted})
	}
	return object.Deleted, nil
}

// JobQuery is that of package applier, which describes it.
type JobQuery struct {
	Namespace, Status, LabelSelector string
}

const (
	mostJobsListed  = 500
	mostJobsScanned = 10_000
)

// Jobs returns submitted Jobs, and whether there may be more.
func (t Fence) Jobs(ctx context.Context, query JobQuery) (jobs []*unstructured.Unstructured, more bool, err error) {
	selector, status, err := query.parse()
	if err != nil {
		return nil, false, err
	}
	namespaces := t.Policy.AllowedNamespaces
	if query.Namespace != "" {
		namespaces = []string{query.Namespace}
	}
	scanned := 0
	for _, namespace := range namespaces {
		if violations := t.Policy.Admit(namespace, kinds.Job); len(violations) > 0 {
			return nil, false, refusal(violations...)
		}
		err := t.Client.Pages(ctx, kube.Jobs.At(namespace, ""), kube.Query{Labels: selector, PageSize: 200}, func(page kube.Page) bool {
			for _, job := range page.Items {
				if isSubmitted(job) && (status == "" || status == workload.JobState(job.Object())) {
					jobs = append(jobs, job.Object())
				}
			}
			scanned += len(page.Items)
			more = len(jobs) > mostJobsListed || scanned >= mostJobsScanned
			return !more
		})
		if err != nil || more {
			return jobs[:min(len(jobs), mostJobsListed)], more, err
		}
	}
	return jobs, false, nil
}

func (q JobQuery) parse() (selector string, status workload.State, err error) {
	status = workload.State(strings.ToLower(q.Status))
	switch status {
	case "", workload.Pending, workload.Running, workload.Completed, workload.Failed:
	default:
		return "", "", object.InvalidInput.Errorf("Status %q must be pending, running, completed or failed", q.Status)
	}
	parsed, err := labels.Parse(q.LabelSelector)
	if err != nil {
		return "", "", object.InvalidInput.Errorf("LabelSelector is malformed: %w", err)
	}
	submitted, err := labels.NewRequirement(marks.Submitted, selection.Equals, []string{"true"})
	return parsed.Add(*submitted).String(), status, err
}
