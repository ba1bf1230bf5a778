package handler

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/eksapply/eksapply/pkg/applier"
)

// This file carries work on in a further invocation: a stack's by an event to the function itself, a state machine's by its retry.

const (
	// longestRun is the most that CloudFormation waits for an answer.
	longestRun = time.Hour
	// mostInvocations stays below the 16 at which Lambda takes a function that invokes itself for a loop, and drops the event.
	mostInvocations = 12
)

// continuation is what the function adds to a stack's event. The set's record must bear it out.
type continuation struct {
	Invocation int `json:"Leg"`
	Began      time.Time
}

const continuationField = "Continuation"

func continuationOf(event fields) continuation {
	var given continuation
	if json.Unmarshal(event[continuationField], &given) != nil || given.Invocation <= 0 {
		return continuation{Began: time.Now()}
	}
	return given
}

// serviceTimeoutOf returns how long CloudFormation listens for the answer.
func serviceTimeoutOf(properties fields) time.Duration {
	var timeout time.Duration
	if decodeField(properties, "ServiceTimeout", &timeout) != nil || timeout == 0 {
		return longestRun
	}
	return min(timeout, longestRun)
}

// outlasts reports that a further invocation would have time to work before end.
func outlasts(ctx context.Context, end time.Time) bool {
	deadline, limited := ctx.Deadline()
	return limited && end.After(deadline.Add(answerTime))
}

// stackInvocation returns nil where a Provider answers, since that waits for one invocation only.
func (call *invocation) stackInvocation(ctx context.Context, event fields, at continuation, end time.Time) *applier.Invocation {
	if call.config.BehindProvider {
		return nil
	}
	// Only CloudFormation and this function know the ResponseURL, and no other properties pass for the request's.
	var properties any
	_ = json.Unmarshal(event["ResourceProperties"], &properties) // which has been parsed, and is now spelt the same in each invocation
	run := sha256.Sum256(encode([]any{event.text("RequestId"), event.text("RequestType"), event.text("ResponseURL"), properties}))
	mayPause := func() bool {
		return at.Invocation+1 < mostInvocations && outlasts(ctx, end) && call.mayInvokeItself(ctx)
	}
	return &applier.Invocation{Run: fmt.Sprintf("%x", run[:16]), Number: at.Invocation, Began: at.Began, MayPause: sync.OnceValue(mayPause)}
}

func (call *invocation) mayInvokeItself(ctx context.Context) bool {
	const timeout = 2 * time.Second // the run still has to record its end
	ctx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	function, inLambda := lambdacontext.FromContext(ctx)
	account, err := call.account()
	if !inLambda || err != nil {
		return false
	}
	if err := account.CheckInvoke(ctx, function.InvokedFunctionArn); err != nil {
		call.log.Warn("time is running out, and the function cannot go on in a further invocation", "cause", err.Error())
		return false
	}
	return true
}

// handOn reports whether another invocation has the request, and will answer it. If not, it returns the failure to answer with.
func (call *invocation) handOn(ctx context.Context, event fields, failure error) (handedOn bool, _ error) {
	if errors.Is(failure, applier.ErrStaleInvocation) {
		call.log.Info(failure.Error())
		return true, nil
	}
	paused, isPaused := errors.AsType[*applier.PausedError](failure)
	if !isPaused {
		return false, failure
	}
	next := maps.Clone(event)
	next[continuationField] = encode(continuation{Invocation: call.turn.Number + 1, Began: paused.Began})
	ctx, stop := context.WithTimeout(ctx, shareOfRest(ctx, answerTime))
	defer stop()
	function, _ := lambdacontext.FromContext(ctx) // mayInvokeItself has had both
	account, _ := call.account()
	if err := account.InvokeLater(ctx, function.InvokedFunctionArn, encode(next)); err != nil {
		return false, fmt.Errorf("%w\nthe function could not go on in a further invocation: %s", failure, err.Error()) // the class stays the failure's
	}
	call.log.Info("going on in a further invocation", "invocation", call.turn.Number+1, "waiting", paused.Error())
	return true, nil
}

// execution is the field by which a state machine says that it will retry a task that is Unfinished.
type execution struct {
	ID string `json:"Id"`
	// Since is when the step began, and is the same in each retry.
	Since time.Time
}

// invocation returns nil for a caller that would not retry.
func (e execution) turn(ctx context.Context, r *request) *applier.Invocation {
	if e.Since.IsZero() {
		return nil
	}
	run := sha256.Sum256(encode([]any{"execution", e, r.phase()}))
	return &applier.Invocation{Run: fmt.Sprintf("%x", run[:16]), Began: e.Since, MayPause: func() bool { return outlasts(ctx, e.Since.Add(longestRun)) }}
}

// rest returns what is left of a wait that began with the step. A retry after its end, and so after a failure, waits anew.
func (e execution) rest(wait time.Duration) (_ time.Duration, goesOn bool) {
	if left := time.Until(e.Since.Add(min(wait, longestRun))); left > 0 {
		return min(left, wait), true
	}
	return wait, false
}
