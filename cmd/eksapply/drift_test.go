package main

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestDriftIsShownWithWhatWasMended(t *testing.T) {
	image := object.FieldDrift{Path: "image", Change: object.FieldChanged, By: "kubectl-set"}
	command := object.FieldDrift{Path: "command", Change: object.FieldAdded}
	edited := func(fields ...object.FieldDrift) object.Drift {
		return object.Drift{Ref: object.Ref{Kind: "Pod", Name: "a"}, Set: "web", Fields: fields}
	}
	gone := object.Drift{Ref: object.Ref{Kind: "Pod", Name: "b"}, Set: "web", Deleted: true}
	found := []object.Drift{edited(image, command), gone}
	for name, c := range map[string]struct {
		report applier.DriftReport
		want   string
	}{
		"none":      {applier.DriftReport{Checked: 2}, "No drift: 2 sets checked"},
		"unchecked": {applier.DriftReport{Checked: 1, Failures: []error{errors.New("forbidden")}}, "Incomplete: 1 set checked"},
		"found": {applier.DriftReport{Checked: 1, Drifted: found, Remaining: found}, `Pod a  (set web)
  changed  image  by kubectl-set
  added    command
Pod b  (set web)
  deleted
Summary: 1 set checked, 2 objects drifted`},
		"mended in part": {applier.DriftReport{Checked: 1, Drifted: found, Remaining: []object.Drift{edited(command)}}, `Pod a  (set web)
  changed  image  by kubectl-set  mended
  added    command
Pod b  (set web)
  deleted  mended
Summary: 1 set checked, 2 objects drifted, 1 mended`},
	} {
		if diff := cmp.Diff(c.want, driftLines(&c.report, false)+driftSummary(&c.report)); diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}
