package handler

import (
	"cmp"
	"context"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/eksapply/eksapply/pkg/cloud"
)

// isMove reports whether an Update leads to another cluster than its old properties did.
func (call *invocation) isMove(ctx context.Context, old fields, to cloud.Cluster, stackID string) bool {
	if old == nil {
		return false
	}
	if cmp.Or(old.text("ClusterName"), call.config.ClusterName) != to.Name || cmp.Or(old.text("Region"), call.config.Region) != to.Region {
		return true
	}
	// EKS looks a name up in the role's account or, without a role, in the function's.
	own := ownARN(ctx, stackID)
	before, errBefore := arn.Parse(cmp.Or(old.text("RoleArn"), own))
	after, errAfter := arn.Parse(cmp.Or(to.RoleARN, own))
	// A malformed role has reached no cluster, so to roll it back leaves none.
	return errBefore == nil && errAfter == nil && before.AccountID != after.AccountID
}

// ownARN returns an ARN of the function's account. The stack's is second best: it may call a function of another.
func ownARN(ctx context.Context, stackID string) string {
	if lambda, ok := lambdacontext.FromContext(ctx); ok {
		return cmp.Or(lambda.InvokedFunctionArn, stackID)
	}
	return stackID
}
