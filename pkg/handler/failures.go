package handler

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file makes what a stack does after a failed request come out right: it may send a Delete that must take nothing, or none where one is needed.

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
	answer, err := call.applyStackResource(applying, properties, nil, answer, true)
	switch {
	case err == nil:
	case call.config.BehindProvider: // which passes on no Delete after a failed Create
		err = call.undo(ctx, properties, answer, err)
	case !call.hasBegun():
		const timeout = 3 * time.Second
		ctx, stop := context.WithTimeout(ctx, shareOfRest(ctx, timeout))
		defer stop()
		// Its Delete would take the objects of a resource that was retained, or fail as this has.
		if hasObjects, fault := call.findSet(ctx, properties, answer); hasObjects || fault != nil {
			answer.PhysicalResourceID = "kubectl-" + answer.LogicalResourceID + notCreatedSuffix
		}
	}
	return answer, err
}

func (call *invocation) updateStackResource(ctx context.Context, properties, old fields, answer response) (response, error) {
	moved, err := call.applyStackResource(ctx, properties, old, answer, false)
	// No properties name the function's new cluster, so no Delete would ever go there.
	_, isPaused := errors.AsType[*applier.PausedError](err)
	if err != nil && !isPaused && moved.PhysicalResourceID != answer.PhysicalResourceID && !properties.has("ClusterName") {
		err = call.undo(ctx, properties, moved, err)
	}
	return moved, err
}

// hasBegun reports that the request may have written something.
func (call *invocation) hasBegun() bool {
	report := call.report.Load()
	return report != nil && report.Began || call.turn != nil && call.turn.Number > 0
}

// undo deletes the set that a failed request has made, and returns the failure.
func (call *invocation) undo(ctx context.Context, properties fields, answer response, failure error) error {
	if !call.hasBegun() {
		return failure
	}
	if _, fault := call.aside().deleteStackResource(ctx, properties, answer, true); fault != nil {
		return object.ClassOf(failure).Errorf("%w\nwhat this request made may be left in the cluster, for the next one to take over: %w", failure, fault)
	}
	return failure
}

// aside returns an invocation for work that is no part of the request's report, and ends with this one.
func (call *invocation) aside() *invocation { return &invocation{Handler: call.Handler, log: call.log} }

// findSet looks at a resource's record as a Delete would. Properties that name no cluster have reached none.
func (call *invocation) findSet(ctx context.Context, properties fields, answer response) (hasObjects bool, _ error) {
	r, malformed := call.parseDelete(properties, answer)
	if malformed != nil {
		return false, nil
	}
	quiet := call.aside()
	quiet.log = slog.New(slog.DiscardHandler)
	// The request may have failed for the bundle itself, and this must not hang or panic on it again.
	report, err := guarded(ctx, quiet.log, func(ctx context.Context) (*object.Report, error) {
		return quiet.deleteSet(ctx, r, applier.DeleteOptions{DryRun: true, KeepObjects: true, AnyNamespace: true})
	})
	return err == nil && len(report.Removals) > 0, err
}
