package apply

import (
	"cmp"
	"context"
	"fmt"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// hasFailed counts a Job that is still stopping its pods, since a wait has reported that as failed.
func hasFailed(job *kube.Live) bool {
	return workload.JobState(job.Object()) == workload.Failed || conditionsOf(job)["FailureTarget"].Status == "True"
}

func hasEnded(job *kube.Live) bool {
	return hasFailed(job) || workload.JobState(job.Object()).Finished()
}

// isDueAgain reports a Job that is to run although its manifest may be the same.
func isDueAgain(t Target, own ownership.Ownership) bool {
	if t.GroupKind() != kinds.Job || t.Live == nil || t.WasStarted || !own.MayOverwrite() || t.Annotations.Off(marks.Recreate) {
		return false
	}
	return t.Annotations.RunsAlways() || hasFailed(t.Live)
}

// hasRunOnce reports a missing Job that ran with this manifest, and is not to run again.
func (e *Engine) hasRunOnce(t Target) bool {
	return t.Annotations.RunsOnce() && t.Recorded.UID != "" && cmp.Or(t.Recorded.Manifest, t.Recorded.Unmet) == e.digest(t.Object)
}

// runJobAgain spares a Job that has appeared since it was observed: it is this run's own, if the answer to its create was lost.
func (a *attempt) runJobAgain(ctx context.Context) (again bool, _ error) {
	if !isDueAgain(a.Target, a.ownership) || a.Live.UID != a.observedUID {
		return false, nil
	}
	if !hasEnded(a.Live) && !a.Annotations.On(marks.Recreate) {
		a.warn("it is still running, and so was not started again")
		return false, nil
	}
	if err := a.writer(a.ownership.Manager).CouldCreate(ctx, a.At, a.body()); err != nil {
		return false, fmt.Errorf("%w; the earlier Job was not deleted", err)
	}
	return true, a.recreate(ctx)
}
