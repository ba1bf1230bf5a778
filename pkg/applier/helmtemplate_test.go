package applier_test

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
)

// These tests apply what `helm template` prints.

func hook(name, events string) string {
	return configMap(name+annotated("helm.sh/hook: '"+events+"'"), "")
}

func TestHooksThatAreNotForAnInstallAreSkippedWithAWarning(t *testing.T) {
	s := newScene(t)
	report := s.apply(hook("setup", "pre-install"), hook("both", "pre-delete, post-upgrade"), hook("check", "test"), hook("old-check", "test-success"),
		hook("setup", "Pre-Delete, post-rollback"), file("applier.yaml", "strict: true"))
	s.wantOutcomes(report, "created ConfigMap/setup", "created ConfigMap/both")
	s.wantGone("ConfigMap/check", "ConfigMap/old-check")
	s.wantText(strings.Join(report.Warnings, "\n"), "ConfigMap NS/check, main.yaml:11", `"test"`, "HelmRelease")
}

func TestAHookThatASetAlreadyHoldsStaysUntilItsManifestLeaves(t *testing.T) {
	s := newScene(t)
	s.apply(stays, configMap("check", ""), configMap("cleanup", ""), configMap("legacy", ""))
	untouched := s.keepsUID("ConfigMap/check", "ConfigMap/cleanup", "ConfigMap/legacy")
	s.apply(configMap("stays", "k: new"), hook("check", "test"), hook("cleanup", "pre-delete"), hook("legacy", "test"),
		file("applier.yaml", "legacy: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: legacy}]"))
	untouched()

	s.wantOutcomes(s.apply(configMap("stays", "k: new"), hook("cleanup", "pre-delete"), hook("legacy", "test")), "unchanged ConfigMap/stays", "deleted ConfigMap/check")
	s.must(s.delete(applier.DeleteOptions{}))
	s.wantGone("ConfigMap/cleanup")
}

func TestHelmsKeepPolicyIsHonoured(t *testing.T) {
	s := newScene(t)
	const keep = "helm.sh/resource-policy: keep"
	last := configMap("last"+annotated("helm.sh/resource-policy: ' Keep'"), "")
	s.apply(last, configMap("kept"+annotated(keep), ""), configMap("overruled"+annotated(keep+", eksapply.io/prune: 'true'"), ""))
	report := s.apply(last)
	s.wantOutcomes(report, "unchanged ConfigMap/last", "kept ConfigMap/kept", "deleted ConfigMap/overruled")
	s.wantText(report.Removals[0].Cause, keep)
	s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{DeleteData: true})), "kept ConfigMap/last")
	s.get("ConfigMap/last")
}

func TestAdoptingTheObjectsOfAReleasePointsToHelmRelease(t *testing.T) {
	s := newScene(t)
	ofRelease := annotated("meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: NS")
	s.given("helm", configMap("a"+ofRelease, "k: v"), configMap("b"+ofRelease, "k: v"))
	rendered := []string{configMap("a", "k: v"), configMap("b", "k: v")}
	if warnings := s.apply(rendered...).Warnings; len(warnings) > 0 {
		t.Errorf("a patch is warned of: %q", warnings)
	}
	for range 2 {
		warnings := s.adopting().apply(rendered...).Warnings
		if len(warnings) != 1 {
			t.Fatalf("want one warning, got %q", warnings)
		}
		s.wantText(warnings[0], "release NS/web", "HelmRelease")
	}
}
