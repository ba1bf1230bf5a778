package handler

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

const cdkPrefix = "Custom::AWSCDK-EKS-"

func isForCDK(event fields) bool { return strings.HasPrefix(event.text("ResourceType"), cdkPrefix) }

// replacesKubectl reports a function that stands in for CDK's kubectl handler, and so has no cluster or bundle of its own.
func (c Config) replacesKubectl() bool {
	return c.BehindProvider && c.ClusterName == "" && c.Bundle == nil
}

// cdkAnswer has no physical id, so the framework keeps the one that it made, and no Update leads to a Delete.
type cdkAnswer struct {
	Data map[string]string `json:",omitempty"`
}

// serveCDK stands in for CDK's kubectl handler. It returns or throws to the Provider framework, which answers the stack.
func (call *invocation) serveCDK(ctx context.Context, event fields) ([]byte, error) {
	answer := responseTo(event)
	call.log = call.log.With("requestType", clip(event.text("RequestType"), 20), "resource", clip(answer.LogicalResourceID, 255))
	began := time.Now()
	working, stop := context.WithTimeout(ctx, serviceTimeoutOf(event.object("ResourceProperties")))
	defer stop()
	kind, err := call.cdkTypeOf(event)
	if err == nil {
		var data map[string]string
		data, err = guarded(working, call.log, func(ctx context.Context) (map[string]string, error) { return call.serveCDKResource(ctx, event, kind) })
		call.measureResource(event, began, err)
		if err != nil && kind.deleteNeverFails && event.text("RequestType") == string(cdk.Delete) && !errors.Is(err, cdk.ErrNoRecords) {
			call.log.Error("objects may be left in the cluster", "reason", err.Error())
			err = nil
		}
		if err == nil {
			call.log.Info("answering", "status", success)
			return encode(cdkAnswer{data}), nil
		}
	}
	call.log.Error("answering", "status", failed, "reason", err.Error())
	answer.Status, answer.Reason = failed, err.Error()
	return nil, object.ClassOf(err).Errorf("%s", answer.fitted(maxResponseBytes-providerOverhead).Reason)
}

// cdkTypeOf refuses an event that is none of the kubectl handler's.
func (call *invocation) cdkTypeOf(event fields) (cdkType, error) {
	kind, known := cdkTypes[strings.TrimPrefix(event.text("ResourceType"), cdkPrefix)]
	if !known {
		return kind, object.InvalidInput.Errorf(
			"eksapply does not know the resource type %q: upgrade it, or go back to CDK's handler for this cluster", clip(event.text("ResourceType"), 100))
	}
	return kind, call.checkStackEvent(event)
}

func (call *invocation) serveCDKResource(ctx context.Context, event fields, kind cdkType) (map[string]string, error) {
	stack := responseTo(event)
	r := cdk.Request{
		Type: cdk.RequestType(event.text("RequestType")), ID: stack.RequestID, Stack: stack.StackID, LogicalID: stack.LogicalResourceID,
		PhysicalID: cmp.Or(event.text("PhysicalResourceId"), stack.RequestID), DeleteData: call.config.DeleteData, RecordNamespace: call.config.RecordNamespace,
		Properties: event.object("ResourceProperties").hash(), OldProperties: event.object("OldResourceProperties").hash(),
	}
	if r.Type == cdk.Delete && kind.onlyReads {
		return nil, nil
	}
	// CDK lets the handler's own role describe the cluster. An imported kubectl role may have no right in IAM at all.
	target := cloud.Cluster{Region: call.config.Region, RoleOnlyForToken: true}
	given := &cdkProperties{given: event.object("ResourceProperties"), old: event.object("OldResourceProperties"), deleting: r.Type == cdk.Delete}
	given.require("ClusterName", &target.Name)
	given.read("RoleArn", &target.RoleARN)
	r.Resource = kind.read(given)
	if unknown := given.unread(); len(unknown) > 0 && r.Type != cdk.Delete {
		call.log.Warn("ignoring unknown properties", "properties", unknown)
	}
	if err := object.Join(given.faults...); err != nil {
		return nil, err
	}

	cluster, err := call.connect(ctx, &request{cluster: target})
	if errors.Is(err, cloud.ErrNoCluster) && r.Type == cdk.Delete {
		call.withoutCluster(err)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	report, err := cluster.ServeCDK(ctx, applier.CDKRequest{Request: r})
	call.note(report)
	if err != nil {
		return nil, err
	}
	stack.Reason, stack.PhysicalResourceID, stack.Data = success, r.PhysicalID, asMap(report.Outputs)
	const frameworksAdditions = 32
	if len(encode(stack))+frameworksAdditions > maxResponseBytes {
		return nil, object.InvalidInput.Errorf(
			"the value, of %d bytes, does not fit CloudFormation's answer of %d: pick a smaller one", len(report.Outputs["Value"]), maxResponseBytes)
	}
	return report.Outputs, nil
}
