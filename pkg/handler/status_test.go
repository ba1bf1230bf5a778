package handler_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// status returns the message of a parameter, which must have this word and the agreed form.
func (r *rig) status(phase, word string) string {
	r.Helper()
	var value event
	if err := json.Unmarshal([]byte(r.aws.Parameter("/"+r.name+"/"+phase)), &value); err != nil {
		r.Fatalf("the status of %s: %v\n%s", phase, err, r.log)
	}
	r.equal(keysOf(value), "message phase status updated_at")
	r.has(value, "{phase: "+phase+", status: "+word+"}")
	if seconds, _ := value["updated_at"].(float64); seconds < 1e9 || seconds > 1e10 {
		r.Errorf("updated_at is %v", value["updated_at"])
	}
	return value["message"].(string)
}

func refusing(code int32, message string) testbed.Fault {
	return testbed.FailWith(metav1.Status{Status: metav1.StatusFailure, Code: code, Message: message})
}

func TestStatusOfEveryOutcome(t *testing.T) {
	r := newLoneRig(t)
	r.platform()
	for _, step := range []struct {
		event                event
		phase, word, message string
	}{
		{event{"Action": apply}, "base-manifests", "applied", "applied=1 expected=1 skipped=2"},
		{event{"Action": apply, "PostHelm": "true"}, "post-helm-manifests", "applied", "applied=1 expected=1 skipped=0"},
		{event{"Action": validate}, "manifest-validation", "validated", "token=None validated=2 expected=2"},
		{event{"Action": validate, "DeploymentToken": "t1"}, "manifest-validation", "validated", "token=t1 validated=2 expected=2"},
		{event{"Action": teardown}, "gateway-teardown", "deleted", "deleted=2"},
		{event{"Action": deleteManifests}, "manifest-deletion", "deleted", "deleted=2"},
	} {
		_, _ = r.invoke(step.event)
		r.equal(r.status(step.phase, step.word), step.message)
		message := r.fails(merged(step.event, event{"Region": 1}), object.InvalidInput)
		r.mentions(r.status(step.phase, "failed"), message)
	}
	r.fails(event{"Action": validate, "DeploymentToken": "t2"}, object.NotReady)
	r.mentions(r.status("manifest-validation", "failed"), "token=t2 it does not exist")

	r.config.Bundle, r.timeout = bundleThat(func() { <-t.Context().Done() }), 2*shortTimeout
	r.fails(event{"Action": apply}, object.Unavailable)
	r.mentions(r.status("base-manifests", "failed"), "time ran out")
}

func TestStatusSurvivesAnyMessage(t *testing.T) {
	r := newRig(t)
	for _, piece := range []string{"{{TOKEN}}", "{", `\"`, "😀", "<é&\x01"} {
		r.onWrites("configmaps", refusing(http.StatusForbidden, strings.Repeat(piece, 5000)))
		r.fails(event{"Action": apply, "Manifest": stream(configMap("a", ""), configMap("b", ""))}, object.ApplyFailed)
		r.mentions(r.status("base-manifests", "failed"), strings.Repeat(piece, 20), "ConfigMap $NS/a")
	}
}

func TestBrokenSSMChangesNoOutcome(t *testing.T) {
	r := ownAccount(t)
	e := event{"Manifest": configMap("a", "")}
	r.aws.Break(testbed.SSM, testbed.SSM.Refusal(http.StatusBadRequest, "AccessDeniedException", "no"))
	r.fails(merged(e, event{"Action": validate}), object.NotReady, "does not exist")
	r.has(r.task(apply, e), "AppliedCount: 1")
	r.mentions(r.log, "grant ssm:PutParameter on /$NS/base-manifests")

	r.aws.Break(testbed.SSM, testbed.Fault{Hang: true})
	r.has(r.task(validate, e), "ValidatedCount: 1")
	r.equal(strings.Count(r.log.String(), "the status was not written to SSM"), 3)

	calls := r.aws.Calls(testbed.SSM)
	r.config.StatusPrefix = ""
	r.task(apply, e)
	r.equal(r.aws.Calls(testbed.SSM), calls)
}
