package ready

import "encoding/json"

func replicaSet(obj fields) Verdict {
	return firstUnready(
		generationObserved(obj),
		countsEqual(obj.at("status"), desiredReplicas(obj), "readyReplicas", "availableReplicas", "replicas"),
	)
}

func statefulSet(obj fields) Verdict {
	return firstUnready(
		generationObserved(obj),
		countsEqual(obj.at("status"), desiredReplicas(obj), "readyReplicas", "replicas"),
		statefulSetUpdated(obj),
	)
}

// statefulSetUpdated waits only for the pods that the strategy will update by itself.
func statefulSetUpdated(obj fields) Verdict {
	if updatesOnDelete(obj) {
		return passed
	}
	status, desired := obj.at("status"), desiredReplicas(obj)
	partition := obj.at("spec", "updateStrategy", "rollingUpdate").number("partition")
	if partition == 0 {
		return countsEqual(status, desired, "updatedReplicas", "currentReplicas")
	}
	if updated := status.number("updatedReplicas"); updated < desired-partition {
		return pending("replicas not converged (updatedReplicas=%d, desired=%d from partition %d)",
			updated, desired-partition, partition)
	}
	return passed
}

func daemonSet(obj fields) Verdict {
	status := obj.at("status")
	counters := []string{"currentNumberScheduled", "numberReady", "numberAvailable"}
	if !updatesOnDelete(obj) {
		counters = append(counters, "updatedNumberScheduled")
	}
	return firstUnready(
		generationObserved(obj),
		countsEqual(status, status.number("desiredNumberScheduled"), counters...),
		countIsZero(status, "numberUnavailable"),
		countIsZero(status, "numberMisscheduled"),
	)
}

func job(obj fields) Verdict {
	status := obj.at("status")
	// FailureTarget is as final as Failed, which follows only once the pods have stopped.
	for _, conditionType := range []string{"Failed", "FailureTarget"} {
		if condition := status.condition(conditionType); condition.is("True") {
			return failed("failed (%s)", condition.detail())
		}
	}
	switch {
	case status.condition("Complete").is("True"), jobHeld(obj):
		return passed
	case status.condition("Suspended").is("True"):
		return pending("suspended")
	}
	return pending("not complete (active=%d, succeeded=%d, failed=%d)",
		status.number("active"), status.number("succeeded"), status.number("failed"))
}

func pod(obj fields) Verdict {
	status := obj.at("status")
	switch status.text("phase") {
	case "Succeeded":
		return passed
	case "Failed":
		return failed("phase is Failed")
	}
	return conditionTrue(status, "Ready")
}

func disruptionBudget(obj fields) Verdict {
	if verdict := generationObserved(obj); verdict.State != Ready {
		return verdict
	}
	status := obj.at("status")
	if current, desired := status.number("currentHealthy"), status.number("desiredHealthy"); current < desired {
		verdict := pending("too few healthy pods (currentHealthy=%d, desiredHealthy=%d)", current, desired)
		verdict.LacksPods = current == 0
		return verdict
	}
	return passed
}

func autoscaler(obj fields) Verdict {
	status := obj.at("status")
	// autoscaling/v1 has no field for conditions, and serves them in an annotation.
	var conditions []any
	annotation := obj.at("metadata", "annotations").text("autoscaling.alpha.kubernetes.io/conditions")
	if status["conditions"] == nil && json.Unmarshal([]byte(annotation), &conditions) == nil {
		status = fields{"conditions": conditions}
	}
	if status.condition("ScalingActive").text("reason") == "ScalingDisabled" { // Its target has no replicas.
		return conditionTrue(status, "AbleToScale")
	}
	return firstUnready(conditionTrue(status, "AbleToScale"), conditionTrue(status, "ScalingActive"))
}

func desiredReplicas(obj fields) int64 { return obj.at("spec").numberOr("replicas", 1) }

func updatesOnDelete(obj fields) bool {
	return obj.at("spec", "updateStrategy").text("type") == "OnDelete"
}

func countsEqual(status fields, desired int64, counters ...string) Verdict {
	for _, counter := range counters {
		if count := status.number(counter); count != desired {
			return pending("replicas not converged (%s=%d, desired=%d)", counter, count, desired)
		}
	}
	return passed
}

func countIsZero(status fields, counter string) Verdict { return countsEqual(status, 0, counter) }
