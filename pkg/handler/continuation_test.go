package handler_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// inLambda is a function that knows its own name, and whose time runs out soon.
func inLambda(t *testing.T) *rig {
	r := ownAccount(t)
	r.functionARN, r.timeout = "arn:aws:lambda:us-east-1:111122223333:function:f", 2*shortTimeout
	return r
}

func slowly(more ...event) event {
	return merged(event{"Manifest": job("slow", "testbed/job: run"), "WaitSeconds": "3000"}, merged(more...))
}

func (r *rig) finishJobs() {
	r.Helper()
	testbed.Eventually(r, "a Job to end", func() bool {
		for _, pod := range cluster.List(r, "v1", "Pod", r.name) {
			cluster.Patch(r, "testbed", &pod, `{"metadata": {"labels": {"testbed/job": "pass"}}}`)
		}
		return r.get("Job", "slow").Object["status"].(event)["completionTime"] != nil
	})
}

// handsOn sends an event that must get no answer yet, and returns the one that the function sent itself.
func (r *rig) handsOn(e event, url *testbed.Responses) (next event) {
	r.Helper()
	_, failure := r.invoke(e)
	queued := r.aws.Invocations()
	if failure.Type != "" || len(queued) != 1 || url.Attempts() > 0 || json.Unmarshal(queued[0], &next) != nil {
		r.Fatalf("%v, with %d events queued and the answers %v", failure, len(queued), url.Received())
	}
	return next
}

func TestOnlyTheFunctionsOwnContinuationGoesOn(t *testing.T) {
	r := inLambda(t)
	url := r.aws.ResponseURL()
	next := r.handsOn(request("Create", "A", slowly(), event{"ResponseURL": url.URL}), url)
	r.finishJobs()

	r.timeout = time.Minute
	r.proxy.Reset()
	r.answers(next, failed, "a later request") // with a ResponseURL of the forger's
	r.fails(merged(next, event{"Action": "delete_everything"}), object.InvalidInput, "unknown Action")
	r.wroteNothing()
	r.equal(url.Attempts(), 0)
	_, failure := r.invoke(next)
	r.equal(failure.Message, "")
	r.has(url.Received(), "[{Status: SUCCESS}]")
}

func TestAContinuationAnswersOnce(t *testing.T) {
	r := inLambda(t)
	url := r.aws.ResponseURL()
	first := request("Create", "A", slowly(), event{"ResponseURL": url.URL})
	second := r.handsOn(first, url)
	third := r.handsOn(second, url)
	r.finishJobs()
	r.timeout = time.Minute
	for _, e := range []event{first, third, second} { // Lambda may deliver any of them again
		_, failure := r.invoke(e)
		r.equal(failure.Message, "")
	}
	r.has(url.Received(), "[{Status: SUCCESS, Data: {Name: slow}}]")
	r.equal(len(r.aws.Invocations()), 0)
}

func TestWithoutAFurtherInvocationTheWaitEndsWithThisOne(t *testing.T) {
	for name, c := range map[string]struct {
		fault      testbed.Fault
		properties event
	}{
		"no right":                 {fault: testbed.Lambda.Refusal(http.StatusForbidden, "AccessDeniedException", "not authorized")},
		"no route":                 {fault: testbed.Fault{Hang: true}},
		"CloudFormation's timeout": {properties: event{"ServiceTimeout": "20"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := inLambda(t)
			r.aws.Break(testbed.Lambda, c.fault)
			r.answers(request("Create", "A", slowly(c.properties)), failed, "Job $NS/slow")
			r.equal(len(r.aws.Invocations()), 0)
			r.timeout = time.Minute
			r.answers(request("Update", "A", holding("a"), after(slowly())), success)
		})
	}
}

func TestAStepOfAMachineGoesOnInItsRetry(t *testing.T) {
	r := inLambda(t)
	step := func(action string, since time.Time) event {
		return slowly(event{"Action": action, "SetName": "$NS", "Execution": event{"Id": "execution:1", "Since": since}})
	}
	apply, validate := step("apply_manifests", time.Now()), step("validate_manifests", time.Now())
	r.fails(apply, object.Unfinished, "Job $NS/slow")
	r.fails(validate, object.Unfinished, "Job $NS/slow")
	r.fails(step("validate_manifests", time.Now().Add(-time.Hour)), object.NotReady)
	r.equal(r.aws.Parameter("/"+r.name+"/base-manifests"), "")

	r.finishJobs()
	r.timeout = time.Minute
	r.has(r.task("apply_manifests", apply), "{CreatedCount: 1, Revision: 1}")
	r.has(r.task("validate_manifests", validate), "{ValidatedCount: 1}")
	r.equal(r.aws.Calls(testbed.Lambda), 0)
}
