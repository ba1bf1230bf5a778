package handler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

// task is one value of Action.
type task struct {
	run func(*invocation, context.Context, *request) (ending, error)
	// statusName and statusWord are the name of its parameter in SSM, if it has one, and its word for success.
	statusName, statusWord string
	forTenants             bool
	// targets defaults to the fields of an apply.
	targets func(*request) targets
}

// ending is a task's result, and a line about it for SSM.
type ending struct {
	result  []byte
	summary string
}

var tasks = map[string]task{
	"apply_manifests":          {run: (*invocation).apply, statusName: "base-manifests", statusWord: "applied"},
	"diff_manifests":           {run: (*invocation).diff},
	"validate_manifests":       {run: (*invocation).validate, statusName: "manifest-validation", statusWord: "validated", targets: (*request).validateTargets},
	"delete_gateway_resources": {run: (*invocation).teardown, statusName: "gateway-teardown", statusWord: "deleted"},
	"delete_manifests":         {run: (*invocation).deleteManifests, statusName: "manifest-deletion", statusWord: "deleted"},
	"rollback_manifests":       {run: (*invocation).rollBack, statusName: "manifest-rollback", statusWord: "rolled-back", targets: (*request).rollbackTargets},
	"check_drift":              {run: (*invocation).checkDrift, statusName: "drift-check", statusWord: "checked", targets: (*request).driftTargets},
	"check_access":             {run: (*invocation).checkAccess},
	"submit_manifests":         {run: forTenant(submit), forTenants: true},
	"list_jobs":                {run: forTenant(listJobs), forTenants: true},
	"get_resource_status":      {run: forTenant(resourceStatus), forTenants: true},
	"delete_resource":          {run: forTenant(deleteResource), forTenants: true},
}

func (call *invocation) serveTask(ctx context.Context, event fields) ([]byte, error) {
	action := event.text("Action")
	task, known := tasks[action]
	if allowed := call.config.AllowedActions; len(allowed) > 0 && !slices.Contains(allowed, action) {
		return nil, object.InvalidInput.Errorf("the Action %q is not allowed: this function serves %s", clip(action, 100), strings.Join(allowed, ", "))
	}
	if !known {
		return nil, object.InvalidInput.Errorf("unknown Action %q: use one of %s", clip(action, 100), strings.Join(slices.Sorted(maps.Keys(tasks)), ", "))
	}
	call.log = call.log.With("action", action)

	var end ending
	r, err := call.parseTask(task, event)
	began := time.Now()
	if err == nil {
		call.turn = r.execution.turn(ctx, r)
		end, err = guarded(ctx, call.log, func(ctx context.Context) (ending, error) { return task.run(call, ctx, r) })
	}
	if paused, goesOn := errors.AsType[*applier.PausedError](err); goesOn {
		call.log.Info("going on in a retry", "waiting", paused.Error())
		return nil, object.Unfinished.Errorf("%v", paused)
	}
	if err == nil {
		call.log.Info("done", "cluster", r.cluster.Name, "summary", end.summary)
	}
	// A dry run's status would pass for a deployment's.
	if task.statusName != "" && !r.dryRun {
		if action == "check_drift" && err != nil { // or the alarm would be blind
			call.measureDrift(r, &applier.DriftReport{Failures: []error{err}})
		}
		call.measureRun(r.cluster.Name, action, began, err)
		call.putStatus(ctx, r.cluster, statusOf(action, event, r, end, err))
	}
	return end.result, err
}

func (call *invocation) parseTask(task task, event fields) (*request, error) {
	if task.targets != nil {
		return call.parseRequest(event, task.targets)
	}
	if !task.forTenants {
		return call.parseRequest(event, (*request).platformTargets)
	}
	r, err := call.parseRequest(event, (*request).tenantTargets)
	return r, object.Join(call.checkTenantFields(event, r), err)
}

func (call *invocation) apply(ctx context.Context, r *request) (ending, error) {
	report, err := call.withPlan(ctx, r, func(cluster *applier.Cluster, plan *applier.Plan) (*object.Report, error) {
		return cluster.Apply(ctx, plan, applier.ApplyOptions{
			Phase: r.phase(), DryRun: r.dryRun, Wait: r.wait, Outputs: r.outputs,
			CheckOutputs: outputsFitAResult, MemorySize: call.config.MemorySize,
			Origin: r.origin(ctx), RollbackOnFailure: r.rollbackOnFailure, Secrets: call.secrets, Invocation: call.turn,
		})
	})
	if err != nil {
		return ending{}, err
	}
	count := len(report.Objects)
	return ending{ApplyResult(report, r.phase()), fmt.Sprintf("applied=%d expected=%d skipped=%d", count, count, len(skippedIn(report, r.phase())))}, nil
}

func (call *invocation) validate(ctx context.Context, r *request) (ending, error) {
	var (
		report *object.Report
		err    error
		goesOn bool
	)
	ctx = graceperiod.Observed(ctx)
	r.wait, goesOn = r.execution.rest(r.wait)
	if r.setName != "" && r.isForPackage() {
		report, err = call.validateByName(ctx, r)
	}
	if report == nil && err == nil {
		report, err = call.withPlan(ctx, r, func(cluster *applier.Cluster, plan *applier.Plan) (*object.Report, error) {
			return cluster.Validate(ctx, plan, r.wait)
		})
	}
	if err != nil && goesOn && graceperiod.RanOut(ctx) && call.turn.MayPause() {
		return ending{}, &applier.PausedError{Cause: err}
	}
	if report == nil {
		return ending{}, err
	}
	summary := fmt.Sprintf("validated=%d expected=%d", len(object.Having(report.Objects, object.Ready)), len(report.Objects))
	if err != nil {
		return ending{}, fmt.Errorf("%w\n%s", err, summary)
	}
	return ending{validateResult(report, r.deploymentToken), summary}, nil
}

func (call *invocation) teardown(ctx context.Context, r *request) (ending, error) {
	bundle, err := call.source(ctx, r)
	if err != nil {
		return ending{}, err
	}
	settings, err := applier.ReadSettings(bundle.Files)
	if err != nil {
		return ending{}, err
	}
	refs, err := settings.TeardownList()
	if err != nil {
		return ending{}, err
	}
	var report *object.Report
	switch cluster, err := call.connect(ctx, r); {
	case errors.Is(err, cloud.ErrNoCluster):
		report = call.withoutCluster(err)
		for _, ref := range refs {
			report.Removals = append(report.Removals, object.Entry{Ref: ref, Outcome: object.Absent})
		}
	case err != nil:
		return ending{}, err
	default:
		defer cluster.Close()
		if report, err = cluster.Teardown(ctx, refs, r.dryRun); err != nil {
			return ending{}, err
		}
		call.note(report)
	}
	return deletionEnding(r.warned(report)), nil
}

func (call *invocation) deleteManifests(ctx context.Context, r *request) (ending, error) {
	if r.setName == "" && (r.manifest.text != nil || r.url != "") {
		return ending{}, object.InvalidInput.Errorf("SetName is missing: delete_manifests reads no Manifest or Url, and would delete the packaged bundle's set")
	}
	if r.setName == "" && call.config.Bundle == nil {
		return ending{}, object.InvalidInput.Errorf("the function has no packaged bundle, and so no set to delete: give SetName, build it with BUNDLE, or check MANIFESTS_DIR")
	}
	report, err := call.deleteSet(ctx, r, applier.DeleteOptions{
		DryRun: r.dryRun, KeepObjects: r.skipDeletion, KeepAdopted: !ptr.Deref(r.deleteAdopted, true), DeleteData: r.deleteData,
	})
	if err != nil {
		return ending{}, err
	}
	return deletionEnding(r.warned(report)), nil
}

func deletionEnding(report *object.Report) ending {
	return ending{DeleteResult(report), fmt.Sprintf("deleted=%d", len(object.Having(report.Removals, object.Deleted, object.Absent)))}
}
