package bundle

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/internal/source/render/kustomize"
	"github.com/eksapply/eksapply/pkg/object"
)

// chosenKustomization returns the folder to build, or "" for a bundle of plain manifests.
func (l *loader) chosenKustomization() (string, error) {
	files, chosen := l.source.Files, l.source.Settings.Kustomize
	switch {
	// A bundle with a file named just Kustomization may have been applied file by file, and a build could rename its objects.
	case chosen == "" && files != nil && slices.ContainsFunc(kustomizationsIn(files, "."), func(name string) bool { return path.Ext(name) != "" }):
		return ".", nil
	case chosen == "":
		return "", nil
	case files == nil:
		return "", object.InvalidInput.Errorf("Kustomize names %q, but this bundle is a single text, without other files: give the whole folder, or a zip of it", chosen)
	}
	found, err := find(files, slashed(chosen))
	if err == nil && slices.Contains(kustomizationFiles, path.Base(found.name)) {
		found.name = path.Dir(found.name)
	}
	if err == nil && len(kustomizationsIn(files, found.name)) == 0 {
		err = errors.New("has no kustomization.yaml")
	}
	if err != nil {
		return "", object.InvalidInput.Errorf("Kustomize names %q, which %v; the choices are: %s", chosen, err, kustomizeChoices(files))
	}
	return found.name, nil
}

var isComponent = regexp.MustCompile(`(?m)^kind: *["']?Component\b`)

// kustomizationFolders returns those that can be built.
func kustomizationFolders(files fs.FS) (folders []string) {
	_ = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error { // planning reports what cannot be read
		switch {
		case err != nil || entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case slices.Contains(kustomizationFiles, entry.Name()):
			if raw, err := readFile(files, name); err == nil && !isComponent.Match(raw) {
				folders = append(folders, path.Dir(name))
			}
		}
		return nil
	})
	return folders
}

func kustomizeChoices(files fs.FS) string {
	const most = 20
	folders := kustomizationFolders(files)
	if len(folders) > most {
		folders = append(folders[:most], "...")
	}
	return cmp.Or(strings.Join(folders, ", "), "none")
}

// loadKustomization plans the output of a build.
func (l *loader) loadKustomization(folder string) error {
	g := l.newGatherer()
	top, err := g.folder(folder, "")
	if err != nil {
		return err
	}
	origins, err := g.origins()
	if err != nil {
		return err
	}
	secrets := l.replacer.secrets
	job := kustomize.Job{Kustomization: top.name, Files: map[string][]byte{}, Secrets: secrets.plain, StandInPrefix: secrets.prefix}
	for _, in := range g.order {
		job.Files[in.name] = []byte(in.text)
		if in.use == asResource && strings.TrimSpace(in.text) == "" {
			l.plan.Blank = append(l.plan.Blank, in.name)
		}
		if in.use == asResource && phaseOf(in.name) == object.PostHelm {
			l.plan.Deferred = append(l.plan.Deferred, in.name)
		}
	}
	built, err := kustomize.Build(job)
	if failure, ok := errors.AsType[*kustomize.Error](err); ok {
		return g.explain(failure, top)
	}
	if err != nil {
		return err
	}
	if len(built.Objects) > maxObjects {
		return faultAt(top.name, 0, "the bundle holds more than the limit of %d objects: split it", maxObjects)
	}
	secrets.addEncoded(built.Encoded)

	for _, made := range built.Objects {
		if err := l.loadBuilt(made, origins, top); err != nil {
			return err
		}
	}
	return nil
}

// loadBuilt gives an object, and each of its faults, the place where it was first written.
func (l *loader) loadBuilt(made kustomize.Object, origins origins, top *input) error {
	for doc, err := range document.Split(made.JSON, true) {
		from := origin{in: top, line: top.kustomization.Line()}
		if err == nil {
			from = cmp.Or(origins.of(doc, made.File), from)
		}
		if err == nil && l.skims {
			return l.skim(doc, &from.in.file, from.line)
		}
		o := &Object{Phase: phaseOf(from.in.name), File: from.in.name, Line: from.in.line(from.line), file: &from.in.file, bookmark: from.bookmark}
		if err == nil {
			err = l.build(o, doc, new(document.Decoder), from.lineOf)
		}
		if err == nil && o.Release != nil {
			err = refuseRoundedText(doc, from)
		}
		// The built text is one line, which is not the user's.
		if fault, ok := err.(*document.Error); ok { //nolint:errorlint // a wrapped one is in a values file
			fault.Line = max(fault.Line, from.line)
		}
		if err == nil {
			l.plan.Objects = append(l.plan.Objects, o)
		} else if err := l.fail(o.file, o.Ref, err); err != nil {
			return err
		}
		l.expandedBytes += len(o.JSON)
		if l.expandedBytes > maxBundleBytes {
			return bundleTooLarge(top.name)
		}
	}
	return nil
}

// refuseRoundedText keeps a chart's version 1.10 from being installed as 1.1.
func refuseRoundedText(doc document.Document, from origin) error {
	for _, field := range []string{"spec.version", "spec.credentials.username", "spec.credentials.password"} {
		if slices.ContainsFunc(doc.Select(field), document.Document.IsNumber) {
			return atField(from.lineOf, badField(field, "needs quotes: Kustomize reads it as a number, and makes 1.1 of 1.10"))
		}
	}
	return nil
}
