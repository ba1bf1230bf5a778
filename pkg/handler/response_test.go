package handler_test

import (
	"crypto/rand"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	success = "SUCCESS"
	failed  = "FAILED"
)

// request is what CloudFormation sends for a resource of the rig's stack, less the ResponseURL.
func request(requestType, logicalID string, properties event, more ...event) event {
	e := event{
		"RequestType": requestType, "RequestId": rand.Text(), "LogicalResourceId": logicalID,
		"StackId":            "arn:aws:cloudformation:us-east-1:111122223333:stack/$NS/1",
		"ResourceProperties": merged(event{"ServiceToken": "arn:aws:lambda:us-east-1:111122223333:function:f"}, properties),
	}
	if requestType != "Create" {
		e["PhysicalResourceId"] = "kubectl-" + logicalID
	}
	return merged(e, merged(more...))
}

// answers returns the one answer to a request, which must have this status and these phrases in its reason.
func (r *rig) answers(e event, status string, phrases ...string) testbed.Response {
	r.Helper()
	url := r.aws.ResponseURL()
	if _, failure := r.invoke(merged(e, event{"ResponseURL": url.URL})); failure.Type != "" {
		r.Errorf("Lambda would run the request again: %s", failure.Message)
	}
	if url.Attempts() != 1 || url.Rejected() != nil {
		r.Fatalf("%d answers; rejected: %v", url.Attempts(), url.Rejected())
	}
	answer := url.Received()[0]
	if answer.Status != status {
		r.Fatalf("want %s, got %s", status, answer.Body)
	}
	r.equal(answer.RequestID, e["RequestId"])
	r.mentions(answer.Reason, phrases...)
	r.hides("X-Amz-Signature", r.log)
	return answer
}

// bundleThat is a bundle that misbehaves when it is read.
type bundleThat func()

func (misbehave bundleThat) Open(string) (fs.File, error) {
	misbehave()
	return nil, fs.ErrNotExist
}

func TestAnswersAPanic(t *testing.T) {
	r := newRig(t)
	r.config.Bundle = bundleThat(func() { panic("kaboom") })
	id := r.answers(request("Create", "A", nil), failed, "a bug of its own").PhysicalResourceID
	r.answers(request("Delete", "A", nil, withID(id)), success, "may be left")
	r.fails(event{"Action": apply}, object.ApplyFailed, "a bug of its own")
	r.mentions(r.log, "kaboom")
}

// Its cases run beside each other only; see newLoneRig.
func TestAnswersInTime(t *testing.T) {
	t.Parallel()
	t.Run("work that ignores its context", func(t *testing.T) {
		r := newRig(t)
		r.config.Bundle, r.timeout = bundleThat(func() { <-t.Context().Done() }), shortTimeout
		r.answers(request("Create", "A", nil), failed, "time ran out")
	})
	t.Run("a silent API server", func(t *testing.T) {
		r := newRig(t)
		r.proxy.Intercept(func(testbed.Request) testbed.Fault { return testbed.Fault{Hang: true} })
		r.timeout = shortTimeout
		id := r.answers(request("Create", "A", holding("a")), failed, "time ran out").PhysicalResourceID
		r.has(r.answers(request("Delete", "A", nil, withID(id)), success, "time ran out").Data, "Status: Forced success on delete")
	})
	t.Run("a ServiceTimeout before the function's", func(t *testing.T) {
		r := newRig(t)
		r.config.Bundle, r.timeout = bundleThat(func() { <-t.Context().Done() }), time.Hour
		r.answers(request("Create", "A", event{"ServiceTimeout": "1"}), failed, "time ran out")
	})
}

func TestAnswersMalformedRequests(t *testing.T) {
	r := newRig(t)
	r.platform()
	for want, e := range map[string]event{
		`unknown RequestType "Read"`:    request("Read", "A", nil),
		`unknown RequestType ""`:        request("Create", "A", nil, event{"RequestType": nil}),
		"mapping of ResourceProperties": request("Create", "A", nil, event{"ResourceProperties": "text"}),
		"lacks StackId":                 request("Update", "A", nil, event{"StackId": nil}),
		"PostHelm must be":              request("Create", "A", event{"PostHelm": []any{}}),
		"DryRun is for tasks":           request("Create", "A", event{"DryRun": "true"}),
		"both Manifest and Url":         request("Create", "A", event{"Manifest": "a", "Url": "s3://a/b"}),
		"Manifest is empty":             request("Create", "A", event{"Manifest": ""}),
	} {
		r.answers(e, failed, want)
	}
	r.wroteNothing() // a failed Create only looks whether its set is a retained resource's
	r.proxy.Reset()
	r.answers(request("Delete", "A", nil, event{"ResourceProperties": nil}), success)
	r.fails(request("Create", "A", nil), object.InvalidInput, "no ResponseURL")
	r.config.AllowedActions = []string{apply}
	r.answers(request("Create", "A", nil), failed, "ALLOWED_ACTIONS")
	r.answers(request("Delete", "A", nil), failed, "ALLOWED_ACTIONS")
	r.equal(len(r.proxy.Requests()), 0)
}

// Its cases run beside each other only; see newLoneRig.
func TestAnswerIsSentUntilItIsTaken(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]testbed.Fault{"refused": testbed.Fail(http.StatusServiceUnavailable), "dropped": {Drop: true}, "hanging": {Hang: true}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.timeout = shortTimeout
			url := r.aws.ResponseURL()
			url.Break(1, fault)
			_, failure := r.invoke(request("Read", "A", nil, event{"ResponseURL": url.URL}))
			r.equal([]any{failure.Type, url.Attempts(), len(url.Received())}, []any{"", 2, 1})

			url.Break(100, fault)
			message := r.fails(request("Read", "A", nil, event{"ResponseURL": url.URL}), object.Unavailable, "cannot answer CloudFormation")
			r.hides("X-Amz", message, r.log)
		})
	}
}

func TestLongErrorsFit(t *testing.T) {
	r := newRig(t)
	var manifests []string
	for _, name := range strings.Split("abcdefghijklmnopqrstuvwxyz", "") {
		manifests = append(manifests, configMap(name, ""))
	}
	e := request("Create", "A", event{"Manifest": stream(manifests...)})
	for _, piece := range []string{"<é & ü>", "😀", "\x01"} {
		r.onWrites("configmaps", refusing(http.StatusForbidden, "the cause "+strings.Repeat(piece, 10<<10)))
		r.answers(e, failed, "the cause "+piece, "ConfigMap $NS/a")
	}
}

func TestBehindProvider(t *testing.T) {
	r := newRig(t)
	r.config.BehindProvider = true
	url := r.aws.ResponseURL()
	to := event{"ResponseURL": url.URL}

	result, _ := r.invoke(request("Create", "A", event{"Manifest": configMap("a", ""), "ClusterName": "$NS"}, to))
	r.equal(keysOf(result), "Data PhysicalResourceId")
	r.has(result, "{PhysicalResourceId: kubectl-A, Data: {Name: a, AppliedCount: 1}}")

	r.onWrites("configmaps", refusing(http.StatusForbidden, strings.Repeat("é€", 5000)))
	update := request("Update", "A", event{"Manifest": stream(configMap("b", ""), configMap("c", ""))}, to)
	if message := r.fails(update, object.ApplyFailed, "ConfigMap $NS/b"); len(message) > 3400 {
		t.Errorf("a reason of %d bytes leaves the Provider no room", len(message))
	}
	r.proxy.Intercept(nil)

	result, _ = r.invoke(request("Delete", "A", nil, to))
	r.has(result, "PhysicalResourceId: kubectl-A")
	r.hasConfigMaps("")
	r.equal(url.Attempts(), 0)
}

func TestData(t *testing.T) {
	r := newRig(t)
	answer := r.answers(request("Create", "One", event{"Manifest": configMap("a", ""), "ClusterName": "$NS"}), success)
	live := r.get("ConfigMap", "a")
	r.has(answer, "{PhysicalResourceId: kubectl-One, LogicalResourceId: One, StackId: 'arn:aws:cloudformation:us-east-1:111122223333:stack/$NS/1'}")
	r.has(answer.Data, "{AppliedCount: 1, ExpectedCount: 1, FailedCount: 0, SkippedCount: 0, PrunedCount: 0, Failed: None, Skipped: None, Name: a, Namespace: $NS}")
	r.equal([]any{answer.Data["Uid"], answer.Data["ResourceVersion"]}, []any{string(live.GetUID()), live.GetResourceVersion()})

	r.file("a.yaml", configMap("b", ""), configMap("c", ""))
	for i := range 40 {
		r.file("post-helm-"+strings.Repeat("x", 100+i)+".yaml", configMap("later"+strings.Repeat("x", i), ""))
	}
	answer = r.answers(request("Create", "Many", nil), success)
	r.has(answer.Data, "SkippedCount: 40")
	r.equal(keysOf(answer.Data), "AppliedCount CreatedCount CredentialWarnings ExpectedCount Failed FailedCount PruneFailures Pruned PrunedCount "+
		"ReplacedCount RestartedDeployments SkippedCount UnchangedCount UpdatedCount")
}

func TestOutputs(t *testing.T) {
	r := newRig(t)
	output := func(manifest, kind, path string) event {
		return event{"Manifest": manifest, "Outputs": event{"Value": event{"Kind": kind, "JsonPath": path}}}
	}
	large := strings.Repeat("x", 3000)
	r.equal(r.answers(request("Create", "A", output(configMap("a", "v: "+large), "ConfigMap", ".data.v")), success).Data["Value"], large)
	r.answers(request("Create", "A", output(configMap("a", "v: "+large+large), "ConfigMap", ".data.v")), failed, `the output "Value", of 6000 bytes`)
	r.answers(request("Create", "B", output(manifest("v1", "Secret", "s", ""), "Secret", ".data")), failed, "a Secret cannot be an output")
	r.equal(r.names("v1", "Secret"), "")

	balancer := output(manifest("v1", "Service", "web", "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}"),
		"Service", "{.status.loadBalancer.ingress[0].hostname}")
	r.answers(request("Create", "C", balancer), failed, "has no value", "WaitSeconds")
	var provision sync.Once
	r.proxy.Intercept(func(request testbed.Request) testbed.Fault {
		if request.IsWatch() {
			provision.Do(func() {
				cluster.Patch(t, "cloud", r.get("Service", "web"), `{"status": {"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}}}`, "status")
			})
		}
		return testbed.Fault{}
	})
	balancer["WaitSeconds"] = "60"
	balancer["Manifest"] = strings.Replace(balancer["Manifest"].(string), "name: web", "name: web, annotations: {eksapply.io/allow-empty-endpoints: 'true'}", 1)
	r.has(r.answers(request("Create", "C", balancer), success).Data, "Value: lb.example.com")
}

func TestSuccessMeansHealthy(t *testing.T) {
	t.Parallel()
	waiting := func(seconds, manifest string) event {
		return request("Create", "A", event{"Manifest": manifest, "WaitSeconds": seconds})
	}
	t.Run("a rollout that never becomes ready", func(t *testing.T) {
		r := newRig(t)
		stuck := deployment("web", "testbed/stuck: image-pull")
		r.answers(waiting("0", stuck), success)
		testbed.Eventually(t, "the pull to fail", func() bool {
			return strings.Contains(asJSON(cluster.List(t, "v1", "Pod", r.name)), "ImagePullBackOff")
		})
		r.answers(waiting("1", stuck), failed, "Deployment $NS/web", "ImagePullBackOff")
		r.timeout = 5 * shortTimeout // room for a busy machine to reach the wait, and to read the pods after it
		r.answers(waiting("3600", stuck), failed, "ImagePullBackOff")
	})
	t.Run("Jobs", func(t *testing.T) {
		r := newRig(t)
		r.answers(waiting("90", job("passes", "")), success)
		r.has(r.get("Job", "passes"), "status: {succeeded: 1}")
		r.answers(waiting("90", job("fails", "testbed/job: fail")), failed, "Job $NS/fails", "BackoffLimitExceeded")
	})
}
