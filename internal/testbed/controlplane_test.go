package testbed

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A run on another version would prove nothing if it fell back to the default one.
func TestTheClusterHasTheVersionThatWasAskedFor(t *testing.T) {
	answer, err := cluster.Read(t.Context(), "/version")
	check(t, err, "reading the version")
	var server struct{ GitVersion string }
	check(t, json.Unmarshal(answer, &server), "decoding the version")
	t.Log("Kubernetes", server.GitVersion)
	release, _, _ := strings.Cut(server.GitVersion, "-")
	if asked := os.Getenv("EKSAPPLY_KUBERNETES"); asked != "" && !strings.HasPrefix(release+".", "v"+asked+".") {
		t.Errorf("the cluster runs %s, not %s", server.GitVersion, asked)
	}

	t.Setenv("EKSAPPLY_KUBERNETES", "1.0")
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"} {
		if path, err := Program(name); err == nil {
			t.Errorf("a version that was never fetched has %s in %s", name, filepath.Dir(path))
		}
	}
}
