package ownership_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

func ofRelease(name string) string {
	return "meta.helm.sh/release-name: " + name + ", meta.helm.sh/release-namespace: shop"
}

// wantedByWeb returns the facts of an object, named as "Kind/name", that the release web has a manifest of.
func wantedByWeb(t *testing.T, name, manager, annotations string) ownership.Facts {
	kind, name, _ := strings.Cut(name, "/")
	apiVersion, fields := "v1", "{f:data: {}}"
	if kind == "CustomResourceDefinition" {
		apiVersion = "apiextensions.k8s.io/v1"
	}
	if strings.Contains(annotations, marks.Origin) {
		fields = "{f:metadata: {f:annotations: {f:eksapply.io/origin: {}}}}"
	}
	return ownership.Facts{Keys: []string{"own"}, Owner: marks.Owner{Release: marks.ReleaseRef("shop", "web")}, Live: liveOf(t, fmt.Sprintf(`apiVersion: %s
kind: %s
metadata:
  {namespace: kube-system, name: %s, uid: u, annotations: {%s}, managedFields: [{manager: %s, operation: Update, fieldsV1: %s}]}
`, apiVersion, kind, name, annotations, manager, fields))}
}

func TestWhatAReleaseMayTake(t *testing.T) {
	const (
		made, adopted  = "eksapply.io/origin: created, eksapply.io/set: ", "eksapply.io/origin: adopted, eksapply.io/set: "
		configMap, crd = "ConfigMap/a", "CustomResourceDefinition/a"
	)
	type manifest = ownership.Manifest
	for _, c := range []struct {
		name, manager, annotations string
		custody                    ownership.Custody
		claim                      marks.Claim
		manifest                   manifest
		want                       string
	}{
		{name: configMap, manager: "helm", annotations: ofRelease("web"), want: "has created"},
		{name: configMap, manager: "helm", annotations: ofRelease("web") + ", eksapply.io/inherited: 'true'", want: "has adopted"},
		{name: configMap, manager: "helm", annotations: ofRelease("gone"), custody: ownership.Orphaned, want: "turn adopt on"},
		{name: configMap, manager: "helm", annotations: ofRelease("gone"), custody: ownership.Orphaned, manifest: manifest{Adopt: true}, want: "takes adopted"},
		{name: configMap, manager: "helm", annotations: ofRelease("old"), custody: ownership.Relinquished, want: "takes created"},
		{name: configMap, manager: "helm", annotations: ofRelease("other"), custody: ownership.Held, manifest: manifest{Adopt: true, WasListed: true}, want: "belongs to"},
		{name: configMap, manager: "eksapply", annotations: made + "own", want: "takes created"},
		{name: configMap, manager: "eksapply", annotations: made + "own", manifest: manifest{IsPatched: true}, want: "a manifest for it too"},
		{name: configMap, manager: "eksapply", annotations: adopted + "own", want: "takes adopted"},
		{name: configMap, manager: "eksapply", annotations: made + "left", want: "takes adopted"},
		{name: configMap, manager: "kubectl-create", annotations: made + "own", want: "turn adopt on"}, // a copy
		{name: configMap, manager: "kubectl-create", manifest: manifest{Adopt: true}, want: "takes adopted"},
		{name: configMap, manager: "kubectl-create", manifest: manifest{WasListed: true}, want: "takes created"},
		{name: "ConfigMap/aws-auth", manager: "kubectl-create", manifest: manifest{Adopt: true}, want: "something else made it"},
		{name: configMap, manager: "eksapply-tenant", annotations: ofRelease("old"), custody: ownership.Relinquished, want: "a tenant"},
		{name: configMap, manager: "helm", want: "something else made it"},
		{name: configMap, manager: "helm", annotations: "helm.sh/hook: pre-install", want: "takes adopted"},
		{name: crd, manager: "helm", want: "takes adopted"},
		{name: crd, manager: "helm", annotations: "eksapply.io/chart-of: shop/web", want: "takes created"},
		{name: crd, manager: "helm", annotations: "eksapply.io/chart-of: shop/other", custody: ownership.Held, want: "belongs to"},

		{name: crd, claim: marks.Shared, manager: "helm", annotations: ofRelease("web"), want: "has created"},
		{name: crd, claim: marks.Shared, manager: "helm", annotations: "eksapply.io/chart-of: shop/other", custody: ownership.Held, want: "HelmRelease shop/other"},
		{name: crd, claim: marks.Shared, manager: "helm", annotations: "eksapply.io/chart-of: shop/gone", custody: ownership.Orphaned, want: "has created"},
		{name: crd, claim: marks.Shared, manager: "helm", want: "whatever installed it"},
		{name: crd, claim: marks.Shared, manager: "kubectl", manifest: manifest{WasInstalled: true}, want: "whatever installed it"},
		{name: crd, claim: marks.Shared, manager: "eksapply", annotations: made + "own", want: "a bundle's manifest"},
	} {
		facts := wantedByWeb(t, c.name, c.manager, c.annotations)
		facts.Custody, facts.Owner.Claim = c.custody, c.claim
		c.manifest.Body = func() map[string]any { return nil }
		own := ownership.Decide(facts, c.manifest)
		got := cmp.Or(own.Refusal, own.LeftTo, map[bool]string{false: "has ", true: "takes "}[own.TakesOver]+own.Origin)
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
		d := ownership.Departure{Facts: wantedByWeb(t, "ConfigMap/"+c.name, "helm", c.annotations), Policy: ownership.Policy{DeleteData: true}, Data: "files"}
		if c.listedBy != "" {
			d.Others = []inventory.Listing{{Set: c.listedBy}}
		}
		if got := ownership.LetGo(d).Reason; !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s with %q: got %q, want %q", c.name, c.annotations, got, c.want)
		}
	}
}
