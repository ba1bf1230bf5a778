package applier_test

import (
	"context"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestMendEndsWhatDriftReports(t *testing.T) {
	t.Parallel()
	objects := []string{configMap("a", "k: v"), workload("Deployment/web", "", "", "env: [{name: MODE, value: live}],"), workload("Deployment/bare", "", "", "")}
	for name, c := range map[string]struct{ object, patch, path string }{
		"a variable":       {"Deployment/web", inApp(`"env": [{"name": "DEBUG", "value": "1"}]`), `..env[?(@.name=="DEBUG")]`},
		"a first variable": {"Deployment/bare", inApp(`"env": [{"name": "DEBUG", "value": "1"}]`), "..env"},
		"a container":      {"Deployment/web", inPod(`"containers": [{"name": "debug", "image": "busybox"}]`), `..containers[?(@.name=="debug")]`},
		"a label":          {"Deployment/web", `{"metadata": {"labels": {"debug": "1"}}}`, ".metadata.labels.debug"},
		"a key":            {"ConfigMap/a", `{"data": {"debug": "1"}}`, ".data.debug"},
	} {
		t.Run(name, func(t *testing.T) {
			eachBundling(t, func(s scene, bundle func(...string) []string) {
				s.apply(bundle(objects...)...)
				s.edit("kubectl-edit", c.object, c.patch)
				s.edit("kubectl-annotate", c.object, `{"metadata": {"annotations": {"eksapply.io/prune": "false"}}}`)
				s.edit("operator", c.object, `{"metadata": {"labels": {"operator": "stays"}}}`)
				s.apply(bundle(objects...)...) // which leaves it, and records the object's version

				if report := s.checkDrift(s.ownSet(), true); len(report.Drifted) != 1 || len(report.Remaining) > 0 {
					s.Errorf("drifted %v, of which remain %v", report.Drifted, report.Remaining)
				}
				s.wantField(c.object, c.path, "")
				s.wantField(c.object, `.metadata.labels.operator}{.metadata.annotations.eksapply\.io/prune`, "staysfalse")
			})
		})
	}
}

func TestMendLeavesAnotherSetsPatch(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		s.apply(bundle(configMap("a", "k: v, patched: old"))...)
		s.inSet("other").apply(configMap("a", "patched: new"))
		s.edit("kubectl-edit", "ConfigMap/a", `{"data": {"k": "edited"}}`)
		s.checkDrift(s.ownSet(), true)
		s.wantField("ConfigMap/a", ".data.k} {.data.patched", "v new")
	})
}

func TestWhatATeardownDeletedStaysAway(t *testing.T) {
	t.Parallel()
	route, front := object.Ref{APIVersion: "v1", Kind: "ConfigMap", Name: "route"}, configMap("route", "")
	for name, c := range map[string]struct {
		bundle []string
		ref    object.Ref
	}{
		"a manifest":       {[]string{front}, route},
		"a chart's object": {released("web", "", greeting, front), route},
		"a release":        {released("web", "", front), object.Ref{APIVersion: "eksapply.io/v1", Kind: "HelmRelease", Name: "web"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			bundle := with(c.bundle, configMap("other", ""))
			s.apply(bundle...)
			c.ref.Namespace = s.ns
			s.must(s.run(func(ctx context.Context, connection *applier.Cluster) (*object.Report, error) {
				return connection.Teardown(ctx, []object.Ref{c.ref}, false)
			}))
			s.deleteAndAwait("ConfigMap/other")
			s.wantDrift("ConfigMap/other deleted")
			s.checkDrift(s.ownSet(), true)
			s.wantGone("ConfigMap/route")
			s.wantDrift()

			s.apply(bundle...)
			s.deleteAndAwait("ConfigMap/route")
			s.wantDrift("ConfigMap/route deleted")
		})
	}
}

func TestRollbackOnFailureWaitsUnasked(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		s.apply(bundle(server)...)
		stuck := strings.Replace(stuckWorkload("server"), "spec: {", "spec: {progressDeadlineSeconds: 1,", 1)
		_, err := s.rollingBackOnFailure().try(bundle(stuck)...)
		s.wantError(err, object.NotReady, "rolled back to revision 1")
	})
}

func TestAReleaseThatAsksToWaitIsAwaitedUnchanged(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", stuckWorkload("server"))...)
	_, err := s.try(released("web", "wait: true, timeout: 1s,", stuckWorkload("server"))...)
	s.wantError(err, object.NotReady, "Deployment NS/server")
}

func TestADiffShowsWhatAnAdoptionRemoves(t *testing.T) {
	t.Parallel()
	spec := func(fields string) string { return manifest("Widget/a", "spec: {size: 1, "+fields+"}") }
	for name, c := range map[string]struct{ live, ours string }{
		"a variable":            {workload("Deployment/a", "", "", "env: [{name: LEFTOVER, value: x}],"), workload("Deployment/a", "", "", "")},
		"one of two variables":  {workload("Deployment/a", "", "", "env: [{name: A}, {name: LEFTOVER}],"), workload("Deployment/a", "", "", "env: [{name: A}],")},
		"a Service's selector":  {manifest("Service/a", "spec: {selector: {k: LEFTOVER}, ports: [{port: 80}]}"), manifest("Service/a", "spec: {ports: [{port: 80}]}")},
		"a label":               {configMap("a, labels: {k: LEFTOVER}", "k: v"), configMap("a", "k: v")},
		"a custom kind's field": {spec("extra: LEFTOVER"), spec("")},
	} {
		t.Run(name, func(t *testing.T) {
			eachBundling(t, func(s scene, bundle func(...string) []string) {
				if strings.Contains(c.live, "Widget") {
					s.inSet("crd").apply(s.widgetCRD())
				}
				s.given("kubectl-create", c.live)
				text := s.adopting().diff(bundle(c.ours)...)
				if got := strings.Count(text, "LEFTOVER"); got != 1 {
					s.Errorf("want it only before, got it %d times:\n%s", got, text)
				}
				s.adopting().apply(bundle(c.ours)...)
				s.wantHidden(s.field(testbed.Parse(s, s.here(c.live))[0].GetKind()+"/a", ".spec}{.metadata.labels"), "LEFTOVER")
			})
		})
	}
}

func TestAMendThatIsRefusedLeavesTheDriftInSight(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		s.apply(bundle(manifest("Secret/a", "stringData: {k: v}"))...)
		s.edit("kubectl-patch", "Secret/a", `{"immutable": true, "stringData": {"extra": "x"}}`)
		if report := s.checkDrift(s.ownSet(), true); len(report.Remaining) != 1 {
			s.Errorf("the mend reported %+v", report)
		}
		s.wantDrift("Secret/a added data.extra", "Secret/a added immutable")
	})
}
