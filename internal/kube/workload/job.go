package workload

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// State is how far a Job has got.
type State string

// The states of a Job.
const (
	Pending   State = "pending"
	Running   State = "running"
	Completed State = "completed"
	Failed    State = "failed"
)

// Finished reports whether the Job will start no more pods.
func (s State) Finished() bool { return s == Completed || s == Failed }

// JobState judges a live Job. Only its conditions can finish it: a failed pod may be retried.
func JobState(job *unstructured.Unstructured) State {
	status, _ := job.Object["status"].(map[string]any)
	conditions, _ := status["conditions"].([]any)
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		if condition["status"] != "True" {
			continue
		}
		switch condition["type"] {
		case "Complete":
			return Completed
		case "Failed":
			return Failed
		}
	}
	if active, _ := status["active"].(int64); active > 0 {
		return Running
	}
	return Pending
}
