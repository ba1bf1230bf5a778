package bundle

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// file is a manifest file after its replacements.
type file struct {
	name string
	text string
	// lines holds the user's line for each line of text, where a replacement spans lines.
	lines []int32
}

func (f *file) documents() iter.Seq2[document.Document, error] {
	return document.Split(f.text, strings.EqualFold(path.Ext(f.name), ".json"))
}

// line returns the line that the user sees for a line of f.text.
func (f *file) line(number int) int {
	if number < 1 || len(f.lines) == 0 {
		return number
	}
	return int(f.lines[min(number, len(f.lines))-1])
}

// shelve keeps the text of a planned file while there is room. Without it, a failure names the line of its object and not of its field.
func (p *Plan) shelve(f *file, objects []*Object) {
	p.SourceBytes += len(f.text)
	if p.SourceBytes <= memory.TextShare(memory.Size()) {
		return
	}
	f.text = ""
	for _, o := range objects {
		o.bookmark = document.Bookmark{}
	}
}

func lineOfText(text, part string) int {
	before, _, _ := strings.Cut(text, part)
	return 1 + strings.Count(before, "\n")
}

// unchosenKustomization keeps two overlays from being applied together.
func unchosenKustomization(files fs.FS, name string) error {
	if !slices.Contains(kustomizationFiles, path.Base(name)) {
		return faultAt(name, 1, "Kustomize would not find this file: name it kustomization.yaml")
	}
	return faultAt(name, 1, "the bundle has kustomizations, and none is chosen: give Kustomize, -k, or kustomize in applier.yaml; the choices are: %s", kustomizeChoices(files))
}

func strayChart(folder string) error {
	remedy := "name it in a HelmRelease, as chart: ./" + folder + ", or move it out of the bundle"
	if folder == "." {
		remedy = "put it in a folder of a bundle, and name that in a HelmRelease"
	}
	return faultAt(path.Join(folder, chartFile), 1, "this is a Helm chart that no release installs: %s", remedy)
}

func isManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

func isSettings(name string) bool {
	return strings.EqualFold(name, "applier.yaml") || strings.EqualFold(name, "applier.yml")
}

// listing is what a bundle holds, in path order.
type listing struct {
	// manifests include the values files, which only a release can tell from them.
	manifests []string
	// charts are folders, of which nothing is among the manifests.
	charts []string
}

// listManifests judges sizes before anything is read.
func listManifests(files fs.FS) (listing, error) {
	if isChart(files, ".") {
		return listing{}, strayChart(".")
	}
	var (
		names, charts []string
		total         int64
		visit         fs.WalkDirFunc
	)
	visit = func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return unreadable(err)
		}
		base := strings.ToLower(entry.Name())
		switch hidden := name != "." && strings.HasPrefix(base, "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() && isChart(files, name):
			charts = append(charts, name)
			return fs.SkipDir
		case hidden, entry.IsDir(), isSettings(name):
			return nil
		}
		info, err := fs.Stat(files, name)
		switch {
		case err != nil:
			return unreadable(err)
		case info.IsDir(): // a link; passing over it would prune what it holds
			return fs.WalkDir(files, name, visit)
		case base == "kustomization.yaml" || base == "kustomization.yml" || entry.Name() == "Kustomization":
			return unchosenKustomization(files, name)
		case isSettings(base):
			return faultAt(name, 1, "applier.yaml belongs at the root of the bundle")
		case base == LockFile && name != LockFile:
			return nestedLock(name)
		case !isManifestName(base):
			return nil
		case info.Size() > document.MaxBytes || info.Size() < 0:
			return fileTooLarge(name)
		}
		total += info.Size()
		if total > maxBundleBytes {
			return bundleTooLarge(name)
		}
		names = append(names, name)
		return nil
	}
	err := fs.WalkDir(files, ".", visit)
	slices.Sort(names)
	return listing{names, charts}, err
}

func readFile(files fs.FS, name string) ([]byte, error) {
	f, err := files.Open(name)
	if err != nil {
		return nil, unreadable(err)
	}
	defer f.Close()
	var raw bytes.Buffer
	if info, err := f.Stat(); err == nil { // a buffer that grew as it filled would take twice the size
		raw.Grow(int(min(max(info.Size(), 0), document.MaxBytes)) + bytes.MinRead)
	}
	if _, err := raw.ReadFrom(io.LimitReader(f, document.MaxBytes+1)); err != nil {
		return nil, faultAt(name, 0, "cannot read the file: %v", err)
	}
	if raw.Len() > document.MaxBytes {
		return nil, fileTooLarge(name)
	}
	return raw.Bytes(), nil
}

func faultAt(file string, line int, format string, args ...any) error {
	return object.Entry{File: file, Line: line, Cause: fmt.Sprintf(format, args...)}.Err(object.InvalidInput)
}

func unreadable(err error) error {
	return object.InvalidInput.Errorf("cannot read the bundle: %w", err)
}

func fileTooLarge(name string) error {
	return faultAt(name, 0, "the file is larger than the limit of %d MiB: split it", document.MaxBytes>>20)
}

func bundleTooLarge(name string) error {
	return faultAt(name, 0, "the bundle is larger than the limit of %d MiB: split it", maxBundleBytes>>20)
}
