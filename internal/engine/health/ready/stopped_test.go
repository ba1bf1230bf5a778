package ready

import (
	"testing"
	"time"
)

func TestStopped(t *testing.T) {
	for _, test := range []struct {
		kind, spec, status string
		want               bool
	}{
		{"apps/v1 Deployment", "replicas: 0", "", true},
		{"apps/v1 Deployment", "", "", false},
		{"apps/v1 DaemonSet", "", "desiredNumberScheduled: 0", false},
		{"batch/v1 Job", "", conditions(0, "Complete True"), true},
		{"batch/v1 Job", "", conditions(0, "Failed True"), false},
		{"batch/v1 CronJob", "", "", true},
		{"batch/v1 CronJob", "", "active: [{name: run}]", false},
		{"keda.sh/v1alpha1 ScaledJob", "", conditions(0, "Active False"), true},
		{"keda.sh/v1alpha1 ScaledJob", "", conditions(0, "Active True"), false},
		{"v1 Pod", "", "phase: Succeeded", true},
		{"v1 Pod", "", "phase: Pending", false},
	} {
		if got := Stopped(live(t, test.kind, test.spec, test.status)); got != test.want {
			t.Errorf("%s {%s} {%s}: got %t", test.kind, test.spec, test.status, got)
		}
	}
}

func TestPodsFor(t *testing.T) {
	pods := PodsOf(live(t, "apps/v1 StatefulSet", `volumeClaimTemplates: [{metadata: {name: data}}],
		template: {metadata: {labels: {app: web}}, spec: {volumes: [{persistentVolumeClaim: {claimName: shared}}]}}`, ""))
	const (
		service = "apiVersion: v1, kind: Service, spec: "
		budget  = "apiVersion: policy/v1, kind: PodDisruptionBudget, spec: "
		claim   = "apiVersion: v1, kind: PersistentVolumeClaim, metadata: "
	)
	for subject, want := range map[string]bool{
		service + "{selector: {app: web}}":                                      true,
		service + "{selector: {app: web, tier: a}}":                             false,
		service + "{selector: {}}":                                              false,
		service + "{selector: {statefulset.kubernetes.io/pod-name: web-1}}":     true,
		service + "{selector: {statefulset.kubernetes.io/pod-name: web-api-1}}": false,
		service + "{selector: {app: web, apps.kubernetes.io/pod-index: '1'}}":   true,
		budget + "{selector: {}}":                                               true,
		budget + "{}":                                                           false,
		claim + "{name: shared}":                                                true,
		claim + "{name: data-web-0}":                                            true,
		claim + "{name: data-web-api-0}":                                        false,
	} {
		wanted := PodsFor(parse(t, subject))
		if got := wanted != nil && wanted(pods); got != want {
			t.Errorf("%s: got %t", subject, got)
		}
	}
}

func TestOnlyAClaimThatNoPodHasAskedForLacksPods(t *testing.T) {
	for claim, want := range map[string]bool{
		"status: {phase: Pending}":                        true,
		"status: {phase: Lost}":                           false,
		"status: {phase: Pending}, spec: {volumeName: v}": false,
		"status: {phase: Pending}, metadata: {annotations: {volume.kubernetes.io/selected-node: a}}": false,
	} {
		if got := Judge(parse(t, "apiVersion: v1, kind: PersistentVolumeClaim, "+claim)); got.LacksPods != want {
			t.Errorf("%s: got %v", claim, got)
		}
	}
}

func TestAJobThatKueueHoldsIsNotStoppedOnPurpose(t *testing.T) {
	queued := live(t, "batch/v1 Job", "suspend: true", conditions(0, "Suspended True"))
	queued.SetLabels(map[string]string{"kueue.x-k8s.io/queue-name": "gpus"})
	expect(t, Judge(queued), Pending, "suspended")
}

func TestAPausedScalerIsReady(t *testing.T) {
	expect(t, Judge(live(t, "keda.sh/v1alpha1 ScaledObject", "", conditions(0, "Ready Unknown", "Paused True"))), Ready, "")
}

func TestAJobThatItsTTLIsRemovingShowsHowItEnded(t *testing.T) {
	for status, want := range map[string]State{conditions(0, "Complete True"): Ready, conditions(0, "Failed True"): Failed, "active: 1": Pending} {
		expiring := live(t, "batch/v1 Job", "ttlSecondsAfterFinished: 0", status)
		fields(expiring.Object).at("metadata")["deletionTimestamp"] = "2026-01-02T03:04:05Z"
		expect(t, Judge(expiring), want, "")
	}
}

func TestRenewedDeadline(t *testing.T) {
	timedOut := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	late := live(t, "apps/v1 Deployment", "progressDeadlineSeconds: 59",
		"conditions: [{type: Progressing, reason: ProgressDeadlineExceeded, lastUpdateTime: '2026-01-02T03:04:05Z'}]")
	for changed, want := range map[time.Time]time.Time{
		timedOut.Add(-time.Second): {},
		timedOut:                   timedOut.Add(time.Minute),
		timedOut.Add(time.Hour):    timedOut.Add(time.Hour + time.Minute),
	} {
		if got := RenewedDeadline(late, changed); !got.Equal(want) {
			t.Errorf("changed at %v: got %v, want %v", changed, got, want)
		}
	}
}
