package helm

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestTheWorkerIsFoundBesideTheTargetOfALink(t *testing.T) {
	unpacked, err := filepath.EvalSymlinks(t.TempDir())
	tool, link := filepath.Join(unpacked, "eksapply"), filepath.Join(t.TempDir(), "eksapply")
	if err := errors.Join(err, os.WriteFile(tool, nil, 0o755), os.Symlink(tool, link)); err != nil {
		t.Fatal(err)
	}
	if got := placesNear(link); got[0] != filepath.Join(unpacked, program) {
		t.Errorf("the worker in %s is looked for at %v", unpacked, got)
	}
}

// It is not parallel, since a process forked meanwhile would keep the new file open, and so from being run.
func TestAWorkerOfAnotherBuildIsRefused(t *testing.T) {
	otherPath := ownPaths + strings.Repeat("0", len(JobPath)-len(ownPaths))
	other := filepath.Join(t.TempDir(), program)
	if err := os.WriteFile(other, bytes.ReplaceAll(must(os.ReadFile(cluster.HelmWorker(t))), []byte(JobPath), []byte(otherPath)), 0o755); err != nil {
		t.Fatal(err)
	}
	_, err := NewWorkers(nil, other).Render(t.Context(), jobOf(nil))
	wantError(t, err, object.InvalidInput, "install both from one build")
}
