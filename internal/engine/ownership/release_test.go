package ownership_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
)

func ofRelease(name string) string {
	return "meta.helm.sh/release-name: " + name + ", meta.helm.sh/release-namespace: shop"
}

func chartObject(t *testing.T, name, manager, annotations string) ownership.Facts {
	return ownership.Facts{Keys: []string{"own"}, Live: liveOf(t, fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata:
  {namespace: kube-system, name: %s, uid: u, annotations: {%s}, managedFields: [{manager: %s, operation: Update, fieldsV1: {f:metadata: {f:annotations: {f:eksapply.io/origin: {}}}}}]}
`, name, annotations, manager))}
}

func TestWhatAChartMayTake(t *testing.T) {
	const made, adopted = "eksapply.io/origin: created, eksapply.io/set: ", "eksapply.io/origin: adopted, eksapply.io/set: "
	for _, c := range []struct {
		name, manager, annotations string
		arrival                    ownership.Arrival
		want                       string
	}{
		{"a", "helm", ofRelease("web"), ownership.Arrival{}, "false false"},
		{"a", "helm", ofRelease("web"), ownership.Arrival{NewRelease: true}, "false true"},
		{"a", "helm", ofRelease("gone"), ownership.Arrival{Orphaned: true}, "turn adopt on"},
		{"a", "helm", ofRelease("gone"), ownership.Arrival{Orphaned: true, Adopt: true}, "true true"},
		{"a", "helm", ofRelease("other"), ownership.Arrival{Adopt: true}, "belongs to"},
		{"a", "eksapply", made + "own", ownership.Arrival{}, "true false"},
		{"a", "eksapply", made + "own", ownership.Arrival{Planned: true}, "a manifest for it too"},
		{"a", "eksapply", adopted + "own", ownership.Arrival{}, "true true"},
		{"a", "eksapply", made + "left", ownership.Arrival{}, "true true"},
		{"a", "kubectl-create", made + "own", ownership.Arrival{}, "turn adopt on"}, // a copy
		{"a", "kubectl-create", "", ownership.Arrival{Adopt: true}, "true true"},
		{"aws-auth", "kubectl-create", "", ownership.Arrival{Adopt: true}, "something else made it"},
		{"a", "eksapply-tenant", ofRelease("other"), ownership.Arrival{Adopt: true, Dropped: true}, "a tenant"},
	} {
		c.arrival.Facts, c.arrival.Release = chartObject(t, c.name, c.manager, c.annotations), release.Named("shop", "web")
		admission := ownership.Admit(c.arrival)
		got := admission.Refusal
		if got == "" {
			got = fmt.Sprint(admission.TakesOver, admission.Inherited)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s by %s with %q: got %q, want %q", c.name, c.manager, c.annotations, got, c.want)
		}
	}
}

func TestWhichMembersAreKept(t *testing.T) {
	for _, c := range []struct {
		name, annotations, listedBy, want string
	}{
		{"a", ofRelease("web"), "", ""},
		{"a", ofRelease("other"), "", "no longer belongs"},
		{"coredns", ofRelease("web"), "", "came with the cluster"},
		{"a", ofRelease("web"), "other", "other lists it"},
		{"a", ofRelease("web") + ", eksapply.io/prune: 'false'", "", "annotated"},
	} {
		d := ownership.Departure{Facts: chartObject(t, c.name, "helm", c.annotations), Policy: ownership.Policy{DeleteData: true}, Data: "files"}
		if c.listedBy != "" {
			d.Others = []inventory.Listing{{Set: c.listedBy}}
		}
		if got := ownership.LetGoMember(d, release.Named("shop", "web")).Reason; !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s with %q: got %q, want %q", c.name, c.annotations, got, c.want)
		}
	}
}
