package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// release writes nothing until all is built, so that no folder holds half of a release.
func release(targetNames []string, npmArch, dir string) error {
	if old, _ := os.ReadDir(dir); dir == "" || len(old) > 0 {
		return errors.New("a release needs -dir to name an empty folder")
	}
	npmTarget, err := lambdaTarget(npmArch)
	if err != nil {
		return err
	}
	var targets []target
	for _, name := range targetNames {
		t, err := parseTarget(name)
		if err != nil {
			return err
		}
		if !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	npm, err := readNPMPackage()
	if err != nil {
		return err
	}
	files, err := templates(npm.Version)
	if err != nil {
		return err
	}

	for _, t := range targets {
		fmt.Fprintf(os.Stderr, "building %s for %s/%s\n", npm.Version, t.os, t.arch)
		toolArchive, functionZip, err := t.archives(npm.Version)
		if err != nil {
			return err
		}
		files = append(files, toolArchive)
		if t.os == "linux" {
			files = append(files, functionZip)
		}
		if t == npmTarget {
			tarball, err := npm.tarball(t.arch, functionZip.data)
			if err != nil {
				return err
			}
			files = append(files, tarball)
		}
	}

	sums := checksums(files)
	if err := writeDir(dir, append(files, sums)); err != nil {
		return err
	}
	_, err = os.Stdout.Write(sums.data)
	return err
}

// archives returns the tool with its worker and, for Linux, the function with the same worker.
func (t target) archives(version string) (toolArchive, functionZip file, err error) {
	programs := []string{tool, worker}
	if t.os == "linux" {
		programs = append(programs, function)
	}
	built, err := t.build(version, programs...)
	if err != nil {
		return file{}, file{}, err
	}
	extension, compress := ".tar.gz", tarGzipped
	if t.os == "windows" {
		extension, compress = ".zip", zipped
	}
	toolArchive = file{name: fmt.Sprintf("eksapply-%s-%s-%s%s", version, t.os, t.arch, extension), mode: 0o644}
	if toolArchive.data, err = compress(built[:2]); err != nil || t.os != "linux" {
		return toolArchive, file{}, err
	}
	functionZip = file{name: functionZipName(version, lambdaArchitectures[t.arch]), mode: 0o644}
	functionZip.data, err = zipped(built[1:])
	return toolArchive, functionZip, err
}

func functionZipName(version, architecture string) string {
	return "eksapply-function-" + version + "-" + architecture + ".zip"
}

func checksums(files []file) file {
	sums := file{name: "SHA256SUMS", mode: 0o644}
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b file) int { return strings.Compare(a.name, b.name) }) {
		sums.data = append(sums.data, checksumLine(f.name, f.data)...)
	}
	return sums
}
