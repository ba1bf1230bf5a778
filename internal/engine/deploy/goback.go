package deploy

import (
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file is the change to a chart and values that a release has had before.

// copyOf renders a change as a revision that Helm still has. That needs no repository, and keeps what the templates made at random.
func (e *Engine) copyOf(ctx context.Context, c *Change, r *Rendering, source release.Revision) error {
	content, err := source.Content(ctx, e.Client)
	if err != nil {
		return err
	}
	if err := r.read(ctx, e, c, helm.Result{Manifest: content.Manifest, Hooks: content.Hooks}); err != nil {
		return err
	}
	r.original, r.version, c.Rendering = source, content.Chart.Metadata.Version, r
	return nil
}

// fetch returns the archive of the change's resolved version, which may no longer be the one that its source resolves to.
func (e *Engine) fetch(ctx context.Context, c *Change) ([]byte, error) {
	source := c.source()
	fetched, err := e.Charts.Fetch(ctx, source)
	if err != nil || !c.GoesBack || c.ResolvedVersion == (chart.ResolvedVersion{}) || fetched.ResolvedVersion == c.ResolvedVersion {
		return fetched.Data, err
	}
	source.Version = c.ResolvedVersion.Version
	if fetched, err = e.Charts.Fetch(ctx, source); err != nil || fetched.ResolvedVersion != c.ResolvedVersion {
		return nil, object.InvalidInput.Errorf("neither Helm's history nor %s still has version %s of the chart as it was applied: publish it again, or choose another revision",
			c.source(), c.ResolvedVersion.Version)
	}
	return fetched.Data, nil
}

// sparesJobs reports that the chart's Jobs have run with these values.
func (c *Change) sparesJobs() bool { return c.GoesBack && c.State.WasDeployed() }

func withoutJobs(objects []*bundle.Object) []*bundle.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *bundle.Object) bool { return o.GroupKind() == kinds.Job })
}
