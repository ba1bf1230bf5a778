// Package handler is the Lambda function: an event in, an answer out. It
// serves Step Functions tasks and CloudFormation custom resources, and is the
// only package that knows their wire formats.
package handler

import (
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

// Config is what a function knows apart from its events.
type Config struct {
	// Bundle is used by requests that bring no Manifest or Url. It may be nil.
	Bundle fs.FS
	// ClusterName and Region are for requests that name none.
	ClusterName, Region string
	// StatusPrefix, if set, is the path of the SSM parameters that tell how each task ended.
	StatusPrefix string
	// BehindProvider returns CloudFormation's answer to CDK's Provider, instead of sending it.
	BehindProvider bool
	// DeleteData lets the Delete of one of CDK's own resources take the objects that hold data.
	DeleteData bool
	// RecordNamespace holds the records of CDK's own resources. It defaults to kube-system.
	RecordNamespace string
	// AllowedActions, if not empty, are the only requests that are served.
	AllowedActions []string
	// MemorySize, if set, is the function's in MiB. A bundle that needs more is refused.
	MemorySize int
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// ConfigFromEnv reads MANIFESTS_DIR, CLUSTER_NAME, REGION, PROJECT_NAME,
// RESPONSE_MODE, ALLOWED_ACTIONS, EKSAPPLY_DELETE_DATA, EKSAPPLY_RECORD_NAMESPACE and AWS_LAMBDA_FUNCTION_MEMORY_SIZE.
func ConfigFromEnv() Config {
	config := configOf(os.Getenv)
	config.MemorySize = memorySize()
	executable, _ := os.Executable()
	dir := cmp.Or(os.Getenv("MANIFESTS_DIR"), filepath.Join(filepath.Dir(executable), "manifests"))
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		config.Bundle = os.DirFS(dir)
	}
	return config
}

func configOf(variable func(string) string) Config {
	config := Config{
		ClusterName:     variable("CLUSTER_NAME"),
		Region:          cmp.Or(variable("REGION"), variable("AWS_REGION")),
		BehindProvider:  strings.EqualFold(variable("RESPONSE_MODE"), "provider"),
		DeleteData:      strings.EqualFold(variable("EKSAPPLY_DELETE_DATA"), "true"),
		RecordNamespace: variable("EKSAPPLY_RECORD_NAMESPACE"),
	}
	if project, region := variable("PROJECT_NAME"), variable("REGION"); project != "" && region != "" {
		config.StatusPrefix = "/" + project + "/addons/" + region
	}
	if actions := variable("ALLOWED_ACTIONS"); actions != "" {
		for action := range strings.SplitSeq(actions, ",") {
			config.AllowedActions = append(config.AllowedActions, strings.TrimSpace(action))
		}
	}
	return config
}

// Handler serves events. Pass it to lambda.Start.
type Handler struct {
	config Config
	// account loads on first use: a failure at start-up would leave a stack without its answer.
	account func() (*cloud.Account, error)
}

// New returns a handler that takes its AWS credentials from the environment.
func New(config Config) *Handler {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Handler{config: config, account: sync.OnceValues(func() (*cloud.Account, error) { return cloud.Load(context.Background()) })}
}

// Invoke serves one event. An error is a messages.InvokeResponse_Error whose Type is an object.Class.
func (h *Handler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	call := &invocation{Handler: h, log: h.config.Logger}
	if lambda, ok := lambdacontext.FromContext(ctx); ok {
		call.log = call.log.With("requestId", lambda.AwsRequestID)
	}
	var event fields
	_ = json.Unmarshal(payload, &event) // what is no object has neither key
	var answer []byte
	var err error
	switch {
	case event.has("Action"): // first, so that a state machine's input cannot pass for a stack's event
		answer, err = call.serveTask(ctx, event)
	case isForCDK(event):
		answer, err = call.serveCDK(call.expectingGrants(ctx), event)
	case event.has("RequestType"), event.has("ResponseURL"):
		answer, err = call.serveCloudFormation(call.expectingGrants(ctx), event)
	default:
		err = object.InvalidInput.Errorf(`the event has neither Action nor RequestType: send {"Action": "apply_manifests"} to apply the bundle`)
	}
	if err != nil {
		const maxCauseRunes = 30_000 // Step Functions keeps 32,768
		return nil, messages.InvokeResponse_Error{Type: string(object.ClassOf(err)), Message: clip(err.Error(), maxCauseRunes)}
	}
	return answer, nil
}

// invocation is the serving of one event.
type invocation struct {
	*Handler
	log *slog.Logger
	// invocation is nil if the work cannot go on in a further invocation.
	turn *applier.Invocation
	// report is the work's, which may outlive the answer.
	report atomic.Pointer[object.Report]
	// hasPlan means that the work has its plan and its connection.
	hasPlan atomic.Bool
}

// answerTime is kept back from Lambda's deadline, to tell the caller what happened.
const answerTime = 15 * time.Second

// guarded runs work so that it returns in time to answer, even if it panics or ignores its context.
func guarded[T any](ctx context.Context, log *slog.Logger, work func(context.Context) (T, error)) (T, error) {
	var overdue <-chan time.Time
	if deadline, limited := ctx.Deadline(); limited {
		margin := min(answerTime, time.Until(deadline)/3)
		overdue = time.After(time.Until(deadline) - margin*3/4)
		var stop context.CancelFunc
		ctx, stop = context.WithDeadline(ctx, deadline.Add(-margin))
		defer stop()
	}
	type ending struct {
		value T
		err   error
	}
	ended := make(chan ending, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				log.Error("panic", "value", value, "stack", string(debug.Stack()))
				ended <- ending{err: object.ApplyFailed.Errorf("eksapply hit a bug of its own: report the panic in the function's log, and run again")}
			}
		}()
		value, err := work(ctx)
		ended <- ending{value, err}
	}()
	select {
	case end := <-ended:
		return end.value, end.err
	case <-overdue:
		var nothing T
		return nothing, object.Unavailable.Errorf("time ran out: raise the function's timeout, or run again to go on")
	}
}
