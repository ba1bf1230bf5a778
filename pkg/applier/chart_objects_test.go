package applier_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func withImage(manifest, image string) string { return strings.Replace(manifest, "pause:1", image, 1) }

const imageField = ".spec.template.spec.containers[0].image"

func TestAnAutoscalersCountOutlivesAnUpgradeAndARollback(t *testing.T) {
	t.Parallel()
	autoscaler := manifest("HorizontalPodAutoscaler/web", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9}")
	for name, c := range map[string]struct {
		bundle func(web string) []string
		given  []string
	}{
		"a chart's own":                 {bundle: func(web string) []string { return released("web", "", web, autoscaler) }},
		"the bundle's, for a chart":     {bundle: func(web string) []string { return with(released("web", "", web), autoscaler) }},
		"the cluster's, for a chart":    {func(web string) []string { return released("web", "", web) }, []string{autoscaler}},
		"a chart's, for a manifest":     {bundle: func(web string) []string { return with(released("web", "", autoscaler), web) }},
		"the cluster's, for a manifest": {func(web string) []string { return []string{web} }, []string{autoscaler}},
	} {
		t.Run(name, func(t *testing.T) {
			s, web := newHelmScene(t), workload("Deployment/web", "replicas: 2,", "", "")
			s.apply(c.bundle(web)...)
			s.given("kubectl-create", c.given...)
			s.wantField("Deployment/web", ".spec.replicas", "2")
			s.patch("kube-controller-manager", "Deployment/web", `{"spec": {"replicas": 7}}`, "scale")
			s.wantDrift()

			s.apply(c.bundle(withImage(web, "pause:2"))...)
			s.wantField("Deployment/web", ".spec.replicas} {"+imageField, "7 pause:2")
			s.must(s.rollBack(1))
			s.wantField("Deployment/web", ".spec.replicas} {"+imageField, "7 pause:1")
		})
	}
}

func TestAnInjectedCAOutlivesAnUpgradeAndARollback(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		names := []string{"ValidatingWebhookConfiguration/NS", "MutatingWebhookConfiguration/NS"}
		timingOut := func(seconds string) []string {
			webhooks := "webhooks: [{name: a.example.com, timeoutSeconds: " + seconds +
				", sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: '', service: {namespace: NS, name: hook}}}]"
			return bundle(manifest(names[0], webhooks), manifest(names[1], webhooks))
		}
		ca := base64.StdEncoding.EncodeToString(cluster.Config().CAData)
		wantInjected := func(seconds string) {
			s.Helper()
			for _, name := range names {
				s.wantField(name, ".webhooks[0].timeoutSeconds", seconds)
				if s.field(name, ".webhooks[0].clientConfig.caBundle") != ca {
					s.Errorf("%s has lost its CA", name)
				}
			}
		}
		s.apply(timingOut("1")...)
		for _, name := range names {
			s.edit("cainjector", name, `{"webhooks": [{"name": "a.example.com", "clientConfig": {"caBundle": "`+ca+`"}}]}`)
		}
		s.wantDrift()
		s.apply(timingOut("2")...)
		wantInjected("2")
		s.must(s.rollBack(1))
		wantInjected("1")
	})
}

func TestAKeyThatLeavesStringDataGoes(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		s.apply(bundle(manifest("Secret/s", "stringData: {a: '1', b: '2'}"))...)
		s.apply(bundle(manifest("Secret/s", "stringData: {b: '2', c: '3'}"))...)
		s.wantField("Secret/s", ".data", `{"b":"Mg==","c":"Mw=="}`)
		s.must(s.rollBack(1))
		s.wantField("Secret/s", ".data", `{"a":"MQ==","b":"Mg=="}`)
	})
}

func TestTwoVariablesOfOneNameAreMergedAndNoDrift(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		twice := bundle(workload("Deployment/web", "replicas: 0,", "", "env: [{name: A, value: first}, {name: A, value: last}],"))
		s.apply(twice...)
		s.wantField("Deployment/web", "..env", `[{"name":"A","value":"last"}]`)
		s.wantDrift()
		s.proxy.Reset()
		s.apply(twice...)
		s.wantNothingWritten()
	})
}

func TestWhatCannotBeUpdatedIsReplacedOrRecreatedAndBack(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		objects := func(strategy, role string) []string {
			return bundle(workload("Deployment/web", "replicas: 0,"+strategy, "", ""),
				manifest("RoleBinding/b", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}"))
		}
		s.apply(objects("", "view")...)
		defer s.keepsUID("Deployment/web")()
		s.apply(objects("strategy: {type: Recreate},", "edit")...)
		s.wantField("Deployment/web", ".spec.strategy", `{"type":"Recreate"}`)
		s.wantField("RoleBinding/b", ".roleRef.name", "edit")
		s.wantDrift()

		s.must(s.rollBack(1))
		s.wantField("Deployment/web", ".spec.strategy.type", "RollingUpdate")
		s.wantField("RoleBinding/b", ".roleRef.name", "view")
	})
}

func TestAChartsFieldThatTheKindLacksIsLeftOutWithAWarning(t *testing.T) {
	t.Parallel()
	const stray = "securityContext: {fsGroup: 1, runAsUser: 2},"
	for name, template := range map[string]string{
		"Deployment/web": workload("Deployment/web", "replicas: 0,", "", stray),
		"Job/hook":       strings.Replace(job("hook"+hookAnnotation("post-install"), "", "x"), "name: app,", "name: app, "+stray, 1),
	} {
		t.Run(name, func(t *testing.T) {
			s, bundle := newHelmScene(t), released("web", "", greeting, template)
			s.wantText(strings.Join(s.apply(bundle...).Warnings, "\n"), "fsGroup")
			s.wantField(name, ".spec.template.spec.containers[0].securityContext", `{"runAsUser":2}`)
			s.wantHistory("web", "deployed")
			s.wantDrift()
			s.wantOutcomes(s.apply(bundle...), "unchanged HelmRelease/web")
		})
	}
}

func TestAnUnchangedReleasePutsBackWhatSomeoneChanged(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(scene){
		"an image set by hand": func(s scene) { s.edit("kubectl-set", "Deployment/server", inApp(`"image": "pause:hotfix"`)) },
		"a deleted Deployment": func(s scene) { s.deleteAndAwait("Deployment/server") },
		"a deleted CRD":        func(s scene) { s.deleteAndAwait(widgetsCRD) },
	} {
		for caller, as := range map[string]func(scene, string) scene{"a task": func(s scene, _ string) scene { return s }, "a stack": scene.request} {
			t.Run(name+" by "+caller, func(t *testing.T) {
				s := newHelmScene(t)
				bundle := released("web", "", server, dice, file("crds/widgets.yaml", s.widgetCRD()), job("migrate"+hookAnnotation("pre-upgrade"), "", "x"))
				as(s, "1").apply(bundle...)
				roll := s.field("ConfigMap/dice", ".data.roll")
				harm(s)
				s.wantOutcomes(as(s.withProperty("x"), "2").waiting(30*time.Second).apply(bundle...), "updated HelmRelease/web")
				s.wantField("Deployment/server", imageField, "pause:1")
				s.get(widgetsCRD)
				s.wantField("ConfigMap/dice", ".data.roll", roll)
				s.wantGone("Job/migrate")
				s.wantHistory("web", "deployed")
			})
		}
	}
}

func TestTheBundlesPatchOfItsChartsObjectHolds(t *testing.T) {
	eachWayBack(t, func(s scene, w wayBack) {
		bundle := func(version, fault string) []string {
			return with(released("web", w.spec, configMap("shared", "patched: chart, own: "+version), fault), configMap("shared", "patched: bundle, added: bundle"))
		}
		wantPatched := func(version string) {
			s.Helper()
			s.wantField("ConfigMap/shared", ".data", `{"added":"bundle","own":"`+version+`","patched":"bundle"}`)
		}
		s.apply(bundle("v0", "")...)
		w.deploy(s, bundle("v1", ""))
		wantPatched("v1")
		s.wantDrift()
		s.wantOutcomes(s.apply(bundle("v1", "")...), "unchanged HelmRelease/web", "unchanged ConfigMap/shared")

		w.update(s, bundle("v2", w.faultyHook()), nil)
		w.goBack(s, bundle("v1", ""))
		wantPatched("v1")
	})
}

func TestAPatchThatMustFindItsChartsObjectDoesSoOnTheFirstInstall(t *testing.T) {
	s := newHelmScene(t)
	bundle := with([]string{configMap("greeting"+annotated("eksapply.io/must-exist: 'true'"), "added: v")}, released("web", "", greeting)...)
	s.dry().apply(bundle...)
	s.apply(bundle...)
	s.wantField("ConfigMap/greeting", ".data", `{"added":"v","text":"hello"}`)
}

func TestMaxPruneCountsTheObjectsOfAReleaseThatLeaves(t *testing.T) {
	s := newHelmScene(t)
	s.apply(with(released("web", "", configMaps(5)...), stays)...)
	s.proxy.Reset()
	_, err := s.try(limitedTo(2, stays)...)
	s.wantError(err, object.InvalidInput, "MaxPrune is 2")
	s.wantNothingWritten()

	s.apply(limitedTo(6, stays)...)
	s.wantGone("ConfigMap/c0", "ConfigMap/c4")
}

func TestACRDMovesBetweenCRDsAndTemplates(t *testing.T) {
	t.Parallel()
	for from, to := range map[string]string{"crds": "templates", "templates": "crds"} {
		t.Run("from "+from, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(released("web", "", greeting, file(from+"/widgets.yaml", s.widgetsWith("old", "")))...)
			s.given("someone", manifest("Widget/theirs"))
			defer s.keepsUID(widgetsCRD, "Widget/theirs")()
			s.apply(released("web", "", greeting, file(to+"/widgets.yaml", s.widgetsWith("new", "")))...)
			s.wantField(widgetsCRD, ".metadata.labels.v", "new")
			s.wantDrift()
		})
	}
}

func TestAChartTemplatesTheNamespaceThatIsCreatedForIt(t *testing.T) {
	t.Parallel()
	for name, isInstalled := range map[string]bool{"from the start": false, "in an upgrade": true} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			const release, spec = "web, namespace: NS-new", "createNamespace: true,"
			if isInstalled {
				s.apply(released(release, spec, greeting)...)
			}
			bundle := released(release, spec, greeting, manifest("Namespace/NS-new, labels: {from: chart}"))
			s.apply(bundle...)
			s.wantField("Namespace/NS-new", ".metadata.labels.from", "chart")
			s.wantOutcomes(s.apply(bundle...), "unchanged HelmRelease/web")
		})
	}
}

func TestAChartInstallsATemplatedCRDAndAnObjectOfItsKind(t *testing.T) {
	s := newHelmScene(t)
	bundle := released("web", "", manifest("Widget/w"), manifest("Widget/hooked"+hookAnnotation("post-install")), s.widgetCRD())
	s.wantOutcomes(s.dry().apply(bundle...), "created HelmRelease/web")
	s.apply(bundle...)
	s.get("Widget/w")
	s.get("Widget/hooked")
	s.wantHistory("web", "deployed")
}

func TestCapabilitiesHaveTheCRDsThatTheBundleBrings(t *testing.T) {
	t.Parallel()
	ifServed := func(name, api string) string {
		return `{{ if .Capabilities.APIVersions.Has "` + api + `" }}` + "\n" + manifest("Widget/"+name) + "\n{{ end }}"
	}
	user := released("user", "", greeting, ifServed("by-kind", "NS.example.com/v1/Widget"), ifServed("by-group", "NS.example.com/v1"))
	for name, bring := range map[string]func(crd string) []string{
		"in a later release's crds":      func(crd string) []string { return released("operator", "", file("crds/widgets.yaml", crd)) },
		"in a later release's templates": func(crd string) []string { return released("operator", "", crd) },
		"as a manifest":                  func(crd string) []string { return []string{crd} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(slices.Concat(user, bring(s.widgetCRD()))...)
			s.get("Widget/by-kind")
			s.get("Widget/by-group")
		})
	}
}

func hookWithPolicy(events, policy string) string {
	return annotated("helm.sh/hook: '" + events + "', helm.sh/hook-delete-policy: '" + policy + "'")
}

func TestAFailedHookThatItsPolicyLeftRunsAgain(t *testing.T) {
	t.Parallel()
	migrating := func(fate string) []string {
		return released("web", "", greeting, job("migrate"+hookWithPolicy("pre-install,pre-upgrade", "hook-succeeded"), "testbed/job: "+fate, "x"))
	}
	for name, fate := range map[string]string{"unchanged": "fail", "corrected": "pass"} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			_, err := s.try(migrating("fail")...)
			s.wantError(err, object.NotReady, "Job NS/migrate")
			s.get("Job/migrate")
			s.proxy.Reset()
			if _, err := s.try(migrating(fate)...); (err != nil) != (fate == "fail") {
				t.Errorf("the retry ended with %v", err)
			}
			s.wantStartedOnce("migrate")
		})
	}
}

func TestACompletedHookThatItsPolicyLeftRunsAgain(t *testing.T) {
	s := newHelmScene(t)
	migrate := job("migrate"+hookWithPolicy("pre-install,pre-upgrade", "hook-failed"), "", "x")
	s.apply(released("web", "", version(1), migrate)...)
	s.proxy.Reset()
	s.apply(released("web", "", version(2), migrate)...)
	s.wantStartedOnce("migrate")
	s.wantField("Job/migrate", ".status.succeeded", "1")
}

func TestAHookWithAGeneratedNameRuns(t *testing.T) {
	t.Parallel()
	for policy, left := range map[string]int{"before-hook-creation": 1, "hook-succeeded": 0, "before-hook-creation,hook-succeeded": 0} {
		t.Run(policy, func(t *testing.T) {
			s := newHelmScene(t)
			migrate := strings.Replace(job("migrate-"+hookWithPolicy("pre-install", policy), "", "x"), "{name: migrate-", "{generateName: migrate-", 1)
			s.apply(released("web", "", greeting, migrate)...)
			if started := s.startedJobs(); len(started) != 1 {
				t.Errorf("started %q", started)
			}
			testbed.Eventually(s, fmt.Sprint(left, " Jobs to be left"), func() bool { return len(cluster.List(s, "batch/v1", "Job", s.ns)) == left })
		})
	}
}

func TestAnotherStacksChartDoesNotTakeAReleasesNameUnasked(t *testing.T) {
	s := newHelmScene(t)
	s.request("1").apply(released("web", "", server)...)
	untouched := s.keepsUID("Deployment/server")
	other, bundle := s.inSet("other"), append(chart("shop", greeting), helmRelease("web", "chart: ./shop"))
	_, err := other.request("2").try(bundle...)
	s.wantError(err, object.InvalidInput, "HelmRelease NS/web")
	s.wantGone("ConfigMap/greeting")
	s.wantHistory("web", "deployed")
	untouched()

	other.adopting().request("3").apply(bundle...)
	s.get("ConfigMap/greeting")
}

func TestReplicasCountAgainOnceTheirAutoscalerGoes(t *testing.T) {
	t.Parallel()
	autoscaler := manifest("HorizontalPodAutoscaler/web", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9}")
	web := workload("Deployment/web", "replicas: 3,", "", "")
	for name, bundle := range map[string]func(autoscalers ...string) []string{
		"a manifest's":              func(autoscalers ...string) []string { return append(autoscalers, web) },
		"a chart's own":             func(autoscalers ...string) []string { return released("web", "", append(autoscalers, web)...) },
		"the bundle's, for a chart": func(autoscalers ...string) []string { return with(released("web", "", web), autoscalers...) },
		"a chart's, for a manifest": func(autoscalers ...string) []string {
			return with(released("web", "", append(autoscalers, greeting)...), web)
		},
	} {
		for way, end := range map[string]func(scene){
			"by an apply": func(s scene) { s.apply(bundle()...) }, "by a rollback": func(s scene) { s.must(s.rollBack(1)) },
		} {
			t.Run(name+" "+way, func(t *testing.T) {
				s := newHelmScene(t)
				s.apply(bundle()...)
				s.apply(bundle(autoscaler)...)
				s.patch("kube-controller-manager", "Deployment/web", `{"spec": {"replicas": 1}}`, "scale")
				end(s)
				s.wantGone("HorizontalPodAutoscaler/web")
				s.wantField("Deployment/web", ".spec.replicas", "3")
			})
		}
	}
	for name, bundle := range bundlings {
		t.Run("the cluster's, for "+name, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(bundle(web)...)
			s.given("kubectl-create", autoscaler)
			s.patch("kube-controller-manager", "Deployment/web", `{"spec": {"replicas": 1}}`, "scale")
			s.apply(bundle(web)...)
			s.deleteAndAwait("HorizontalPodAutoscaler/web")
			s.apply(bundle(web)...)
			s.wantField("Deployment/web", ".spec.replicas", "3")
		})
	}
}

func TestAChartGetsItsFieldsBackWhenTheBundlesPatchLeaves(t *testing.T) {
	s, bundle := newHelmScene(t), released("web", "", greeting)
	s.apply(with(bundle, configMap("greeting", "text: patched, added: patched"))...)
	s.apply(bundle...)
	s.wantField("ConfigMap/greeting", ".data", `{"added":"patched","text":"hello"}`)
}

func TestADeletedCRDOfAChartHasDriftedAndIsMended(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", greeting, file("crds/widgets.yaml", s.widgetCRD()))...)
	s.deleteAndAwait(widgetsCRD)
	if found := s.checkDrift(s.ownSet(), true).Drifted; len(found) != 1 || !found[0].Deleted {
		t.Errorf("the drift is %+v", found)
	}
	s.get(widgetsCRD)
	s.wantDrift()
}

func TestAReleaseThatIsToWaitDoesSoWhenItIsAdopted(t *testing.T) {
	t.Parallel()
	for _, field := range []string{"wait", "atomic"} {
		t.Run(field, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(released("web", "", stuckWorkload("web"))...)
			s.disown("web")
			_, err := s.adopting().try(released("web", field+": true, timeout: 2s,", stuckWorkload("web"))...)
			s.wantError(err, object.NotReady, "Deployment NS/web")
		})
	}
}
