package applier_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func selecting(app, annotations string) string {
	return strings.ReplaceAll(workload("Deployment/web"+annotated(annotations), "replicas: 0,", "", ""), "app: web", "app: "+app)
}

func TestTheRollbackOfARenameBringsTheOldObjectBack(t *testing.T) {
	t.Parallel()
	web := selecting("a", "")
	for name, c := range map[string]struct{ old, renamed string }{
		"an image":          {web, strings.Replace(web, "pause:1", "pause:2", 1)},
		"a selector":        {web, selecting("b", mayRecreate)},
		"an immutable key":  {configMap("c", "k: old") + "\nimmutable: true", configMap("c", "k: new") + "\nimmutable: true"},
		"a Service's ports": {manifest("Service/s", "spec: {ports: [{name: a, port: 80}]}"), manifest("Service/s", "spec: {ports: [{name: a, port: 81}]}")},
	} {
		for _, past := range []string{"the first rename", "a second rename"} {
			t.Run(name+" in "+past, func(t *testing.T) {
				s, name := newScene(t), nameIn(c.old)
				if past == "a second rename" {
					s.inSet("first").request("0").apply(c.old)
				}
				s.request("1").apply(c.old)
				s.must(s.inSet("first").delete(applier.DeleteOptions{KeepAdopted: true}))
				const state = ".spec}{.data"
				before, renamed := s.field(name, state), s.inSet("renamed")
				_, err := renamed.request("2").failing().try(c.renamed)
				s.wantError(err, object.NotReady)
				if s.field(name, state) == before {
					t.Fatal("the Create changed nothing")
				}
				s.must(renamed.delete(applier.DeleteOptions{KeepAdopted: true}))
				s.wantField(name, state, before)
				s.request("3").apply(c.old)
				s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{KeepAdopted: true})), "deleted "+name)
			})
		}
	}
}

func TestWhatTheLastRequestRecreatedIsRecreatedBack(t *testing.T) {
	t.Parallel()
	for name, update := range map[string]func(scene){
		"after it succeeded": func(s scene) { s.apply(selecting("b", mayRecreate)) },
		"after it failed":    func(s scene) { _, _ = s.failing().try(selecting("b", mayRecreate)) },
		"after it died": func(s scene) {
			defer s.dieAfter(func(r testbed.Request) bool {
				return strings.Contains(string(r.Body), `"resourceVersion":"1"`) && writesTo("deployments")(r)
			})()
			_, _ = s.try(selecting("b", mayRecreate))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.request("1").apply(selecting("a", ""))
			update(s.request("2"))
			s.wantField("Deployment/web", ".spec.selector.matchLabels.app", "b")
			s.wantOutcomes(s.request("3").apply(selecting("a", "")), "recreated Deployment/web")
			s.wantField("Deployment/web", ".spec.selector.matchLabels.app", "a")
		})
	}
}

func TestOnlyARollbackIsRecreatedUnasked(t *testing.T) {
	t.Parallel()
	for name, play := range map[string]func(scene) scene{
		"a task": func(s scene) scene { s.apply(selecting("a", "")); s.apply(selecting("b", mayRecreate)); return s },
		"two requests later": func(s scene) scene {
			s.request("1").apply(selecting("a", ""))
			s.request("2").apply(selecting("b", mayRecreate))
			s.request("3").apply(selecting("b", mayRecreate), stays)
			return s.request("4")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := play(newScene(t))
			_, err := s.try(selecting("a", ""))
			s.wantError(err, object.InvalidInput, "eksapply.io/recreate")
		})
	}
}

func TestARollbackDestroysNoData(t *testing.T) {
	s := newScene(t)
	s.request("1").apply(claim("data"))
	s.request("2").apply(strings.Replace(claim("data"+annotated(mayLoseData)), "NS", "other", 1))
	s.bind(dataClaim)
	defer s.keepsUID(dataClaim)()
	s.wantText(strings.Join(s.request("3").apply(claim("data")).Warnings, ""), "cannot go back")
}

func TestARollbackLeavesARunningJobToFinish(t *testing.T) {
	s := newScene(t).waiting(time.Minute)
	old := job("migrate", "", "one")
	s.request("1").apply(old)
	_, err := s.request("2").waiting(time.Second).try(job("migrate", "testbed/job: run", "two"))
	s.wantError(err, object.NotReady)
	defer s.keepsUID("Job/migrate")()
	s.wantText(strings.Join(s.request("3").apply(old).Warnings, ""), "Job NS/migrate", "still running")
}

func TestARollbackLeavesAClaimAsLargeAsItGrew(t *testing.T) {
	s := newScene(t)
	sized := func(size, labels string) string {
		return strings.Replace(claim("data, labels: {"+labels+"}"), "1Gi", size, 1)
	}
	s.given("eks", manifest("StorageClass/NS", "provisioner: p", "allowVolumeExpansion: true"), volume("h", "Retain", ""))
	s.request("1").apply(sized("1Gi", "v: old"))
	s.awaitField("PersistentVolumeClaim/data", ".status.phase", "Bound")
	s.request("2").apply(sized("2Gi", "v: new"))
	s.patch("resizer", "PersistentVolumeClaim/data", `{"status": {"capacity": {"storage": "2Gi"}}}`, "status")

	for _, request := range []string{"3", "4"} { // the stack goes on with its old template
		s.wantText(strings.Join(s.request(request).apply(sized("1Gi", "v: old")).Warnings, ""), "keeps its size of 2Gi")
		s.wantField("PersistentVolumeClaim/data", ".spec.resources.requests.storage}{.metadata.labels.v", "2Giold")
	}
	_, err := s.request("5").try(sized("1500Mi", "v: old"))
	s.wantError(err, object.InvalidInput, "cannot shrink")
	s.request("6").apply(sized("1Gi", "v: old"))
}

func TestALateRequestIsNotApplied(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(scene) scene{
		"after its writes": scene.failing,
		"at its first write": func(s scene) scene {
			s.spoil(always, testbed.Fail(http.StatusForbidden), writesTo("configmaps"))
			return s
		},
	} {
		t.Run("an Update that failed "+name, func(t *testing.T) {
			s := newScene(t)
			s.request("1").apply(configMap("a", "k: old"), configMap("b", "k: old"))
			update := []string{configMap("a", "k: new"), configMap("b", "k: new")}
			if _, err := fail(s.request("2")).try(update...); err == nil {
				t.Fatal("it did not fail")
			}
			s.proxy.Intercept(nil)
			s.request("3").apply(configMap("a", "k: old"), configMap("b", "k: old"))
			_, err := s.request("2").try(update...)
			s.wantError(err, object.InvalidInput, "nothing was applied")
			s.wantField("ConfigMap/a", ".data.k", "old")
		})
	}
	for name, create := range map[string]func(scene) scene{"succeeded": func(s scene) scene { return s }, "failed": scene.failing} {
		t.Run("a Create that "+name, func(t *testing.T) {
			s := newScene(t)
			_, first := create(s.request("1")).try(stays)
			s.must(s.delete(applier.DeleteOptions{}))
			if _, again := s.request("1").try(stays); (again == nil) != (first == nil) {
				t.Errorf("it ended with %v, and now with %v", first, again)
			}
			s.wantGone("ConfigMap/stays", s.record())
			s.wantOutcomes(s.request("2").apply(stays), "created ConfigMap/stays")
		})
	}
}

func TestASecondRenameKeepsWhatTheFirstRecreated(t *testing.T) {
	s := newScene(t)
	binding := func(role string) string {
		return manifest("RoleBinding/b", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}")
	}
	first, second, third := s.inSet("first"), s.inSet("second"), s.inSet("third")
	first.request("1").apply(binding("view"))
	second.request("2").apply(binding("edit"))
	s.must(first.delete(applier.DeleteOptions{}))
	third.request("3").apply(binding("edit"))
	s.must(second.delete(applier.DeleteOptions{}))
	s.wantField("RoleBinding/b", ".roleRef.name", "edit")
}

func TestARollbackToAPatchKeepsWhatAnEarlierOwnerLeft(t *testing.T) {
	s := newScene(t)
	owner := s.inSet("owner")
	owner.apply(configMap("shared", "whole: theirs"))
	s.request("1").apply(configMap("shared", "added: v"))
	s.must(owner.delete(applier.DeleteOptions{}))
	s.request("2").apply(configMap("shared", "added: v, whole: ours"))
	for _, id := range []string{"3", "4"} {
		s.request(id).apply(configMap("shared", "added: v"))
		s.wantField("ConfigMap/shared", ".data", `{"added":"v","whole":"theirs"}`)
	}
}
