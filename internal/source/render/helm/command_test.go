//go:build helmcommand

package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/testbed"
)

func TestHelmCommandStoresTheSameRecord(t *testing.T) {
	job := jobOf(map[string]string{
		"values.yaml":                    "name: a\nsub: {size: 1}",
		"values.schema.json":             `{"type": "object"}`,
		"files/a.txt":                    "a file",
		"templates/a.yaml":               "\n\n" + configMap("{{ .Values.name }}") + "\n\n---\n# only a comment\n---\n{apiVersion: v1, kind: Secret, metadata: {name: a}}",
		"templates/hook.yaml":            configMap("hook") + "  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '2'}\n",
		"templates/NOTES.txt":            "\nfor {{ .Release.Name }} on {{ .Capabilities.KubeVersion }} with {{ sortAlpha .Capabilities.APIVersions }}\n",
		"charts/sub/Chart.yaml":          "{apiVersion: v2, name: sub, version: 1.0.0}",
		"charts/sub/templates/b.yaml":    configMap("b{{ .Values.size }}"),
		"charts/sub/templates/NOTES.txt": "of the subchart",
	})
	job.Namespace, job.Values = cluster.Namespace(t), []byte(`{"name": "given"}`)
	result, _ := rendered(t, cluster.Config(), job)

	home := t.TempDir()
	archive := filepath.Join(home, "app.tgz")
	if err := os.WriteFile(archive, job.Chart, 0o644); err != nil {
		t.Fatal(err)
	}
	install := exec.CommandContext(t.Context(), must(testbed.Program("helm4")), "install", job.Name, archive, "-n", job.Namespace, "--set", "name=given")
	install.Env = []string{"HOME=" + home, "KUBECONFIG=" + cluster.Kubeconfig(t, cluster.Config())}
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	stored := cluster.Get(t, "v1", "Secret", job.Namespace, "sh.helm.release.v1.web.v1").Object["data"].(map[string]any)["release"].(string)
	packed := must(base64.StdEncoding.DecodeString(string(must(base64.StdEncoding.DecodeString(stored)))))

	renderedPart := func(text []byte) (release map[string]any) {
		if err := json.Unmarshal(text, &release); err != nil {
			t.Fatal(err)
		}
		release["info"] = release["info"].(map[string]any)["notes"]
		// Versions of Helm differ in whether they keep the blank lines after a document.
		release["manifest"] = regexp.MustCompile(`\n+`).ReplaceAllString(release["manifest"].(string), "\n")
		delete(release, "apply_method")
		return release
	}
	if diff := cmp.Diff(renderedPart(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))), renderedPart(must(json.Marshal(result.Record)))); diff != "" {
		t.Errorf("(-helm +ours)\n%s", diff)
	}
}
