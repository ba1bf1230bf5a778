package applier_test

import (
	"fmt"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

// labelling writes a release's patches: a JSON one that labels what the target selects.
func labelling(target, value string) string {
	return `patches: [{target: {` + target + `}, patch: '[{"op": "add", "path": "/metadata/labels", "value": {"patched": "` + value + `"}}]'}],`
}

const patchedLabel = ".metadata.labels.patched"

func TestAReleasesPatchesChangeOnlyWhatTheySelect(t *testing.T) {
	t.Parallel()
	names := []string{"ConfigMap/greeting", "ConfigMap/hook", "Deployment/server", widgetsCRD}
	for target, patched := range map[string]string{
		"kind: Deployment": "Deployment/server", "kind: ConfigMap, name: greeting": "ConfigMap/greeting",
		"name: hook": "ConfigMap/hook", "kind: CustomResourceDefinition": widgetsCRD,
	} {
		t.Run(target, func(t *testing.T) {
			s := newHelmScene(t)
			bundle := released("web", labelling(target, "v1"), greeting, server, configMap("hook"+hookAnnotation("pre-install"), ""), file("crds/widgets.yaml", s.widgetCRD()))
			s.apply(bundle...)
			for _, name := range names {
				s.wantField(name, patchedLabel, map[string]string{patched: "v1"}[name])
			}
			s.wantDrift()
			s.wantOutcomes(s.apply(bundle...), "unchanged HelmRelease/web")
		})
	}
}

func TestAReleasesStrategicPatchMergesAndLeavesWithItsFields(t *testing.T) {
	s := newHelmScene(t)
	const patches = `patches: [{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: server}, spec: {template: {spec: {containers: [{name: app, args: [patched]}]}}}}'}],`
	s.apply(released("web", patches, server)...)
	s.wantField("Deployment/server", "..containers[0].args[0]} {"+imageField, "patched pause:1")
	s.wantOutcomes(s.apply(released("web", "", server)...), "updated HelmRelease/web")
	s.wantField("Deployment/server", "..containers[0].args", "")
}

func TestAReleasesPatchThatMatchesNothingFailsBeforeAnyWrite(t *testing.T) {
	s := newHelmScene(t)
	_, err := s.try(with(released("web", labelling("kind: StatefulSet", "v1"), server), stays)...)
	s.wantError(err, object.InvalidInput, "HelmRelease NS/web")
	s.wantNothingWritten()
}

func TestAReleasesPatchesAreStoredAndComeBack(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		bundle := func(value, fault string) []string {
			return released("web", w.spec+labelling("kind: ConfigMap", value), greeting, configMap("undo"+hookAnnotation("post-rollback"), ""), fault)
		}
		w.deploy(s, bundle("v1", ""))
		stored := s.stored("web", 1)
		s.wantText(fmt.Sprint(stored["manifest"]), "patched: v1")
		s.wantText(fmt.Sprint(stored["hooks"]), "patched: v1")

		w.update(s, bundle("v2", w.faultyHook()), func() { s.wantField("ConfigMap/greeting", patchedLabel, "v2") })
		w.goBack(s, bundle("v1", ""))
		s.wantField("ConfigMap/greeting", patchedLabel, "v1")
		s.wantField("ConfigMap/undo", patchedLabel, "v1")
	})
}
