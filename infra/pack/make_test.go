package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// A default would be applied in place of the bundle that a build forgot, and prune it.
func TestMakeChoosesNoBundle(t *testing.T) {
	for _, bundle := range []string{"", "my $manifests"} {
		show := exec.Command("make", "--silent", "--no-print-directory", "-C", "../..", "-f", "Makefile", "-f", "-", "show-bundle")
		show.Stdin = strings.NewReader(`show-bundle: ; @printf %s "$$BUNDLE"`)
		show.Env = []string{"PATH=" + os.Getenv("PATH")}
		if bundle != "" {
			show.Env = append(show.Env, "BUNDLE="+bundle)
		}
		got, err := show.CombinedOutput()
		if err != nil || string(got) != bundle {
			t.Errorf("recipes get the bundle %q, want %q (%v)", got, bundle, err)
		}
	}
}
