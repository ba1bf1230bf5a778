package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

func TestTheFunctionInstallsChartsWithTheWorkerBesideIt(t *testing.T) {
	_, err := testbed.BuildHelmWorker(filepath.Dir(functionBinary))
	must(t, err)
	const password = "Op3n-sesame-of-the-repository"
	account.SetSecret("charts", password)
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{TLS: true, Username: "robot", Password: password})
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, repository.CA(), 0o600))
	chartOf := func(name, template string) testbed.Chart {
		return testbed.NewChart(name, "1.0.0", map[string]string{"templates/all.yaml": template})
	}
	const named = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}"
	repository.Add(chartOf("web", named))
	repository.Add(chartOf("glutton", `{{ $s := "x" }}{{ range until 40 }}{{ $s = repeat 8 $s }}{{ end }}`))
	account.PutObject("charts", "web.zip", chartOf("web", named).Zip())

	namespace := cluster.Namespace(t)
	function := startFunction(t, "CLUSTER_NAME=main", "SSL_CERT_FILE="+authority, "AWS_LAMBDA_FUNCTION_MEMORY_SIZE=256")
	release := func(name, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: %s}, spec: {%s}}\n", name, spec)
	}
	private := func(chart, password string) string {
		return release("private", fmt.Sprintf("chart: %s, version: 1.0.0, repository: %q, credentials: {username: robot, password: %q}", chart, repository.URL, password))
	}
	task := func(manifest string) event {
		return event{
			"Action": "apply_manifests", "SetName": namespace, "Namespace": namespace, "Manifest": manifest,
			"SecretReplacements": event{"{{PASSWORD}}": "secretsmanager:charts"},
		}
	}

	failsWith(t, function, task(private("web", "wrong-password")), "InvalidInput", "HelmRelease "+namespace+"/private")
	failsWith(t, function, task(private("glutton", "{{PASSWORD}}")), "InvalidInput", "more than 112 MiB to render")
	result, err := function.Invoke(t.Context(), task(private("web", "{{PASSWORD}}")+release("stored", "chart: 's3://charts/web.zip'")))
	must(t, err)
	contains(t, string(result), `"CreatedCount":2`)
	for _, name := range []string{"private", "stored"} {
		if cluster.Get(t, "v1", "ConfigMap", namespace, name) == nil {
			t.Errorf("the release %s made nothing", name)
		}
	}
	if said := function.Logs() + string(result); strings.Contains(said, password) || strings.Contains(said, "wrong-password") {
		t.Errorf("a password is in: %s", said)
	}
}

func TestTheToolTakesAChartFromPlanToDelete(t *testing.T) {
	s := newShell(t, map[string]string{
		"shop/applier.yaml":            "name: NS",
		"shop/web.yaml":                "{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: web}, spec: {chart: ./web, values: {tag: '{{TAG}}'}}}",
		"shop/web/Chart.yaml":          "{apiVersion: v2, name: web, version: 1.0.0}",
		"shop/web/templates/page.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: page}, data: {tag: '{{ .Values.tag }}'}}",
	})
	s.env = append(s.env, "PATH="+filepath.Dir(cluster.HelmWorker(t)))
	const bundle = " -f shop -n NS --set TAG="
	s.prints(0, "plan"+bundle+"a", "HelmRelease NS/web 1.0.0")
	s.run(0, "apply"+bundle+"a")
	s.prints(0, "sets NS", "HelmRelease NS/web 1.0.0")
	s.run(0, "diff"+bundle+"a")
	s.prints(1, "diff"+bundle+"b", "-  tag: a", "+  tag: b")
	s.prints(0, "rbac"+bundle+"a", "- configmaps")
	s.prints(0, "template --kube-version 1.31 --secret PW=ssm:/nowhere"+bundle+"c", "tag: c")
	contains(t, s.inTerminal(1, "delete NS", "n"), s.here("HelmRelease NS/web 1.0.0"), "in the context testbed (https://127.0.0.1:")
	if !s.exists("page") {
		t.Error("the chart's object is missing")
	}
	must(t, os.WriteFile(filepath.Join(s.dir, "shop/applier.lock"), []byte("charts: []"), 0o600))
	s.says(1, "plan -f shop/web.yaml", "applier.lock", "give its folder")
	s.run(0, "delete NS --yes")
	if s.exists("page") {
		t.Error("the chart's object outlived its set")
	}
}
