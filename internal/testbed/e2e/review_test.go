package e2e_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

func configMaps(value string, names ...string) string {
	var text strings.Builder
	for _, name := range names {
		fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}\n", name, value)
	}
	return text.String()
}

// says runs a command, and checks its standard error.
func (s shell) says(exitCode int, line string, phrases ...string) {
	s.Helper()
	_, stderr := s.run(exitCode, line)
	for _, phrase := range phrases {
		contains(s.T, stderr, s.here(phrase))
	}
}

// stackCreates has the function serve the Create of a resource, in a stack that is named like the namespace.
func (s shell) stackCreates(stackUUID, logicalID string, properties event) (setName string) {
	s.Helper()
	url := account.ResponseURL()
	request := create(url, "main")
	stack := "arn:aws:cloudformation:us-east-1:111122223333:stack/" + s.ns + "/" + stackUUID
	properties["ClusterName"], properties["Namespace"] = "main", s.ns
	request["StackId"], request["LogicalResourceId"], request["ResourceProperties"] = stack, logicalID, properties
	_, err := startFunction(s.T, "MANIFESTS_DIR="+filepath.Join(s.dir, "shop")).Invoke(s.Context(), request)
	must(s.T, err)
	if answers := url.Received(); len(answers) != 1 || answers[0].Status != "SUCCESS" {
		s.Fatalf("the stack got %v", answers)
	}
	return stack + "/" + logicalID
}

func TestADiffInEachFormat(t *testing.T) {
	blob := strings.Repeat("QUJD", 400)
	s := newShell(t, map[string]string{
		"old.yaml": configMaps(blob+"old", "ca") + configMaps("1", "same", "gone"),
		"new.yaml": configMaps(blob+"new", "ca") + configMaps("1", "same", "added"),
		"bad.yaml": configMaps("2", "ca", "gone") + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: same}, dta: {}}",
	})
	const diff, summary = "diff -n NS --name NS -f ", "Summary: 1 to prune, 1 to create, 1 to update, 1 unchanged"
	s.run(0, "apply -n NS --name NS -f old.yaml")

	shown := s.prints(1, diff+"new.yaml", "QUJDold (", "QUJDnew (")
	if !strings.HasPrefix(shown, s.here("# PRUNE: ConfigMap NS/gone")) || !strings.HasSuffix(shown, summary+"\n") || strings.Contains(shown, blob) {
		t.Errorf("want the prune first, no long value, and the summary last:\n%s", shown)
	}
	s.prints(1, diff+"new.yaml --full", blob+"new")
	if stat := s.prints(1, diff+"new.yaml --stat", "update  ConfigMap NS/ca     +1 -1", summary); strings.Count(stat, "\n") != 4 {
		t.Errorf("want a line for each change, and the summary:\n%s", stat)
	}
	s.prints(1, diff+"new.yaml -o markdown", "**"+summary+"**", "| **prune** | <code>ConfigMap NS/gone</code>", "```diff")
	s.prints(1, diff+"new.yaml -o json", `"PrunedCount": 1`)
	s.says(0, diff+"old.yaml", "No changes: 3 unchanged")
	s.prints(0, diff+"old.yaml -o markdown", "**No changes: 3 unchanged**")

	// A comment that is posted whatever the exit code must not read as a clean diff.
	s.prints(2, diff+"bad.yaml -o markdown", "**Incomplete: 2 to update, 1 would fail**", "ConfigMap NS/same: ", "dta")
	s.prints(2, diff+"nowhere -o markdown", "**Incomplete**", "no file or folder")
	if s.exists("added") || !s.exists("gone") {
		t.Error("a diff wrote")
	}
}

func TestAStacksSetGoesByItsShortName(t *testing.T) {
	s := newShell(t, map[string]string{"web.yaml": configMaps("2", "a")})
	whole := s.stackCreates("1", "Web4F2A", event{"Manifest": configMaps("1", "a", "b")})
	const flags = " -n NS -f web.yaml --name "
	for _, name := range []string{"NS/Web4F2A", whole} {
		stdout, stderr := s.run(1, "diff"+flags+name)
		contains(t, stdout, "1 to prune, 1 to update")
		if stderr != "" {
			t.Errorf("the diff of %s says %s", name, stderr)
		}
	}
	s.says(1, "diff"+flags+"NS/Web", "set NS/Web does not exist yet", "did you mean NS/Web4F2A", "set NS/Web4F2A owns ConfigMap NS/a")
	s.says(1, "diff -n NS -f web.yaml", "set NS/Web4F2A owns ConfigMap NS/a")
	s.prints(0, "sets NS/Web4F2A", whole, "ConfigMap NS/b")
	s.says(1, "delete NS/Web --yes", "did you mean NS/Web4F2A")
	s.prints(0, "apply"+flags+"NS/Web4F2A", "1 updated, 1 deleted")

	// A stack that was deleted with its objects retained, and made again.
	second := s.stackCreates("2", "Web4F2A", event{"Manifest": configMaps("1", "c")})
	s.says(2, "diff"+flags+"NS/Web4F2A", "fits 2 sets", whole, second)
	s.says(1, "apply"+flags+"NS/Web4F2A", "fits 2 sets")
	s.says(1, "delete NS/Web4F2A --yes", "fits 2 sets")
	s.run(0, "delete --yes "+second)
	s.run(0, "delete NS/Web4F2A --yes")
	if s.exists("a") || s.exists("c") {
		t.Error("an object outlived its set")
	}
}

func TestADiffTakesThePhaseAndRecordNamespaceOfAStacksSet(t *testing.T) {
	s := newShell(t, map[string]string{
		"shop/applier.yaml": "recordNamespace: NS", "shop/a.yaml": configMaps("1", "a"), "shop/post-helm-b.yaml": configMaps("1", "b"),
	})
	s.stackCreates("1", "Late", event{"PostHelm": "true"})
	s.says(0, "diff -n NS -f shop --name NS/Late", "No changes in the post-Helm phase: 1 unchanged")
	s.says(0, "diff -n NS -f shop/post-helm-b.yaml --name NS/Late", "No changes: 1 unchanged")
	s.prints(1, "diff -n NS -f shop --name NS/Late --post-helm=false", "1 to create")
}

func TestAFailedWaitNamesEachObjectFirst(t *testing.T) {
	deployment := func(name string) string {
		return strings.ReplaceAll("---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: APP}, spec: {selector: {matchLabels: {app: APP}}, "+
			"template: {metadata: {labels: {app: APP, testbed/stuck: image-pull}}, spec: {containers: [{name: c, image: none}]}}}}\n", "APP", name)
	}
	s := newShell(t, map[string]string{"apps.yaml": deployment("a") + deployment("b")})
	for _, line := range []string{"apply -n NS -f apps.yaml --wait=2s", "validate -n NS -f apps.yaml"} {
		s.says(1, line, "error: 2 objects are not ready:\n", "\nDeployment NS/a: ", "\nDeployment NS/b: ", "[apps.yaml:2]")
	}
}

func TestSeveralSourcesMakeOneSet(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/remote.yaml" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, configMaps("1", "remote"))
	}))
	t.Cleanup(server.Close)
	s := newShell(t, map[string]string{"shop/applier.yaml": "name: NS", "shop/a.yaml": configMaps("1", "local"), "one.yaml": configMaps("1", "file")})
	authority := filepath.Join(s.dir, "ca.pem")
	must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	s.env = append(s.env, "SSL_CERT_FILE="+authority, "AWS_REGION="+testbed.Region)
	account.PutObject("bundles", s.ns+".yaml", []byte(configMaps("1", "stored")))

	s.stdin = configMaps("1", "piped")
	sources := " -n NS -f shop -f one.yaml -f - -f s3://bundles/NS.yaml -f " + server.URL
	if listed := s.prints(0, "plan"+sources+"/remote.yaml?token=hunter2", "shop/a.yaml:2", server.URL+"/remote.yaml:2"); strings.Contains(listed, "hunter2") {
		t.Errorf("the query is in: %s", listed)
	}
	s.prints(0, "apply"+sources+"/remote.yaml", "5 created")
	s.prints(0, "plan -f "+server.URL+"/remote.yaml", "remote.yaml:2")

	// A source that fails must not be taken for one that was dropped.
	_, refusal := s.run(1, "apply"+sources+"/moved.yaml?token=hunter2")
	contains(t, refusal, "404")
	if strings.Contains(refusal, "hunter2") {
		t.Errorf("the query is in: %s", refusal)
	}
	s.says(1, "plan -f "+strings.Replace(server.URL, "https", "http", 1), "https://")
	s.stdin = ""
	s.says(1, "apply"+sources+"/remote.yaml", "stdin holds no manifest")
	s.prints(0, "apply -n NS -f shop -f one.yaml", "2 unchanged, 3 deleted")
}

func TestADiffBlamesAMissingNamespaceBeforeWhateverElseMightHelp(t *testing.T) {
	s := newShell(t, map[string]string{"a.yaml": `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: NS-new}}
` + configMaps("1", "a")})
	s.says(1, "diff -n NS-new -f a.yaml", "ConfigMap NS-new/a could not be tried, since it may need the change to Namespace NS-new")
}
