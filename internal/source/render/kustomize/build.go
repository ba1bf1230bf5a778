package kustomize

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// root is where the library sees the bundle. Under "/", a ".." too many would go unnoticed.
const root = "/bundle"

func build(job Job) (Result, error) {
	keepOrigins, err := askForOrigins(job)
	if err != nil {
		return Result{}, err
	}
	folder := path.Dir(job.Kustomization)
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(newFiles(job.Files), path.Join(root, folder))
	if err != nil {
		return Result{}, err
	}
	var result Result
	if result.Encoded, err = settleSecrets(built.Resources(), job); err != nil {
		return Result{}, err
	}
	size := 0
	for _, manifest := range built.Resources() {
		o := Object{File: originOf(manifest, folder)}
		if !keepOrigins {
			if err := manifest.SetOrigin(nil); err != nil {
				return Result{}, err
			}
		}
		encoded, err := manifest.MarshalJSON()
		if err != nil {
			return Result{}, fmt.Errorf("%s: %w", manifest.CurId(), err)
		}
		size += len(encoded)
		if size > maxOutputBytes {
			return Result{}, fmt.Errorf("its output is larger than the limit of %d MiB: split it", maxOutputBytes>>20)
		}
		o.JSON = string(encoded)
		result.Objects = append(result.Objects, o)
	}
	return result, nil
}

// askForOrigins has the library note each object's file, and reports whether the author had asked for that.
func askForOrigins(job Job) (already bool, err error) {
	var top types.Kustomization
	if err := top.Unmarshal(job.Files[job.Kustomization]); err != nil {
		return false, err
	}
	if slices.Contains(top.BuildMetadata, types.OriginAnnotations) {
		return true, nil
	}
	top.BuildMetadata = append(top.BuildMetadata, types.OriginAnnotations)
	job.Files[job.Kustomization], err = json.Marshal(top)
	return false, err
}

func originOf(manifest *resource.Resource, folder string) string {
	origin, _ := manifest.GetOrigin() // one that a manifest brought along may be malformed
	// An object that has lost its origin gets that of the next transformer.
	if origin == nil || strings.HasSuffix(origin.ConfiguredBy.Kind, "Transformer") {
		return ""
	}
	return path.Join(folder, filepath.ToSlash(cmp.Or(origin.Path, origin.ConfiguredIn)))
}

// files has the few methods that a build calls. The library's own file system in memory refuses a space in a name.
// The library joins and compares paths with the system's separator, so names are kept that way.
type files struct {
	filesys.FileSystem
	contents map[string][]byte
	folders  map[string]bool
}

func newFiles(contents map[string][]byte) files {
	f := files{contents: map[string][]byte{}, folders: map[string]bool{}}
	for name, content := range contents {
		name = filepath.Join(root, name)
		f.contents[name] = content
		for folder := filepath.Dir(name); !f.folders[folder]; folder = filepath.Dir(folder) {
			f.folders[folder] = true
		}
	}
	return f
}

func (f files) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = filepath.Clean(name)
	if f.folders[name] {
		return filesys.ConfirmedDir(name), "", nil
	}
	_, err := f.ReadFile(name)
	return filesys.ConfirmedDir(filepath.Dir(name)), filepath.Base(name), err
}

func (f files) ReadFile(name string) ([]byte, error) {
	content, found := f.contents[name]
	if !found {
		return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return content, nil
}

// RemoveAll is called after a clone that could not start.
func (files) RemoveAll(string) error { return nil }

var (
	// The library wraps an error once for each kustomization on the way to it.
	enteredFolder = regexp.MustCompile(`(?s)^.*(?:recursed accumulation of|recursed merging from|make target for) path '([^']*)': `)
	// It tries each resource as a file and as a folder, and tells of both.
	triedBothWays = regexp.MustCompile(`(?s)^accumulating resources: accumulation err='(?:accumulating resources from '[^']*': )?(.*)': must build at directory: .*file is not directory`)
	triedAsFile   = regexp.MustCompile(`^accumulating resources: (accumulation err='.*must resolve to a file': )?`)
	// It repeats whole entries and patches, which may hold a Secret's values.
	repeatedEntry = regexp.MustCompile("(?s) with config: `.*`| from \\[patch: \".*\"\\]")
)

// explain leaves of the library's message the innermost cause.
func explain(err error) *Error {
	if err == nil {
		return nil
	}
	failure := &Error{Cause: err.Error()}
	for strings.Contains(failure.Cause, `accumulateDirectory: "`) { // a component's error is quoted
		_, quoted, _ := strings.Cut(failure.Cause, "accumulateDirectory: ")
		if _, err := fmt.Sscanf(quoted, "%q", &failure.Cause); err != nil {
			break
		}
	}
	if entered := enteredFolder.FindStringSubmatch(failure.Cause); entered != nil {
		failure.Folder, failure.Cause = path.Join(".", strings.TrimPrefix(filepath.ToSlash(entered[1]), root)), failure.Cause[len(entered[0]):]
	}
	cause := triedAsFile.ReplaceAllString(triedBothWays.ReplaceAllString(failure.Cause, "$1"), "")
	switch {
	case strings.Contains(cause, "--enable-helm"):
		cause = "Helm's generator is not run: list a HelmRelease under resources instead"
	case strings.Contains(cause, "external plugins disabled"):
		cause += ": no plugin is run, so put its output into the bundle"
	case strings.Contains(cause, "no 'git' program"), strings.Contains(cause, ErrRemote.Error()):
		cause = "a path " + ErrRemote.Error()
	case strings.Contains(cause, "literal sources ["): // it repeats them all
		cause = "a generator has a literal that is not KEY=VALUE"
	case strings.Contains(cause, "is not in or below"):
		cause += ": move the file below its kustomization, or give its folder a kustomization and name that"
	}
	failure.Cause = strings.NewReplacer(filepath.FromSlash(root+"/"), "", filepath.FromSlash(root)+"'", ".'").Replace(repeatedEntry.ReplaceAllString(cause, ""))
	return failure
}
