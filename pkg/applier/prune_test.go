package applier_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

var stays = configMap("stays", "")

// deletions returns the names that were deleted since the last reset, in order.
func (s scene) deletions() string {
	var names []string
	for _, r := range s.writes() {
		if r.Method == http.MethodDelete {
			names = append(names, path.Base(r.Path))
		}
	}
	return strings.Join(names, " ")
}

func (s scene) firstRemoval(report *object.Report) object.Entry {
	s.Helper()
	if len(report.Removals) == 0 {
		s.Fatal("nothing was up for deletion")
	}
	return report.Removals[0]
}

func (s scene) hold(name string) (release func()) {
	s.patch("controller", name, `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	return func() { s.patch("controller", name, `{"metadata": {"finalizers": null}}`) }
}

func (s scene) awaitTerminating(name string) {
	testbed.Eventually(s, name+" to be deleted", func() bool { return s.get(name).GetDeletionTimestamp() != nil })
}

func TestDeclaredListsDeleteWhatTheyNameInOrder(t *testing.T) {
	s := newScene(t)
	s.given("helm", configMap("z", ""), claim("a"), configMap("old", ""), configMap("later", ""), configMap("held", ""))
	bundle := []string{file("applier.yaml", `
features:
  - gate: CACHE
    prune:
      - {apiVersion: v1, kind: ConfigMap, namespace: NS, name: z}
      - {apiVersion: v1, kind: PersistentVolumeClaim, namespace: NS, name: a}
      - {apiVersion: v1, kind: ConfigMap, namespace: NS, name: missing}
      - {apiVersion: missing.example.com/v1, kind: Missing, name: kind}
      - {apiVersion: v1, kind: ConfigMap, namespace: NS, name: held}
      - {apiVersion: v1, kind: Namespace, name: NS}
  - {gate: CACHE, phase: post-helm, prune: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: later}]}
legacy: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: old}]`),
		file("cache.yaml", configMap("cache", "host: '{{CACHE}}'")), file("post-helm-held.yaml", configMap("held", "")), stays}

	s.wantOutcomes(s.apply(bundle...), "created ConfigMap/stays", "deleted ConfigMap/z", "deleted PersistentVolumeClaim/a",
		"absent ConfigMap/missing", "absent Missing/kind", "kept Namespace/NS", "deleted ConfigMap/old")
	s.postHelm().apply(bundle...)
	if got := s.deletions(); got != "z a old" {
		t.Errorf("deleted %s", got)
	}
	writes := slices.DeleteFunc(s.writes(), isDryRun)
	if applied := slices.IndexFunc(writes, func(r testbed.Request) bool { return path.Base(r.Path) == "stays" }); writes[applied-1].Method != http.MethodDelete {
		t.Errorf("the deletes did not come first: %v", writes)
	}
}

func TestWhatLeavesTheBundleIsPruned(t *testing.T) {
	s := newScene(t)
	s.given("someone", manifest("Namespace/NS-other"))
	s.apply(stays, s.widgetCRD(), configMap("last, namespace: NS-other", ""), workload("Deployment/web", "", "", ""), manifest("Widget/w"))
	s.wantOutcomes(s.apply(stays, s.widgetCRD()), "unchanged ConfigMap/stays", "unchanged CustomResourceDefinition/widgets.NS.example.com",
		"deleted ConfigMap/last", "deleted Deployment/web", "deleted Widget/w")
	if got := s.deletions(); got != "w web last" {
		t.Errorf("deleted in the order %s", got)
	}
	s.wantGone("Deployment/web", "Widget/w")
}

func TestWhatIsKeptAndWhy(t *testing.T) {
	t.Parallel()
	statefulSet := func(whenDeleted string) string {
		return workload("StatefulSet/db", "replicas: 0, persistentVolumeClaimRetentionPolicy: {whenDeleted: "+whenDeleted+"},", "", "")
	}
	const prune = "eksapply.io/prune: 'true'"
	for name, c := range map[string]struct {
		manifest string
		meddle   func(scene)
		reason   string
	}{
		"a namespace":                  {manifest: manifest("Namespace/NS-x"), reason: "holds data"},
		"a claim":                      {manifest: claim("c"), reason: "holds data"},
		"a volume":                     {manifest: volume("h", "Retain", ""), reason: "holds data"},
		"generated keys":               {manifest: manifest("Secret/s" + annotated("gco.io/generate-keys: k")), reason: "holds data"},
		"a set that deletes claims":    {manifest: statefulSet("Delete"), reason: "holds data"},
		"a set that retains claims":    {manifest: statefulSet("Retain")},
		"a plain Secret":               {manifest: manifest("Secret/s")},
		"a claim that may be pruned":   {manifest: claim("c" + annotated(prune))},
		"annotated not to be":          {manifest: configMap("c"+annotated("eksapply.io/prune: 'false'"), ""), reason: `"false"`},
		"the namespace of what stays":  {manifest: manifest("Namespace/NS-home" + annotated(prune)), reason: "would delete ConfigMap resident"},
		"one that another set lists":   {manifest: configMap("c", ""), meddle: func(s scene) { s.inSet("other").apply(configMap("c", "")) }, reason: "NS-other lists it"},
		"one whose mark was taken off": {manifest: configMap("c", ""), meddle: func(s scene) { s.patch("someone", "ConfigMap/c", `{"metadata": {"annotations": null}}`) }, reason: "borrowed"},
		"a copy under the same name": {manifest: configMap("c", ""), reason: "not the recorded object", meddle: func(s scene) {
			cluster.Delete(s, s.get("ConfigMap/c"))
			s.given("restore", configMap("c"+annotated("eksapply.io/origin: created"), ""))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s, name, other := newScene(t), nameIn(c.manifest), stays
			if name == "Namespace/NS-home" {
				other = configMap("resident, namespace: NS-home", "")
			}
			s.apply(other, c.manifest)
			if c.meddle != nil {
				c.meddle(s)
			}
			removal := s.firstRemoval(s.apply(other))
			if c.reason == "" {
				s.wantGone(name)
			} else if s.wantField(name, ".metadata.deletionTimestamp", ""); removal.Outcome != object.Kept {
				t.Errorf("it was %s", removal.Outcome)
			}
			s.wantText(removal.Cause, c.reason)
			if again := s.apply(other).Removals; len(again) > 0 {
				t.Errorf("it is still in the record: %v", again)
			}
		})
	}
}

func TestAHomeStaysForWhatTheOtherPhaseRecorded(t *testing.T) {
	s := newScene(t)
	const prune = "eksapply.io/prune: 'true'"
	crd := strings.Replace(s.widgetCRD(), "annotations: {", "annotations: {"+prune+", ", 1)
	bundle := []string{stays, manifest("Namespace/NS-home" + annotated(prune)), crd, file("post-helm-w.yaml", manifest("Widget/w, namespace: NS-home"))}
	s.apply(bundle...)
	s.postHelm().apply(bundle...)
	const namespace, definition = "Namespace/NS-home", "CustomResourceDefinition/widgets.NS.example.com"
	s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "kept "+namespace, "kept "+definition)
	s.wantOutcomes(s.postHelm().apply(stays), "deleted Widget/w")
	s.wantOutcomes(s.dry().apply(stays), "unchanged ConfigMap/stays", "deleted "+namespace, "deleted "+definition)
}

func TestNothingIsPrunedUntilARunCanBeTrusted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ trouble, reason string }{
		"a failure":              {manifest("Secret/refused"), "had a failure"},
		"an undeclared gate":     {file("optional.yaml", configMap("optional", "k: '{{UNDECLARED}}'")), "optional.yaml was skipped"},
		"one in the other phase": {file("post-helm-x.yaml", configMap("optional", "k: '{{UNDECLARED}}'")), "post-helm-x.yaml was skipped"},
		"a failed wait":          {job("broken", "testbed/job: fail", "x"), "had a failure"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(stays, configMap("leaves", ""))
			s.spoil(always, status(403, "no"), func(r testbed.Request) bool { return writesTo("secrets/refused")(r) && !isDryRun(r) })
			report, _ := s.waiting(time.Minute).try(stays, configMap("made-halfway", ""), c.trouble, file("applier.yaml", "unfilledTokens: skip"))
			removal := s.firstRemoval(report)
			s.wantText(string(removal.Outcome)+removal.Cause, "kept", c.reason)
			s.get("ConfigMap/leaves")
			s.get("ConfigMap/made-halfway")

			s.apply(stays)
			s.wantGone("ConfigMap/leaves", "ConfigMap/made-halfway", "Job/broken")
		})
	}
}

func TestADeclaredGatePrunesTheRestOfItsFileFromTheRecord(t *testing.T) {
	s := newScene(t)
	bundle := []string{
		file("applier.yaml", "features: [{gate: CACHE, prune: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: listed}]}]"),
		file("cache.yaml", configMap("listed", "host: '{{CACHE}}'"), configMap("unlisted", ""), claim("data")),
	}
	on := s
	on.values = map[string]string{"{{CACHE}}": "x"}
	on.apply(bundle...)
	s.wantOutcomes(s.apply(bundle...), "deleted ConfigMap/listed", "deleted ConfigMap/unlisted", "kept PersistentVolumeClaim/data")
}

func TestAnObjectIsPrunedAfterItsVersionIsRetired(t *testing.T) {
	s := newScene(t)
	s.given("chart", s.widgetCRD())
	s.find("Widget/w")
	s.apply(stays, manifest("Widget/w"))
	version := `"schema": {"openAPIV3Schema": {"type": "object"}}`
	s.patch("chart", "CustomResourceDefinition/widgets.NS.example.com",
		`{"spec": {"versions": [{"name": "v1", "served": false, "storage": false, `+version+`}, {"name": "v2", "served": true, "storage": true, `+version+`}]}}`)
	testbed.Eventually(s, "v1 to be retired", func() bool {
		_, err := cluster.Read(t.Context(), s.here("/apis/NS.example.com/v1"))
		return err != nil
	})
	s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "deleted Widget/w")
}

func TestDeleteWaitsForFinalizersAndKeepsTheirControllerUntilThen(t *testing.T) {
	s := newScene(t)
	s.apply(s.widgetCRD(), workload("Deployment/operator", "", "", ""), manifest("Widget/w"))
	release := s.hold("Widget/w")

	_, err := s.timingOutAt("example.com/hold").delete(applier.DeleteOptions{})
	s.wantError(err, object.NotReady, "example.com/hold", "Widget NS/w")
	s.get("Deployment/operator")

	finish := inBackground(func() (*object.Report, error) { return s.delete(applier.DeleteOptions{}) })
	s.proxy.Reset()
	testbed.Eventually(s, "the wait to begin", func() bool { return slices.ContainsFunc(s.proxy.Requests(), testbed.Request.IsWatch) })
	release()
	s.wantOutcomes(s.must(finish()), "deleted Deployment/operator", "deleted Widget/w")
	if left := cluster.List(s, "v1", "Secret", s.ns); len(left) > 0 {
		t.Errorf("the record is left: %s", left[0].GetName())
	}
}

func TestARemovalNamesItsCauseBeforeWhatThatHeldBack(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(scene) (*object.Report, error){
		"delete": func(s scene) (*object.Report, error) { return s.delete(applier.DeleteOptions{}) },
		"prune":  trying(limitedTo(26, stays)...),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			bundle := []string{stays, s.widgetCRD()}
			for i := range 25 { // more than an error lists
				bundle = append(bundle, configMap(fmt.Sprint("c", i), ""))
			}
			s.apply(append(bundle, manifest("Widget/w"))...)
			s.spoil(always, testbed.Fail(http.StatusForbidden), writesTo("widgets/w"))
			_, err := remove(s)
			s.wantError(err, object.ApplyFailed, "not deleted while Widget NS/w is left")
			first, _, _ := strings.Cut(err.Error(), "\n")
			s.wantText(first, "Forbidden", "[Widget NS/w")
		})
	}
}

func TestDeleteOptions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options applier.DeleteOptions
		want    []string
	}{
		"none":          {applier.DeleteOptions{}, []string{"deleted ConfigMap/made", "deleted ConfigMap/old"}},
		"keep adopted":  {applier.DeleteOptions{KeepAdopted: true}, []string{"deleted ConfigMap/made", "kept ConfigMap/old"}},
		"keep objects":  {applier.DeleteOptions{KeepObjects: true}, []string{"kept ConfigMap/made", "kept ConfigMap/old"}},
		"another owner": {applier.DeleteOptions{Owner: "replaced"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t).adopting()
			s.options.RequestID, s.options.Owner = "1", "current"
			s.given(python, configMap("old", "k: v"))
			s.apply(configMap("made", ""), configMap("old", "k: v"))
			s.wantOutcomes(s.must(s.delete(c.options)), c.want...)
			for _, name := range []string{"ConfigMap/made", "ConfigMap/old"} {
				if gone := s.find(name) == nil; gone != slices.Contains(c.want, "deleted "+name) {
					t.Errorf("%s is gone: %t", name, gone)
				}
			}
			s.proxy.Reset()
			s.wantOutcomes(s.must(s.delete(c.options)))
			if len(s.writes()) > 0 {
				t.Errorf("a second delete wrote %v", s.writes())
			}
		})
	}
}

func TestTwoSetsDeletedAtOnceLeaveNoOrphan(t *testing.T) {
	s := newScene(t)
	a, b := s.inSet("a"), s.inSet("b")
	a.apply(configMap("shared", ""))
	b.apply(configMap("shared", ""))
	// Neither looks at the other's record until both are about to.
	var lookers sync.WaitGroup
	lookers.Add(2)
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if r.Path == "/api/v1/secrets" && !r.Query.Has("continue") {
			lookers.Done()
			lookers.Wait()
		}
		return testbed.Fault{}
	})
	finish := inBackground(func() (*object.Report, error) { return a.delete(applier.DeleteOptions{}) })
	s.must(b.delete(applier.DeleteOptions{}))
	s.must(finish())
	s.wantGone("ConfigMap/shared")
}

func TestTeardown(t *testing.T) {
	s := newScene(t)
	s.given("helm", configMap("route", ""), configMap("gateway", ""), configMap("class", ""))
	refs := []object.Ref{{APIVersion: "missing.example.com/v1", Kind: "Missing", Name: "kind"}}
	for _, name := range []string{"route", "missing", "gateway", "class"} {
		refs = append(refs, object.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.ns, Name: name})
	}
	teardown := func(s scene) (*object.Report, error) {
		return s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
			return c.Teardown(ctx, refs, s.options.DryRun)
		})
	}
	release := s.hold("ConfigMap/gateway")
	s.must(teardown(s.dry()))
	if len(s.writes()) > 0 {
		t.Errorf("a dry run wrote %v", s.writes())
	}

	finish := inBackground(func() (*object.Report, error) { return teardown(s) })
	s.awaitTerminating("ConfigMap/gateway")
	_, err := teardown(s.timingOutAt("example.com/hold"))
	s.wantError(err, object.NotReady, "ConfigMap NS/gateway", "example.com/hold")
	s.wantGone("ConfigMap/route")
	s.wantField("ConfigMap/class", ".metadata.deletionTimestamp", "")

	release()
	s.wantOutcomes(s.must(finish()), "absent Missing/kind", "deleted ConfigMap/route", "absent ConfigMap/missing", "deleted ConfigMap/gateway", "deleted ConfigMap/class")
	s.wantGone("ConfigMap/class")
	s.wantText(string(s.writes()[0].Body), "Foreground")
}
