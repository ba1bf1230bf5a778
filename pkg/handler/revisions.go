package handler

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file rolls back and validates from a set's revisions, and reads no manifests.

func (r *request) validateTargets() targets {
	t := r.platformTargets()
	t["RecordNamespace"] = &r.recordNamespace
	return t
}

func (r *request) rollbackTargets() targets {
	t := r.validateTargets()
	t["Revision"] = &r.revision
	return t
}

func (r *request) origin(ctx context.Context) applier.Origin {
	caller := "task"
	if function, inLambda := lambdacontext.FromContext(ctx); inLambda {
		caller += " " + function.AwsRequestID
	}
	return applier.Origin{Caller: cmp.Or(clip(r.execution.ID, 256), caller), Execution: clip(r.execution.ID, 256), Packaged: r.isForPackage()}
}

func (call *invocation) secrets(ctx context.Context, references map[string]string) (map[string]string, error) {
	account, err := call.account()
	if err != nil {
		return nil, err
	}
	values, _, err := account.Secrets(ctx, references)
	return values, err
}

// namedSet returns the set of SetName, or else the one that the request's bundle names. Its Namespace is never left open:
// a revision is applied with the function's rights, and whoever may write a Secret elsewhere could make one up.
func (call *invocation) namedSet(ctx context.Context, r *request) (applier.Set, error) {
	bundle := applier.Bundle{Files: call.config.Bundle}
	if r.url != "" {
		var err error
		if bundle, err = call.source(ctx, r); err != nil {
			return applier.Set{}, err
		}
	}
	set, err := bundle.Set()
	if r.manifest.text != nil {
		set.Name = ""
	}
	return applier.Set{Name: cmp.Or(r.setName, set.Name), Namespace: cmp.Or(r.recordNamespace, set.Namespace)}, err
}

func (call *invocation) rollBack(ctx context.Context, r *request) (ending, error) {
	set, err := call.namedSet(ctx, r)
	switch {
	case err != nil:
		return ending{}, err
	case set.Name == "":
		return ending{}, object.InvalidInput.Errorf("SetName is missing, and the bundle names no set: there are no revisions to go back to")
	case r.revision != nil && *r.revision == 0:
		return ending{}, object.InvalidInput.Errorf("Revision must be 1 or more: leave it out for the last good one")
	}
	cluster, err := call.connect(ctx, r)
	if err != nil {
		return ending{}, err
	}
	defer cluster.Close()
	found, err := cluster.FindSet(ctx, set)
	if err != nil {
		return ending{}, err
	}
	options := applier.RollbackOptions{Of: r.origin(ctx).Execution, DryRun: r.dryRun, Wait: r.wait, Secrets: call.secrets, Caller: r.origin(ctx).Caller}
	if r.revision != nil {
		options.Revision = *r.revision
	}
	report, err := cluster.Rollback(ctx, found.Set, options)
	call.note(report)
	if err != nil {
		return ending{}, err
	}
	return ending{ApplyResult(r.warned(report), object.Base), fmt.Sprintf("revision=%d applied=%d", report.RolledBackTo, len(report.Objects))}, nil
}

// validateByName returns a nil report if the request means the packaged bundle, as it does for a set that was applied from that.
func (call *invocation) validateByName(ctx context.Context, r *request) (*object.Report, error) {
	set, err := call.namedSet(ctx, r)
	if err != nil {
		return nil, err
	}
	cluster, err := call.connect(ctx, r)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	found, err := cluster.FindSet(ctx, set)
	var revisions []applier.Revision
	if err == nil {
		revisions, err = cluster.History(ctx, found.Set)
	}
	if latest := len(revisions) - 1; call.config.Bundle != nil && (latest < 0 || revisions[latest].Packaged || !revisions[latest].Stored) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	report, err := cluster.ValidateSet(ctx, found.Set, r.wait, call.secrets)
	call.note(report)
	return r.warned(report), err
}
