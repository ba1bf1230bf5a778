//go:build release

// Package released_test uses the files of a release as someone without Go or the checkout would.
// Run `make check-release`.
package released_test

import (
	"archive/zip"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"go.yaml.in/yaml/v3"

	"github.com/eksapply/eksapply/internal/testbed"
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster, testbed.Options{}) }

// A user has a release, a folder with a bundle in manifests, and a namespace.
type user struct {
	*testing.T
	release, version string
	// project is where npm installed the package.
	project string
	dir, ns string
	env     []string
}

func newUser(t *testing.T) user {
	u := user{T: t, release: os.Getenv("EKSAPPLY_RELEASE"), dir: t.TempDir(), ns: cluster.Namespace(t)}
	shop := os.Getenv("EKSAPPLY_SHOP")
	if u.release == "" || shop == "" {
		t.Fatal("EKSAPPLY_RELEASE or EKSAPPLY_SHOP is not set: run make check-release")
	}
	u.project = filepath.Dir(filepath.Dir(shop))
	u.version = u.node(`require("eksapply-cdk/package.json").version`)

	account := cluster.AWS(t)
	account.AddCluster(testbed.Region, "prod", cluster.Config())
	u.env = append(account.Env(), "HOME="+u.dir)

	bundle := testbed.NewChart("page", "1.0.0", map[string]string{
		"templates/page.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: page}, data: {text: {{ upper .Values.text }} }}",
	}).Files("manifests/page/")
	bundle["manifests/page.yaml"] = &fstest.MapFile{
		Data: []byte("{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: page}, spec: {chart: ./page, values: {text: hello}}}"),
	}
	must(t, os.CopyFS(u.dir, bundle))
	return u
}

// run starts a program in the user's folder. It has no PATH, so a worker is found beside it or not at all.
func (u user) run(program string, args ...string) string {
	u.Helper()
	command := exec.CommandContext(u.Context(), program, args...)
	command.Dir, command.Env = u.dir, append([]string{}, u.env...)
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		u.Fatalf("%s %s: %v\n%s%s", program, args, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}

func (u user) node(expression string) string {
	u.Helper()
	u.dir = u.project
	return u.run("node", "--print", expression)
}

func (u user) wantTheChartInstalled() {
	u.Helper()
	page := cluster.Get(u, "v1", "ConfigMap", u.ns, "page")
	if page == nil || page.Object["data"].(map[string]any)["text"] != "HELLO" {
		u.Errorf("the chart made %v", page)
	}
}

// applyThrough unpacks a function's zip beside the bundle, as Lambda would one that holds both.
func (u user) applyThrough(name string) {
	archive, err := zip.OpenReader(name)
	must(u.T, err)
	defer archive.Close()
	must(u.T, os.CopyFS(u.dir, archive))
	function, err := testbed.StartFunction(u.Context(), filepath.Join(u.dir, "bootstrap"), u.env)
	must(u.T, err)
	defer function.Stop()
	_, err = function.Invoke(u.Context(), map[string]string{"Action": "apply_manifests", "ClusterName": "prod", "Namespace": u.ns})
	must(u.T, err)
	u.wantTheChartInstalled()
	if logs := function.Logs(); !strings.Contains(logs, `"version":"`+u.version+`"`) {
		u.Errorf("the log lacks the version %s:\n%s", u.version, logs)
	}
}

func TestTheTool(t *testing.T) {
	u := newUser(t)
	archive := filepath.Join(u.release, "eksapply-"+u.version+"-linux-"+runtime.GOARCH+".tar.gz")
	if output, err := exec.Command("tar", "-xzf", archive, "-C", u.dir).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, output)
	}
	for _, program := range []string{"eksapply", "eksapply-helm"} {
		if got := u.run("./"+program, "--version"); got != program+" version "+u.version {
			t.Errorf("%s is of release %s, and says %q", program, u.version, got)
		}
	}
	u.run("./eksapply", "apply", "-f", "manifests", "--cluster", "prod", "--namespace", u.ns)
	u.wantTheChartInstalled()
}

func TestTheZipThatTheTemplateNames(t *testing.T) {
	u := newUser(t)
	text, err := os.ReadFile(filepath.Join(u.release, "template.yaml"))
	must(t, err)
	var template struct {
		Resources map[string]struct {
			Properties struct {
				CodeURI struct {
					Key string `yaml:"Key"`
				} `yaml:"CodeUri"`
			} `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	must(t, yaml.Unmarshal(text, &template))
	parameters := strings.NewReplacer("${CodePrefix}", u.release+"/", "${Architecture}", strings.Replace(runtime.GOARCH, "amd64", "x86_64", 1))
	u.applyThrough(parameters.Replace(template.Resources["Function"].Properties.CodeURI.Key))
}

func TestTheFunctionOfTheNPMPackage(t *testing.T) {
	u := newUser(t)
	if got := u.node(`typeof require("eksapply-cdk").Eksapply`); got != "function" {
		t.Errorf("the package's construct is %s", got)
	}
	u.applyThrough(u.node(`require("./node_modules/eksapply-cdk/lib/packaged").packagedFunction().zip`))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
