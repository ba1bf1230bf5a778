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
	projects := os.Getenv("EKSAPPLY_PROJECTS")
	if u.release == "" || projects == "" {
		t.Fatal("EKSAPPLY_RELEASE or EKSAPPLY_PROJECTS is not set: run make check-release")
	}
	u.project = filepath.Join(projects, "newest")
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
	u.applyThrough(u.node(`require("./node_modules/eksapply-cdk/lib/packaged").packagedFunction({name: "x86_64"})`))
}

// npx returns what the package's command printed, and its status.
func (u user) npx(project string, args ...string) (string, int) {
	command := exec.CommandContext(u.Context(), filepath.Join(project, "bin", "npx"), append([]string{"--offline", "eksapply"}, args...)...)
	command.Dir, command.Env = project, append([]string{"PATH=" + filepath.Join(project, "bin")}, u.env...)
	output, _ := command.CombinedOutput()
	return string(output), command.ProcessState.ExitCode()
}

func TestTheToolOfTheNPMPackage(t *testing.T) {
	u := newUser(t)
	bundle := []string{"-f", filepath.Join(u.dir, "manifests"), "--cluster", "prod", "--namespace", u.ns}
	if output, status := u.npx(u.project, append([]string{"apply"}, bundle...)...); status != 0 {
		t.Fatalf("status %d: %s", status, output)
	}
	u.wantTheChartInstalled()
	if output, status := u.npx(u.project, "no-such-command"); status == 0 || !strings.Contains(output, "no-such-command") {
		t.Errorf("the tool's failure came out as status %d: %s", status, output)
	}
}

func TestAToolThatIsStaleOrMissingGetsAdvice(t *testing.T) {
	u := newUser(t)
	project := filepath.Join(u.project, "../oldest")
	tool := filepath.Join(project, "node_modules/eksapply-tool-linux-x64")
	wantAdvice := func(cause string) {
		t.Helper()
		output, status := u.npx(project, "--version")
		if status != 2 || !strings.Contains(output, cause) || !strings.Contains(output, "./eksapply-tool-linux-x64-"+u.version+".tgz") {
			t.Errorf("status %d: %s", status, output)
		}
	}
	must(t, os.WriteFile(filepath.Join(tool, "package.json"), []byte(`{"version": "0.0.1"}`), 0o644))
	wantAdvice("is of version 0.0.1")
	must(t, os.RemoveAll(tool))
	wantAdvice("is not installed")
}

// Python's jsii runtime is only on PyPI, so this stops short of importing the package.
func TestThePythonPackageBuildsAndHoldsTheNPMPackage(t *testing.T) {
	u := newUser(t)
	python := os.Getenv("EKSAPPLY_PYTHON")
	u.run(python, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site",
		filepath.Join(u.release, "eksapply_cdk-"+u.version+".tar.gz"))
	u.run(python, "-m", "py_compile", "site/eksapply_cdk/__init__.py")
	held, err := os.ReadFile(filepath.Join(u.dir, "site/eksapply_cdk/_jsii/eksapply-cdk@"+u.version+".jsii.tgz"))
	must(t, err)
	tarball, err := os.ReadFile(filepath.Join(u.release, "eksapply-cdk-"+u.version+".tgz"))
	must(t, err)
	if !bytes.Equal(held, tarball) {
		t.Error("it holds another tarball than the release's")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
