package applier_test

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestTwoSetsAddToOneObject(t *testing.T) {
	t.Parallel()
	for _, maker := range []string{"eks", "a third set"} {
		t.Run("made by "+maker, func(t *testing.T) {
			s := newScene(t)
			web := workload("Deployment/web", "replicas: 2,", "", "")
			if maker == "eks" {
				s.given(maker, web)
			} else {
				s.apply(web)
			}
			spec := s.field("Deployment/web", ".spec")
			defer s.keepsUID("Deployment/web")()
			a, b := s.inSet("a"), s.inSet("b")

			a.apply(manifest("Deployment/web" + annotated("a: '1', gone: x")))
			b.apply(manifest("Deployment/web" + annotated("b: '2'")))
			a.apply(manifest("Deployment/web" + annotated("a: '3'")))
			s.wantField("Deployment/web", ".metadata.annotations.a}{.metadata.annotations.b}{.metadata.annotations.gone", "32")

			s.wantOutcomes(s.must(a.delete(applier.DeleteOptions{})), "kept Deployment/web")
			left := map[string]string{"eks": "3", "a third set": ""}[maker]
			s.wantField("Deployment/web", ".metadata.annotations.a}{.metadata.annotations.b}{.spec", left+"2"+spec)
		})
	}
}

func TestRenamingASetKeepsItsObjects(t *testing.T) {
	t.Parallel()
	web := func(env string) string { return workload("Deployment/web", "replicas: 0,", "", "env: ["+env+"],") }
	for name, rolledBack := range map[string]bool{"completed": false, "rolled back": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			survivor, leaver := s.inSet("new"), s.inSet("old")
			leaver.apply(web("{name: A}, {name: B}"))
			unchanged := s.keepsUID("Deployment/web")
			s.wantOutcomes(survivor.apply(web("{name: A}, {name: B}")), "unchanged Deployment/web")
			if rolledBack {
				survivor, leaver = leaver, survivor
			}
			s.wantOutcomes(s.must(leaver.delete(applier.DeleteOptions{KeepAdopted: true})), "kept Deployment/web")

			survivor.apply(web("{name: A}"))
			unchanged()
			s.wantField("Deployment/web", "..containers[0].env[*].name", "A")
			s.wantOutcomes(s.must(survivor.delete(applier.DeleteOptions{KeepAdopted: true})), "deleted Deployment/web")
		})
	}
}

func TestMovingBetweenPhasesKeepsTheObject(t *testing.T) {
	s := newScene(t)
	inBase, inPostHelm := configMap("c", ""), file("post-helm-c.yaml", configMap("c", ""))
	s.apply(inBase)
	unchanged := s.keepsUID("ConfigMap/c")
	for _, bundle := range []string{inPostHelm, inBase, inPostHelm} {
		s.apply(bundle)
		s.postHelm().apply(bundle)
		unchanged()
	}
	s.wantOutcomes(s.apply(configMap("other", "")), "created ConfigMap/other")
	s.wantOutcomes(s.postHelm().apply(configMap("other", "")), "deleted ConfigMap/c")
}

func TestASharedObjectThatWasRecreatedIsNotOrphaned(t *testing.T) {
	s := newScene(t)
	a, b := s.inSet("a"), s.inSet("b")
	a.apply(configMap("c", "k: '1'") + "\nimmutable: true")
	b.apply(manifest("ConfigMap/c"))
	s.wantOutcomes(a.apply(configMap("c", "k: '2'")+"\nimmutable: true"), "recreated ConfigMap/c")
	s.wantOutcomes(s.must(a.delete(applier.DeleteOptions{})), "kept ConfigMap/c")
	s.wantOutcomes(s.must(b.delete(applier.DeleteOptions{})), "deleted ConfigMap/c")
}

func TestAManifestThatOnlyAddsNeverOverwritesAnotherSetsObject(t *testing.T) {
	t.Parallel()
	const immutable = "\nimmutable: true"
	for part, c := range map[string]struct{ whole, partial string }{
		"spec.selector": {
			manifest("Service/x", "spec: {selector: {app: web}, ports: [{port: 80}]}"), manifest("Service/x", "spec: {ports: [{port: 9090, name: metrics}]}"),
		},
		"data.a": {configMap("x", "a: precious") + immutable, configMap("x", "b: added") + immutable},
		"eksapply.io/recreate": {
			configMap("x"+annotated("eksapply.io/recreate: 'false'"), "a: precious") + immutable, configMap("x", "a: other") + immutable,
		},
	} {
		t.Run(part, func(t *testing.T) {
			s, name := newScene(t), nameIn(c.whole)
			s.apply(c.whole)
			version := s.field(name, ".metadata.resourceVersion")
			_, err := s.inSet("adder").try(c.partial)
			s.wantError(err, object.InvalidInput, "only adds", part)
			s.wantField(name, ".metadata.resourceVersion", version)
		})
	}
}

func TestAPartialBudgetKeepsItsSelectorWhenItIsReplaced(t *testing.T) {
	s := newScene(t)
	s.given("eks", manifest("PodDisruptionBudget/x", "spec: {minAvailable: 1, selector: {matchLabels: {app: dns}}}"))
	s.wantOutcomes(s.apply(manifest("PodDisruptionBudget/x", "spec: {maxUnavailable: 1}")), "replaced PodDisruptionBudget/x")
	s.wantField("PodDisruptionBudget/x", ".spec.selector.matchLabels.app}{.spec.minAvailable}{.spec.maxUnavailable", "dns1")
}

func TestARenamedSetCanMakeAnImmutableChange(t *testing.T) {
	s := newScene(t)
	s.apply(configMap("x", "k: old") + "\nimmutable: true")
	s.wantOutcomes(s.inSet("renamed").apply(configMap("x", "k: new")+"\nimmutable: true"), "recreated ConfigMap/x")
}

func TestASetThatOnlyAddedDoesNotTakeOverWhenTheDefiningOneLeaves(t *testing.T) {
	t.Parallel()
	for part, c := range map[string]struct {
		whole   string
		unnamed bool
	}{
		"data.user":                 {whole: manifest("Secret/db"+annotated("eksapply.io/prune: 'false'"), "stringData: {user: admin}")},
		"eksapply.io/prune":         {whole: manifest("Secret/db" + annotated("eksapply.io/prune: 'false'"))},
		"eksapply.io/generate-keys": {whole: manifest("Secret/db" + annotated("eksapply.io/generate-keys: password"))},
		"data.a":                    {whole: manifest("Secret/db", "stringData: {a: precious}"), unnamed: true},
	} {
		t.Run(part, func(t *testing.T) {
			s := newScene(t)
			adder := s.inSet("adder")
			if c.unnamed {
				s.set = ""
			}
			s.apply(c.whole)
			const content = ".metadata.uid}{.metadata.annotations}{.data"
			before := s.field("Secret/db", content)
			adder.apply(manifest("Secret/db, labels: {backup: daily}"))
			if !c.unnamed {
				s.must(s.delete(applier.DeleteOptions{}))
			}

			report := adder.apply(manifest("Secret/db, labels: {backup: weekly}"))
			s.wantText(strings.Join(report.Warnings, "\n"), part, "turn adopt on")
			s.wantOutcomes(s.must(adder.delete(applier.DeleteOptions{})), "kept Secret/db")
			if c.unnamed { // it is no set's, so the patch stays
				before += "weekly"
			}
			s.wantField("Secret/db", content+"}{.metadata.labels.backup", before)
		})
	}
}

func TestASuccessorDropsWhatItsPredecessorApplied(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first string
		adopt bool
	}{
		"what it named itself": {first: "a: b, old: x"},
		"the rest, with adopt": {first: "a: b", adopt: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			successor := s.inSet("successor")
			successor.adopt = c.adopt
			s.apply(configMap("x, labels: {old: x}", "a: b, old: x"))
			successor.apply(configMap("x", c.first))
			s.must(s.delete(applier.DeleteOptions{}))
			successor.apply(configMap("x", "a: b"))
			s.wantField("ConfigMap/x", ".metadata.labels}{.data", `{"a":"b"}`)

			s.proxy.Reset()
			successor.apply(configMap("x", "a: b"))
			if len(s.writes()) > 0 {
				t.Errorf("it did not settle: %v", s.writes())
			}
		})
	}
}

func TestAnotherSetsLeaveToPruneDataDoesNotCount(t *testing.T) {
	t.Parallel()
	plain, prunable := claim("data"), claim("data"+annotated("eksapply.io/prune: 'true'"))
	for name, c := range map[string]struct {
		old, renamed string
		rolledBack   bool
	}{
		"after a rename":     {prunable, plain, false},
		"after its rollback": {plain, prunable, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			leaver, survivor := s.inSet("old"), s.inSet("renamed")
			leaver.apply(c.old)
			survivor.apply(c.renamed)
			if c.rolledBack {
				leaver, survivor = survivor, leaver
			}
			s.must(leaver.delete(applier.DeleteOptions{}))
			s.wantOutcomes(s.must(survivor.delete(applier.DeleteOptions{})), "kept PersistentVolumeClaim/data")
		})
	}
}

func TestAnAnnotationByHandAllowsPruningData(t *testing.T) {
	s := newScene(t)
	s.apply(claim("data"))
	s.patch("kubectl-annotate", "PersistentVolumeClaim/data", `{"metadata": {"annotations": {"eksapply.io/prune": "true"}}}`)
	s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{})), "deleted PersistentVolumeClaim/data")
}

func TestAnObjectMovesBetweenTheTwoResourcesOfAStack(t *testing.T) {
	s := newScene(t)
	update := func(request string, bundle ...string) {
		s.inSet("base").request(request).apply(bundle...)
		s.inSet("post").request(request).postHelm().apply(bundle...)
	}
	update("1", configMap("x", "a: b, old: x"))
	unchanged := s.keepsUID("ConfigMap/x")
	update("2", file("post-helm-x.yaml", configMap("x", "a: b, old: x")))
	update("3", file("post-helm-x.yaml", configMap("x", "a: c")))
	unchanged()
	s.wantField("ConfigMap/x", ".data", `{"a":"c"}`)
	update("4", stays)
	s.wantGone("ConfigMap/x")
}

func TestARollbackDeletesNothingThatWasThereBefore(t *testing.T) {
	t.Parallel()
	old := configMap("old", "k: precious")
	pasts := map[string]func(scene){
		"made by an earlier tool": func(s scene) { s.given(python, old) },
		"made with no name":       func(s scene) { s.set = ""; s.apply(old) },
		"retained by another set": func(s scene) {
			earlier := s.inSet("earlier")
			earlier.apply(old)
			s.must(earlier.delete(applier.DeleteOptions{KeepObjects: true}))
		},
	}
	futures := map[string]struct {
		play func(scene) *object.Report
		want object.Outcome
	}{
		"a failed Update is undone": {want: object.Kept, play: func(s scene) *object.Report {
			s.apply(stays)
			_, err := s.failing().try(stays, old)
			s.wantError(err, object.NotReady)
			return s.apply(stays)
		}},
		"an Update is undone for another resource's failure": {want: object.Kept, play: func(s scene) *object.Report {
			s.request("1").apply(stays)
			s.request("2").apply(stays, old)
			return s.request("3").apply(stays)
		}},
		"it leaves after a later Update": {want: object.Deleted, play: func(s scene) *object.Report {
			s.request("1").apply(stays)
			s.request("2").apply(stays, old)
			s.request("3").withProperty("x").apply(stays, old)
			return s.request("4").apply(stays)
		}},
		"it leaves after the Create": {want: object.Deleted, play: func(s scene) *object.Report {
			s.request("1").apply(stays, old)
			return s.request("2").apply(stays)
		}},
		"a Create is undone": {want: object.Kept, play: func(s scene) *object.Report {
			s.apply(old)
			return s.must(s.delete(applier.DeleteOptions{KeepAdopted: true}))
		}},
		"it leaves after a clean run": {want: object.Deleted, play: func(s scene) *object.Report {
			_, err := s.failing().try(stays, old)
			s.wantError(err, object.NotReady)
			s.apply(stays, old)
			return s.apply(stays)
		}},
	}
	for past, prepare := range pasts {
		for future, c := range futures {
			t.Run(past+", and "+future, func(t *testing.T) {
				s := newScene(t).adopting()
				prepare(s)
				if removal := c.play(s).Removals[0]; removal.Name != "old" || removal.Outcome != c.want {
					t.Errorf("%s was %s: %s", removal.Ref, removal.Outcome, removal.Cause)
				}
				if exists := s.find("ConfigMap/old") != nil; exists != (c.want == object.Kept) {
					t.Errorf("it exists: %t", exists)
				}
			})
		}
	}
}
