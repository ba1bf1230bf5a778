package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

const migrationThenServer = `
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {eksapply.io/run: always}}
spec:
  template:
    metadata: {labels: {testbed/job: run}}
    spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: server, annotations: {eksapply.io/after: Job/migrate}}}
`

// The test plays Lambda's queue, which delivers an event again if its invocation dies.
func TestOneResourceGoesThroughThreeInvocationsOfWhichOneIsKilled(t *testing.T) {
	t.Parallel()
	aws, proxy, ns := cluster.AWS(t), cluster.Proxy(t), cluster.Namespace(t)
	aws.AddCluster(testbed.Region, "far", proxy.Config())
	start := func(timeout string) *testbed.Function {
		return startFunction(t, append(aws.Env(), "AWS_LAMBDA_FUNCTION_TIMEOUT="+timeout)...)
	}
	url := aws.ResponseURL()
	request := create(url, "far")
	request["StackId"] = ns
	request["ResourceProperties"] = event{"ClusterName": "far", "Namespace": ns, "Manifest": migrationThenServer, "ServiceTimeout": "3600"}

	_, err := start("12").Invoke(t.Context(), request)
	must(t, err)
	queued := aws.Invocations()
	if len(queued) != 1 || url.Attempts() > 0 {
		t.Fatalf("the first invocation queued %d events, and answered %v", len(queued), url.Received())
	}
	migration := cluster.Get(t, "batch/v1", "Job", ns, "migrate").GetUID()

	function, died := start("300"), make(chan error, 1)
	go func() {
		_, err := function.Invoke(t.Context(), queued[0])
		died <- err
	}()
	testbed.Eventually(t, "the second invocation to wait", func() bool { return strings.Contains(function.Logs(), "waiting") })
	killChildOf(t, function.EmulatorPID())
	if err := <-died; err == nil || url.Attempts() > 0 {
		t.Fatalf("the killed invocation returned %v, and answered %v", err, url.Received())
	}

	cluster.Patch(t, "testbed", &cluster.List(t, "v1", "Pod", ns)[0], `{"metadata": {"labels": {"testbed/job": "pass"}}}`)
	_, err = start("300").Invoke(t.Context(), queued[0])
	must(t, err)
	if answers := url.Received(); url.Attempts() != 1 || answers[0].Status != "SUCCESS" || len(aws.Invocations()) > 0 {
		t.Errorf("want one SUCCESS and no further event, got %+v", answers)
	}
	if cluster.Get(t, "batch/v1", "Job", ns, "migrate").GetUID() != migration || cluster.Get(t, "v1", "ConfigMap", ns, "server") == nil {
		t.Error("the migration ran again, or what follows it is missing")
	}
}

func killChildOf(t *testing.T, parent int) {
	t.Helper()
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, path := range threads {
		list, _ := os.ReadFile(path)
		if pid, err := strconv.Atoi(strings.TrimSpace(string(list))); err == nil {
			must(t, syscall.Kill(pid, syscall.SIGKILL))
			return
		}
	}
	t.Fatal("the emulator has no child")
}
