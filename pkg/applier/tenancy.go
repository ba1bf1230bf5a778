package applier

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/caller/tenant"
	"github.com/eksapply/eksapply/pkg/object"
)

// ErrRefused is a tenant's request that the policy does not allow.
var ErrRefused = tenant.ErrRefused

// Tenancy acts for callers who are not trusted with the cluster. It stays
// within the policy's namespaces and kinds, and sees only what tenants submitted.
type Tenancy struct {
	fence tenant.Fence
}

// Tenancy returns the cluster as fenced in by the policy of an applier.yaml.
func (c *Cluster) Tenancy(settings *Settings) *Tenancy {
	return &Tenancy{tenant.Fence{Client: c.client, Policy: settings.settings.Policy, Tell: c.tell}}
}

// Submission is a tenant's manifests.
type Submission struct {
	// Manifests is YAML or JSON text of up to 1,000 objects.
	Manifests []byte
	// Namespace is for manifests that name none. It defaults to "default".
	Namespace string
	DryRun    bool
}

// Submit applies the manifests that pass the policy, and returns an entry for
// each in their order. A refused one is Failed with all of its violations, and
// writes nothing. Only text that cannot be read at all is an error.
func (t *Tenancy) Submit(ctx context.Context, submission Submission) ([]object.Entry, error) {
	return t.fence.Submit(ctx, tenant.Submission(submission))
}

// Get returns a submitted object, or nil if there is none.
func (t *Tenancy) Get(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	return t.fence.Get(ctx, ref)
}

// Delete deletes a submitted object, and a Job's pods with it. The outcome is Deleted or Absent.
func (t *Tenancy) Delete(ctx context.Context, ref object.Ref, dryRun bool) (object.Outcome, error) {
	return t.fence.Delete(ctx, ref, dryRun)
}

// JobQuery narrows a list of Jobs. Its zero value means all of them, in every allowed namespace.
type JobQuery struct {
	Namespace string
	// Status is pending, running, completed or failed.
	Status        string
	LabelSelector string
}

// Jobs returns up to 500 submitted Jobs, of the first 10,000 that the selector
// matches, and whether there may be more.
func (t *Tenancy) Jobs(ctx context.Context, query JobQuery) (jobs []*unstructured.Unstructured, more bool, err error) {
	return t.fence.Jobs(ctx, tenant.JobQuery(query))
}
