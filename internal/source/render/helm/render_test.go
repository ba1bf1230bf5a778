package helm

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster, testbed.Options{NoControllers: true}) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func workersAt(t *testing.T, config *rest.Config) *Workers {
	client := must(kube.New(config, kube.Options{}))
	t.Cleanup(client.Close)
	return NewWorkers(client, cluster.HelmWorker(t))
}

// behind puts a handler before the API server, which gets the requests for which it returns false.
func behind(t *testing.T, upstream *rest.Config, handle func(http.ResponseWriter, *http.Request) bool) *rest.Config {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(upstream.Host)))
	proxy.Transport = must(rest.TransportFor(upstream))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handle(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func jobOf(files map[string]string) Job {
	return Job{Namespace: "shop", Name: "web", Revision: 1, Chart: testbed.NewChart("app", "1.0.0", files).Tgz()}
}

type storedHook struct {
	Name, Path, Manifest string
	Events               []string
	Weight               int
}

type storedRelease struct {
	Name, Namespace, Manifest string
	Version                   int
	Config                    map[string]any
	Chart                     struct{ Metadata struct{ Version string } }
	Info                      struct{ Notes string }
	Hooks                     []storedHook
}

func rendered(t *testing.T, config *rest.Config, job Job) (result Result, release storedRelease) {
	t.Helper()
	result, err := workersAt(t, config).Render(t.Context(), job)
	if err := cmp.Or(err, json.Unmarshal(must(json.Marshal(result.Record)), &release)); err != nil {
		t.Fatal(err)
	}
	return result, release
}

func wantError(t *testing.T, err error, class object.Class, part string) {
	t.Helper()
	if err == nil || object.ClassOf(err) != class || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error of class %v with %q", err, class, part)
	}
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func TestARenderingIsHelmsRecord(t *testing.T) {
	job := jobOf(map[string]string{
		"Chart.yaml":                      "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: used, version: 1.0.0}, {name: unused, version: 1.0.0, condition: more}]}",
		"templates/a.yaml":                configMap("{{ .Values.name }}-{{ .Release.Revision }}-{{ .Release.IsUpgrade }}"),
		"templates/hook.yaml":             configMap("hook") + "  annotations: {helm.sh/hook: pre-upgrade}",
		"templates/NOTES.txt":             "for {{ .Release.Name }}",
		"charts/used/Chart.yaml":          "{apiVersion: v2, name: used, version: 1.0.0}",
		"charts/used/crds/a.yaml":         testbed.CRD("used.example.com", "Used", true),
		"charts/used/templates/NOTES.txt": "of the subchart",
		"charts/unused/Chart.yaml":        "{apiVersion: v2, name: unused, version: 1.0.0}",
		"charts/unused/crds/a.yaml":       testbed.CRD("unused.example.com", "Unused", true),
	})
	job.Values, job.Revision, job.IsUpgrade = []byte(`{"name": "a", "more": false}`), 3, true
	result, release := rendered(t, cluster.Config(), job)

	if !strings.HasPrefix(release.Manifest, "---\n# Source: app/templates/a.yaml\n"+configMap("a-3-true")) || strings.Contains(release.Manifest, "hook") {
		t.Errorf("the manifest is %q", release.Manifest)
	}
	if release.Name != "web" || release.Namespace != "shop" || release.Version != 3 || release.Info.Notes != "for web" ||
		len(release.Config) != 2 || release.Chart.Metadata.Version != "1.0.0" || len(release.Hooks) != 1 || release.Hooks[0].Events[0] != "pre-upgrade" {
		t.Errorf("the release is %+v", release)
	}
	if result.CRDs != testbed.CRD("used.example.com", "Used", true) || !result.HasSubcharts || result.Misses.AnyOf([]string{"used.example.com/v2"}) || result.Lookups != nil {
		t.Errorf("the result is %+v", result)
	}
}

func TestKindsThatAreAboutToBeMadeCountAsServed(t *testing.T) {
	job := jobOf(map[string]string{
		"crds/a.yaml": testbed.CRD("own.example.com", "Widget", true),
		"templates/NOTES.txt": `{{ range list "own.example.com/v1" "own.example.com/v1/Widget" "given.example.com/v1" "apps/v1/Deployment" }}` +
			`{{ $.Capabilities.APIVersions.Has . }} {{ end }}` +
			`{{ if .Capabilities.APIVersions.Has "own.example.com/v1" }}{{ len (lookup "own.example.com/v1" "Widget" "shop" "a") }}{{ end }}`,
	})
	job.APIVersions = []string{"given.example.com/v1"}
	result, release := rendered(t, cluster.Config(), job)
	if release.Info.Notes != "true true true true 0" || result.Misses.AnyOf([]string{"own.example.com/v1"}) || !slices.Equal(result.Lookups, []string{"/apis/own.example.com/v1/namespaces/shop/widgets/a"}) {
		t.Errorf("the notes are %q, after lookups of %v", release.Info.Notes, result.Lookups)
	}
	job.SkipCRDs = true
	if result, release = rendered(t, cluster.Config(), job); release.Info.Notes != "false false true true " || result.CRDs != "" || !result.Misses.AnyOf([]string{"own.example.com/v1"}) {
		t.Errorf("without crds/, the notes are %q and the CRDs %q", release.Info.Notes, result.CRDs)
	}
}

func TestAFailedTemplateStillTellsWhatItDependsOn(t *testing.T) {
	workers := workersAt(t, cluster.Config())
	workers.client.Hide(strings.NewReplacer("hunter2", "***").Replace)
	result, err := workers.Render(t.Context(), jobOf(map[string]string{
		"crds/a.yaml": testbed.CRD("own.example.com", "Widget", true),
		"values.yaml": `later: "{{ .Capabilities.APIVersions }}"`,
		"templates/a.yaml": `{{ $_ := lookup "v1" "Secret" "shop" "" }}` +
			`{{ fail (print "hunter2 in " (lookup "v1" "Namespace" "" "default").metadata.name) }}`,
	}))
	wantError(t, err, object.InvalidInput, "*** in default")
	if result.CRDs == "" || !result.Misses.All || !slices.Equal(result.Lookups, []string{"/api/v1/namespaces/default", "/api/v1/namespaces/shop/secrets"}) {
		t.Errorf("the result is %+v", result)
	}

	_, err = workers.Render(t.Context(), jobOf(map[string]string{"templates/a.yaml": `{{ lookup "none.example.com/v1" "Widget" "" "" }}`}))
	wantError(t, err, object.InvalidInput, "does not serve Widget of none.example.com/v1")
}

func TestAChartThatLacksADependencyIsRefused(t *testing.T) {
	_, err := workersAt(t, cluster.Config()).Render(t.Context(), jobOf(map[string]string{
		"Chart.yaml":           "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: cache, version: 1.0.0}, {name: db, alias: store, version: 1.0.0}, {name: queue, version: 1.0.0}, {name: cache, alias: second, version: 1.0.0}]}",
		"charts/db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}",
	}))
	wantError(t, err, object.InvalidInput, "names cache, queue, which")
}

func TestTheSuffixOfEKSIsNoPreRelease(t *testing.T) {
	workers := workersAt(t, behind(t, cluster.Config(), func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/version" {
			_, _ = w.Write([]byte(`{"major": "1", "minor": "34+", "gitVersion": "v1.34.3-eks-0a1b2c3"}`))
		}
		return r.URL.Path == "/version"
	}))
	needing := func(versions string) error {
		_, err := workers.Render(t.Context(), jobOf(map[string]string{"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: '" + versions + "'}"}))
		return err
	}
	if err := cmp.Or(needing(">=1.28.0"), needing(">=1.28.0-0"), needing(">=1.34.3")); err != nil {
		t.Error(err)
	}
	wantError(t, needing(">=1.35.0"), object.InvalidInput, "the chart needs Kubernetes >=1.35.0, and the cluster is v1.34.3-eks-0a1b2c3")
}

func TestAGroupThatDoesNotAnswerHoldsNothingUp(t *testing.T) {
	own := must(testbed.Start(t.Context(), testbed.Options{NoControllers: true})) // the group would reach the other tests
	t.Cleanup(own.Stop)
	own.Apply(t, "test", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.silent.example.com}, spec: {
		group: silent.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: none}}}`)
	client := must(rest.HTTPClientFor(own.Config()))
	testbed.Eventually(t, "the group is unavailable", func() bool {
		response, err := client.Get(own.Config().Host + "/apis/silent.example.com/v1")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusServiceUnavailable
	})
	groupByGroup := behind(t, own.Config(), func(_ http.ResponseWriter, r *http.Request) bool {
		r.Header.Set("Accept", "application/json")
		return false
	})
	for _, config := range []*rest.Config{own.Config(), groupByGroup} {
		_, release := rendered(t, config, jobOf(map[string]string{"templates/NOTES.txt": `{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}`}))
		if release.Info.Notes != "true" {
			t.Errorf("the other groups are lost: %q", release.Info.Notes)
		}
	}
	_, err := workersAt(t, own.Config()).Render(t.Context(), jobOf(map[string]string{"templates/a.yaml": `{{ lookup "silent.example.com/v1" "Thing" "" "" }}`}))
	wantError(t, err, object.Unavailable, "silent.example.com/v1")
}

func TestOnlyReadsAreRelayed(t *testing.T) {
	proxy := cluster.Proxy(t)
	handler := newSession(t.Context(), workersAt(t, proxy.Config()).client)
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(method, "/api/v1/namespaces/shop/configmaps/a", strings.NewReader("{}")))
		if response.Code != http.StatusMethodNotAllowed || len(proxy.Requests()) > 0 {
			t.Errorf("a %s got %d, and the cluster %v", method, response.Code, proxy.Requests())
		}
	}
}
