package applier

import (
	"context"
	"fmt"
	"time"

	"github.com/eksapply/eksapply/pkg/internal/converge"
	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// restart rolls the workloads that applier.yaml lists. They are add-ons that
// a cluster may lack, so a missing one is fine and a failure only warns.
func (p *pass) restart(ctx context.Context) {
	var workloads []*removal
	for _, ref := range p.plan.Settings.Restart {
		workloads = append(workloads, &removal{Finding: finding.Finding{Entry: object.Entry{Ref: ref, Phase: p.Phase, Outcome: object.Planned}}})
	}
	p.readRemovals(ctx, workloads)

	writer := kube.Writer{Client: p.client, Manager: converge.Keeper, DryRun: p.DryRun}
	annotations := map[string]any{marks.RestartedAt: time.Now().UTC().Format(time.RFC3339Nano)}
	patch := map[string]any{"spec": map[string]any{"template": map[string]any{"metadata": map[string]any{"annotations": annotations}}}}
	_ = parallel.Each(undecided(workloads), func(w *removal) error {
		w.Outcome = object.Restarted
		if _, err := writer.Merge(ctx, w.at, patch); err != nil {
			w.Fail(err)
		}
		return nil
	})
	for _, w := range workloads {
		switch w.Outcome {
		case object.Restarted:
			p.tell(w.Entry)
			p.report.Restarts = append(p.report.Restarts, w.Entry)
		case object.Failed:
			p.report.Warnings = append(p.report.Warnings, p.plan.Mask(fmt.Sprintf("%s was not restarted: %s", w.Ref, w.Cause)))
		}
	}
}
