package applier

import (
	"context"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/pkg/object"
)

// CDKRequest is an event of one of the resources of CDK's kubectl handler. Only package handler can make one.
type CDKRequest struct{ cdk.Request }

// ServeCDK does what CDK's kubectl handler would. The report is never nil.
func (c *Cluster) ServeCDK(ctx context.Context, request CDKRequest) (*object.Report, error) {
	return cdk.Serve(ctx, c.runner, request.Request)
}
