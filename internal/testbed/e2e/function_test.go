package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/testbed"
)

type event = map[string]any

func TestTheFunctionsDefaultsStatusAndLog(t *testing.T) {
	writeBundle(t, filepath.Join(filepath.Dir(functionBinary), "manifests"), "one", "two")
	function := startFunction(t, "CLUSTER_NAME=main", "PROJECT_NAME=shop", "REGION="+testbed.Region)
	for _, want := range []string{`"CreatedCount":2`, `"UnchangedCount":2`} {
		result, err := function.Invoke(t.Context(), event{"Action": "apply_manifests"})
		must(t, err)
		contains(t, string(result), want)
	}
	contains(t, account.Parameter("/shop/addons/us-east-1/base-manifests"), `"status":"applied"`)
	failsWith(t, function, event{}, "InvalidInput", "neither Action nor RequestType")
	failsWith(t, function, event{"Action": "validate_manifests", "Namespace": "elsewhere"}, "NotReady", "elsewhere/one")

	var changes []string
	for _, line := range logOf(t, function) {
		if line["kind"] != nil && line["action"] == "apply_manifests" && line["requestId"] != nil {
			changes = append(changes, fmt.Sprint(line["msg"], " ", line["name"], " ", line["file"]))
		}
	}
	slices.Sort(changes)
	if diff := cmp.Diff([]string{"created one one.yaml:1", "created two two.yaml:1"}, changes); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTheFunctionBehindAProvider(t *testing.T) {
	dir, url := filepath.Join(t.TempDir(), "other"), account.ResponseURL()
	writeBundle(t, dir, "three")
	function := startFunction(t, "MANIFESTS_DIR="+dir, "RESPONSE_MODE=provider")
	result, err := function.Invoke(t.Context(), create(url, "main"))
	must(t, err)
	contains(t, string(result), `"Name":"three"`)
	failsWith(t, function, create(url, ""), "InvalidInput", "ClusterName is missing")
	if url.Attempts() > 0 {
		t.Error("it answered in the Provider's place")
	}
}

func TestTheFunctionWithAllowedActions(t *testing.T) {
	function := startFunction(t, "CLUSTER_NAME=main", "ALLOWED_ACTIONS=submit_manifests, list_jobs", "AWS_LAMBDA_LOG_LEVEL=ERROR")
	result, err := function.Invoke(t.Context(), event{"Action": "list_jobs"})
	must(t, err)
	contains(t, string(result), `{"jobs":[]}`)
	failsWith(t, function, event{"Action": "apply_manifests"}, "InvalidInput", "not allowed")
	url := account.ResponseURL()
	_, err = function.Invoke(t.Context(), create(url, "main"))
	must(t, err)
	refused(t, url, "ALLOWED_ACTIONS")
	if lines := logOf(t, function); len(lines) != 2 {
		t.Errorf("want a line for each failure and no other, got %v", lines)
	}
}

func TestTheFunctionAnswersBeforeAShortTimeout(t *testing.T) {
	silent, url := cluster.Proxy(t), account.ResponseURL()
	silent.Intercept(func(testbed.Request) testbed.Fault { return testbed.Fault{Hang: true} })
	account.AddCluster(testbed.Region, "silent", silent.Config())
	function := startFunction(t, "AWS_LAMBDA_FUNCTION_TIMEOUT=3")
	_, err := function.Invoke(t.Context(), create(url, "silent"))
	must(t, err)
	refused(t, url, "time ran out")
	failsWith(t, function, event{"Action": "apply_manifests", "ClusterName": "silent"}, "Unavailable", "time ran out")
	if strings.Contains(function.Logs(), "X-Amz-Signature") {
		t.Errorf("the response URL is in the log:\n%s", function.Logs())
	}
}

// A connection may die unnoticed while Lambda has the function frozen.
func TestAWarmFunctionUsesNoEarlierConnection(t *testing.T) {
	proxy := cluster.Proxy(t)
	account.AddCluster(testbed.Region, "warm", proxy.Config())
	function := startFunction(t, "CLUSTER_NAME=warm")
	task := event{"Action": "apply_manifests", "Namespace": cluster.Namespace(t), "Manifest": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}
	usedBy := map[string]int{}
	for invocation := range 2 {
		proxy.Reset()
		_, err := function.Invoke(t.Context(), task)
		must(t, err)
		for _, request := range proxy.Requests() {
			if last, used := usedBy[request.From]; used && last != invocation {
				t.Errorf("%s went over the connection of an earlier invocation", request)
			}
			usedBy[request.From] = invocation
		}
	}
	if len(usedBy) < 2 {
		t.Errorf("the connections were %v", usedBy)
	}
}

func startFunction(t *testing.T, env ...string) *testbed.Function {
	t.Helper()
	function, err := testbed.StartFunction(t.Context(), functionBinary, append(account.Env(), env...))
	must(t, err)
	t.Cleanup(function.Stop)
	return function
}

func writeBundle(t *testing.T, dir string, names ...string) {
	t.Helper()
	files := fstest.MapFS{}
	for _, name := range names {
		files[name+".yaml"] = &fstest.MapFile{Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}")}
	}
	must(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, files)))
}

func create(url *testbed.Responses, cluster string) event {
	return event{
		"RequestType": "Create", "RequestId": "1", "StackId": "stack", "LogicalResourceId": "A",
		"ResponseURL": url.URL, "ResourceProperties": event{"ClusterName": cluster},
	}
}

// logOf returns the function's own lines, which must all be JSON.
func logOf(t *testing.T, function *testbed.Function) (lines []event) {
	t.Helper()
	for text := range strings.Lines(function.Logs()) {
		var line event
		if json.Unmarshal([]byte(text), &line) == nil {
			// Without a timestamp, Lambda's filter takes a line for INFO whatever its level.
			if _, err := time.Parse(time.RFC3339, fmt.Sprint(line["timestamp"])); err != nil || line["time"] != nil || line["version"] == nil {
				t.Errorf("want timestamp, an equal time, and version in: %s", text)
			}
			lines = append(lines, line)
		} else if !strings.Contains(text, " RequestId: ") { // the emulator's START, END and REPORT
			t.Errorf("not JSON: %s", text)
		}
	}
	return lines
}

func failsWith(t *testing.T, function *testbed.Function, e event, errorType, phrase string) {
	t.Helper()
	_, err := function.Invoke(t.Context(), e)
	if failure, ok := errors.AsType[*testbed.FunctionError](err); !ok || failure.Type != errorType || !strings.Contains(failure.Message, phrase) {
		t.Errorf("want %s with %q, got %v", errorType, phrase, err)
	}
}

func refused(t *testing.T, url *testbed.Responses, phrase string) {
	t.Helper()
	if answers := url.Received(); len(answers) != 1 || answers[0].Status != "FAILED" || !strings.Contains(answers[0].Reason, phrase) {
		t.Errorf("want one FAILED with %q, got %v", phrase, answers)
	}
}
