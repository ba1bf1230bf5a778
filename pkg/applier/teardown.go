package applier

import (
	"context"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// TeardownList returns the objects that Teardown deletes, or an error if applier.yaml declares none.
func (s *Settings) TeardownList() ([]object.Ref, error) {
	if len(s.settings.Teardown) == 0 {
		return nil, object.InvalidInput.Errorf(
			"nothing to tear down: declare `teardown:` in applier.yaml, a list of {apiVersion, kind, namespace, name} in the order of deletion")
	}
	return s.settings.Teardown, nil
}

// Teardown deletes exactly these objects, in order and in the foreground, each
// gone before the next, within 270 seconds in all. A missing object or kind is
// success. A HelmRelease is uninstalled, and what holds data is kept. The report is never nil.
func (c *Cluster) Teardown(ctx context.Context, refs []object.Ref, dryRun bool) (*object.Report, error) {
	ctx, stop := graceperiod.Before(ctx)
	defer stop()
	engine := &apply.Engine{Client: c.client, DryRun: dryRun, Record: &inventory.Stored{Record: &inventory.Record{}}}
	removals := prune.Job{Engine: engine, Tell: c.tell}.Teardown(ctx, refs)
	return &object.Report{Removals: finding.Entries(removals), Warnings: finding.Warnings(removals)}, object.Join(finding.Failures(removals)...)
}
