package applier_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// wantCopy checks that a release's last revision is deployed, and has the manifest of an earlier one.
func (s scene) wantCopy(name string, last, of int) {
	s.Helper()
	s.wantField(revision(name, last), ".metadata.labels.status", "deployed")
	s.wantGone(revision(name, last+1))
	if got, want := s.stored(name, last)["manifest"], s.stored(name, of)["manifest"]; got != want {
		s.Errorf("revision %d has the manifest:\n%s\nwant that of %d:\n%s", last, got, of, want)
	}
}

func TestGoingBackOverARenamedReleaseKeepsItsObjects(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		named := func(name string, more ...string) []string {
			return append(chart("web", append(more, server, generated("login", ""))...), helmRelease(name, w.spec+" chart: ./web"))
		}
		w.deploy(s, named("old", version(1)))
		defer s.keepsUID("Deployment/server", "Secret/login")()
		password := s.field("Secret/login", ".data.password")
		w.update(s, named("new", version(2), w.faultyHook()), nil)
		w.goBack(s, named("old", version(1)))

		s.wantField("Secret/login", ".data.password", password)
		s.wantField("ConfigMap/a", ".data.k", "v1")
		s.wantField("Deployment/server", `.metadata.annotations.meta\.helm\.sh/release-name`, "old")
	})
}

func TestAnUpgradeThatNeverBecomesReadyHasPrunedNothing(t *testing.T) {
	eachWayBackThat(t, wayBack.followsFault, func(s scene, w wayBack) {
		good := released("web", w.spec, version(1), generated("login", ""))
		w.deploy(s, good)
		defer s.keepsUID("Secret/login")()
		password := s.field("Secret/login", ".data.password")
		w.fail(s.waiting(3*time.Second), released("web", w.spec+" timeout: 3s,", version(2), generated("renamed", ""), stuckWorkload("server")))
		s.get("Secret/login")
		w.goBack(s, good)

		s.wantField("Secret/login", ".data.password", password)
		s.wantField("ConfigMap/a", ".data.k", "v1")
		s.wantGone("Deployment/server")
	})
}

func published(version string, templates ...string) testbed.Chart {
	templates = append(templates, configMap("version", "is: '{{ .Chart.Version }}'"), greeting, dice)
	return testbed.NewChart("web", version, map[string]string{"templates/all.yaml": strings.Join(templates, "\n---\n")})
}

func fromRepository(repository *testbed.ChartRepository, spec string) []string {
	return []string{helmRelease("web", spec+" chart: web, repository: '"+repository.URL+"'")}
}

func TestGoingBackWithinAVersionRangeReturnsToTheStoredVersion(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		repository := testbed.StartChartRepository(s, testbed.ChartServerOptions{})
		repository.Add(published("1.0.0"))
		good := fromRepository(repository, w.spec+" version: 1.x,")
		w.deploy(s, good)
		repository.Add(published("1.1.0", w.faultyHook()))
		w.update(s, fromRepository(repository, w.spec+" version: 1.x, values: {text: new},"), func() { s.wantField("ConfigMap/version", ".data.is", "1.1.0") })
		w.goBack(s.within(30*time.Second), good)

		s.wantField("ConfigMap/version", ".data.is", "1.0.0")
		s.wantCopy("web", 3, 1)
	})
}

func TestGoingBackNeedsNoRepository(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		repository := testbed.StartChartRepository(s, testbed.ChartServerOptions{})
		repository.Add(published("1.0.0"))
		good := fromRepository(repository, w.spec+" version: 1.0.0,")
		w.deploy(s, good)
		roll := s.field("ConfigMap/dice", ".data.roll")
		repository.Remove(published("1.0.0"))
		repository.Add(published("2.0.0", w.faultyHook()))
		var asked int
		w.update(s, fromRepository(repository, w.spec+" version: 2.0.0,"), func() { asked = len(repository.Requests()) })
		w.goBack(s, good)

		s.wantField("ConfigMap/version", ".data.is", "1.0.0")
		s.wantField("ConfigMap/dice", ".data.roll", roll)
		if requests := repository.Requests()[asked:]; len(requests) > 0 {
			s.Errorf("the repository got %v", requests)
		}
	})
}

func TestOnlyRollbackHooksRunOnAWayBack(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		good := released("web", w.spec, version(1), job("seed", "", "x"),
			job("migrate-old"+hookAnnotation("pre-install,pre-upgrade"), "", "x"), job("announce"+hookAnnotation("post-install,post-upgrade"), "", "x"),
			job("undo"+hookAnnotation("pre-rollback"), "", "x"), job("undone"+hookAnnotation("post-rollback"), "", "x"))
		migrating := func(labels string) []string {
			return released("web", w.spec, version(2), job("migrate-new"+hookAnnotation("pre-upgrade"), labels, "x"))
		}
		w.deploy(s, good)
		s.deleteAndAwait("Job/seed")
		s.proxy.Reset()
		if w.fails {
			w.fail(s, migrating("testbed/job: fail"))
		} else {
			w.update(s, migrating(""), nil)
		}
		w.goBack(s, good)

		s.wantStartedOnce("migrate-new", "undo", "undone")
		s.wantField("ConfigMap/a", ".data.k", "v1")
		s.wantCopy("web", 3, 1)
	})
}

func TestARemovalIsRolledBackFromItsStoredRevision(t *testing.T) {
	eachWayBackThat(t, func(w wayBack) bool { return !w.fails }, func(s scene, w wayBack) {
		repository := testbed.StartChartRepository(s, testbed.ChartServerOptions{})
		web := published("1.0.0", generated("login", ""), job("seed"+hookWithPolicy("post-install", "hook-succeeded"), "", "x"))
		repository.Add(web)
		good := with(fromRepository(repository, "version: 1.0.0,"), stays)
		w.deploy(s, good)
		password := s.field("Secret/login", ".data.password")
		w.update(s, []string{stays}, nil)
		s.wantGone("ConfigMap/greeting")
		s.wantHistory("web", "uninstalled")
		s.proxy.Reset()
		asked := len(repository.Requests())
		w.goBack(s, good)

		s.wantStartedOnce()
		s.wantField("Secret/login", ".data.password", password)
		if requests := repository.Requests()[asked:]; len(requests) > 0 {
			s.Errorf("the repository got %v", requests)
		}
		s.wantCopy("web", 2, 1)
	})
}

func TestAPrunedReleasesHistoryGoesWithTheLastRevisionThatNeedsIt(t *testing.T) {
	t.Parallel()
	keepingTwo := file("applier.yaml", "history: 2")
	for name, outlive := range map[string]func(scene){
		"a later revision": func(s scene) { s.apply(keepingTwo, version(3)) },
		"a deletion":       func(s scene) { s.must(s.delete(applier.DeleteOptions{})) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(with(released("web", "", greeting), keepingTwo, version(1))...)
			s.apply(keepingTwo, version(2))
			s.wantHistory("web", "uninstalled")
			outlive(s)
			s.wantHistory("web")
		})
	}
}

func TestAReleaseThatNeverBecameReadyGoesWhateverItsDeleteHookDoes(t *testing.T) {
	eachWayBackThat(t, wayBack.followsFault, func(s scene, w wayBack) {
		// One way is enough to sit out the time that such a hook gets.
		fate := map[bool]string{true: "testbed/stuck: image-pull", false: "testbed/job: fail"}[w.ofStack]
		s = s.within(90 * time.Second)
		w.deploy(s, []string{stays})
		w.fail(s.waiting(3*time.Second), with(released("web", w.spec+" timeout: 3s,", greeting, stuckWorkload("server"), job("drain"+hookAnnotation("pre-delete"), fate, "x")), stays))
		w.goBack(s, []string{stays})
		s.wantGone("Deployment/server", "ConfigMap/greeting")
	})
}

func TestGoingBackLeavesAChangedJobBesideAPreHook(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		prepare := configMap("prepare"+hookAnnotation("pre-install,pre-upgrade,pre-rollback"), "")
		good := released("web", w.spec, prepare, version(1), job("migrate", "", "one"))
		w.deploy(s, good)
		s.deleteAndAwait("Job/migrate")
		var untouched func()
		w.update(s, released("web", w.spec, prepare, version(2), job("migrate", "", "two"), w.faultyHook()), func() { untouched = s.keepsUID("Job/migrate") })
		w.goBack(s, good)

		untouched()
		s.wantField("ConfigMap/a", ".data.k", "v1")
		s.wantCopy("web", 3, 1)
	})
}

func TestAFixAfterAFailedUpgradeIsNoRollback(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		// A release that waits leaves its Helm revision failed.
		waiting := func(objects ...string) []string {
			files := bundle(objects...)
			files[len(files)-1] = strings.Replace(files[len(files)-1], "chart: ./web", "wait: true, timeout: 3s, chart: ./web", 1)
			return files
		}
		s.request("1").apply(bundle(selecting("a", ""))...)
		_, err := s.request("2").waiting(3 * time.Second).try(waiting(stuckWorkload("bad"), withImage(selecting("a", ""), "pause:bad"))...)
		s.wantError(err, object.NotReady)

		_, err = s.request("3").try(bundle(withImage(selecting("b", ""), "pause:fixed"))...)
		s.wantError(err, object.InvalidInput, "spec.selector")
		s.request("4").apply(bundle(withImage(selecting("b", mayRecreate), "pause:fixed"))...)
		s.wantField("Deployment/web", ".spec.selector.matchLabels.app} {"+imageField, "b pause:fixed")
	})
}

func TestAStacksRollbackOfAManifestKeepsWhatTheDataDependsOn(t *testing.T) {
	t.Parallel()
	for name, a := range advances {
		for past, update := range map[string]func(scene) scene{"succeeded": func(s scene) scene { return s }, "failed": scene.failing} {
			t.Run(name+" of an Update that "+past, func(t *testing.T) {
				s := newScene(t)
				s.request("1").apply(a.old(s))
				if a.between != nil {
					a.between(s)
				}
				_, _ = update(s).request("2").try(a.new(s))
				s.wantField(a.name, ".metadata.labels.v", "new")
				if a.use != nil {
					a.use(s)
				}
				report := s.request("3").apply(a.old(s))
				s.wantText(strings.Join(report.Warnings, "\n"), "it keeps")
				a.check(s)
				s.wantField(a.name, ".metadata.labels.v", "old")
			})
		}
	}
}

func TestAnUpdateThatAlsoChangesAnotherPropertyIsNoRollback(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		s.request("1").apply(bundle(labelledVolume("Delete", "old"))...)
		s.request("2").apply(bundle(labelledVolume("Retain", "new"))...)
		s.withProperty("x").request("3").apply(bundle(labelledVolume("Delete", "old"))...)
		s.wantField("PersistentVolume/NS", ".spec.persistentVolumeReclaimPolicy", "Delete")
	})
}

func TestGoingBackToFewerReplicasDeletesNoClaim(t *testing.T) {
	t.Parallel()
	database := func(replicas string) string {
		return workload("StatefulSet/db"+annotated("eksapply.io/wait: 'false'"), "replicas: "+replicas+", podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},"+
			" volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],", "", "")
	}
	claims := []string{"PersistentVolumeClaim/d-db-0", "PersistentVolumeClaim/d-db-1", "PersistentVolumeClaim/d-db-2"}
	play := func(s scene, w wayBack, good, bad []string) {
		w.deploy(s, good)
		w.update(s, bad, func() { s.awaitField("StatefulSet/db", ".status.replicas", "3") })
		w.goBack(s, good)
		s.wantField("ConfigMap/a", ".data.k", "v1")
		// The controller gives a claim to its pod before it deletes that, so the claim's fate is settled by then.
		s.awaitField("StatefulSet/db", ".status.observedGeneration} {.status.replicas", s.field("StatefulSet/db", ".metadata.generation} {.spec.replicas"))
		for _, name := range claims {
			s.wantField(name, ".metadata.deletionTimestamp}{.metadata.ownerReferences", "")
		}
	}
	t.Run("a chart", func(t *testing.T) {
		eachWayBack(t, func(s scene, w wayBack) {
			play(s, w, released("web", w.spec, version(1), database("1")), released("web", w.spec, version(2), database("3"), w.faultyHook()))
		})
	})
	t.Run("manifests", func(t *testing.T) {
		eachWayBackThat(t, func(w wayBack) bool { return !w.isAtomic() }, func(s scene, w wayBack) {
			play(s, w, []string{version(1), database("1")}, []string{version(2), database("3"), w.faultyJob("")})
		})
	})
}

const rotated = "cm90YXRlZA=="

func (s scene) rotatePassword() {
	s.patch("rotator", "Secret/login", `{"data": {"password": "`+rotated+`"}}`)
}

func TestARotatedPasswordOutlivesAWayBack(t *testing.T) {
	t.Parallel()
	for when, isEarly := range map[string]bool{"rotated before the update": true, "rotated after it": false} {
		t.Run(when, func(t *testing.T) {
			eachWayBack(t, func(s scene, w wayBack) {
				good := released("web", w.spec, generated("login", "user: b2xk,"))
				w.deploy(s, good)
				meanwhile := s.rotatePassword
				if isEarly {
					s.rotatePassword()
					meanwhile = nil
				}
				w.update(s, released("web", w.spec, generated("login", "user: bmV3,"), w.faultyHook()), meanwhile)
				w.goBack(s, good)
				s.wantField("Secret/login", ".data.user} {.data.password", "b2xk "+rotated)
			})
		})
	}
}

func TestARotatedPasswordOutlivesAnUnchangedApply(t *testing.T) {
	s, bundle := newHelmScene(t), released("web", "", generated("login", ""))
	s.apply(bundle...)
	s.rotatePassword()
	s.wantOutcomes(s.apply(bundle...), "unchanged HelmRelease/web")
	s.wantField("Secret/login", ".data.password", rotated)
}

func TestGoingBackLeavesCRDsAsTheyAre(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		good := released("web", w.spec, version(1), file("crds/widgets.yaml", s.widgetsWith("old", "")))
		w.deploy(s, good)
		w.update(s, released("web", w.spec, version(2), file("crds/widgets.yaml", s.widgetsWith("new", "")), w.faultyHook()), nil)
		w.goBack(s, good)
		s.wantField("ConfigMap/a", ".data.k", "v1")
		s.wantField(widgetsCRD, ".metadata.labels.v", "new")
	})
}

func TestMaxPruneHoldsForAnUpdateThatOnlyResemblesAnOldOne(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		objects := func(value, more int) []string {
			return limitedTo(2, bundle(append(configMaps(more), version(value))...)...)
		}
		for i, update := range [][]string{objects(1, 0), objects(1, 8), objects(2, 8), objects(3, 8)} {
			s.request(fmt.Sprint(i)).apply(update...)
		}
		for _, value := range []int{3, 1} {
			_, err := s.request(fmt.Sprint("shrink to ", value)).try(objects(value, 0)...)
			s.wantError(err, object.InvalidInput, "MaxPrune is 2")
			s.get("ConfigMap/c7")
		}
	})
}

func (s scene) goodRevisions() (numbers []int) {
	s.Helper()
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		revisions, err := c.History(ctx, s.ownSet())
		for _, r := range revisions {
			if fmt.Sprint(r.Outcome) == "succeeded" {
				numbers = append(numbers, r.Number)
			}
		}
		return nil, err
	}))
	return numbers
}

func TestARevisionThatFailedItsWaitStaysFailedUntilARunSeesItReady(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(s scene, bundle func(...string) []string, unready []string){
		"a rollback passes it over": func(s scene, bundle func(...string) []string, _ []string) {
			_, err := s.rollingBackOnFailure().waiting(time.Minute).try(with(bundle(version(3)), job("check", "testbed/job: fail", "x"))...)
			s.wantError(err, object.NotReady)
			s.wantField("ConfigMap/a", ".data.k", "v1")
		},
		"it becomes ready": func(s scene, _ func(...string) []string, unready []string) {
			s.given("eks", volume("h", "Retain", reserved))
			s.waiting(time.Minute).apply(unready...)
			if good := s.goodRevisions(); len(good) != 2 {
				s.Errorf("the good revisions are %v", good)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachBundling(t, func(s scene, bundle func(...string) []string) {
				s.apply(bundle(version(1))...)
				unready := bundle(version(2), claim("data"))
				_, err := s.waiting(time.Second).try(unready...)
				s.wantError(err, object.NotReady)
				s.apply(unready...)
				if good := s.goodRevisions(); !slices.Equal(good, []int{1}) {
					s.Errorf("the good revisions are %v", good)
				}
				next(s, bundle, unready)
			})
		})
	}
}
