package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// release writes nothing until all is built, so that no folder holds half of a release.
func release(targetNames []string, dir string) error {
	if old, _ := os.ReadDir(dir); dir == "" || len(old) > 0 {
		return errors.New("a release needs -dir to name an empty folder")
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
	python, err := readPythonSources()
	if err != nil {
		return err
	}
	files, err := templates(npm.Version)
	if err != nil {
		return err
	}

	var functions []file
	for _, t := range targets {
		fmt.Fprintf(os.Stderr, "building %s for %s/%s\n", npm.Version, t.os, t.arch)
		tools, functionZip, err := t.archives(npm)
		if err != nil {
			return err
		}
		files = append(files, tools...)
		if t.os == "linux" {
			files = append(files, functionZip)
			functions = append(functions, file{"function/eksapply-" + t.arch + ".zip", 0o644, functionZip.data})
		}
	}
	if len(functions) > 0 {
		tarball, err := npm.tarball(functions)
		if err != nil {
			return err
		}
		sdist, err := npm.sdist(python, tarball.data)
		if err != nil {
			return err
		}
		files = append(files, tarball, sdist)
	}

	sums := checksums(files)
	if err := writeDir(dir, append(files, sums)); err != nil {
		return err
	}
	_, err = os.Stdout.Write(sums.data)
	return err
}

// archives returns the tool with its worker, plain and for npm, and, for Linux, the function with the same worker.
func (t target) archives(npm *npmPackage) (tools []file, functionZip file, err error) {
	programs := []string{tool, worker}
	if t.os == "linux" {
		programs = append(programs, function)
	}
	built, err := t.build(npm.Version, programs...)
	if err != nil {
		return nil, file{}, err
	}
	notices, err := t.notices(programs...)
	if err != nil {
		return nil, file{}, err
	}
	ofTool, ofFunction := slices.Concat(built[:2], []file{notices}), slices.Concat(built[1:], []file{notices})
	extension, compress := ".tar.gz", tarGzipped
	if t.os == "windows" {
		extension, compress = ".zip", zipped
	}
	plain := file{name: fmt.Sprintf("eksapply-%s-%s-%s%s", npm.Version, t.os, t.arch, extension), mode: 0o644}
	if plain.data, err = compress(ofTool); err != nil {
		return nil, file{}, err
	}
	forNPM, err := npm.toolTarball(t, ofTool)
	if err == nil && t.os == "linux" {
		functionZip = file{name: functionZipName(npm.Version, lambdaArchitectures[t.arch]), mode: 0o644}
		functionZip.data, err = zipped(ofFunction)
	}
	return []file{plain, forNPM}, functionZip, err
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
