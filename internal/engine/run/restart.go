package run

import (
	"context"
	"fmt"
	"time"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// restart rolls the workloads that applier.yaml lists. They are add-ons that
// a cluster may lack, so a missing one is fine and a failure only warns.
func (p Pass) restart(ctx context.Context, c *Changes) {
	var workloads []*prune.Removal
	for _, ref := range p.Plan.Settings.Restart {
		if p.needsRestart(c, ref) {
			workloads = append(workloads, prune.Removals(object.Entry{Ref: ref, Phase: p.Phase})...)
		}
	}
	prune.Read(ctx, p.Client, workloads)

	writer := kube.Writer{Client: p.Client, Manager: marks.Keeper, DryRun: p.DryRun}
	annotations := map[string]any{marks.RestartedAt: p.startOf(c, "restart").UTC().Format(time.RFC3339Nano)} // so a later invocation changes nothing
	patch := map[string]any{"spec": map[string]any{"template": map[string]any{"metadata": map[string]any{"annotations": annotations}}}}
	_ = parallel.Each(finding.Having(workloads, object.Planned), func(w *prune.Removal) error {
		w.Outcome = object.Restarted
		if _, err := writer.Merge(ctx, w.At, patch); err != nil {
			w.Fail(err)
		}
		return nil
	})
	for _, w := range workloads {
		switch w.Outcome {
		case object.Restarted:
			p.Tell(w.Entry)
			c.report.Restarts = append(c.report.Restarts, w.Entry)
		case object.Failed:
			c.report.Warnings = append(c.report.Warnings, p.Plan.Mask(fmt.Sprintf("%s was not restarted: %s", w.Ref, w.Cause)))
		}
	}
}
