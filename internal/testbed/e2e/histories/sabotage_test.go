package histories_test

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var sabotage = flag.Bool("sabotage", false, "build the engine with a fault for each promise, and want the histories to find it")

// faults each break one promise, by a change to one file under internal/.
var faults = map[string]struct{ file, old, broken string }{
	"data":     {"engine/prune/needed.go", "if r.recorded.IsMember() && !r.Live", "if false && !r.Live"},
	"success":  {"engine/run/prune.go", "r.pruneJob().Run(ctx, r.certainCandidates())", "r.pruneJob().Run(ctx, nil)"},
	"way back": {"source/rendering/rendering.go", "case r.IsCurrent(),", "case r.Pin != nil && r.latest != nil, r.IsCurrent(),"},
	"diff":     {"engine/run/preview.go", "p.Changes = append(p.Changes, r.previewOf(ctx, s))", `if s.Kind != "Deployment" { p.Changes = append(p.Changes, r.previewOf(ctx, s)) }`},
	"drift":    {"engine/drift/fields.go", "if c.Owned {", "if false {"},
	"secrecy":  {"kube/mask/fingerprints.go", "return Fingerprints{}.With(found...)", "return Fingerprints{}.With(found[:0]...)"},
}

// Without -sabotage, it checks only that each fault still fits its file.
func TestEachPromiseIsSeenToBreak(t *testing.T) {
	for promise, fault := range faults {
		t.Run(promise, func(t *testing.T) {
			path, _ := filepath.Abs(filepath.Join("../../..", fault.file))
			source, err := os.ReadFile(path)
			if err != nil || strings.Count(string(source), fault.old) != 1 {
				t.Fatalf("%s does not have %q once: %v", fault.file, fault.old, err)
			}
			if !*sabotage {
				return
			}
			broken, overlay := filepath.Join(t.TempDir(), "broken.go"), filepath.Join(t.TempDir(), "overlay.json")
			if err := errors.Join(
				os.WriteFile(broken, []byte(strings.Replace(string(source), fault.old, fault.broken, 1)), 0o600),
				os.WriteFile(overlay, []byte(asJSON(event{"Replace": event{path: broken}})), 0o600),
			); err != nil {
				t.Fatal(err)
			}
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-run", "^TestHistories$", "-histories", "50", "-until", promise).CombinedOutput()
			_, finding, found := strings.Cut(string(output), "BROKEN "+promise+":")
			if !found {
				t.Fatalf("no history has found it:\n%s", output)
			}
			t.Logf("found:%.200s", finding)
		})
	}
}
