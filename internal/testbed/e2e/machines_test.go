//go:build statemachine

// These tests run the definitions in infra/statemachines in aws-local-stepfunctions,
// which `make check-infra` installs.

package e2e_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/testbed"
)

var machineBundle = map[string]string{
	"applier.yaml": "name: machines\nteardown: [{apiVersion: v1, kind: ConfigMap, namespace: default, name: route}]",
	"base.yaml":    `{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {image: "{{IMAGE}}"}}`,
	"post-helm-route.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: route}}\n---\n" +
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: late}}",
}

// A machineEvent is what the tests read of an invocation.
type machineEvent struct {
	machineStep
	ClusterName, Region string
	WaitSeconds         int
	ImageReplacements   map[string]string
}

// A machineStep is the same in each retry.
type machineStep struct {
	Action    string
	PostHelm  bool
	Execution struct{ ID, Since string }
}

// A machineRun is one execution, with the invocations that it made, in order.
type machineRun struct {
	Output       json.RawMessage
	Error, Cause string
	events       []machineEvent
}

// A machineLambda answers the invocations of "eksapply" and "helm".
type machineLambda func(function string, event machineEvent, raw []byte) ([]byte, error)

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// execute runs a machine whose Helm function is "helm" or "none".
func execute(t *testing.T, machine, helm, input string, lambda machineLambda) (run machineRun) {
	t.Helper()
	var invoking sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		invoking.Lock()
		defer invoking.Unlock()
		var raw json.RawMessage
		var event machineEvent
		if err := errors.Join(json.NewDecoder(r.Body).Decode(&raw), json.Unmarshal(raw, &event)); err != nil {
			t.Error(err)
		}
		run.events = append(run.events, event)
		result, err := lambda(r.URL.Path[1:], event, raw)
		if failure, failed := errors.AsType[*testbed.FunctionError](err); failed {
			w.WriteHeader(http.StatusBadGateway)
			result, _ = json.Marshal(failure)
		} else if err != nil {
			t.Error(err)
		}
		_, _ = w.Write(result)
	}))
	defer server.Close()

	substitutions := map[string]string{
		"InvokeLambda": "arn:aws:states:::lambda:invoke", "FunctionArn": "eksapply", "HelmFunctionArn": helm,
		"RunMachine": "arn:aws:states:::states:startExecution.sync:2", "Region": testbed.Region,
		"ConvergeMachineArn": "converge", "ConvergeExecutionPrefix": "execution:converge",
	}
	machines := map[string]json.RawMessage{}
	for _, name := range []string{"converge", "teardown", "fleet"} {
		text, err := os.ReadFile("../../../infra/statemachines/" + name + ".asl.yaml")
		must(t, err)
		for key, value := range substitutions {
			text = bytes.ReplaceAll(text, []byte("${"+key+"}"), []byte(value))
		}
		machines[name], err = yaml.YAMLToJSONStrict(text)
		must(t, err)
	}
	request, err := json.Marshal(map[string]any{
		"Machines": machines, "Start": machine, "Input": json.RawMessage(input), "LambdaURL": server.URL,
	})
	must(t, err)

	node := exec.CommandContext(t.Context(), "node", "../../../infra/check/execute.cjs")
	// The interpreter loads the AWS SDK, though it has no reason to call it.
	node.Env = []string{"NODE_PATH=" + os.Getenv("NODE_PATH"), "AWS_ENDPOINT_URL=" + server.URL,
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true"}
	node.Stdin, node.Stderr = bytes.NewReader(request), os.Stderr
	outcome, err := node.Output()
	if err != nil {
		t.Fatalf("running the interpreter, which `make check-infra` installs: %v", err)
	}
	must(t, json.Unmarshal(outcome, &run))
	return run
}

// expect checks the error that ended the execution, if any, and its steps.
func (r machineRun) expect(t *testing.T, failure string, steps ...string) {
	t.Helper()
	var got []string
	for _, event := range r.events {
		step, _, _ := strings.Cut(event.Action, "_manifests")
		if event.PostHelm {
			step += " post-Helm"
		}
		got = append(got, step)
	}
	equal(t, "steps", steps, got)
	if r.Error != failure {
		t.Fatalf("ended with %q, want %q: %s", r.Error, failure, r.Cause)
	}
}

func TestMachinesWithTheFunction(t *testing.T) {
	account.AddCluster("eu-west-1", "dublin", cluster.Config())
	bundle := t.TempDir()
	for name, text := range machineBundle {
		must(t, os.WriteFile(filepath.Join(bundle, name), []byte(text), 0o644))
	}
	function := startFunction(t, "MANIFESTS_DIR="+bundle)

	present := func() (names []string) {
		for _, name := range []string{"base", "route", "late"} {
			if _, err := cluster.Read(t.Context(), "/api/v1/namespaces/default/configmaps/"+name); err == nil {
				names = append(names, name)
			}
		}
		return names
	}
	var seenByHelm []string
	lambda := func(name string, _ machineEvent, raw []byte) ([]byte, error) {
		if name == "helm" {
			seenByHelm = present()
			return []byte("null"), nil
		}
		return function.Invoke(t.Context(), raw)
	}
	input := func(more string) string {
		return `{"ClusterName": "dublin", "Region": "eu-west-1", "ImageReplacements": {"{{IMAGE}}": "web:1"}` + more + "}"
	}
	all := []string{"base", "route", "late"}

	t.Log("bad input is not retried")
	run := execute(t, "converge", "helm", input(`, "Manifest": "kind: [broken"`), lambda)
	run.expect(t, "InvalidInput", "apply")

	t.Log("a dry run installs and writes nothing")
	execute(t, "converge", "helm", input(`, "DryRun": true`), lambda).expect(t, "", "apply", "apply post-Helm")
	equal(t, "objects after a dry run", nil, present())

	t.Log("Helm runs between the phases, whatever step the input names")
	run = execute(t, "converge", "helm",
		input(`, "DeploymentToken": "release-7", "WaitSeconds": 9, "Action": "delete_manifests"`), lambda)
	run.expect(t, "", "apply", "install_charts", "apply post-Helm", "validate")
	equal(t, "objects at the Helm step", []string{"base"}, seenByHelm)
	equal(t, "objects", all, present())
	equal[any](t, "data", map[string]any{"image": "web:1"}, cluster.Get(t, "v1", "ConfigMap", "default", "base").Object["data"])
	equal(t, "waits", []int{0, 0, 9}, []int{run.events[0].WaitSeconds, run.events[2].WaitSeconds, run.events[3].WaitSeconds})
	var summary map[string]map[string]any
	must(t, json.Unmarshal(run.Output, &summary))
	equal(t, "created", []any{1.0, 2.0}, []any{summary["Base"]["CreatedCount"], summary["PostHelm"]["CreatedCount"]})
	equal(t, "validation", map[string]any{
		"status": "validated", "DeploymentToken": "release-7", "ExpectedCount": 3.0, "ValidatedCount": 3.0,
	}, summary["Validation"])

	t.Log("the Helm step is optional, and the fleet's input suits the function")
	execute(t, "fleet", "none", input(`, "Clusters": [{"ClusterName": "dublin"}]`), lambda).
		expect(t, "", "apply", "apply post-Helm", "validate")

	t.Log("a dry teardown deletes nothing")
	execute(t, "teardown", "helm", input(`, "DryRun": true`), lambda).expect(t, "", "delete_gateway_resources", "delete")
	equal(t, "objects after a dry teardown", all, present())

	t.Log("teardown deletes its list, then the charts, then both phases")
	run = execute(t, "teardown", "helm", input(""), lambda)
	run.expect(t, "", "delete_gateway_resources", "uninstall_charts", "delete")
	equal(t, "objects at the Helm step", []string{"base", "late"}, seenByHelm)
	equal(t, "objects after teardown", nil, present())

	t.Log("an inline manifest goes through both machines")
	inline := `{"ClusterName": "dublin", "Region": "eu-west-1", "SetName": "inline", "SkipGateway": true,
		"Manifest": "{apiVersion: v1, kind: ConfigMap, metadata: {name: late}}"}`
	execute(t, "converge", "none", inline, lambda).expect(t, "", "apply", "apply post-Helm", "validate")
	equal(t, "objects", []string{"late"}, present())
	execute(t, "teardown", "none", inline, lambda).expect(t, "", "delete")
	equal(t, "objects after teardown", nil, present())
}

func TestMachineConvergeRollsBackWhatItApplied(t *testing.T) {
	ns, function := cluster.Namespace(t), startFunction(t, "CLUSTER_NAME=main")
	converge := func(value, more string, helmFails bool) machineRun {
		input := fmt.Sprintf(`{"SetName": %q, "Namespace": %[1]q, "Manifest": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: %s}}"%s}`, ns, value, more)
		return execute(t, "converge", "helm", input, func(name string, _ machineEvent, raw []byte) ([]byte, error) {
			switch {
			case name != "helm":
				return function.Invoke(t.Context(), raw)
			case helmFails:
				return nil, &testbed.FunctionError{Type: "InvalidInput", Message: "no such chart"}
			}
			return []byte("null"), nil
		})
	}
	holds := func(want string) {
		t.Helper()
		equal[any](t, "data", map[string]any{"k": want}, cluster.Get(t, "v1", "ConfigMap", ns, "a").Object["data"])
	}
	const goBack = `, "RollbackOnFailure": true`
	converge("first", "", false).expect(t, "", "apply", "install_charts", "apply post-Helm", "validate")
	converge("good", goBack, false).expect(t, "", "apply", "install_charts", "apply post-Helm", "validate")

	t.Log("an execution that changed nothing undoes nothing")
	converge("good", goBack, true).expect(t, "InvalidInput", "apply", "install_charts", "rollback")
	holds("good")

	run := converge("bad", goBack, true)
	run.expect(t, "InvalidInput", "apply", "install_charts", "rollback")
	contains(t, run.Cause, "no such chart")
	holds("good")

	converge("bad", "", true).expect(t, "InvalidInput", "apply", "install_charts")
	holds("bad")
}

func TestMachineConvergeGoesOnWithAnUnfinishedStep(t *testing.T) {
	seen := map[machineStep]int{}
	run := execute(t, "converge", "none", "{}", machineFailing(func(event machineEvent) string {
		seen[event.machineStep]++
		if seen[event.machineStep] < 6 {
			return "Unfinished"
		}
		return ""
	}))
	equal(t, "error, steps and invocations", []any{"", 3, 18}, []any{run.Error, len(seen), len(run.events)})
	for step := range seen {
		if step.Execution.ID == "" || step.Execution.Since == "" {
			t.Errorf("the function cannot tell a retry of %+v from a new run", step)
		}
	}
}

// machineFailing stands in for the function: it fails with the type that decide names, if any.
func machineFailing(decide func(machineEvent) string) machineLambda {
	return func(_ string, event machineEvent, _ []byte) ([]byte, error) {
		if errorType := decide(event); errorType != "" {
			return nil, &testbed.FunctionError{Type: errorType, Message: "as the test asked"}
		}
		return []byte(`{"AppliedCount": 0, "CreatedCount": 0, "UpdatedCount": 0, "ReplacedCount": 0, "UnchangedCount": 0,
			"PrunedCount": 0, "SkippedCount": 0, "DeletedCount": 0, "ExpectedCount": 0, "ValidatedCount": 0,
			"status": "validated", "DeploymentToken": ""}`), nil
	}
}

func TestMachinesRetryByErrorType(t *testing.T) {
	for machine, steps := range map[string][]string{
		"converge": {"apply", "install_charts", "apply post-Helm", "validate"},
		"teardown": {"delete_gateway_resources", "uninstall_charts", "delete"},
	} {
		for i, step := range steps {
			for errorType, attempts := range map[string]int{
				"InvalidInput": 1, "ApplyFailed": 4, "NotReady": 4, "Unavailable": 7,
				"Lambda.ResourceNotReadyException": 21, "Lambda.ResourceConflictException": 21, "Lambda.CodeArtifactUserPendingException": 21,
			} {
				t.Run(machine+"/"+step+"/"+errorType, func(t *testing.T) {
					calls := 0
					execute(t, machine, "helm", "{}", machineFailing(func(machineEvent) string {
						calls++
						if calls > i {
							return errorType
						}
						return ""
					})).expect(t, errorType, slices.Concat(steps[:i], slices.Repeat([]string{step}, attempts))...)
				})
			}
		}
	}
}

func TestMachinesRefuseBadInputBeforeAnyStep(t *testing.T) {
	const one = `{"ClusterName": "a"}`
	for _, tc := range [][2]string{
		{"converge", `{"DryRun": "True"}`},
		{"converge", `{"RollbackOnFailure": "true"}`},
		{"teardown", `{"DryRun": "true"}`},
		{"teardown", `{"SkipGateway": "true"}`},
		{"fleet", `{}`},
		{"fleet", `{"Clusters": [` + one + `, "b"]}`},
		{"fleet", `{"Clusters": [` + one + `, {"Region": "eu-west-1"}]}`},
		{"fleet", `{"Clusters": [` + one + strings.Repeat(","+one, 300) + `]}`},
		{"fleet", `{"Clusters": [` + one + `], "MaxConcurrency": 0}`},
		{"fleet", `{"Clusters": [` + one + `], "ToleratedFailures": "1"}`},
	} {
		execute(t, tc[0], "helm", tc[1], machineFailing(func(machineEvent) string { return "" })).expect(t, "InvalidInput")
	}
}

func TestMachineFleetStopsBeyondItsTolerance(t *testing.T) {
	const input = `{"MaxConcurrency": 2, "ToleratedFailures": %d, "ImageReplacements": {"A": "shared", "B": "shared"}, "Clusters": [
		{"ClusterName": "a", "Region": "eu-west-1", "ImageReplacements": {"B": "own"}}, {"ClusterName": "bad-b"},
		{"ClusterName": "bad-c"}, {"ClusterName": "d"}, {"ClusterName": "e"}]}`
	execute := func(tolerated int) (machineRun, map[string]machineEvent) {
		reached := map[string]machineEvent{}
		return execute(t, "fleet", "none", fmt.Sprintf(input, tolerated), machineFailing(func(event machineEvent) string {
			reached[event.ClusterName] = event
			if strings.HasPrefix(event.ClusterName, "bad") {
				return "InvalidInput"
			}
			return ""
		})), reached
	}

	for tolerated, lastFailure := range []string{"bad-b", "bad-c"} {
		run, reached := execute(tolerated)
		equal(t, "clusters reached", 2*(tolerated+1), len(reached))
		if run.Error != "TooManyFailures" || !strings.Contains(run.Cause, lastFailure) {
			t.Errorf("with %d tolerated, ended with %q: %s", tolerated, run.Error, run.Cause)
		}
	}

	run, reached := execute(2)
	equal(t, "error", "", run.Error+run.Cause)
	equal(t, "a's replacements", map[string]string{"A": "shared", "B": "own"}, reached["a"].ImageReplacements)
	equal(t, "e's replacements", map[string]string{"A": "shared", "B": "shared"}, reached["e"].ImageReplacements)
	equal(t, "regions", []string{"eu-west-1", testbed.Region}, []string{reached["a"].Region, reached["e"].Region})
	type result struct{ ClusterName, Status string }
	var output struct {
		FailedCount int
		Results     []result
	}
	must(t, json.Unmarshal(run.Output, &output))
	equal(t, "failures", 2, output.FailedCount)
	equal(t, "results", []result{
		{"a", "converged"}, {"bad-b", "failed"}, {"bad-c", "failed"}, {"d", "converged"}, {"e", "converged"},
	}, output.Results)
}
