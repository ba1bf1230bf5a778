package applier_test

import (
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestAReleaseCanBeRenamedAfterItsSetWas(t *testing.T) {
	s := newHelmScene(t)
	named := func(name string) []string { return with(chart("web", greeting), helmRelease(name, "chart: ./web")) }
	s.inSet("old").apply(named("web")...)
	s.apply(named("web")...)
	s.must(s.inSet("old").delete(applier.DeleteOptions{}))
	defer s.keepsUID("ConfigMap/greeting")()
	s.wantOutcomes(s.apply(named("shop")...), "created HelmRelease/shop", "deleted HelmRelease/web", "kept ConfigMap/greeting")
}

func TestASetThatHandsAReleaseOnPrunesWhatThatHasDropped(t *testing.T) {
	s := newHelmScene(t)
	old := s.inSet("old")
	old.apply(released("web", "", greeting, configMap("dropped", ""), configMap("back", ""))...)
	_, err := old.failing().try(released("web", "", greeting)...)
	s.wantError(err, object.NotReady)
	s.apply(released("web", "", greeting, configMap("back", ""))...)
	defer s.keepsUID("ConfigMap/greeting", "ConfigMap/back")()
	s.must(old.delete(applier.DeleteOptions{}))
	s.wantGone("ConfigMap/dropped")
}

func TestWhatGoesWithOneReleaseIsNotReportedAsKeptByAnother(t *testing.T) {
	s := newHelmScene(t)
	named := func(name string, templates ...string) []string {
		return with(chart("web", templates...), helmRelease(name, "chart: ./web"))
	}
	s.apply(named("web", greeting, configMap("goes", ""))...)
	_, err := s.failing().try(named("shop", greeting, configMap("goes", ""))...)
	s.wantError(err, object.NotReady)
	for _, removal := range s.apply(named("web", greeting)...).Removals {
		if removal.Name == "goes" && removal.Outcome == object.Kept {
			t.Errorf("it is said to be kept: %s", removal.Cause)
		}
	}
	s.wantGone("ConfigMap/goes")
}

func TestARollbackTakesBackTheDataThatARenamedReleaseHasLeft(t *testing.T) {
	s := newHelmScene(t)
	named := func(name string) []string {
		return with(chart("web", claim("data"), generated("login", "")), helmRelease(name, "chart: ./web"))
	}
	s.apply(named("web")...)
	defer s.keepsUID(dataClaim, "Secret/login")()
	s.apply(named("shop")...)
	s.apply(configMap("other", ""))
	s.must(s.rollBack(1))
}
