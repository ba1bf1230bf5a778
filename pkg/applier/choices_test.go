package applier_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func configMaps(count int) (bundle []string) {
	for i := range count {
		bundle = append(bundle, configMap(fmt.Sprint("c", i), ""))
	}
	return bundle
}

func limitedTo(most int, manifests ...string) []string {
	return append(manifests, file("applier.yaml", fmt.Sprint("maxPrune: ", most)))
}

func TestMaxPruneCountsWhatWouldBeDeletedBeforeAnyWrite(t *testing.T) {
	s := newScene(t)
	s.given("helm", configMap("legacy", ""))
	s.apply(append(configMaps(2), stays, claim("kept"))...)
	bundle := func(most int) []string {
		return []string{configMap("stays", "k: new"), file("applier.yaml",
			fmt.Sprint("maxPrune: ", most, "\nlegacy: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: legacy}]"))}
	}
	s.proxy.Reset()
	_, err := s.request("1").try(bundle(2)...)
	s.wantError(err, object.InvalidInput, "prune 3 objects", "MaxPrune is 2", "ConfigMap NS/c0")
	if len(s.writes()) > 0 {
		t.Errorf("wrote %v", s.writes())
	}
	report, err := s.dry().try(bundle(0)...)
	s.wantError(err, object.InvalidInput, "MaxPrune is 0")
	want := []string{"updated ConfigMap/stays", "deleted ConfigMap/legacy", "deleted ConfigMap/c0", "deleted ConfigMap/c1", "kept PersistentVolumeClaim/kept"}
	s.wantOutcomes(report, want...)
	s.wantOutcomes(s.apply(bundle(3)...), want...)
}

func TestMaxPruneHoldsNoRollbackUp(t *testing.T) {
	t.Parallel()
	for name, update := range map[string]func(scene) scene{"of a failed Update": scene.failing, "for another resource": func(s scene) scene { return s }} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.request("1").apply(limitedTo(1, stays)...)
			_, _ = update(s.request("2")).try(limitedTo(1, append(configMaps(3), stays)...)...)
			s.get("ConfigMap/c0")
			s.request("3").apply(limitedTo(1, stays)...)
			s.wantGone("ConfigMap/c0")
		})
	}
}

func TestAPruneThatIsNotConfirmedChangesNothing(t *testing.T) {
	s := newScene(t)
	s.apply(stays, configMap("leaves", ""), claim("kept"))
	declined := errors.New("no")
	s.options.ConfirmPrune = func(failing []object.Entry) error {
		return fmt.Errorf("%w to %d, %s", declined, len(failing), failing[0].Ref)
	}
	s.proxy.Reset()
	_, err := s.try(configMap("stays", "k: new"))
	s.wantError(err, object.ApplyFailed, "no to 1, ConfigMap NS/leaves")
	if !errors.Is(err, declined) || len(s.writes()) > 0 {
		t.Errorf("%v, after %v", err, s.writes())
	}
}

func TestDeleteData(t *testing.T) {
	s := newScene(t)
	s.given("helm", claim("borrowed"))
	s.apply(claim("data"), claim("borrowed"), claim("protected"+annotated("eksapply.io/prune: 'false'")), manifest("Secret/s"+annotated("eksapply.io/generate-keys: k")),
		manifest("Namespace/NS-home"), claim("resident, namespace: NS-home"+annotated("eksapply.io/prune: 'false'")), s.widgetCRD())
	s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{DeleteData: true})),
		"deleted PersistentVolumeClaim/data", "kept PersistentVolumeClaim/borrowed", "kept PersistentVolumeClaim/protected", "deleted Secret/s",
		"kept Namespace/NS-home", "kept PersistentVolumeClaim/resident", "deleted CustomResourceDefinition/widgets.NS.example.com")
}

func TestALateDeleteSparesWhatANewCreateMade(t *testing.T) {
	t.Parallel()
	for name, found := range map[string]bool{"after it deleted a set": true, "after it found none": false} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if found {
				s.request("1").apply(stays)
			}
			s.must(s.delete(applier.DeleteOptions{RequestID: "2"}))
			s.request("3").apply(stays)
			s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{RequestID: "2"})))
			s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{RequestID: "4"})), "deleted ConfigMap/stays")
		})
	}
}
