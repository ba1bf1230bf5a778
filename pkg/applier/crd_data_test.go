package applier_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	newerFields = "size: {type: string}, firewall: {type: string}"
	olderFields = "size: {type: string}"
)

func widget(name, part string) string { return manifest("Widget/"+name, "spec: {parts: [{"+part+"}]}") }

func carryingCRD(crd, text string) []string {
	return released("web", "values: {text: "+text+"},", greeting, file("crds/widget.yaml", crd))
}

// givenWidget makes the object that setPart changes.
func (s scene) givenWidget() {
	testbed.Eventually(s, "the kind Widget", func() bool { return cluster.Serves(s.here(apiVersions["Widget"]), "Widget") })
	s.given("someone", widget("theirs", "size: s"))
}

func TestACRDThatOthersMaintainIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(s scene, bundle []string){
		"kubectl has upgraded it": func(s scene, bundle []string) {
			s.apply(bundle...)
			cluster.Apply(s, "kubectl", s.here(s.widgetsWith("new", newerFields)))
		},
		"Helm has installed it, for another chart": func(s scene, _ []string) {
			cluster.Create(s, "helm", s.here(s.widgetsWith("new", newerFields)))
			s.apply(released("web", "", greeting)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			older := s.widgetsWith("old", olderFields)
			arrange(s, carryingCRD(older, "one"))
			s.givenWidget()
			s.setPart("firewall", "strict")

			report := s.apply(carryingCRD(older, "two")...)
			s.wantField(widgetsCRD, ".metadata.labels.v", "new")
			s.wantField("Widget/theirs", ".spec.parts[0].firewall", "strict")
			s.wantText(fmt.Sprint(report.Warnings), "widgets.NS.example.com is left to")

			s.apply(carryingCRD(s.widgetsWith("newest", newerFields+", zone: {type: string}"), "two")...)
			s.wantField(widgetsCRD, ".metadata.labels.v", "newest")
		})
	}
}

func TestACRDKeepsTheFieldsThatItsObjectsHold(t *testing.T) {
	t.Parallel()
	asHook := func(crd string) string {
		return strings.Replace(crd, "annotations: {", "annotations: {helm.sh/hook: 'pre-install,pre-upgrade', ", 1)
	}
	for name, bundle := range map[string]func(crd string) []string{
		"a manifest": func(crd string) []string { return []string{crd} },
		"a template": func(crd string) []string { return released("web", "", crd) },
		"crds/":      func(crd string) []string { return carryingCRD(crd, "one") },
		"a hook":     func(crd string) []string { return released("web", "", greeting, asHook(crd)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(with(bundle(s.widgetsWith("new", newerFields)), configMap("other", "k: one"))...)
			s.givenWidget()
			s.setPart("firewall", "strict")
			narrower := with(bundle(s.widgetsWith("old", olderFields)), configMap("other", "k: two"))

			s.proxy.Reset()
			_, err := s.try(narrower...)
			s.wantError(err, object.InvalidInput, "spec.parts[].firewall", "Widget NS/theirs", "nothing was changed")
			s.wantNothingWritten()

			s.patch("someone", "Widget/theirs", `{"spec": {"parts": [{"size": "s"}]}}`)
			s.apply(narrower...)
			s.wantField(widgetsCRD, ".metadata.labels.v", "old")
		})
	}
}

func TestACRDMayDropAFieldThatNobodyLoses(t *testing.T) {
	t.Parallel()
	const holding = "size: s, firewall: strict"
	for name, c := range map[string]struct {
		fields      string
		first, next []string
		refused     bool
	}{
		"the run takes it out of the object": {newerFields, []string{widget("ours", holding)}, []string{widget("ours", "size: s")}, false},
		"the run prunes the object":          {newerFields, []string{widget("ours", holding)}, nil, false},
		"it is only the schema's default":    {olderFields + ", firewall: {type: string, default: open}", []string{widget("ours", "size: s")}, []string{widget("ours", "size: s")}, false},
		"but the manifest still has it":      {newerFields, []string{widget("ours", holding)}, []string{widget("ours", holding)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(with(c.first, s.widgetsWith("new", c.fields))...)
			report, err := s.try(with(c.next, s.widgetsWith("old", olderFields))...)
			if !c.refused {
				s.must(report, err)
				return
			}
			s.wantError(err, object.InvalidInput, "Widget NS/ours")
			s.wantField("Widget/ours", ".spec.parts[0].firewall", "strict")
		})
	}
}

func TestANullIsAbsentWhereTheSchemaLacksItsField(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		objects := []string{s.widgetsWith("v", olderFields+", metadata: {type: object}"), widget("ours", "size: s, gone: null, metadata: {creationTimestamp: null}")}
		if report := s.apply(bundle(objects...)...); len(report.Warnings) > 0 {
			s.Errorf("warnings: %q", report.Warnings)
		}
		s.wantField("Widget/ours", ".spec.parts[0].size", "s")
		s.wantDrift()
	})
}

func TestAWayBackRestoresTheFieldsThatAnUpdateDroppedFromACRD(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		bundle := func(fields, more string) []string {
			return released("web", w.spec, greeting, more, file("crds/widget.yaml", s.widgetsWith("v", fields)))
		}
		w.deploy(s, bundle(newerFields, ""))
		w.update(s, bundle(olderFields, w.faultyHook()), func() { s.wantField(widgetsCRD, "..firewall.type", "") })
		w.goBack(s, bundle(newerFields, ""))
		s.wantField(widgetsCRD, "..firewall.type", "string")
	})
}

func TestARefusedCRDStopsARunThatAlsoChangesAWebhook(t *testing.T) {
	s := newScene(t)
	bundle := func(version string) []string {
		return []string{strings.Replace(s.widgetCRD(), "name: v1", "name: "+version, 1), manifest("MutatingWebhookConfiguration/NS, labels: {v: " + version + "}")}
	}
	s.apply(bundle("v1")...)
	_, err := s.try(bundle("v2")...)
	s.wantError(err, object.InvalidInput, "storedVersions", "nothing was changed")
}
