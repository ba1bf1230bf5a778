package ready

import (
	"fmt"
	"testing"
)

const selectsWeb = "selector: {matchLabels: {app: web}}"

func webPod(name, metadata, spec, status string) string {
	return fmt.Sprintf("apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: web}, %s}, spec: {%s}, status: {%s}",
		name, metadata, spec, status)
}

func warning(subject, reason, more string) string {
	return fmt.Sprintf("type: Warning, involvedObject: {%s}, reason: %s, message: why, %s", subject, reason, more)
}

func TestSelector(t *testing.T) {
	for _, test := range []struct{ kind, spec, want string }{
		{"apps/v1 Deployment", "selector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: In, values: [a, b]}]}", "app=web,tier in (a,b)"},
		{"batch/v1 Job", selectsWeb, "app=web"},
		{"v1 Service", "selector: {app: web}", "app=web"},
		{"v1 ReplicationController", "selector: {app: web}", "app=web"},
		{"v1 Service", "", ""},
		{"v1 Service", "type: ExternalName, selector: {app: web}", ""},
		{"v1 Service", "selector: {app: 'web,other=x'}", ""},
		{"policy/v1 PodDisruptionBudget", "selector: {matchLabels: {}}", ""},
		{"example.com/v1 Deployment", selectsWeb, ""},
	} {
		if got, ok := Selector(live(t, test.kind, test.spec, "")); got != test.want || ok != (test.want != "") {
			t.Errorf("%s {%s}: got %q, %t", test.kind, test.spec, got, ok)
		}
	}
}

func TestExplainFromAPodsStatus(t *testing.T) {
	app := func(status string) string { return "containerStatuses: [{name: app, " + status + "}]" }
	for _, test := range []struct{ status, want string }{
		{app("state: {waiting: {reason: ImagePullBackOff, message: no such tag}}"), `container "app" cannot start (ImagePullBackOff: no such tag)`},
		{app("state: {waiting: {reason: CreateContainerConfigError}}"), `container "app" cannot start (CreateContainerConfigError)`},
		{
			app("restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}"),
			`container "app" is in CrashLoopBackOff after 4 restarts, and last exited with code 137 (OOMKilled)`,
		},
		{
			"initContainerStatuses: [{name: migrate, state: {terminated: {exitCode: 3, reason: Error, message: its log}}}], " +
				app("state: {waiting: {reason: PodInitializing}}"),
			`init container "migrate" exited with code 3`,
		},
		{"conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: no GPU}]", "Unschedulable: no GPU"},
		{"phase: Failed, reason: Evicted, message: low on disk", "Evicted: low on disk"},
		{app("state: {running: {}}"), `container "app" is running but not ready`},
		{app("state: {running: {}}, lastState: {terminated: {exitCode: 1}}"), `container "app" is running but not ready, and last exited with code 1`},
		{app("state: {waiting: {reason: ContainerCreating}}"), `container "app" has not started`},
		{"phase: Running, " + app("ready: true"), "waits for readiness gate lb"},
		{"phase: Pending", "not scheduled yet"},
	} {
		pods := parseAll(t, []string{webPod("a", "", "readinessGates: [{conditionType: lb}]", test.status)})
		want := "pod a: " + test.want
		if got := Explain(live(t, "apps/v1 Deployment", selectsWeb, ""), pods, nil); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := Explain(pods[0], nil, nil); got != want {
			t.Errorf("bare Pod: got %q, want %q", got, want)
		}
	}
}

func TestExplainPicksWhatConcernsTheObject(t *testing.T) {
	const (
		deployment = "apps/v1 Deployment"
		podA       = "kind: Pod, name: a"
		evicted    = "phase: Failed, reason: Evicted"
	)
	placed := []string{webPod("a", "uid: p1", "nodeName: node", "")}
	for name, test := range map[string]struct {
		kind, spec, status string
		pods, events       []string
		want               string
	}{
		"nothing known": {deployment, selectsWeb, "", nil, nil, ""},
		"others' pods":  {deployment, "selector: {matchLabels: {app: api}}", "", placed, nil, ""},
		"ready and terminating pods": {deployment, selectsWeb, "", []string{
			webPod("a", "", "", conditions(0, "Ready True")), webPod("b", "deletionTimestamp: now", "", evicted),
		}, []string{warning(podA, "Unhealthy", "")}, ""},
		"newest pod": {deployment, selectsWeb, "", []string{
			webPod("a", "creationTimestamp: '2026-01-01T00:00:00Z'", "", evicted),
			webPod("b", "creationTimestamp: '2026-01-02T00:00:00Z'", "", evicted),
		}, nil, "pod b: Evicted"},
		"latest warning": {deployment, selectsWeb, "", placed, []string{
			warning(podA, "FailedMount", "lastTimestamp: '2026-01-01T00:00:00Z'"),
			warning(podA, "Unhealthy", "eventTime: '2026-01-01T00:00:00.500000Z'"),
		}, "pod a: Unhealthy: why"},
		"outdated events": {deployment, selectsWeb, "", placed, []string{
			warning(podA, "FailedScheduling", ""), warning(podA+", uid: p0", "Unhealthy", ""),
			"type: Normal, reason: Pulling, involvedObject: {" + podA + "}",
		}, "pod a: not ready in phase Pending"},
		"quota":                  {deployment, selectsWeb, conditions(0, "ReplicaFailure True FailedCreate"), placed, nil, "FailedCreate"},
		"its ReplicaSet":         {deployment, selectsWeb, "", nil, []string{warning("kind: ReplicaSet, name: web-5d9c", "FailedCreate", "")}, "FailedCreate: why"},
		"another's ReplicaSet":   {deployment, selectsWeb, "", nil, []string{warning("kind: ReplicaSet, name: web-api-5d9c", "FailedCreate", "")}, ""},
		"a namesake":             {deployment, selectsWeb, "", nil, []string{warning("kind: Service, name: web", "SyncFailed", "")}, ""},
		"claim":                  {"v1 PersistentVolumeClaim", "", "", placed, []string{warning("kind: PersistentVolumeClaim, name: web, uid: u1", "ProvisioningFailed", "")}, "ProvisioningFailed: why"},
		"Service with no pods":   {"v1 Service", "selector: {app: wbe}", "", placed, nil, "no pod matches the selector app=wbe"},
		"Service with a bad pod": {"v1 Service", "selector: {app: web}", "", []string{webPod("a", "", "", evicted)}, nil, "pod a: Evicted"},
	} {
		got := Explain(live(t, test.kind, test.spec, test.status), parseAll(t, test.pods), parseAll(t, test.events))
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
