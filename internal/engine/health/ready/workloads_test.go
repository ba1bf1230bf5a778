package ready

import (
	"fmt"
	"testing"
)

func TestDeployment(t *testing.T) {
	counts := func(replicas, updated, ready, available int) string {
		return fmt.Sprintf("observedGeneration: 2, replicas: %d, updatedReplicas: %d, readyReplicas: %d, availableReplicas: %d, ",
			replicas, updated, ready, available)
	}
	late := conditions(0, "Progressing False ProgressDeadlineExceeded")
	judge(t, "apps/v1 Deployment", []judgement{
		{"rolled out", "replicas: 2", counts(2, 2, 2, 2), Ready, ""},
		{"one by default", "", counts(1, 1, 1, 1), Ready, ""},
		{"scaled to zero", "replicas: 0", "observedGeneration: 2", Ready, ""},
		{"not seen yet", "replicas: 0", "", Pending, "generation not observed"},
		{"not updated", "replicas: 2", counts(2, 1, 2, 2), Pending, "updatedReplicas=1, desired=2"},
		{"not ready", "replicas: 2", counts(2, 2, 1, 1), Pending, "readyReplicas=1"},
		{"not available", "replicas: 2", counts(2, 2, 2, 1), Pending, "availableReplicas=1"},
		{"old pod remains", "replicas: 2", counts(3, 2, 2, 2), Pending, "(replicas=3"},
		{"unavailable", "replicas: 2", counts(2, 2, 2, 2) + "unavailableReplicas: 1", Pending, "unavailableReplicas=1"},
		{"says unavailable", "", counts(1, 1, 1, 1) + conditions(0, "Available False"), Pending, "Available is False"},
		{"past its deadline", "", counts(1, 1, 0, 0) + late, Failed, "progress deadline exceeded"},
		{"deadline of the last generation", "", "observedGeneration: 1, " + late, Pending, "generation not observed"},
		{"paused with old pods", "paused: true", counts(1, 0, 1, 1), Failed, "paused"},
		{"paused and rolled out", "paused: true", counts(1, 1, 1, 1), Ready, ""},
		{"healed after its deadline", "", counts(1, 1, 1, 1) + late, Ready, ""},
	})
}

func TestReplicaSet(t *testing.T) {
	for _, kind := range []string{"apps/v1 ReplicaSet", "v1 ReplicationController"} {
		judge(t, kind, []judgement{
			{"ready", "", "observedGeneration: 2, replicas: 1, readyReplicas: 1, availableReplicas: 1", Ready, ""},
			{"starting", "", "observedGeneration: 2, replicas: 1", Pending, "readyReplicas=0"},
		})
	}
}

func TestStatefulSet(t *testing.T) {
	const (
		partitioned = "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}"
		onDelete    = "replicas: 3, updateStrategy: {type: OnDelete}"
		allReady    = "observedGeneration: 2, replicas: 3, readyReplicas: 3, "
	)
	judge(t, "apps/v1 StatefulSet", []judgement{
		{"rolled out", "replicas: 3", allReady + "currentReplicas: 3, updatedReplicas: 3", Ready, ""},
		{"not seen yet", "replicas: 0", "observedGeneration: 1", Pending, "generation"},
		{"rolling", "replicas: 3", allReady + "currentReplicas: 2, updatedReplicas: 1", Pending, "updatedReplicas=1"},
		{"revision not current", "replicas: 3", allReady + "updatedReplicas: 3", Pending, "currentReplicas=0"},
		{"partition reached", partitioned, allReady + "currentReplicas: 2, updatedReplicas: 1", Ready, ""},
		{"partition not reached", partitioned, allReady + "currentReplicas: 3", Pending, "desired=1 from partition 2"},
		{"OnDelete", onDelete, allReady + "currentReplicas: 3", Ready, ""},
		{"OnDelete and not ready", onDelete, "observedGeneration: 2, replicas: 3, readyReplicas: 2", Pending, "readyReplicas=2"},
	})
}

func TestDaemonSet(t *testing.T) {
	const (
		scheduled = "observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, "
		running   = scheduled + "numberReady: 2, numberAvailable: 2, "
	)
	judge(t, "apps/v1 DaemonSet", []judgement{
		{"rolled out", "", running + "updatedNumberScheduled: 2", Ready, ""},
		{"no node matches", "", "observedGeneration: 2, desiredNumberScheduled: 0", Ready, ""},
		{"not seen yet", "", "desiredNumberScheduled: 0", Pending, "generation"},
		{"not ready", "", scheduled + "numberReady: 1", Pending, "numberReady=1"},
		{"rolling", "", running + "updatedNumberScheduled: 1", Pending, "updatedNumberScheduled=1"},
		{"OnDelete", "updateStrategy: {type: OnDelete}", running, Ready, ""},
		{"misscheduled", "", running + "updatedNumberScheduled: 2, numberMisscheduled: 1", Pending, "numberMisscheduled=1"},
	})
}

func TestJob(t *testing.T) {
	judge(t, "batch/v1 Job", []judgement{
		{"complete", "", conditions(0, "Complete True"), Ready, ""},
		{"retrying", "", "active: 1, failed: 2", Pending, "active=1, succeeded=0, failed=2"},
		{"suspended", "suspend: true", "", Ready, ""},
		{"held at no pods", "parallelism: 0", "", Ready, ""},
		{"suspended after it failed", "suspend: true", conditions(0, "Failed True"), Failed, "failed"},
		{"just resumed", "", conditions(0, "Suspended True"), Pending, "suspended"},
		{"failed", "", conditions(0, "Failed True BackoffLimitExceeded"), Failed, "BackoffLimitExceeded"},
		{"about to fail", "", conditions(0, "FailureTarget True DeadlineExceeded"), Failed, "DeadlineExceeded"},
	})
}

func TestPod(t *testing.T) {
	judge(t, "v1 Pod", []judgement{
		{"ready", "", "phase: Running, " + conditions(0, "Ready True"), Ready, ""},
		{"starting", "", "phase: Pending", Pending, "Ready is missing"},
		{"succeeded", "", "phase: Succeeded, " + conditions(0, "Ready False PodCompleted"), Ready, ""},
		{"failed", "", "phase: Failed", Failed, "Failed"},
	})
}

func TestDisruptionBudget(t *testing.T) {
	judge(t, "policy/v1 PodDisruptionBudget", []judgement{
		{"met", "", "observedGeneration: 2, currentHealthy: 1, desiredHealthy: 1", Ready, ""},
		{"short", "", "observedGeneration: 2, currentHealthy: 1, desiredHealthy: 2", Pending, "currentHealthy=1"},
		{"not seen yet", "", "currentHealthy: 0, desiredHealthy: 0", Pending, "generation"},
	})
}

func TestAutoscaler(t *testing.T) {
	judge(t, "autoscaling/v2 HorizontalPodAutoscaler", []judgement{
		{"active", "", conditions(0, "AbleToScale True", "ScalingActive True"), Ready, ""},
		{"not seen yet", "", "", Pending, "AbleToScale is missing"},
		{"target at zero", "", conditions(0, "AbleToScale True", "ScalingActive False ScalingDisabled"), Ready, ""},
		{"no metrics", "", conditions(0, "AbleToScale True", "ScalingActive False FailedGetResourceMetric"), Pending, "FailedGetResourceMetric"},
	})
	v1 := live(t, "autoscaling/v1 HorizontalPodAutoscaler", "", "")
	v1.SetAnnotations(map[string]string{
		"autoscaling.alpha.kubernetes.io/conditions": `[{"type":"AbleToScale","status":"True"},{"type":"ScalingActive","status":"True"}]`,
	})
	expect(t, Judge(v1), Ready, "")
}
