package applier

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/windup"
	"github.com/eksapply/eksapply/pkg/object"
)

// teardownTime fits the five minutes that callers give the task.
const teardownTime = 270 * time.Second

// TeardownList returns the objects that Teardown deletes, or an error if applier.yaml declares none.
func (s *Settings) TeardownList() ([]object.Ref, error) {
	if len(s.settings.Teardown) == 0 {
		return nil, object.InvalidInput.Errorf(
			"nothing to tear down: declare `teardown:` in applier.yaml, a list of {apiVersion, kind, namespace, name} in the order of deletion")
	}
	return s.settings.Teardown, nil
}

// Teardown deletes exactly these objects, in order and in the foreground, each
// gone before the next, within 270 seconds in all. A missing object or kind is
// success. The report is never nil.
func (c *Cluster) Teardown(ctx context.Context, refs []object.Ref, dryRun bool) (*object.Report, error) {
	ctx, stop := windup.Before(ctx)
	defer stop()
	ctx, stopAtLimit := context.WithTimeout(ctx, teardownTime)
	defer stopAtLimit()

	report := &object.Report{}
	for _, ref := range refs {
		r := &removal{Finding: finding.Finding{Entry: object.Entry{Ref: ref, Outcome: object.Planned}}}
		if c.readRemovals(ctx, []*removal{r}); r.Outcome == object.Planned {
			r.Outcome = object.Deleted
		}
		if r.Outcome == object.Deleted && !dryRun {
			err := c.client.Delete(ctx, r.at, metav1.Preconditions{}, metav1.DeletePropagationForeground)
			if err == nil {
				err = c.client.AwaitGone(ctx, r.at, r.live, teardownTime)
			}
			if err != nil {
				r.Fail(err)
			}
		}
		c.tell(r.Entry)
		report.Removals = append(report.Removals, r.Entry)
		if err := r.Failure(); err != nil {
			return report, err
		}
	}
	return report, nil
}
