package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestNoticesAreThoseOfWhatIsLinked(t *testing.T) {
	dir, files := t.TempDir(), fstest.MapFS{}
	for name, text := range map[string]string{
		"app/go.mod":  "module app\ngo 1.24\nrequire (\nexample.com/lib v1.2.3\n)\nreplace example.com/lib => ../lib",
		"app/main.go": "package main\nimport _ \"example.com/lib/copied/inner\"\nfunc main() {}", "app/LICENSE": "our own",
		"lib/go.mod": "module example.com/lib", "lib/LICENSE.md": "the module's terms", "lib/NOTICE": "the module's credits",
		"lib/copied/COPYING": "a copy's terms", "lib/copied/inner/license.go": "package inner // code", "lib/unused/LICENSE": "unlinked terms",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	must(t, os.CopyFS(dir, files))
	t.Chdir(filepath.Join(dir, "app"))
	notices, err := target{"linux", "amd64"}.notices(".")
	must(t, err)
	for phrase, want := range map[string]bool{
		"==== example.com/lib@v1.2.3/LICENSE.md\n\nthe module's terms": true, "the module's credits": true, "a copy's terms": true, "The Go Authors": true,
		"our own": false, "unlinked terms": false, "package inner": false, dir: false,
	} {
		if strings.Contains(string(notices.data), phrase) != want {
			t.Errorf("%q is in the notices: want %t", phrase, want)
		}
	}

	must(t, os.Remove("../lib/LICENSE.md"))
	if _, err := (target{"linux", "amd64"}).notices("."); err == nil || !strings.Contains(err.Error(), "example.com/lib@v1.2.3 has no licence") {
		t.Errorf("a module without a licence gave %v", err)
	}
}
