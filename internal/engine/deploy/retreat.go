package deploy

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/apply/rollback"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/pkg/object"
)

// adapt changes, in place, the objects of an earlier chart that cannot go back as they are. It returns their specs, for the worker.
func (e *Engine) adapt(ctx context.Context, objects []*bundle.Object) (specs []helm.Object, warnings []string, _ error) {
	concerned := slices.DeleteFunc(slices.Clone(objects), func(o *bundle.Object) bool { return !rollback.Concerns(o.GroupKind()) })
	found, err := e.read(ctx, concerned, func(schema.GroupKind) bool { return true })
	for _, f := range found {
		if adapted, warning := rollback.Adapt(f.Object, f.Live); warning != "" {
			f.JSON = adapted.JSON
			specs, warnings = append(specs, specOf(f)), append(warnings, f.String()+": "+warning)
		}
	}
	return specs, warnings, err
}

// keepsLiveSpec gives a refused member the spec that it has, if the server takes that. A rollback that failed would leave its stack stuck.
func keepsLiveSpec(ctx context.Context, dryRun kube.Writer, f Found) bool {
	live, _ := dryRun.Client.Get(ctx, f.At) // without it, the refusal stands
	if live == nil || live.Object().Object["spec"] == nil {
		return false
	}
	body := f.Body()
	body.Object["spec"] = live.Object().Object["spec"]
	if _, err := dryRun.Apply(ctx, f.At, body); err != nil {
		return false
	}
	f.JSON, _ = body.MarshalJSON() // it came from JSON
	return true
}

func specOf(f Found) helm.Object {
	spec, _ := json.Marshal(f.Body().Object["spec"]) // it came from JSON
	return helm.Object{Ref: f.Ref, JSON: spec}
}

// LeftJobs returns the Jobs that stay as a later chart made them.
func (c *Change) LeftJobs() (jobs []object.Ref) {
	if c.Rendering == nil {
		return nil
	}
	for _, o := range c.specs {
		if o.GroupKind() == kinds.Job {
			jobs = append(jobs, o.Ref)
		}
	}
	return jobs
}
