package applier_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestHelmBadInputIsFoundBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	repository.Add(testbed.NewChart("web", "1.0.0", nil))
	remote := func(spec string) []string {
		return []string{helmRelease("web", spec+", repository: '"+repository.URL+"'")}
	}
	for name, c := range map[string]struct {
		bundle []string
		want   string
	}{
		"a missing chart":   {remote("chart: wob, version: 1.0.0"), "wob"},
		"a missing version": {remote("chart: web, version: 2.0.0"), "2.0.0"},
		"the schema":        {released("web", "values: {size: big},", file("values.schema.json", `{"properties": {"size": {"type": "integer"}}}`)), "/size"},
		"a template":        {released("web", "", `{{ required "give a host" .Values.host }}`), "give a host"},
		"no YAML":           {released("web", "", "a: b: c"), "templates/all.yaml"},
		"an unknown kind":   {released("web", "", manifest("Widget/w")), "does not serve Widget"},
		"a wrong type":      {released("web", "", workload("Deployment/server", "replicas: two,", "", "")), "spec.replicas"},
		"endless memory":    {released("web", "", `{{ repeat 2000000000 "x" | len }}`), "MiB to render"},
		"a huge output":     {released("web", "", `{{ repeat 34000000 "#" }}`), "limit of 32 MiB"},
		"a huge release":    {released("web", "", `# {{ randBytes 1000000 }}`+"\n"+greeting), "at most 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(stays)
			s.proxy.Reset()
			_, err := s.try(with(c.bundle, configMap("stays", "k: changed"))...)
			s.wantError(err, object.InvalidInput, "HelmRelease NS/web", c.want)
			s.wantNothingWritten()
		})
	}
}

func TestHelmLoopingTemplateEndsWithTheDeadline(t *testing.T) {
	s := newHelmScene(t).within(12 * time.Second)
	_, err := s.try(released("web", "", `{{ $n := until 9999 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}`)...)
	s.wantError(err, object.Unavailable, "HelmRelease NS/web", "a template that loops")
}

func TestHelmMissingWorkerFailsBeforeAnyWrite(t *testing.T) {
	s := newScene(t)
	s.connect.HelmWorker = t.TempDir() + "/eksapply-helm"
	_, err := s.try(append(chart("web"), stays, file("post-helm-web.yaml", helmRelease("web", "chart: ./web")))...)
	s.wantError(err, object.InvalidInput, "eksapply-helm", "go install")
	s.wantNothingWritten()
}

func TestHelmSecretValuesAreInNoOutput(t *testing.T) {
	t.Parallel()
	const secret, older = "Sw0rdfish-of-the-deep", "An-0lder-passphrase"
	for name, template := range map[string]string{
		"a template's error": `{{ fail (print "bad " .Values.text) }}`,
		"encoded":            `{{ fail (b64enc .Values.text) }}`,
		"the schema":         file("values.schema.json", `{"properties": {"text": {"pattern": "^[0-9]+$"}}}`),
		"a refusal":          configMap(`c, labels: {k: '{{ upper .Values.text }} !'}`, ""),
		"a hook's refusal":   configMap(`c, labels: {k: '{{ upper .Values.text }} !'}`+hookAnnotation("pre-upgrade"), ""),
		"a diff":             configMap("c", `k: '{{ upper .Values.text }}'`),
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			var said strings.Builder
			s.connect.OnEntry = func(entry object.Entry) { fmt.Fprintln(&said, entry.Cause) }
			s.connect.OnWait = func(what string) { fmt.Fprintln(&said, what) }
			s.secrets = map[string]string{"{{PASSWORD}}": older}
			s.apply(released("web", "values: {text: '{{PASSWORD}}'},", greeting)...)
			s.secrets = map[string]string{"{{PASSWORD}}": secret}
			bundle := released("web", "values: {text: '{{PASSWORD}}'},", greeting, template)
			if name == "a diff" {
				text, _ := s.diffText(bundle...)
				s.wantText(text, "ConfigMap NS/greeting")
				said.WriteString(text)
			} else if report, err := s.try(bundle...); err == nil {
				t.Fatal("it passed")
			} else {
				fmt.Fprintln(&said, err, report.Warnings)
			}
			for _, spelling := range []string{secret, older, "U3cwcmRmaXNo"} {
				if strings.Contains(strings.ToLower(said.String()), strings.ToLower(spelling)) {
					t.Errorf("%s is in: %s", spelling, said.String())
				}
			}
		})
	}
}

// interrupt runs an upgrade until it writes the greeting. If dies is set, nothing reaches the cluster after that.
func (s scene) interrupt(dies bool, bundle []string) {
	s.Helper()
	expiry, expired := make(chan struct{}), atomic.Bool{}
	expire := sync.OnceFunc(func() { expired.Store(true); close(expiry) })
	s.expiry = expiry
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if r.IsWrite() && strings.HasSuffix(r.Path, "/greeting") && !r.Query.Has("dryRun") {
			s.awaitField("ConfigMap/dice", ".kind", "ConfigMap") // which is written at the same time
			expire()
			return testbed.Fault{Hang: true}
		}
		if dies && expired.Load() {
			return testbed.Fail(http.StatusForbidden)
		}
		return testbed.Fault{}
	})
	_, err := s.try(bundle...)
	s.wantText(fmt.Sprint(err), "time ran out")
	s.proxy.Intercept(nil)
}

func TestHelmRecoversFromARunThatEndedInAnUpgrade(t *testing.T) {
	t.Parallel()
	for status, dies := range map[string]bool{"failed": false, "pending-upgrade": true} {
		t.Run(status, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(released("web", "", greeting)...)
			s.interrupt(dies, released("web", "values: {text: new},", dice, greeting))
			s.wantHistory("web", "deployed", status)
			s.get("ConfigMap/dice")

			s.apply(released("web", "values: {text: new},", greeting)...)
			s.wantHistory("web", "superseded", "failed", "deployed")
			s.wantField("ConfigMap/greeting", ".data.text", "new")
			s.wantGone("ConfigMap/dice") // which only the failed revision had
		})
	}
}

func TestHelmNeverRecoversOverACommandThatMayBeAtWork(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", greeting)...)
	s.apply(released("web", "values: {text: theirs},", greeting)...)
	s.patch("helm", revision("web", 2), `{"metadata": {"labels": {"status": "pending-upgrade", "eksapply.io/revision": "1"}}}`)
	s.proxy.Reset()
	_, err := s.try(released("web", "timeout: 1s,", greeting)...)
	s.wantError(err, object.Unavailable, "revision 2 is pending-upgrade", "helm rollback web")
	s.wantNothingWritten()

	s.connect.OnWait = func(string) { s.patch("helm", revision("web", 2), `{"metadata": {"labels": {"status": "deployed"}}}`) }
	s.wantText(s.apply(released("web", "", greeting)...).Objects[0].Cause, "someone else made its revision 2")
	s.wantField("ConfigMap/greeting", ".data.text", "hello")
}

func TestHelmRidesOutPassingFaults(t *testing.T) {
	s := newHelmScene(t)
	var seen sync.Map
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if _, again := seen.LoadOrStore(r.Method+r.Path, true); !again && r.Path != "/api/v1" {
			return testbed.Fail(http.StatusServiceUnavailable)
		}
		return testbed.Fault{}
	})
	s.apply(released("web", "", greeting, server)...)
	s.wantHistory("web", "deployed")
}

func TestHelmAtomicGoesBackAndKeepsData(t *testing.T) {
	s := newHelmScene(t)
	const atomic = "atomic: true, timeout: 2s,"
	_, err := s.try(released("web", atomic, greeting, claim("data"))...)
	s.wantError(err, object.NotReady, "PersistentVolumeClaim NS/data", "was uninstalled")
	s.wantHistory("web")
	s.wantGone("ConfigMap/greeting")
	s.get("PersistentVolumeClaim/data")

	s.apply(released("web", atomic, greeting)...)
	_, err = s.try(released("web", atomic+" values: {text: new},", greeting, stuckWorkload("server"))...)
	s.wantError(err, object.NotReady, "rolled back to revision 1")
	s.wantField("ConfigMap/greeting", ".data.text", "hello")
	s.wantGone("Deployment/server")
	s.wantOutcomes(s.apply(released("web", atomic, greeting)...), "unchanged HelmRelease/web")
}

func TestHelmFailedInstallIsInstalledAgainOrDeleted(t *testing.T) {
	s := newHelmScene(t)
	setUp := func(labels string) []string {
		return released("web", "", greeting, job("setup"+hookAnnotation("post-install"), labels, "x"), job("drain"+hookAnnotation("pre-delete"), "testbed/job: fail", "x"))
	}
	_, err := s.request("create").try(setUp("testbed/job: fail")...)
	s.wantError(err, object.NotReady, "the hook Job NS/setup")
	report := s.must(s.delete(applier.DeleteOptions{Owner: s.set, KeepAdopted: true}))
	s.wantText(strings.Join(report.Warnings, "\n"), "pre-delete hooks failed")
	s.wantGone("ConfigMap/greeting")

	_, err = s.try(setUp("testbed/job: fail")...)
	s.wantError(err, object.NotReady, "the hook Job NS/setup")
	s.apply(setUp("")...)
	s.wantField("Job/setup", ".status.succeeded", "1")

	_, err = s.delete(applier.DeleteOptions{})
	s.wantError(err, object.ApplyFailed, "pre-delete hooks failed", "Job NS/drain", "--no-hooks")
	s.get("ConfigMap/greeting")
}

func TestHelmUpgradesPastAKindThatIsGone(t *testing.T) {
	s := newHelmScene(t)
	cluster.Apply(s, "someone", s.widgetCRD())
	s.apply(released("web", "", greeting, manifest("Widget/w"))...)
	cluster.Delete(s, s.get("CustomResourceDefinition/widgets.NS.example.com"))
	testbed.Eventually(s, "the CRD to go", func() bool { return s.find("CustomResourceDefinition/widgets.NS.example.com") == nil })
	s.apply(released("web", "", greeting)...)
	s.wantHistory("web", "superseded", "deployed")
}

func TestHelmKnowsTheObjectsOfEveryFailedRevision(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", greeting, configMap("deployed", ""))...)
	for _, only := range []string{"first", "second", "third"} {
		_, err := s.try(released("web", "", greeting, configMap(only, ""), job("check"+hookAnnotation("post-upgrade"), "testbed/job: fail", only))...)
		s.wantError(err, object.NotReady, "the hook Job NS/check")
		s.get("ConfigMap/" + only)
	}
	s.wantHistory("web", "deployed", "failed", "failed", "failed")
	cluster.Delete(s, s.get(s.record())) // so that only Helm's revisions list them
	s.spoil(always, testbed.Fail(http.StatusBadRequest), readsOf(".web.v2"))
	if _, err := s.adopting().try(released("web", "", greeting)...); err == nil {
		t.Error("a revision that could not be read was passed over")
	}
	s.proxy.Intercept(nil)
	s.adopting().apply(released("web", "", greeting)...)
	s.wantGone("ConfigMap/deployed", "ConfigMap/first", "ConfigMap/second", "ConfigMap/third")
}
