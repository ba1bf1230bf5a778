package helm

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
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
