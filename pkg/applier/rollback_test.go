package applier_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestHelmARollbackDeletesNothingThatTheSetFoundInTheCluster(t *testing.T) {
	t.Parallel()
	found := configMap("greeting", "text: old")
	inChart := released("web", "values: {text: new},", greeting, dice)
	byKubectl := func(s scene) { s.given("kubectl-create", found) }
	for name, c := range map[string]struct {
		before, after func(scene)
		first, second []string
		want          string
	}{
		"an adopted object": {before: byKubectl, second: []string{configMap("greeting", "text: new")}, want: "new"},
		"a patched object":  {before: func(s scene) { s.given("eks", found) }, second: []string{configMap("greeting"+annotated("eksapply.io/must-exist: 'true'"), "text: new")}, want: "old"},
		"an adopted release": {
			before: func(s scene) { s.apply(released("web", "values: {text: old},", greeting)...); s.disown("web") }, second: inChart, want: "old",
		},
		"what a new chart took over": {before: byKubectl, second: inChart, want: "new"},
		"what an upgrade took over":  {before: byKubectl, first: released("web", "", dice), second: inChart, want: "new"},
		"what another set handed on": {
			before: func(s scene) { s.inSet("other").apply(found) }, second: []string{found},
			after: func(s scene) { s.inSet("other").apply(version(1)) }, want: "old",
		},
		"a release that another set handed on": {
			before: func(s scene) { s.inSet("other").apply(inChart...) }, second: inChart,
			after: func(s scene) { s.inSet("other").apply(version(1)) }, want: "new",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t).adopting()
			c.before(s)
			defer s.keepsUID("ConfigMap/greeting")()
			s.apply(with(c.first, stays)...)
			s.apply(with(c.second, stays, configMap("added", ""))...)
			if c.after != nil {
				c.after(s)
			}
			s.apply(with(c.second, stays, configMap("added", "k: v"))...)
			s.must(s.rollBack(1))
			s.wantField("ConfigMap/greeting", ".data.text", c.want)
			s.wantGone("ConfigMap/added")
		})
	}
}

func TestHelmAStacksRollbackDeletesNothingThatItsUpgradeTookOver(t *testing.T) {
	s := newHelmScene(t).adopting()
	s.given("kubectl-create", configMap("greeting", "text: old"))
	defer s.keepsUID("ConfigMap/greeting")()
	s.request("1").apply(released("web", "", dice)...)
	s.request("2").apply(released("web", "", dice, greeting, configMap("added", ""))...)
	s.request("3").apply(released("web", "", dice)...)
	s.wantGone("ConfigMap/added")
}

func TestAnObjectOnItsWayToTheOtherPhaseOutlivesAHalfDeployment(t *testing.T) {
	t.Parallel()
	moving := configMap("moving", "k: v")
	before, moved := []string{moving, file("post-helm-late.yaml", stays)}, []string{file("post-helm-late.yaml", stays, moving)}
	for name, goBack := range map[string]func(s scene){
		"a mend":     func(s scene) { cluster.Delete(s, s.get("ConfigMap/a")); s.checkDrift(s.ownSet(), true) },
		"a rollback": func(s scene) { s.apply(with(moved, version(3))...); s.must(s.rollBack(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(with(before, version(1))...)
			s.postHelm().apply(with(before, version(1))...)
			defer s.keepsUID("ConfigMap/moving")()
			s.apply(with(moved, version(2))...)
			goBack(s)
			s.wantField("ConfigMap/a", ".data.k", "v2")
		})
	}
}

func TestWhatIsBroughtBackForASetThatHasJustLeftGoesUnlessItIsProtected(t *testing.T) {
	t.Parallel()
	for annotation, isKept := range map[string]bool{"": false, "eksapply.io/prune: 'false'": true, "helm.sh/resource-policy: keep": true} {
		t.Run(annotation, func(t *testing.T) {
			s := newScene(t)
			renamed := s.inSet("renamed")
			s.request("1").apply(selecting("a", annotation))
			_, _ = renamed.request("2").failing().try(selecting("b", mayRecreate+", "+annotation))
			var left atomic.Bool
			s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
				if strings.Contains(string(r.Body), `"resourceVersion":"1"`) && writesTo("deployments")(r) && !r.Query.Has("dryRun") && !left.Swap(true) {
					_, _ = s.delete(applier.DeleteOptions{})
				}
				return testbed.Fault{}
			})
			s.must(renamed.delete(applier.DeleteOptions{KeepAdopted: true}))
			if exists := s.find("Deployment/web") != nil; !left.Load() || exists != isKept {
				t.Errorf("the first set has left: %t; the object exists: %t", left.Load(), exists)
			}
		})
	}
}

func TestAMendBringsBackNoSetWhoseDeletionHasBegun(t *testing.T) {
	s := newScene(t)
	s.apply(version(1), configMap("refused", ""))
	s.spoil(always, testbed.Fail(http.StatusForbidden), func(r testbed.Request) bool { return isDelete(r) && strings.HasSuffix(r.Path, "/refused") })
	_, err := s.delete(applier.DeleteOptions{})
	s.wantError(err, object.ApplyFailed, "ConfigMap NS/refused")
	s.wantGone("ConfigMap/a")

	s.wantText(strings.Join(s.checkDrift(s.ownSet(), true).Warnings, "\n"), "was not mended", "delete it again")
	s.wantGone("ConfigMap/a")
}

func TestARollbackRecreatesNothingThatHoldsData(t *testing.T) {
	s := newScene(t)
	inClass := func(class, annotations string) string {
		return strings.Replace(claim("data"+annotated(annotations)), "NS", class, 1)
	}
	s.apply(inClass("slow", mayLoseData))
	s.apply(inClass("fast", mayLoseData))
	s.apply(inClass("fast", ""))
	s.bind(dataClaim)
	defer s.keepsUID(dataClaim)()
	s.wantText(strings.Join(s.must(s.rollBack(1)).Warnings, "\n"), "cannot go back")
}

// An advance is an upgrade that the data comes to depend on. Each of its manifests has the label v, which can go back.
type advance struct {
	name         string
	old, new     func(scene) string
	between, use func(scene)
	check        func(scene)
}

func (s scene) widgetsWith(label, fields string) string {
	schema := "{type: object, properties: {spec: {type: object, properties: {parts: {type: array, items: {type: object, properties: {" + fields + "}}}}}}}"
	return strings.NewReplacer("{type: object, x-kubernetes-preserve-unknown-fields: true}", schema, "metadata:\n", "metadata:\n  labels: {v: "+label+"}\n").Replace(s.widgetCRD())
}

// setPart waits until the served schema has the field.
func (s scene) setPart(field, value string) {
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/spec/parts/0/%s", "value": %q}]`, field, value)
	testbed.Eventually(s, "a schema with "+field, func() bool {
		_, err := cluster.Resource(s, s.here(apiVersions["Widget"]), "Widget", s.ns).Patch(s.Context(), "theirs", types.JSONPatchType, patch, metav1.PatchOptions{})
		return err == nil && s.field("Widget/theirs", ".spec.parts[0]."+field) == value
	})
}

func sizedClaim(size, label string) string {
	return strings.Replace(claim("data, labels: {v: "+label+"}"), "1Gi", size, 1)
}

func labelledVolume(policy, label string) string {
	return strings.Replace(volume("h", policy, ""), "{name: NS}", "{name: NS, labels: {v: "+label+"}}", 1)
}

const widgetsCRD = "CustomResourceDefinition/widgets.NS.example.com"

var advances = map[string]advance{
	"a CRD's new field": {
		name: widgetsCRD,
		old:  func(s scene) string { return s.widgetsWith("old", "size: {type: string}") },
		new:  func(s scene) string { return s.widgetsWith("new", "backup: {type: string}") },
		use: func(s scene) {
			s.given("someone", manifest("Widget/theirs", "spec: {parts: [{}]}"))
			s.setPart("backup", "daily")
		},
		check: func(s scene) {
			s.setPart("size", "1") // any write stores only what the schema leaves
			s.wantField("Widget/theirs", ".spec.parts[0].backup", "daily")
		},
	},
	"a CRD's new stored version": {
		name: widgetsCRD,
		old:  func(s scene) string { return s.widgetsWith("old", "") },
		new: func(s scene) string {
			return strings.Replace(s.widgetsWith("new", ""), "storage: true", "storage: false", 1) +
				"    - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}\n"
		},
		check: func(s scene) { s.wantField(widgetsCRD, ".spec.versions[*].name", "v1 v2") },
	},
	"a grown claim": {
		name: dataClaim,
		old:  func(scene) string { return sizedClaim("1Gi", "old") },
		new:  func(scene) string { return sizedClaim("2Gi", "new") },
		between: func(s scene) {
			s.given("eks", manifest("StorageClass/NS", "provisioner: p", "allowVolumeExpansion: true"), volume("h", "Retain", reserved))
			s.awaitField(dataClaim, ".status.phase", "Bound")
		},
		use:   func(s scene) { s.patch("resizer", dataClaim, `{"status": {"capacity": {"storage": "2Gi"}}}`, "status") },
		check: func(s scene) { s.wantField(dataClaim, ".spec.resources.requests.storage", "2Gi") },
	},
	"a retained volume": {
		name:  "PersistentVolume/NS",
		old:   func(scene) string { return labelledVolume("Delete", "old") },
		new:   func(scene) string { return labelledVolume("Retain", "new") },
		check: func(s scene) { s.wantField("PersistentVolume/NS", ".spec.persistentVolumeReclaimPolicy", "Retain") },
	},
}

func TestHelmGoingBackKeepsWhatTheDataDependsOn(t *testing.T) {
	t.Parallel()
	plain := func(manifest string) []string { return []string{manifest} }
	inChart := func(manifest string) []string { return released("web", "", manifest) }
	byRevision := func(s scene, _ []string) *object.Report { return s.must(s.rollBack(1)) }
	byStack := func(s scene, old []string) *object.Report { return s.request("3").apply(old...) }
	for way, w := range map[string]struct {
		bundle func(string) []string
		goBack func(scene, []string) *object.Report
	}{
		"a rollback of a manifest":      {bundle: plain, goBack: byRevision},
		"a rollback of a chart":         {bundle: inChart, goBack: byRevision},
		"a stack's rollback of a chart": {bundle: inChart, goBack: byStack},
	} {
		for name, a := range advances {
			t.Run(way+" over "+name, func(t *testing.T) {
				s := newHelmScene(t)
				s.request("1").apply(w.bundle(a.old(s))...)
				if a.between != nil {
					a.between(s)
				}
				s.request("2").apply(w.bundle(a.new(s))...)
				if a.use != nil {
					a.use(s)
				}
				report := w.goBack(s, w.bundle(a.old(s)))
				a.check(s)
				s.wantField(a.name, ".metadata.labels.v", "old")
				s.wantText(strings.Join(report.Warnings, "\n"), "it keeps")
				s.wantDrift()
			})
		}
	}
}

func TestHelmARollbackLeavesTheCRDsOfCrdsAndSaysSo(t *testing.T) {
	s, advance := newHelmScene(t), advances["a CRD's new stored version"]
	withCRD := func(crd string) []string { return released("web", "", dice, file("crds/widgets.yaml", crd)) }
	s.request("1").apply(withCRD(advance.old(s))...)
	s.request("2").apply(withCRD(advance.new(s))...)
	s.wantText(strings.Join(s.request("3").apply(withCRD(advance.old(s))...).Warnings, "\n"), "keep their newer fields")
	advance.check(s)
	s.wantDrift()
}

func TestHelmAnAtomicReleaseGoesBackOverAGrownClaim(t *testing.T) {
	s, grown := newHelmScene(t), advances["a grown claim"]
	unawaited := func(claim string) string {
		return strings.Replace(claim, "labels:", "annotations: {eksapply.io/wait: 'false'}, labels:", 1)
	}
	s.apply(released("web", "atomic: true,", unawaited(grown.old(s)))...)
	grown.between(s)
	_, err := s.meanwhile("Job", func(s scene) (*object.Report, error) {
		return s.try(released("web", "atomic: true,", unawaited(grown.new(s)), slowJob("check"+hookAnnotation("post-upgrade")))...)
	}, func() {
		grown.use(s)
		s.patch("testbed", "Job/check", `{"spec": {"activeDeadlineSeconds": 1}}`)
	})
	s.wantError(err, object.NotReady, "was rolled back to revision 1")
	grown.check(s)
}

func TestAMendKeepsAVolumeThatWasRetainedByHand(t *testing.T) {
	s := newScene(t)
	s.apply(volume("h", "Delete", ""), version(1))
	s.patch("kubectl-patch", "PersistentVolume/NS", `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	cluster.Delete(s, s.get("ConfigMap/a"))
	s.checkDrift(s.ownSet(), true)
	s.get("ConfigMap/a")
	advances["a retained volume"].check(s)
}

func TestAStackCanStillRollBackAfterItsSetWasRolledBackByHand(t *testing.T) {
	s, grown := newScene(t), advances["a grown claim"]
	s.request("1").apply(grown.old(s))
	grown.between(s)
	s.request("2").apply(grown.new(s))
	grown.use(s)
	s.must(s.rollBack(0))
	s.wantText(strings.Join(s.request("3").apply(grown.old(s)).Warnings, "\n"), "keeps its size")
}

func TestARollbackLeavesAStatefulSetItsClaims(t *testing.T) {
	s := newScene(t)
	database := func(replicas, policy string) string {
		return workload("StatefulSet/db", "replicas: "+replicas+", persistentVolumeClaimRetentionPolicy: {whenScaled: "+policy+", whenDeleted: "+policy+"},", "", "")
	}
	s.apply(database("0", "Delete"))
	s.apply(database("1", "Retain"))
	s.wantText(strings.Join(s.must(s.rollBack(0)).Warnings, "\n"), "it keeps")
	s.wantField("StatefulSet/db", ".spec.replicas}{.spec.persistentVolumeClaimRetentionPolicy", `0{"whenDeleted":"Retain","whenScaled":"Retain"}`)
}

func TestHelmARollbackLeavesAChartsJobAsItIs(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", version(1), job("migrate", "", "one"))...)
	s.deleteAndAwait("Job/migrate")
	s.waiting(time.Minute).apply(released("web", "", version(2), job("migrate", "", "two"))...)
	defer s.keepsUID("Job/migrate")()
	if warnings := s.must(s.rollBack(0)).Warnings; len(warnings) > 0 {
		t.Errorf("warned of %q", warnings)
	}
	s.wantField("ConfigMap/a", ".data.k", "v1")
}

// deleteAndAwait does what a Job's TTL would, or a chart's notes on upgrading ask for.
func (s scene) deleteAndAwait(name string) {
	cluster.Delete(s, s.get(name))
	testbed.Eventually(s, name+" to go", func() bool { return s.find(name) == nil })
}

func TestHelmAStacksRollbackLeavesWhatCannotBeChangedBack(t *testing.T) {
	t.Parallel()
	for name, manifests := range map[string][2]string{
		"Job/migrate":    {job("migrate", "", "one"), job("migrate", "", "two")},
		"Deployment/web": {selecting("a", ""), selecting("b", "")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			old := released("web", "", version(1), manifests[0])
			s.request("1").apply(old...)
			s.deleteAndAwait(name)
			s.request("2").apply(released("web", "", version(2), manifests[1])...)
			defer s.keepsUID(name)()
			if warnings := s.request("3").apply(old...).Warnings; name != "Job/migrate" { // which no rollback tries to start
				s.wantText(strings.Join(warnings, "\n"), "cannot go back", "immutable")
			}
			s.wantField("ConfigMap/a", ".data.k", "v1")
		})
	}
}

func TestHelmARollbackSaysWhatHasGoneToAnotherSetSince(t *testing.T) {
	s := newHelmScene(t)
	moving := func(text string) []string {
		return with(released("web", "values: {text: "+text+"},", greeting), configMap("moving", "k: "+text))
	}
	s.apply(with(moving("old"), stays, configMap("dropped", ""))...)
	s.inSet("other").apply(moving("old")...)
	s.apply(stays)
	s.inSet("other").apply(moving("new")...)
	warnings := s.must(s.dry().rollBack(0)).Warnings
	s.wantText(strings.Join(warnings, "\n"), "HelmRelease NS/web is another set's", "ConfigMap NS/moving is another set's")
	if len(warnings) != 2 {
		t.Errorf("warned of %q", warnings)
	}
}

func TestHelmAStacksRollbackDoesNotWaitForTheJobThatFailed(t *testing.T) {
	s := newHelmScene(t).waiting(time.Minute)
	old := with(released("web", "wait: true,", version(1), job("migrate", "", "one")), configMap("late"+after("HelmRelease/web"), "k: old"))
	s.request("1").apply(old...)
	s.deleteAndAwait("Job/migrate")
	_, err := s.request("2").try(with(released("web", "wait: true,", version(2), job("migrate", "testbed/job: fail", "two")), configMap("late", "k: new"))...)
	s.wantError(err, object.NotReady, "Job NS/migrate")
	s.request("3").apply(old...)
	s.wantField("ConfigMap/a", ".data.k", "v1")
	s.wantField("ConfigMap/late", ".data.k", "old")
}
