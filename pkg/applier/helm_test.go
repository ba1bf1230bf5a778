package applier_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestHelmReleaseIsInstalledUpgradedAndPruned(t *testing.T) {
	s := newHelmScene(t)
	s.wantOutcomes(s.apply(with(released("web", "values: {text: hi},", greeting, server), stays)...), "created HelmRelease/web", "created ConfigMap/stays")
	s.wantField("ConfigMap/greeting", ".data.text", "hi")
	untouched := s.keepsUID("Deployment/server")

	s.wantOutcomes(s.apply(with(released("web", "", greeting, server), stays)...), "updated HelmRelease/web", "unchanged ConfigMap/stays")
	s.wantField("ConfigMap/greeting", ".data.text", "hello") // no values are not the old ones
	s.wantHistory("web", "superseded", "deployed")
	untouched()

	s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "deleted HelmRelease/web")
	s.wantGone("ConfigMap/greeting", "Deployment/server")
	s.wantHistory("web", "superseded", "uninstalled")
	s.apply(configMap("stays", "k: v"), file("applier.yaml", "history: 1")) // with no revision left that has the release
	s.wantHistory("web")
}

func TestHelmUnchangedReleaseTakesNoDownloadWorkerOrWrite(t *testing.T) {
	s := newHelmScene(t)
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	repository.Add(testbed.NewChart("web", "1.0.0", map[string]string{"templates/dice.yaml": dice}))
	exact := helmRelease("web", "chart: web, version: 1.0.0, repository: '"+repository.URL+"'")
	for _, s := range []scene{s, s.unnamed()} {
		if s.set == "" {
			exact = strings.Replace(exact, "name: web", "name: other", 1)
			repository.Add(testbed.NewChart("web", "1.0.0", map[string]string{"templates/dice.yaml": greeting}))
		}
		s.apply(exact)
		roll, asked := s.field("ConfigMap/dice", ".data.roll"), len(repository.Requests())
		s.proxy.Reset()
		s.connect.HelmWorker = "false" // the command that only fails
		if report := s.apply(exact); report.Objects[0].Outcome != object.Unchanged {
			t.Errorf("it was %s", report.Objects[0].Outcome)
		}
		if requests := s.proxy.Requests(); len(s.writes()) > 0 || len(requests) > 5 || len(repository.Requests()) > asked {
			t.Errorf("the cluster got %v, and the repository %v", requests, repository.Requests()[asked:])
		}
		s.wantField("ConfigMap/dice", ".data.roll", roll)
	}
}

func (s scene) unnamed() scene { s.set = ""; return s }

func TestHelmVersionRangeFollowsTheRepository(t *testing.T) {
	s := newHelmScene(t)
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	files := map[string]string{"templates/all.yaml": configMap("version", "is: '{{ .Chart.Version }}'")}
	repository.Add(testbed.NewChart("web", "1.0.0", files))
	ranged := helmRelease("web", "chart: web, version: 1.x, repository: '"+repository.URL+"'")
	s.apply(ranged)
	s.wantOutcomes(s.apply(ranged), "unchanged HelmRelease/web")
	repository.Add(testbed.NewChart("web", "1.1.0", files))
	s.wantOutcomes(s.apply(ranged), "updated HelmRelease/web")
	s.wantField("ConfigMap/version", ".data.is", "1.1.0")
}

func TestHelmChartsHaveLookupCapabilitiesSubchartsAndHooks(t *testing.T) {
	s := newHelmScene(t)
	facts := configMap("facts", `found: '{{ (required "no seed" (lookup "v1" "ConfigMap" .Release.Namespace "seed").data).k }}',
  apps: '{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}', major: '{{ .Capabilities.KubeVersion.Major }}', install: '{{ .Release.IsInstall }}'`)
	bundle := func(text string) []string {
		return with(released("web", "values: {sub: {text: "+text+"}},", facts,
			file("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"), file("charts/sub/templates/all.yaml", greeting),
			job("migrate"+hookAnnotation("pre-install,pre-upgrade"), "", "migrate"), configMap("check"+hookAnnotation("test"), ""),
			job("before"+hookAnnotation("pre-delete"), "", "drain"), configMap("afterwards"+hookAnnotation("post-delete"), ""),
		), configMap("seed", "k: v"))
	}
	s.apply(bundle("one")...)
	s.wantField("ConfigMap/facts", ".data", `{"apps":"true","found":"v","install":"true","major":"1"}`)
	s.wantField("ConfigMap/greeting", ".data.text", "one")
	s.wantField("Job/migrate", ".status.succeeded", "1")
	s.wantGone("ConfigMap/check", "Job/before", "ConfigMap/afterwards")

	first := s.uid("Job/migrate")
	s.apply(bundle("two")...)
	if s.uid("Job/migrate") == first {
		t.Error("the upgrade's hook did not run")
	}
	s.wantField("ConfigMap/facts", ".data.install", "false")

	s.proxy.Reset()
	s.must(s.delete(applier.DeleteOptions{}))
	s.wantField("Job/before", ".status.succeeded", "1")
	var order []string
	for _, r := range s.writes() {
		if name := r.Path[strings.LastIndex(r.Path, "/")+1:]; slices.Contains([]string{"before", "facts", "afterwards"}, name) {
			order = append(order, name)
		}
	}
	order = slices.Compact(order)
	if !slices.Equal(order, []string{"before", "facts", "afterwards"}) {
		t.Errorf("the hooks and the deletion came in the order %q", order)
	}
}

func TestHelmWaitsNameThePodAndItsReason(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		wait           time.Duration
		spec, template string
		want           string
	}{
		"WaitSeconds": {wait: 15 * time.Second, template: stuckWorkload("server"), want: "ImagePullBackOff"},
		"wait":        {spec: "wait: true, timeout: 15s,", template: stuckWorkload("server"), want: "ImagePullBackOff"},
		"a hook":      {template: job("server"+hookAnnotation("pre-install"), "testbed/job: fail", "x"), want: "exit"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t).waiting(c.wait)
			bundle := released("web", c.spec, c.template)
			_, err := s.try(bundle...)
			s.wantError(err, object.NotReady, "HelmRelease NS/web", "NS/server", "server-", c.want)
			_, err = s.waiting(0).validate(bundle...)
			s.wantError(err, object.NotReady, "HelmRelease NS/web", c.want)
		})
	}
}

func TestHelmReleasesAreValidatedAndGiveOutputs(t *testing.T) {
	s := newHelmScene(t).waiting(2 * time.Minute)
	bundle := released("web", "", greeting, server, manifest("Service/metrics", "spec: {selector: {app: nobody}, ports: [{port: 80}]}"))
	_, err := s.validate(bundle...)
	s.wantError(err, object.NotReady, "not installed")

	s.options.Outputs = map[string]applier.Output{"Ready": {APIVersion: "apps/v1", Kind: "Deployment", Name: "server", JSONPath: ".status.readyReplicas"}}
	if outputs := s.apply(bundle...).Outputs; outputs["Ready"] != "1" {
		t.Errorf("outputs: %v", outputs)
	}
	s.wantOutcomes(s.must(s.validate(bundle...)), "ready HelmRelease/web")

	cluster.Delete(s, s.get("ConfigMap/greeting"))
	_, err = s.waiting(0).validate(bundle...)
	s.wantError(err, object.NotReady, "ConfigMap NS/greeting", "apply its phase")
}

func TestHelmAfterHoldsToAndFromARelease(t *testing.T) {
	s := newHelmScene(t).waiting(10 * time.Second)
	_, err := s.try(slices.Concat(
		released("stuck", "", stuckWorkload("server")), released("late"+annotated("eksapply.io/after: HelmRelease/stuck"), "", greeting),
		[]string{configMap("follower"+annotated("eksapply.io/after: HelmRelease/late"), "")})...)
	s.wantError(err, object.NotReady, "ImagePullBackOff", "waits for HelmRelease NS/stuck", "waits for HelmRelease NS/late")
	s.wantGone("ConfigMap/greeting", "ConfigMap/follower")

	s.waiting(2 * time.Minute).apply(slices.Concat(
		released("late"+annotated("eksapply.io/after: HelmRelease/stuck"), "", greeting), released("stuck", "", server),
		[]string{configMap("follower"+annotated("eksapply.io/after: HelmRelease/late"), "")})...)
	s.proxy.Reset()
	s.must(s.delete(applier.DeleteOptions{}))
	if got := slices.DeleteFunc(strings.Fields(s.deletions()), func(name string) bool { return strings.Contains(name, ".") }); !slices.Equal(got, []string{"follower", "greeting", "server"}) {
		t.Errorf("deleted in the order %q", got)
	}
}

func TestHelmCustomResourcesFollowTheirChartInOnePhase(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"crds", "templates"} {
		t.Run(place, func(t *testing.T) {
			s := newHelmScene(t)
			conditional := `{{ if .Capabilities.APIVersions.Has "NS.example.com/v1/Widget" }}` + "\n" + manifest("Widget/charted") + "\n{{ end }}"
			bundle := slices.Concat([]string{manifest("Widget/plain")},
				released("operator", "", file(place+"/widget.yaml", s.widgetCRD())), released("user", "", conditional))
			s.wantOutcomes(s.dry().apply(bundle...), "created Widget/plain", "created HelmRelease/operator", "created HelmRelease/user")
			s.wantNothingWritten()
			s.apply(bundle...)
			s.get("Widget/plain")
			s.get("Widget/charted")
		})
	}
}

func TestHelmCRDsAreUpgradedAndNeverDeleted(t *testing.T) {
	s := newHelmScene(t)
	const crd = "CustomResourceDefinition/widgets.NS.example.com"
	version := func(release, short string) []string {
		return released(release, "", file("crds/widget.yaml", strings.Replace(s.widgetCRD(), "names: {", "names: {categories: ["+short+"], ", 1)))
	}
	s.apply(version("operator", "one")...)
	text, _ := s.diffText(version("operator", "two")...)
	s.wantText(text, "updated CustomResourceDefinition widgets.NS.example.com", "- one", "- two")
	s.apply(version("operator", "two")...)
	s.wantField(crd, ".spec.names.categories[0]", "two")

	report := s.inSet("other").apply(version("vendor", "stale")...)
	s.wantText(strings.Join(report.Warnings, "\n"), "left to HelmRelease NS/operator")
	s.must(s.delete(applier.DeleteOptions{DeleteData: true}))
	s.wantField(crd, ".spec.names.categories[0]", "two")
}

func TestHelmCreatesItsNamespaceBeforeTheManifestsInIt(t *testing.T) {
	s := newHelmScene(t)
	inner := func(spec string) []string {
		return with(released("web, namespace: NS-new", spec, greeting), configMap("first, namespace: NS-new", ""))
	}
	_, err := s.try(inner("")...)
	s.wantError(err, object.InvalidInput, "spec.createNamespace")
	s.dry().apply(inner("createNamespace: true,")...)
	s.wantNothingWritten()
	s.wantOutcomes(s.apply(inner("createNamespace: true,")...), "created HelmRelease/web", "created ConfigMap/first")
	s.must(s.delete(applier.DeleteOptions{DeleteData: true}))
	s.wantField("Namespace/NS-new", ".status.phase", "Active")
}

func TestHelmDiffShowsTheChangedManifestsAndWritesNothing(t *testing.T) {
	s := newHelmScene(t)
	password := manifest("Secret/login", "stringData: {password: '{{ .Values.text }}-hunter2'}")
	s.apply(released("web", "values: {text: one},", greeting, password, server, dice)...)
	s.proxy.Reset()
	text, report := s.diffText(released("web", "values: {text: two},", greeting, password, server)...)
	s.wantText(text, "updated ConfigMap NS/greeting", "text: one", "text: two", "password: '*** (after)'")
	if strings.Contains(text, "hunter2") || strings.Contains(text, "Deployment") {
		t.Errorf("it shows too much:\n%s", text)
	}
	s.wantOutcomes(report, "updated HelmRelease/web", "deleted ConfigMap/dice")
	s.wantNothingWritten()
}
