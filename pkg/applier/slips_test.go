package applier_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func (s scene) inNamespace(namespace string, manifests ...string) (*object.Report, error) {
	plan, err := applier.NewPlan(applier.Bundle{Files: s.files(manifests), Namespace: namespace, SetName: s.set, RecordNamespace: s.ns})
	s.must(nil, err)
	return s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		return c.Apply(ctx, plan, s.options)
	})
}

func TestAnotherDefaultNamespacePrunesNothingUnconfirmed(t *testing.T) {
	s := newScene(t)
	other := cluster.Namespace(t)
	s.apply(configMap("a", ""))
	s.proxy.Reset()
	_, err := s.inNamespace(other, configMap("a", ""))
	s.wantError(err, object.InvalidInput, "default namespace", other, "ConfigMap NS/a", "MaxPrune", "nothing was changed")
	s.wantNothingWritten()

	s.must(s.inNamespace(other, limitedTo(1, configMap("a", ""))...))
	s.wantGone("ConfigMap/a")
	s.must(s.inNamespace(other, configMap("b", "")))
	s.must(s.rollBack(1))
	s.wantOutcomes(s.apply(configMap("c", "")), "created ConfigMap/c", "deleted ConfigMap/a")
}

func TestAnotherOverlayPrunesNothingUnconfirmed(t *testing.T) {
	s := newScene(t)
	overlay := func(name, settings string) []string {
		return []string{
			file("applier.yaml", "kustomize: "+name+"\n"+settings),
			file(name+"/kustomization.yaml", "{namePrefix: "+name+"-, resources: [a.yaml]}"), file(name+"/a.yaml", configMap("a", "")),
		}
	}
	s.apply(overlay("prod", "")...)
	_, err := s.try(overlay("staging", "")...)
	s.wantError(err, object.InvalidInput, "overlay", "prod", "staging", "nothing was changed")
	s.wantGone("ConfigMap/staging-a")
	s.apply(overlay("staging", "maxPrune: 1")...)
	s.wantGone("ConfigMap/prod-a")
}

func TestMostOfASetIsNotPrunedUnconfirmed(t *testing.T) {
	t.Parallel()
	gate := file("applier.yaml", "features: [{gate: MANY}]")
	gated := []string{gate, file("many.yaml", append([]string{"# {{MANY}}"}, configMaps(11)...)...), configMap("other", "")}
	for name, c := range map[string]struct {
		first, next      []string
		ofStack, refused bool
	}{
		"eleven of twelve":       {first: configMaps(12), next: configMaps(1), refused: true},
		"eleven in a release":    {first: released("web", "", configMaps(11)...), next: []string{configMap("other", "")}, refused: true},
		"eleven leave a chart":   {first: released("web", "", configMaps(12)...), next: released("web", "", configMaps(1)...), refused: true},
		"ten":                    {first: configMaps(11), next: configMaps(1)},
		"just half":              {first: configMaps(22), next: configMaps(11)},
		"within MaxPrune":        {first: configMaps(12), next: limitedTo(11, configMaps(1)...)},
		"behind a gate":          {first: gated, next: gated},
		"in a stack's own words": {first: configMaps(12), next: configMaps(1), ofStack: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			first, next := s, s
			if c.ofStack {
				first, next = s.request("1"), s.request("2")
			}
			first.values = map[string]string{"{{MANY}}": "on"}
			first.apply(c.first...)
			s.proxy.Reset()
			report, err := next.try(c.next...)
			if c.refused {
				s.wantError(err, object.InvalidInput, "11 objects", "MaxPrune", "nothing was changed")
				s.wantNothingWritten()
			} else if len(object.Having(s.must(report, err).Removals, object.Deleted)) < 10 {
				s.Errorf("removals: %v", report.Removals)
			}
		})
	}
}

func TestAnEmptyValuesFilePrunesNothing(t *testing.T) {
	s := newHelmScene(t)
	bundle := func(values string) []string {
		return with(released("web", "valuesFiles: [./values.yaml],", greeting, "{{ if .Values.extra }}\n"+configMap("extra", "")+"\n{{ end }}"), file("values.yaml", values))
	}
	s.apply(bundle("extra: true")...)
	s.wantText(fmt.Sprint(s.apply(bundle("\n")...).Warnings), "values.yaml is empty")
	s.deleteAndAwait("ConfigMap/greeting")
	s.checkDrift(s.ownSet(), true)
	s.get("ConfigMap/greeting")
	s.get("ConfigMap/extra")
	s.apply(bundle("# none")...)
	s.wantGone("ConfigMap/extra")
}

func TestWhatASkippedFileHoldsBackIsReportedAsUnchecked(t *testing.T) {
	s := newScene(t)
	bundle := []string{file("applier.yaml", "unfilledTokens: skip"), configMap("a", ""), file("b.yaml", configMap("b", "k: '{{TAG}}'"))}
	s.apply(bundle...)
	s.wantDrift()
	filled := s
	filled.values = map[string]string{"{{TAG}}": "1"}
	filled.apply(bundle...)

	s.apply(bundle...)
	s.wantText(fmt.Sprint(s.checkDrift(applier.Set{Namespace: s.ns, Name: s.set}, false).Failures), "ConfigMap NS/b", "not checked", "b.yaml")
	s.wantText(fmt.Sprint(s.must(s.validate(bundle...)).Warnings), "ConfigMap NS/b", "not checked")
}

func TestAnotherDefaultNamespaceIsNoticedWithoutAGoodRun(t *testing.T) {
	s := newScene(t)
	_, err := s.failing().try(configMap("a", ""))
	s.wantError(err, object.NotReady)
	_, err = s.inNamespace(cluster.Namespace(t), configMap("a", ""))
	s.wantError(err, object.InvalidInput, "default namespace", "ConfigMap NS/a")
}

func TestAGatedNameThatIsOnlyATokenExcusesNoPrune(t *testing.T) {
	s := newScene(t)
	gated := []string{file("applier.yaml", "features: [{gate: CACHE}]"), file("cache.yaml", configMap("'{{CACHE}}'", ""))}
	s.apply(with(gated, configMaps(12)...)...)
	_, err := s.try(with(gated, configMaps(1)...)...)
	s.wantError(err, object.InvalidInput, "most of the set")
}
