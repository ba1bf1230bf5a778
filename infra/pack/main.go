// Command pack builds the function and its Helm worker, and puts them beside a bundle, in a zip or a folder.
// The same sources and Go version give the same bytes, wherever and whenever it runs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
)

const noBundleNote = "note: BUNDLE is not set, so the function has no bundle: requests must bring Manifest or Url, and tenants are refused"

func main() {
	bundle := flag.String("bundle", "", "the `folder` of manifests to package, if any")
	arch := flag.String("arch", "", "arm64, or amd64 (also x86_64)")
	zipPath := flag.String("zip", "", "write this zip `file`")
	dir := flag.String("dir", "", "fill this `folder` instead")
	flag.Parse()
	if err := pack(*bundle, *arch, *zipPath, *dir, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func pack(bundle, arch, zipPath, dir string, notes io.Writer) error {
	if (zipPath == "") == (dir == "") {
		return errors.New("give either -zip or -dir")
	}
	files, err := readBundle(bundle)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		fmt.Fprintln(notes, noBundleNote)
	}
	built, err := buildPrograms(arch)
	if err != nil {
		return err
	}
	files = append(files, built...)
	if dir != "" {
		return writeDir(dir, files)
	}
	return writeZip(zipPath, files)
}

// programs lie at the package's root under their folders' names: the function looks for the worker beside itself.
var programs = []string{"./lambda/bootstrap", "./cmd/eksapply-helm"}

func buildPrograms(arch string) ([]file, error) {
	goarch, known := map[string]string{"arm64": "arm64", "amd64": "amd64", "x86_64": "amd64"}[arch]
	if !known {
		return nil, fmt.Errorf("the architecture is %q: Lambda runs arm64 or x86_64", arch)
	}
	scratch, err := os.MkdirTemp("", "eksapply-pack")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	// Without -buildvcs=false, a commit that changes no code would change the zip.
	build := exec.Command("go", append([]string{
		"build", "-trimpath", "-buildvcs=false", "-tags=lambda.norpc", "-ldflags=-s -w -buildid=", "-o", scratch,
	}, programs...)...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+goarch, "GOAMD64=v1", "GOARM64=v8.0")
	build.Stdout, build.Stderr = os.Stdout, os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("building the function: %w", err)
	}
	built := make([]file, len(programs))
	for i, program := range programs {
		built[i] = file{name: path.Base(program), mode: 0o755}
		if built[i].data, err = os.ReadFile(filepath.Join(scratch, built[i].name)); err != nil {
			return nil, err
		}
	}
	return built, nil
}
