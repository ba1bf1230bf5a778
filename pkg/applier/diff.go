package applier

import (
	"context"

	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/pkg/object"
)

// Change is what an apply would do to one object of the plan.
type Change struct {
	object.Entry
	// Before and After are the object as YAML, with secret values masked. Before is "" for a new object.
	Before, After string
}

// preview is a dry run that keeps what previewsOf shows.
func (c *Cluster) preview(ctx context.Context, plan *Plan, options ApplyOptions) (*run.Run, error) {
	request := options.request(plan.plan)
	request.Previews = true
	return c.runner.Run(ctx, request)
}

func previewsOf(ctx context.Context, changes *run.Run) (shown []Change) {
	for _, preview := range changes.Diff(ctx) {
		shown = append(shown, Change(preview))
	}
	return shown
}
