package handler

import (
	"context"
	"log/slog"
	"time"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// createStackResource applies a Create, and prepares for what follows its failure.
func (call *invocation) createStackResource(ctx context.Context, properties fields, answer response) (response, error) {
	applying := ctx
	if call.config.BehindProvider {
		var stop context.CancelFunc
		applying, stop = graceperiod.Leaving(ctx, cdk.TimeToUndo)
		defer stop()
	}
	if r, err := call.parseDelete(properties, answer); err == nil {
		answer.PhysicalResourceID = withCluster(answer.PhysicalResourceID, properties, r.cluster)
	}
	answer, err := call.applyStackResource(applying, properties, nil, answer)
	report := call.report.Load()
	switch began := report != nil && report.Began || call.turn != nil && call.turn.Number > 0; {
	case err == nil:
	case began && call.config.BehindProvider: // which passes on no Delete after a failed Create
		if _, fault := call.deleteStackResource(ctx, properties, answer, true); fault != nil {
			err = object.ClassOf(err).Errorf("%w\nwhat this Create made may be left in the cluster, for the next one to take over: %w", err, fault)
		}
		call.report.Store(report)
	case !began && !call.config.BehindProvider && !call.reachesRecord(ctx, properties, answer):
		answer.PhysicalResourceID = "kubectl-" + answer.LogicalResourceID + unreachedSuffix
	}
	return answer, err
}

// reachesRecord tries, briefly, whether the Delete that is to follow could succeed.
func (call *invocation) reachesRecord(ctx context.Context, properties fields, answer response) bool {
	const timeout = 3 * time.Second
	ctx, stop := context.WithTimeout(ctx, shareOfRest(ctx, timeout))
	defer stop()
	r, err := call.parseDelete(properties, answer)
	if err != nil {
		return true
	}
	// The work may have failed for the bundle itself, and this must not hang or panic on it again.
	quiet := &invocation{Handler: call.Handler, log: slog.New(slog.DiscardHandler)}
	_, err = guarded(ctx, quiet.log, func(ctx context.Context) (*object.Report, error) {
		return quiet.deleteSet(ctx, r, applier.DeleteOptions{DryRun: true, KeepObjects: true})
	})
	return err == nil
}
