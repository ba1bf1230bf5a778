package handler

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"k8s.io/utils/ptr"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// serveCloudFormation answers a custom resource exactly once, whatever happens.
func (call *invocation) serveCloudFormation(ctx context.Context, event fields) ([]byte, error) {
	requestType, answer := event.text("RequestType"), responseTo(event)
	if !call.config.BehindProvider && !event.has("ResponseURL") {
		return nil, object.InvalidInput.Errorf("the request has no ResponseURL: set RESPONSE_MODE=provider if a Provider answers for this function")
	}
	call.log = call.log.With("requestType", clip(requestType, 20), "resource", clip(answer.LogicalResourceID, 255))

	properties := event.object("ResourceProperties")
	at := continuationOf(event)
	end := at.Began.Add(serviceTimeoutOf(properties))
	call.turn = call.stackInvocation(ctx, event, at, end)
	working, stop := context.WithDeadline(ctx, end) // so that the work ends before CloudFormation stops listening
	defer stop()
	served, err := guarded(working, call.log, func(ctx context.Context) (response, error) { return call.serveResource(ctx, event) })
	handedOn, err := call.handOn(ctx, event, err)
	if handedOn {
		return []byte("null"), nil
	}
	call.measureResource(event, at.Began, err)
	failOnDeleteError := !strings.HasSuffix(answer.PhysicalResourceID, notCreatedSuffix) && call.checkStackEvent(event) == nil // no such Create has passed
	if failOnDeleteError && properties.has("FailOnDeleteError") {
		_ = decodeField(properties, "FailOnDeleteError", &failOnDeleteError) // a malformed one has failed the Create
	}
	switch {
	case err == nil:
		answer = served
	case requestType == "Create":
		answer.Status, answer.Reason = failed, err.Error()
		if served.PhysicalResourceID != "" {
			answer.PhysicalResourceID = served.PhysicalResourceID
		} else if !call.hasPlan.Load() && at.Invocation == 0 { // the work has hung or panicked before it could write
			answer.PhysicalResourceID += notCreatedSuffix
		}
	case requestType != "Delete" || len(call.config.AllowedActions) > 0:
		answer.Status, answer.Reason = failed, err.Error()
	case failOnDeleteError:
		answer.Status, answer.Reason = failed, err.Error()+"\ndelete again once that is mended or, to leave the objects, retain the resource or set SkipDeletionOnStackDelete"
	default:
		answer.Reason, answer.Data = "Objects may be left in the cluster: "+err.Error(), map[string]any{"Status": "Forced success on delete"}
	}
	level := slog.LevelInfo
	if err != nil {
		level = slog.LevelError
	}
	call.log.Log(ctx, level, "answering", "status", answer.Status, "reason", answer.Reason)

	if !call.config.BehindProvider {
		return []byte("null"), call.send(ctx, event.text("ResponseURL"), answer.encode(maxResponseBytes))
	}
	if answer.Status == failed {
		return nil, object.ClassOf(err).Errorf("%s", answer.fitted(maxResponseBytes-providerOverhead).Reason)
	}
	return encode(providerResponse{answer.PhysicalResourceID, answer.Data}), nil
}

// serveResource returns the answer that a request has if all goes well.
func (call *invocation) serveResource(ctx context.Context, event fields) (response, error) {
	answer, properties := responseTo(event), event.object("ResourceProperties")
	switch err := call.checkStackEvent(event); {
	case err != nil:
		return answer, err
	case event.text("RequestType") == "Delete":
		return call.deleteStackResource(ctx, properties, answer, false)
	case event.text("RequestType") == "Create":
		return call.createStackResource(ctx, properties, answer)
	default:
		return call.updateStackResource(ctx, properties, event.object("OldResourceProperties"), answer)
	}
}

func (call *invocation) checkStackEvent(event fields) error {
	switch requestType := event.text("RequestType"); {
	case len(call.config.AllowedActions) > 0:
		return object.InvalidInput.Errorf("this function serves no custom resource: ALLOWED_ACTIONS is set")
	case requestType != "Create" && requestType != "Update" && requestType != "Delete":
		return object.InvalidInput.Errorf("unknown RequestType %q: it must be Create, Update or Delete", clip(requestType, 20))
	case !event.has("StackId") || !event.has("LogicalResourceId") || event.object("ResourceProperties") == nil:
		return object.InvalidInput.Errorf("the request lacks StackId, LogicalResourceId or a mapping of ResourceProperties")
	default:
		return nil
	}
}

func responseTo(event fields) response {
	return response{
		Status:             success,
		StackID:            event.text("StackId"),
		RequestID:          event.text("RequestId"),
		LogicalResourceID:  event.text("LogicalResourceId"),
		PhysicalResourceID: cmp.Or(event.text("PhysicalResourceId"), "kubectl-"+event.text("LogicalResourceId")),
		Reason:             "The function's log is in the stream " + lambdacontext.LogStreamName,
	}
}

// hash is the same for the same properties, however they are spelt. It is "" for none.
func (f fields) hash() string {
	if f == nil {
		return ""
	}
	var properties any
	_ = json.Unmarshal(encode(f), &properties) // they have been parsed
	sum := sha256.Sum256(encode(properties))
	return fmt.Sprintf("%x", sum[:16])
}

func (r response) setName() string { return r.StackID + "/" + r.LogicalResourceID }

func (call *invocation) applyStackResource(ctx context.Context, properties, old fields, answer response, isCreate bool) (response, error) {
	r, err := call.parseRequest(properties, (*request).platformTargets)
	if err != nil {
		return answer, err
	}
	if r.dryRun {
		return answer, object.InvalidInput.Errorf("DryRun is for tasks: a stack would take the objects for applied")
	}
	if r.setName != "" {
		call.log.Warn("ignoring SetName: a resource's set is named after its stack and logical id")
	}
	if r.rollbackOnFailure {
		call.log.Warn("ignoring RollbackOnFailure: a stack rolls itself back")
	}
	r.setName = answer.setName()

	if call.isMove(ctx, answer.placed(old), r.cluster, answer.StackID) {
		answer.PhysicalResourceID = withCluster(answer.movedID(r.cluster), properties, r.cluster)
	}
	if r.manifest.text != nil {
		r.postHelm = false // inline text has only one phase
	}
	report, err := call.withPlan(ctx, r, func(cluster *applier.Cluster, plan *applier.Plan) (*object.Report, error) {
		return cluster.Apply(ctx, plan, applier.ApplyOptions{
			Phase: r.phase(), Wait: r.wait, Outputs: r.outputs, RequestID: answer.RequestID, Owner: answer.owner(),
			Properties: properties.hash(), OldProperties: old.hash(), IsCreate: isCreate,
			CheckOutputs: func(report *object.Report) error { return answer.checkOutputs(report, r.phase()) },
			MemorySize:   call.config.MemorySize, Origin: applier.Origin{Packaged: r.isForPackage()}, Invocation: call.turn,
		})
	})
	if err != nil && r.manifest.asObjects {
		return answer, withStringsHint(err)
	}
	if err != nil {
		return answer, err
	}
	isNewHere := len(report.Objects) > 0 && len(object.Having(report.Objects, object.Created)) == len(report.Objects) && len(report.Removals) == 0
	if old != nil && isNewHere && !answer.placed(old).has("ClusterName") { // its id is an earlier release's
		report.Warnings = append(report.Warnings, "this cluster had none of the objects: if CLUSTER_NAME has changed, remove them from the old one with `eksapply delete`")
	}
	answer, err = answer.withData(report, r.phase())
	return answer.withWarnings(report), err
}

var wrongType = regexp.MustCompile(`expected (numeric|boolean)|must be of type|cannot unmarshal string|must contain at least one letter|valid percent string`)

// withStringsHint explains the fault that CloudFormation itself puts into inline objects.
func withStringsHint(err error) error {
	if !wrongType.MatchString(err.Error()) {
		return err
	}
	return fmt.Errorf("CloudFormation turns the numbers and booleans of an inline object into strings: pass Manifest as YAML or JSON text\n%w", err)
}

// A Delete reads only these. The rest may be malformed: that can be why its Create failed.
var clusterFields, deleteSwitches = []string{"ClusterName", "Region", "RoleArn"}, []string{"SkipDeletionOnStackDelete", "DeleteAdopted", "DeleteData"}

func (call *invocation) parseDelete(properties fields, answer response, switches ...string) (*request, error) {
	needed := fields{}
	for _, name := range slices.Concat(clusterFields, switches) {
		needed[name] = answer.placed(properties)[name]
	}
	r, err := call.parseRequest(needed, (*request).platformTargets)
	r.setName = answer.setName()
	return r, err
}

// stackDeletion is what a resource's properties say of its Delete.
func (r *request) stackDeletion() applier.DeleteOptions {
	return applier.DeleteOptions{KeepObjects: r.skipDeletion, KeepAdopted: !ptr.Deref(r.deleteAdopted, false), DeleteData: r.deleteData, AnyNamespace: true}
}

// deleteStackResource with undoes takes back a failed request, and so spares a set that has completed one.
func (call *invocation) deleteStackResource(ctx context.Context, properties fields, answer response, undoes bool) (response, error) {
	answer.Data = map[string]any{"Status": "Deleted"}
	r, err := call.parseDelete(properties, answer, deleteSwitches...)
	if err != nil {
		if hasObjects, _ := call.findSet(ctx, properties, answer); hasObjects { // an Update has brought the fault
			return answer, err
		}
		// No Create has passed with these properties, and to fail again would block its rollback.
		answer.Reason = "Nothing was deleted: " + err.Error()
		return answer, nil
	}
	options := r.stackDeletion()
	options.RequestID, options.Owner, options.OnlyUnfinished, options.Invocation = answer.RequestID, answer.owner(), undoes, call.turn
	report, err := call.deleteSet(ctx, r, options)
	if err != nil {
		return answer, err
	}
	if kept := object.Having(report.Removals, object.Kept); len(kept) > 0 && !r.skipDeletion {
		report.Warnings = append(report.Warnings, "Kept: "+strings.Join(cut(&cutter{most: 100}, kept, func(e object.Entry) string { return e.String() + " (" + e.Cause + ")" }), "; "))
	}
	return answer.withWarnings(report), nil
}
