package run

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// restart rolls the workloads that applier.yaml lists. They are add-ons that
// a cluster may lack, so a missing one is fine and a failure only warns.
func (r *Run) restart(ctx context.Context) {
	var workloads []*prune.Removal
	for _, ref := range r.Plan.Settings.Restart {
		if r.needsRestart(ref) {
			workloads = append(workloads, prune.Removals(object.Entry{Ref: ref, Phase: r.Phase})...)
		}
	}
	prune.Read(ctx, r.Client, workloads)

	writer := kube.Writer{Client: r.Client, Manager: marks.Keeper, DryRun: r.DryRun}
	annotations := map[string]any{marks.RestartedAt: r.startOf("restart").UTC().Format(time.RFC3339Nano)} // so a later invocation changes nothing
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
			r.Tell(w.Entry)
			r.report.Restarts = append(r.report.Restarts, w.Entry)
		case object.Failed:
			r.report.Warnings = append(r.report.Warnings, r.Client.Mask(fmt.Sprintf("%s was not restarted: %s", w.Ref, w.Cause)))
		}
	}
}

// needsRestart is false on a way back unless the run has changed what the workload's pods may read.
func (r *Run) needsRestart(workload object.Ref) bool {
	return r.engine.Mode == apply.Forward || slices.ContainsFunc(r.objects, func(s *step) bool {
		kind := s.GroupKind()
		return s.Outcome.IsChange() && s.Namespace == workload.Namespace && (kind == kinds.ConfigMap || kind == kinds.Secret || kind == kinds.ServiceAccount)
	})
}
