package ready

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/workload"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// This file knows what runs no pods on purpose, and what waits for such pods in vain.

// suspended leaves out what Kueue holds back: that was meant to run, and waits for its turn.
func suspended(obj fields) bool {
	return obj.at("spec")["suspend"] == true && obj.at("metadata", "labels").text("kueue.x-k8s.io/queue-name") == ""
}

func jobHeld(obj fields) bool {
	return suspended(obj) || obj.at("spec").numberOr("parallelism", 1) == 0
}

// Stopped reports whether a live workload is meant to have no pod at present.
func Stopped(live *unstructured.Unstructured) bool {
	obj := fields(live.Object)
	switch live.GroupVersionKind().GroupKind() {
	case kinds.Deployment, replicaSetKind, controllerKind, kinds.StatefulSet:
		return desiredReplicas(obj) == 0
	case kinds.Job:
		return job(obj).State == Ready
	case kinds.Pod:
		return obj.at("status").text("phase") == "Succeeded"
	case cronJobKind:
		return len(obj.at("status").list("active")) == 0
	case scaledJobKind:
		return !obj.at("status").condition("Active").is("True")
	default:
		return false
	}
}

// Pods is what can be told of a workload's pods before there are any.
type Pods struct {
	labels labels.Set
	claims []string
	// podStem and claimStems start the names that a StatefulSet ends with a number.
	podStem    string
	claimStems []string
}

// MakesPods reports the kinds that PodsOf can read.
func MakesPods(kind schema.GroupKind) bool {
	return kind != podTemplateKind && workload.PodSpecPath(kind) != nil
}

// PodsOf reads the pod template of a manifest or a live object.
func PodsOf(from *unstructured.Unstructured) Pods {
	obj, kind := fields(from.Object), from.GroupVersionKind().GroupKind()
	path := workload.PodSpecPath(kind)
	template := obj.at(path[:len(path)-1]...)
	pods := Pods{labels: labels.Set{}}
	for key, value := range template.at("metadata", "labels") {
		pods.labels[key], _ = value.(string)
	}
	for _, volume := range template.at("spec").list("volumes") {
		pods.claims = append(pods.claims, volume.at("persistentVolumeClaim").text("claimName"))
	}
	switch kind {
	case kinds.Job:
		pods.labels["job-name"], pods.labels["batch.kubernetes.io/job-name"] = obj.name(), obj.name()
	case kinds.StatefulSet:
		pods.podStem = obj.name() + "-"
		for _, claim := range obj.at("spec").list("volumeClaimTemplates") {
			pods.claimStems = append(pods.claimStems, claim.name()+"-"+pods.podStem)
		}
	}
	return pods
}

// NeedsPods reports the kinds that may stay unready for as long as some workload has no pod.
func NeedsPods(kind schema.GroupKind) bool {
	return kind == kinds.Service || kind == kinds.DisruptionBudget || kind == kinds.Claim
}

// PodsFor returns a test for the pods that a Service or budget selects, or that use a claim. It is nil if none can.
func PodsFor(subject *unstructured.Unstructured) func(Pods) bool {
	kind, name := subject.GroupVersionKind().GroupKind(), subject.GetName()
	if kind == kinds.Claim {
		return func(pods Pods) bool {
			return slices.Contains(pods.claims, name) || slices.ContainsFunc(pods.claimStems, func(stem string) bool { return numbered(name, stem) })
		}
	}
	selector := podSelector(subject)
	if selector == nil && kind == kinds.DisruptionBudget && fields(subject.Object).at("spec", "selector") != nil {
		selector = labels.Everything()
	}
	if selector == nil {
		return nil
	}
	const podName, podIndex = "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"
	wantedName, _ := selector.RequiresExactMatch(podName)
	wantedIndex, _ := selector.RequiresExactMatch(podIndex)
	return func(pods Pods) bool {
		if pods.podStem != "" && (numbered(wantedName, pods.podStem) || wantedName == "" && wantedIndex != "") {
			return selector.Matches(labels.Merge(pods.labels, labels.Set{podName: wantedName, podIndex: wantedIndex}))
		}
		return selector.Matches(pods.labels)
	}
}

func numbered(name, stem string) bool {
	number, fits := strings.CutPrefix(name, stem)
	_, err := strconv.ParseUint(number, 10, 32)
	return fits && err == nil
}

// ClassOf returns the StorageClass of a claim, or "".
func ClassOf(claim *unstructured.Unstructured) string {
	return fields(claim.Object).at("spec").text("storageClassName")
}

// BindsOnFirstUse reports whether a StorageClass makes no volume until a pod needs one.
func BindsOnFirstUse(class *unstructured.Unstructured) bool {
	return fields(class.Object).text("volumeBindingMode") == "WaitForFirstConsumer"
}

func claim(obj fields) Verdict {
	verdict := inPhase("Bound")(obj)
	// The scheduler names a node once a pod wants the claim.
	verdict.LacksPods = obj.at("status").text("phase") == "Pending" && obj.at("spec").text("volumeName") == "" &&
		obj.at("metadata", "annotations").text("volume.kubernetes.io/selected-node") == ""
	return verdict
}

// scaler does not judge a paused KEDA object, which may never have been checked.
func scaler(obj fields) Verdict {
	if obj.at("status").condition("Paused").is("True") {
		return passed
	}
	return saysReady(obj)
}
