package ready

import (
	"fmt"
	"slices"
	"strings"
)

// condition returns the condition of a type from a status, or nil.
func (f fields) condition(conditionType string) fields {
	return f.find("conditions", "type", conditionType)
}

// is compares a condition's status. Some controllers write a boolean, or lower case.
func (f fields) is(status string) bool {
	return strings.EqualFold(fmt.Sprint(f["status"]), status)
}

// detail words the reason and message of a condition, an event or a container's state.
func (f fields) detail() string {
	reason, message := f.text("reason"), f.text("message")
	switch {
	case reason != "" && message != "":
		return reason + ": " + message
	case reason == "" && message == "":
		return "no reason given"
	}
	return reason + message
}

func conditionTrue(status fields, conditionType string) Verdict {
	condition := status.condition(conditionType)
	switch {
	case condition == nil:
		return pending("condition %s is missing", conditionType)
	case !condition.is("True"):
		return pending("condition %s is not True (%s)", conditionType, condition.detail())
	}
	return passed
}

// conditionsCurrent wants each condition True for this generation: one left from an earlier
// spec says nothing about the present one.
func conditionsCurrent(status fields, generation int64, conditionTypes ...string) Verdict {
	for _, conditionType := range conditionTypes {
		condition := status.condition(conditionType)
		if observed := condition.number("observedGeneration"); condition != nil && observed != generation {
			return pending("condition %s is stale (generation=%d, observedGeneration=%d)",
				conditionType, generation, observed)
		}
		if verdict := conditionTrue(status, conditionType); verdict.State != Ready {
			return verdict
		}
	}
	return passed
}

// notStale holds back an object whose conditions are about an earlier spec. Many controllers do not say which.
func notStale(obj fields, conditionTypes ...string) Verdict {
	for _, conditionType := range conditionTypes {
		condition := obj.at("status").condition(conditionType)
		if observed := condition.number("observedGeneration"); condition.is("True") && observed > 0 && observed < obj.generation() {
			return conditionsCurrent(obj.at("status"), obj.generation(), conditionType)
		}
	}
	return passed
}

func saysReady(obj fields) Verdict {
	return firstUnready(notStale(obj, "Ready"), conditionTrue(obj.at("status"), "Ready"))
}

// notDenied holds back an object of any kind that says it is not ready or not available.
func notDenied(obj fields) Verdict {
	for _, conditionType := range []string{"Ready", "Available"} {
		if condition := obj.at("status").condition(conditionType); condition.is("False") {
			return pending("condition %s is False (%s)", conditionType, condition.detail())
		}
	}
	return passed
}

func generationObserved(obj fields) Verdict {
	observed := obj.at("status").number("observedGeneration")
	if observed == 0 || observed != obj.generation() {
		return pending("generation not observed (generation=%d, observedGeneration=%d)", obj.generation(), observed)
	}
	return passed
}

func hasTrue(conditionType string) rule {
	return func(obj fields) Verdict { return conditionTrue(obj.at("status"), conditionType) }
}

func hasCurrent(conditionType string) rule {
	return func(obj fields) Verdict { return conditionsCurrent(obj.at("status"), obj.generation(), conditionType) }
}

func inPhase(phases ...string) rule {
	return func(obj fields) Verdict {
		if phase := obj.at("status").text("phase"); !slices.Contains(phases, phase) {
			return pending("phase is %q, not %s", phase, strings.Join(phases, " or "))
		}
		return passed
	}
}
