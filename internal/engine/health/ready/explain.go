package ready

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// Explain says what keeps an object from being ready, or "" if nothing is known.
// It picks what concerns the object from the pods and core/v1 events of its namespace.
// A bare Pod need not be among the pods.
func Explain(live *unstructured.Unstructured, pods, events []*unstructured.Unstructured) string {
	selected := podsOf(live, pods)
	unready := slices.DeleteFunc(slices.Clone(selected), func(p fields) bool { return pod(p).State == Ready })
	warnings := warningsNewestFirst(events)

	// Status comes before events, which outlive what they report.
	return cmp.Or(
		firstCause(unready, podFault),
		replicaFailure(live.Object),
		firstCause(unready, func(p fields) string { return podWarning(p, warnings) }),
		ownWarning(live, warnings),
		firstCause(unready, podProgress),
		noBackends(live, selected),
	)
}

// podsOf returns the object's pods that are not terminating, newest first: in a rollout, those
// run the spec that was just applied.
func podsOf(live *unstructured.Unstructured, pods []*unstructured.Unstructured) []fields {
	if live.GroupVersionKind().GroupKind() == kinds.Pod {
		return []fields{live.Object}
	}
	selector := podSelector(live)
	if selector == nil {
		return nil
	}
	var selected []fields
	for _, p := range pods {
		if !fields(p.Object).terminating() && selector.Matches(labels.Set(p.GetLabels())) {
			selected = append(selected, p.Object)
		}
	}
	created := func(p fields) string { return p.at("metadata").text("creationTimestamp") }
	slices.SortFunc(selected, func(a, b fields) int {
		return cmp.Or(cmp.Compare(created(b), created(a)), cmp.Compare(a.name(), b.name()))
	})
	return selected
}

func firstCause(pods []fields, cause func(fields) string) string {
	for _, p := range pods {
		if text := cause(p); text != "" {
			return fmt.Sprintf("pod %s: %s", p.name(), text)
		}
	}
	return ""
}

// podFault finds what a pod's status shows to be wrong.
func podFault(p fields) string {
	status := p.at("status")
	if scheduled := status.condition("PodScheduled"); scheduled.is("False") {
		return scheduled.detail()
	}
	if status.text("reason") != "" { // Evicted, DeadlineExceeded and the like.
		return status.detail()
	}
	return firstContainer(status, containerFault)
}

// containerFault leaves out a container's termination message, which may be the end of its log.
func containerFault(container fields) string {
	if exit := container.at("state", "terminated"); exit.number("exitCode") != 0 {
		return exitStatus(exit)
	}
	waiting := container.at("state", "waiting")
	switch waiting.text("reason") {
	case "", "ContainerCreating", "PodInitializing":
		return ""
	case "CrashLoopBackOff":
		text := fmt.Sprintf("is in CrashLoopBackOff after %d restarts", container.number("restartCount"))
		if exit := container.at("lastState", "terminated"); exit != nil {
			text += ", and last " + exitStatus(exit)
		}
		return text
	}
	return fmt.Sprintf("cannot start (%s)", waiting.detail())
}

func exitStatus(exit fields) string {
	text := fmt.Sprintf("exited with code %d", exit.number("exitCode"))
	if reason := exit.text("reason"); reason != "" && reason != "Error" {
		text += " (" + reason + ")"
	}
	return text
}

// podProgress says how far a pod with no known fault has got.
func podProgress(p fields) string {
	status := p.at("status")
	if text := firstContainer(status, containerProgress); text != "" {
		return text
	}
	for _, gate := range p.at("spec").list("readinessGates") {
		if name := gate.text("conditionType"); status.text("phase") == "Running" && !status.condition(name).is("True") {
			return "waits for readiness gate " + name
		}
	}
	if p.at("spec").text("nodeName") == "" {
		return "not scheduled yet"
	}
	return "not ready in phase " + cmp.Or(status.text("phase"), "Pending")
}

func containerProgress(container fields) string {
	switch {
	case container["ready"] == true, container.at("state", "terminated") != nil:
		return ""
	case container.at("state", "running") == nil:
		return "has not started"
	case container.at("lastState", "terminated") != nil: // A crash loop, seen between crashes.
		return "is running but not ready, and last " + exitStatus(container.at("lastState", "terminated"))
	}
	return "is running but not ready"
}

// firstContainer describes the first container that there is something to say about.
// Init containers come first, because the others wait for them.
func firstContainer(status fields, describe func(fields) string) string {
	for _, list := range []struct{ key, noun string }{
		{"initContainerStatuses", "init container"},
		{"containerStatuses", "container"},
	} {
		for _, container := range status.list(list.key) {
			if text := describe(container); text != "" {
				return fmt.Sprintf("%s %q %s", list.noun, container.text("name"), text)
			}
		}
	}
	return ""
}

func replicaFailure(obj fields) string {
	if condition := obj.at("status").condition("ReplicaFailure"); condition.is("True") {
		return condition.detail()
	}
	return ""
}

func noBackends(live *unstructured.Unstructured, selected []fields) string {
	if len(selected) > 0 || live.GroupVersionKind().GroupKind() != kinds.Service {
		return ""
	}
	if selector, ok := Selector(live); ok {
		return "no pod matches the selector " + selector
	}
	return ""
}
