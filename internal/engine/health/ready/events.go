package ready

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

func warningsNewestFirst(events []*unstructured.Unstructured) []fields {
	var warnings []fields
	for _, event := range events {
		if fields(event.Object).text("type") == "Warning" {
			warnings = append(warnings, event.Object)
		}
	}
	slices.SortStableFunc(warnings, func(a, b fields) int { return lastSeen(b).Compare(lastSeen(a)) })
	return warnings
}

// lastSeen reads whichever time the event's writer filled in. One with none counts as oldest.
func lastSeen(event fields) time.Time {
	seen, _ := time.Parse(time.RFC3339, cmp.Or(
		event.at("series").text("lastObservedTime"),
		event.text("lastTimestamp"),
		event.text("eventTime"),
		event.at("metadata").text("creationTimestamp"),
	))
	return seen
}

func podWarning(p fields, warnings []fields) string {
	scheduled := p.at("spec").text("nodeName") != ""
	for _, event := range warnings {
		outdated := scheduled && event.text("reason") == "FailedScheduling"
		if !outdated && isAbout(event, "Pod", p) {
			return event.detail()
		}
	}
	return ""
}

// ownWarning returns the latest warning about the object or, for a Deployment, its ReplicaSets.
func ownWarning(live *unstructured.Unstructured, warnings []fields) string {
	kind := live.GroupVersionKind().GroupKind()
	if kind == kinds.Pod {
		return "" // podWarning has looked, and knows which are outdated.
	}
	for _, event := range warnings {
		if isAbout(event, kind.Kind, live.Object) || kind == kinds.Deployment && isAboutReplicaSetOf(event, live.GetName()) {
			return event.detail()
		}
	}
	return ""
}

// isAbout compares uids where it can, since events outlive an earlier object of the same name.
func isAbout(event fields, kind string, obj fields) bool {
	subject := event.at("involvedObject")
	if subject.text("kind") != kind || subject.text("name") != obj.name() {
		return false
	}
	return subject.text("uid") == "" || subject.text("uid") == obj.at("metadata").text("uid")
}

// isAboutReplicaSetOf goes by name, which is the Deployment's and a hash that has no dash.
func isAboutReplicaSetOf(event fields, deployment string) bool {
	subject := event.at("involvedObject")
	hash, ok := strings.CutPrefix(subject.text("name"), deployment+"-")
	return ok && subject.text("kind") == "ReplicaSet" && !strings.Contains(hash, "-")
}
