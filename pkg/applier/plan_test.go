package applier_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestPlanningChecksWhereAChartIs(t *testing.T) {
	const (
		head       = "apiVersion: eksapply.io/v1\nkind: HelmRelease\nmetadata: {name: web}\nspec:\n"
		repository = "repository: https://charts.example.com"
	)
	for _, test := range []struct {
		spec []string
		// cause is "" for a sound source.
		cause string
		line  int
	}{
		{spec: []string{"chart: web", repository}},
		{spec: []string{"chart: web", repository, "version: '>=1.2, <2 || ~3.1'"}},
		{spec: []string{"chart: oci://r.example.com/web", "version: latest"}},
		{[]string{"chart: web", repository, "version: latest"}, "neither a version", 7},
		{[]string{"chart: web", repository, "version: '>=1.2 <'"}, "neither a version", 7},
		{[]string{"chart: s3://bucket/web.tgz", "version: 1..2"}, "neither a version", 6},
		{[]string{"chart: oci://r.example.com/web", "version: ^one"}, "neither a version", 6},
		{[]string{"chart: oci://r.example.com/web:1.0.0", "version: 2.0.0"}, "remove one", 5},
		{[]string{"chart: oci://r.example.com/Web"}, "lower case", 5},
		{[]string{"chart: oci://r.example.com/web@sha256:abc"}, "@sha256:DIGEST", 5},
	} {
		_, err := applier.NewPlan(applier.Bundle{Text: []byte(head + "  " + strings.Join(test.spec, "\n  "))})
		if test.cause == "" {
			if err != nil {
				t.Errorf("%q: %v", test.spec, err)
			}
			continue
		}
		message, where := fmt.Sprint(err), fmt.Sprintf("Manifest:%d]", test.line)
		if object.ClassOf(err) != object.InvalidInput || !strings.Contains(message, test.cause) || !strings.Contains(message, where) {
			t.Errorf("%q: got %v, want %q at %s", test.spec, err, test.cause, where)
		}
	}
}
