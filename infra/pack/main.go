// Command pack builds the function and its Helm worker, and puts them beside a bundle, in a zip or a folder.
// With -release it writes the files of a release instead.
// The same sources and Go version give the same bytes, wherever and whenever it runs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
)

const noBundleNote = "note: BUNDLE is not set, so the function has no bundle: requests must bring Manifest or Url, and tenants are refused"

func main() {
	bundle := flag.String("bundle", "", "the `folder` of manifests to package, if any")
	arch := flag.String("arch", "", "arm64, or amd64 (also x86_64)")
	zipPath := flag.String("zip", "", "write this zip `file`")
	dir := flag.String("dir", "", "fill this `folder` instead")
	targets := flag.String("release", "", "write into -dir a release for these `targets`, such as \"linux/arm64 darwin/arm64\"")
	flag.Parse()
	var err error
	if *targets != "" {
		err = release(strings.Fields(*targets), *dir)
	} else {
		err = pack(*bundle, *arch, *zipPath, *dir, os.Stderr)
	}
	if err != nil {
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
	platform, err := lambdaTarget(arch)
	if err != nil {
		return err
	}
	built, err := platform.build("", function, worker)
	if err != nil {
		return err
	}
	files = append(files, built...)
	if dir != "" {
		return writeDir(dir, files)
	}
	return writeZip(zipPath, files)
}
