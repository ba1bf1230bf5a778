package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folderOf makes a folder of files that each hold their own name.
func folderOf(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		must(t, writeFile(filepath.Join(dir, name), []byte(name), 0o644))
	}
	return dir
}

func zipOf(t *testing.T, bundle string) []byte {
	t.Helper()
	files, err := readBundle(bundle)
	must(t, err)
	target := filepath.Join(t.TempDir(), "dist", "out.zip")
	must(t, writeZip(target, append(files, file{name: "bootstrap", mode: 0o755})))
	data, err := os.ReadFile(target)
	must(t, err)
	return data
}

func TestZipHoldsOnlyWhatTheFunctionReads(t *testing.T) {
	bundle := folderOf(t, "applier.yaml", "my apps/Web.YML", "z.json", "README.md", ".env", ".git/config.yaml")
	must(t, os.Symlink(folderOf(t, "crd.yaml"), filepath.Join(bundle, "linked")))

	data := zipOf(t, bundle)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	var got []string
	for _, entry := range archive.File {
		got = append(got, entry.Mode().String()+" "+entry.Name)
	}
	want := []string{
		"-rw-r--r-- manifests/applier.yaml",
		"-rw-r--r-- manifests/linked/crd.yaml",
		"-rw-r--r-- manifests/my apps/Web.YML",
		"-rw-r--r-- manifests/z.json",
		"-rwxr-xr-x bootstrap",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestZipHoldsTheLockAndItsCharts(t *testing.T) {
	bundle := folderOf(t, "a.yaml", "vendor/web-1.0.0.tgz", "vendor/unused.tgz")
	lock := fmt.Sprintf("charts: [{chart: 'oci://example.com/web', version: 1.0.0, sha256: '%x', file: vendor/web-1.0.0.tgz}]", sha256.Sum256([]byte("vendor/web-1.0.0.tgz")))
	must(t, writeFile(filepath.Join(bundle, "applier.lock"), []byte(lock), 0o644))
	files, err := readBundle(bundle)
	if err != nil || len(files) != 3 || files[1].name != "manifests/applier.lock" || files[2].name != "manifests/vendor/web-1.0.0.tgz" {
		t.Errorf("it holds %v: %v", files, err)
	}
}

// Even an empty manifests folder would pass for a bundle.
func TestZipWithoutABundleHoldsOnlyTheProgram(t *testing.T) {
	data := zipOf(t, "")
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	if len(archive.File) != 1 || archive.File[0].Name != "bootstrap" {
		t.Errorf("the zip holds %v", archive.File)
	}
}

func TestZipDependsOnlyOnNamesAndContents(t *testing.T) {
	first, second := folderOf(t, "a.yaml", "b.yaml"), folderOf(t, "b.yaml", "a.yaml")
	changed := filepath.Join(second, "a.yaml")
	must(t, os.Chtimes(changed, time.Time{}, time.Unix(1e9, 0)))
	must(t, os.Chmod(changed, 0o700))
	if !bytes.Equal(zipOf(t, first), zipOf(t, second)) {
		t.Error("a file's time, mode or folder changed the zip")
	}
	must(t, os.WriteFile(changed, []byte("other"), 0o644))
	if bytes.Equal(zipOf(t, first), zipOf(t, second)) {
		t.Error("a file's content did not change the zip")
	}
}

func TestBadInputIsRefusedBeforeBuilding(t *testing.T) {
	good, dangling, looping := folderOf(t, "a.yaml"), folderOf(t, "a.yaml"), folderOf(t, "a.yaml")
	must(t, os.Symlink("gone", filepath.Join(dangling, "crds")))
	must(t, os.Symlink(".", filepath.Join(looping, "self")))
	for _, tc := range []struct{ bundle, arch, want string }{
		{filepath.Join(good, "typo"), "arm64", "does not exist"},
		{filepath.Join(good, "a.yaml"), "arm64", "is a file"},
		{folderOf(t, "README.md", ".hidden.yaml"), "arm64", "holds no .yaml"},
		{dangling, "arm64", "crds: no such file"},
		{looping, "arm64", "too many levels of symbolic links"},
		{good, "riscv64", "Lambda runs arm64 or x86_64"},
	} {
		err := pack(tc.bundle, tc.arch, filepath.Join(t.TempDir(), "out.zip"), "", io.Discard)
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func TestOnlyABuildWithoutABundleGetsTheNote(t *testing.T) {
	for bundle, want := range map[string]bool{"": true, folderOf(t, "a.yaml"): false} {
		var notes strings.Builder
		// The architecture spares the test a cross-compilation.
		err := pack(bundle, "riscv64", "", t.TempDir(), &notes)
		if err == nil || !strings.Contains(err.Error(), "Lambda runs") {
			t.Errorf("the bundle %q did not get as far as the build: %v", bundle, err)
		}
		if strings.Contains(notes.String(), "BUNDLE is not set") != want {
			t.Errorf("the bundle %q got the note %q", bundle, &notes)
		}
	}
}

func TestFolderIsFilledOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	must(t, writeDir(dir, []file{{name: "manifests/old.yaml", mode: 0o644}}))
	err := writeDir(dir, []file{{name: "manifests/new.yaml", mode: 0o644}})
	if err == nil || !strings.Contains(err.Error(), "already holds manifests") {
		t.Errorf("got %v, want a refusal to mix two bundles", err)
	}
}

// standInCheckout moves to a copy of what a build reads. The real programs take minutes to compile,
// so three that only print their version stand in their places.
func standInCheckout(t *testing.T) {
	t.Helper()
	checkout := t.TempDir()
	write := func(name, text string) { must(t, writeFile(filepath.Join(checkout, name), []byte(text), 0o644)) }
	for _, name := range []string{"template.yaml", "infra/cluster-access.yaml", "infra/cdk/package.json", "infra/cdk/README.md", "internal/version/version.go"} {
		text, err := os.ReadFile(filepath.Join("../..", name))
		must(t, err)
		write(name, string(text))
	}
	must(t, os.CopyFS(filepath.Join(checkout, "infra/statemachines"), os.DirFS("../statemachines")))
	for _, compiled := range []string{".jsii", "lib/index.js", "lib/index.d.ts", "function/eksapply-stale.zip", "dist/python/setup.py", "dist/python/src/stale.jsii.tgz"} {
		write("infra/cdk/"+compiled, compiled)
	}
	write("go.mod", "module github.com/eksapply/eksapply\ngo 1.26")
	for _, program := range []string{function, tool, worker} {
		_, err := os.Stat(filepath.Join("../..", program, "main.go"))
		must(t, err)
		write(program+"/main.go", `package main; import "github.com/eksapply/eksapply/internal/version"; func main() { print(version.String()) }`)
	}
	t.Chdir(checkout)
}

func TestTheWorkerLiesBesideTheFunctionAndBothCanBeRun(t *testing.T) {
	standInCheckout(t)
	dir := t.TempDir()
	must(t, pack("", "x86_64", "", dir, io.Discard))
	for _, name := range []string{"bootstrap", "eksapply-helm"} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if info.Mode() != 0o755 || info.Size() == 0 {
			t.Errorf("%s has the mode %s and %d bytes", name, info.Mode(), info.Size())
		}
	}
}
