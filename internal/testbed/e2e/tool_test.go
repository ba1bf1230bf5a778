package e2e_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/eksapply/eksapply/internal/testbed"
)

// shell is a user in a folder of their own, with a kubeconfig and AWS credentials.
// In files and arguments, NS stands for the test's namespace.
type shell struct {
	*testing.T
	ns, dir string
	env     []string
	stdin   string
}

func newShell(t *testing.T, files map[string]string) shell {
	t.Parallel()
	s := shell{T: t, ns: cluster.Namespace(t), dir: t.TempDir()}
	s.env = append(account.Env(), "HOME="+s.dir, "KUBECONFIG="+cluster.Kubeconfig(t, cluster.Config()))
	folder := fstest.MapFS{}
	for name, text := range files {
		folder[name] = &fstest.MapFile{Data: []byte(s.here(text))}
	}
	must(t, os.CopyFS(s.dir, folder))
	return s
}

func (s shell) here(text string) string { return strings.ReplaceAll(text, "NS", s.ns) }

func (s shell) command(line string) *exec.Cmd {
	command := exec.CommandContext(s.Context(), toolBinary, strings.Fields(s.here(line))...)
	command.Dir, command.Env, command.Stdin = s.dir, s.env, strings.NewReader(s.stdin)
	return command
}

func (s shell) run(exitCode int, line string) (stdout, stderr string) {
	s.Helper()
	var out, errs strings.Builder
	command := s.command(line)
	command.Stdout, command.Stderr = &out, &errs
	if err := command.Run(); command.ProcessState.ExitCode() != exitCode {
		s.Fatalf("eksapply %s: want exit code %d, got %v\n%s%s", line, exitCode, err, &out, &errs)
	}
	if strings.Contains(out.String()+errs.String(), "\x1b") {
		s.Errorf("eksapply %s: the output to a pipe is not plain: %q %q", line, &out, &errs)
	}
	return out.String(), errs.String()
}

// prints runs a command, and checks its standard output.
func (s shell) prints(exitCode int, line string, phrases ...string) string {
	s.Helper()
	stdout, _ := s.run(exitCode, line)
	for _, phrase := range phrases {
		contains(s.T, stdout, s.here(phrase))
	}
	return stdout
}

func (s shell) exists(configMap string) bool {
	return cluster.Get(s, "v1", "ConfigMap", s.ns, configMap) != nil
}

var shop = map[string]string{
	"shop/applier.yaml": `name: NS
features: [{gate: CACHE, phase: base, prune: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: cache}]}]
teardown: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: route}]`,
	"shop/web.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {tag: '{{TAG}}'}}\n---\n" +
		"{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {password: 'hunter{{TAG}}'}}",
	"shop/cache.yaml":           "{apiVersion: v1, kind: ConfigMap, metadata: {name: cache}, data: {host: '{{CACHE}}'}}",
	"shop/post-helm-route.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: route}}",
}

func TestTheToolFromPlanToDelete(t *testing.T) {
	s := newShell(t, shop)
	const before, after = " -f shop -n NS --set TAG=1 --set CACHE=on", " -f shop -n NS --set TAG=2"
	s.prints(0, "plan"+after, "base phase: 2 to apply", "web.yaml:3", "cache.yaml", "no value for {{CACHE}}", "prune  ConfigMap NS/cache", "post-helm phase: 1")
	s.prints(0, "rbac"+before, "kind: RoleBinding", "- route")
	s.prints(0, "apply --dry-run=server"+before, "3 would be created (dry run)")
	s.prints(0, "apply --dry-run"+before, "would create   ConfigMap NS/web")
	if s.exists("web") {
		t.Error("a dry run wrote")
	}
	s.prints(0, "apply"+before, "created   ConfigMap NS/web")
	s.prints(1, "validate"+before, "failed    ConfigMap NS/route")
	s.prints(0, "apply --post-helm --wait 30s"+before, "1 created")
	s.prints(0, "validate --wait -o json"+before, `"ValidatedCount": 4`)
	if shown := s.prints(0, "diff"+before); shown != "" {
		t.Errorf("a diff of nothing shows %s", shown)
	}
	shown := s.prints(1, "diff --off CACHE"+after, `-  tag: "1"`, `+  tag: "2"`, "+  password: '*** (after)'", "# PRUNE: ConfigMap NS/cache")
	if strings.Contains(shown, "hunter") || strings.Contains(shown, "aHVudGVy") {
		t.Errorf("the password is in: %s", shown)
	}
	s.prints(0, "apply --off CACHE"+after, "2 updated, 1 deleted")
	s.prints(0, "sets NS", "record in kube-system", "post-helm  ConfigMap NS/route")
	s.prints(0, "teardown -f shop", "deleted   ConfigMap NS/route")

	_, refusal := s.run(1, "delete NS")
	contains(t, refusal, "--yes")
	if !s.exists("web") {
		t.Error("deleted without confirmation")
	}
	s.prints(0, "delete NS --yes", "2 deleted")
	if s.exists("web") {
		t.Error("the set's object is left")
	}
	s.run(1, "sets NS")
}

func TestTheToolTakesAPipeAndCanKeepObjects(t *testing.T) {
	s := newShell(t, nil)
	s.stdin = "---\n# Source: chart/templates/a.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n---\n# Source: chart/templates/empty.yaml\n"
	s.prints(0, "apply -f - --name NS -n NS --cluster main --region "+testbed.Region, "1 created")

	// A chart that fails to render prints nothing, which must not prune the set.
	s.stdin = ""
	s.run(1, "apply -f - --name NS -n NS")
	s.prints(0, "delete NS --keep-objects -y", "1 kept")
	if !s.exists("a") {
		t.Error("the object is gone")
	}
}

func TestTheToolAndTheFunctionShareASet(t *testing.T) {
	s := newShell(t, shop)
	function := startFunction(t, "CLUSTER_NAME=main", "MANIFESTS_DIR="+filepath.Join(s.dir, "shop"))
	invoke := func(tag string) string {
		result, err := function.Invoke(t.Context(), event{"Action": "apply_manifests", "Namespace": s.ns, "ImageReplacements": event{"{{TAG}}": tag}})
		must(t, err)
		return string(result)
	}
	invoke("1")
	printed := s.prints(0, "apply -f shop -n NS --set TAG=1 -o json", `"UnchangedCount": 2`)
	compact, err := json.Marshal(json.RawMessage(printed))
	if result := invoke("1"); err != nil || string(compact) != result {
		t.Errorf("the tool prints %s\nthe task returns %s", compact, result)
	}
	s.prints(0, "apply -f shop -n NS --set TAG=2", "2 updated")
	contains(t, invoke("2"), `"UnchangedCount":2`)
}

func TestValuesFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	fromPowerShell, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("TAG: 1.30\r\n")
	for name, text := range map[string]string{
		"a number": "TAG: 1.30", "braces": "'{{TAG}}': 1.30", "a byte-order mark": "\ufeff# tags\r\nTAG: 1.30\r\n",
		"UTF-16": fromPowerShell, "JSON with tabs": "{\n\t\"{{TAG}}\": \"1.30\"\n}",
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, map[string]string{"web.yaml": shop["shop/web.yaml"], "values": text})
			s.prints(1, "diff -f web.yaml -n NS --values values", `tag: "1.30"`)
		})
	}
}

func TestAMistakeGetsOneLine(t *testing.T) {
	s := newShell(t, map[string]string{
		"ok.yaml": shop["shop/post-helm-route.yaml"], "broken.yaml": "kind: [", "nested.yaml": "TAG: {a: b}", "empty/.keep": "",
		"two.yaml": "TAG: a\n---\nCACHE: b", "unset.yaml": "TAG:",
	})
	for line, says := range map[string]string{
		"aply":                                      `unknown command "aply"`,
		"apply --force":                             "unknown flag: --force",
		"apply":                                     "give the bundle with -f",
		"apply ok.yaml":                             "give the bundle with -f",
		"apply -f ok.yaml -f ok.yaml":               "ok.yaml is given twice",
		"apply -f nowhere":                          `no file or folder "nowhere"`,
		"apply -f empty":                            "no manifest",
		"apply -f broken.yaml":                      "broken.yaml:1",
		"apply -f ok.yaml -o yaml":                  "the only format is json",
		"apply -f ok.yaml --wait=soon":              "such as 90s",
		"apply -f ok.yaml --set TAG":                "KEY=VALUE",
		"apply -f ok.yaml --values nested.yaml":     "nested.yaml",
		"apply -f ok.yaml --values two.yaml":        "one document",
		"apply -f ok.yaml --values unset.yaml":      "TAG has no value",
		"apply -f ok.yaml --kubeconfig nowhere":     "kubeconfig",
		"apply -f ok.yaml --kubeconfig broken.yaml": "kubeconfig",
		"apply -f ok.yaml --context nowhere":        "nowhere",
		"apply -f ok.yaml --cluster nowhere":        "no such EKS cluster",
		"teardown -f empty":                         "declare `teardown:`",
		"delete nothing --yes":                      "has no record",
		"diff -f nowhere":                           "no file or folder",
	} {
		exitCode := 1
		if strings.HasPrefix(line, "diff") {
			exitCode = 2
		}
		stdout, stderr := s.run(exitCode, line)
		if stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, says) {
			t.Errorf("eksapply %s: want one line with %q, got %q and %q", line, says, stdout, stderr)
		}
	}
}

func TestVersionAndCompletion(t *testing.T) {
	s := newShell(t, nil)
	s.prints(0, "--version", "eksapply version ")
	s.prints(0, "completion bash", "__start_eksapply")
	s.prints(0, "__complete apply --context t", "testbed")
}

func TestCtrlCReleasesTheLock(t *testing.T) {
	s := newShell(t, nil)
	s.stdin = "{apiVersion: v1, kind: Service, metadata: {name: lonely}, spec: {clusterIP: None, selector: {app: none}}}"
	command := s.command("apply -f - --name NS -n NS --wait")
	stderr, err := command.StderrPipe()
	must(t, err)
	must(t, command.Start())
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	contains(t, line, fmt.Sprintf("waiting for Service %s/lonely", s.ns))
	s.prints(0, "sets NS -o json", `"locked": true`)

	must(t, command.Process.Signal(os.Interrupt))
	if err := command.Wait(); command.ProcessState.ExitCode() != 130 {
		t.Errorf("ended with %v", err)
	}
	s.prints(0, "sets NS -o json", `"locked": false`)
}
