package applier_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// These tests hold a run with charts to the work and the memory that it needs.

func readsOf(suffix string) func(testbed.Request) bool {
	return func(r testbed.Request) bool {
		return r.Method == http.MethodGet && !r.IsWatch() && strings.HasSuffix(r.Path, suffix)
	}
}

func TestAChartIsRenderedAgainOnlyForAKindThatItMissed(t *testing.T) {
	s := newHelmScene(t)
	asking := func(name, api string) []string { // its lookup counts its renderings
		return released(name, "", configMap(name, `has: '{{ .Capabilities.APIVersions.Has "`+api+`" }}{{ len (lookup "v1" "ConfigMap" "NS" "count-`+name+`") }}'`))
	}
	s.apply(slices.Concat(asking("user", "NS.example.com/v1"), asking("stranger", "other.example.com/v1"), released("operator", "", file("crds/a.yaml", s.widgetCRD())))...)
	s.wantField("ConfigMap/user", ".data.has", "true0")
	if user, stranger := s.count(readsOf("/count-user")), s.count(readsOf("/count-stranger")); user != 2 || stranger != 1 {
		t.Errorf("the user of the kind was rendered %d times, and the other chart %d", user, stranger)
	}
}

func TestAnUnchangedRunListsCRDsOnceAndStillSeesAnEdit(t *testing.T) {
	s := newHelmScene(t)
	definitions := func(prefix string) (all []string) { // enough for a list
		for _, kind := range []string{"at", "ow", "ub", "od"} {
			all = append(all, testbed.CRD(s.ns+".example.com", prefix+kind, true))
		}
		return all
	}
	bundle := slices.Concat(released("a", "", file("crds/a.yaml", definitions("A")...)), released("b", "", file("crds/b.yaml", definitions("B")...)), released("c", "", definitions("C")...))
	s.apply(bundle...)
	s.proxy.Reset()
	s.wantOutcomes(s.apply(bundle...), "unchanged HelmRelease/a", "unchanged HelmRelease/b", "unchanged HelmRelease/c")
	if lists := s.count(func(r testbed.Request) bool {
		return readsOf("/customresourcedefinitions")(r) && !r.Query.Has("continue")
	}); lists != 1 {
		t.Errorf("CRDs were listed %d times", lists)
	}
	const cats = "CustomResourceDefinition/cats.NS.example.com"
	s.patch("kubectl-edit", cats, `{"spec": {"versions": [{"name": "v1", "served": false, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`)
	s.wantOutcomes(s.apply(bundle...), "unchanged HelmRelease/a", "unchanged HelmRelease/b", "updated HelmRelease/c")
	s.wantField(cats, ".spec.versions[0].served", "true")
}

func bulkyRelease(name, letter string, kilobytes int) []string {
	return released(name, "", configMap(name, fmt.Sprintf(`a: '{{ repeat %d %q }}{{ len (lookup "v1" "ConfigMap" "NS" "count") }}'`, kilobytes<<10, letter)))
}

func TestReleasesThatFillTheMemoryAreRefusedBeforeAllAreRendered(t *testing.T) {
	const releases = 48 // more than are rendered at once
	s := newHelmScene(t)
	s.options.MemorySize = 110
	var bundle []string
	for i := range releases {
		bundle = append(bundle, bulkyRelease(fmt.Sprint("r", i), "x", 400)...)
	}
	_, err := s.try(bundle...)
	s.wantError(err, object.InvalidInput, "of the bundle's 48 releases fill the function's MemorySize of 110", "perhaps to 256")
	s.wantNothingWritten()
	if rendered := s.count(readsOf("/count")); rendered == releases {
		t.Error("all were rendered, and held at once")
	}
}

func TestAReleaseIsRefusedAtItsInstallIfItsUpgradeWouldBe(t *testing.T) {
	s := newHelmScene(t)
	fits := func(size int, letter string) bool {
		s := s.dry()
		s.options.MemorySize = size
		_, err := s.try(bulkyRelease("large", letter, 900)...)
		if err != nil {
			s.wantError(err, object.InvalidInput, "needs a MemorySize")
		}
		return err == nil
	}
	low, high := 64, 256 // the first is too small
	for high-low > 1 {
		if middle := (low + high) / 2; fits(middle, "x") {
			high = middle
		} else {
			low = middle
		}
	}
	s.apply(bulkyRelease("large", "x", 900)...)
	if !fits(high, "x") || !fits(high, "y") || fits(low, "y") {
		t.Errorf("its install needs a MemorySize of %d, and a later run another", high)
	}
}

func TestADiffThatCannotFitIsRefused(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "64")
	s := newLoneScene(t)
	bundle := func(changed int) (manifests []string) {
		for i := range 20 {
			manifests = append(manifests, configMap(fmt.Sprint("c", i), fmt.Sprintf("changed: '%t', a: %s", i < changed, strings.Repeat("x", 400_000))))
		}
		return manifests
	}
	review := func(manifests []string) error {
		_, err := s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
			review, err := c.Review(ctx, s.plan(manifests...), "")
			return review.Report, err
		})
		return err
	}
	s.apply(bundle(0)...)
	s.must(nil, review(bundle(1)))
	s.wantError(review(bundle(20)), object.InvalidInput, "needs a MemorySize of 128")
}

func TestAFaultInASchemaIsHelmsToReport(t *testing.T) {
	t.Parallel()
	const lookedUp = `{{ (lookup "v1" "Secret" "NS" "login").data.password | b64dec }}`
	for name, test := range map[string]struct{ annotations, schema, want string }{
		"malformed":       {"", "default: [a", "YAML parse error on web/templates/all.yaml"},
		"in a later hook": {"helm.sh/hook: pre-delete", "default: [a", "YAML parse error on web/templates/all.yaml"},
		"of a secret":     {"", "default: " + lookedUp, "web/templates/all.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.given("someone", manifest("Secret/login", "stringData: {password: '*Hunter2Secret'}"))
			definition := strings.NewReplacer(
				"annotations: {", "annotations: {"+cmp.Or(test.annotations, "a: b")+", ",
				"openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}", "openAPIV3Schema:\n          type: object\n          "+test.schema,
			).Replace(s.widgetCRD())
			_, err := s.try(released("web", "", definition)...)
			s.wantError(err, object.InvalidInput, test.want)
			if s.wantNothingWritten(); strings.Contains(fmt.Sprint(err), "Hunter2") {
				t.Errorf("the secret is in: %v", err)
			}
		})
	}
}
