package deploy

import (
	"errors"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/pkg/object"
)

// CheckSources refuses each release whose chart has a malformed address or version. It uses no network.
func CheckSources(plan *bundle.Plan) error {
	var faults []error
	for _, o := range plan.Objects {
		if o.Release == nil || o.Release.Archive != nil {
			continue
		}
		err := (&Change{Object: o}).source().Check()
		if err == nil {
			continue
		}
		field := "spec.chart"
		if errors.Is(err, chart.ErrBadVersion) {
			field = "spec.version"
		}
		entry := o.Entry(object.Failed)
		entry.Line, entry.Cause = o.LineOf(field), err.Error()
		faults = append(faults, entry.Err(object.InvalidInput))
	}
	return object.Join(faults...)
}
