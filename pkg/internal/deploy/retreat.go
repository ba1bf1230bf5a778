package deploy

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/helm"
	"github.com/eksapply/eksapply/pkg/internal/retreat"
)

// adapt changes, in place, the objects of an earlier chart that cannot go back as they are. It returns their specs, for the worker.
func (e *Engine) adapt(ctx context.Context, objects []*bundle.Object) (specs []helm.Object, warnings []string, _ error) {
	concerned := slices.DeleteFunc(slices.Clone(objects), func(o *bundle.Object) bool { return !retreat.Concerns(o.GroupKind()) })
	found, err := e.read(ctx, concerned, func(schema.GroupKind) bool { return true })
	for _, f := range found {
		if adapted, warning := retreat.Adapt(f.Object, f.Live); warning != "" {
			f.JSON = adapted.JSON
			spec, _ := json.Marshal(f.Body().Object["spec"]) // it came from JSON
			specs, warnings = append(specs, helm.Object{Ref: f.Ref, JSON: spec}), append(warnings, f.String()+": "+warning)
		}
	}
	return specs, warnings, err
}
