package bundle

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/pkg/object"
)

// Part is one of several folders or texts that make one plan.
type Part struct {
	// Name tells it from the others in messages. A text's also decides its phase, as a file's name does.
	Name  string
	Files fs.FS
	Text  []byte
}

// Parts stand where a bundle's Files do. Each is read as it would be alone, and must hold a
// manifest or the one applier.yaml. Their objects make one plan, in the order of the parts.
type Parts []Part

// Open finds nothing: a path has a meaning only within one part.
func (Parts) Open(name string) (fs.File, error) {
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

func (p Part) hasSettings() bool {
	if p.Files == nil {
		return isSettings(path.Base(p.Name))
	}
	entries, _ := fs.ReadDir(p.Files, ".") // loading reports what cannot be read
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return isSettings(entry.Name()) })
}

// nameOf is how a plan names a file of a part that is a folder.
func (p Part) nameOf(file string) string {
	return strings.TrimPrefix(strings.TrimSuffix(p.Name, "/")+"/", "./") + file
}

// blame adds the folder to an error that names only a file in it.
func (p Part) blame(err error) error {
	if err == nil || p.Files == nil {
		return err
	}
	return fmt.Errorf("%w in %s", err, p.Name)
}

// settings reads the one applier.yaml of all parts. It is at the root of a folder, or a part itself.
func (parts Parts) settings() (Settings, error) {
	settings, _ := ReadSettings(nil) // the defaults
	switch having := slices.DeleteFunc(slices.Clone(parts), func(p Part) bool { return !p.hasSettings() }); {
	case len(having) == 0:
		return settings, nil
	case len(having) > 1:
		return settings, object.InvalidInput.Errorf("%s and %s both give an applier.yaml, and a set has only one: remove one, or apply them one by one", having[0].Name, having[1].Name)
	case having[0].Files != nil:
		settings, err := ReadSettings(having[0].Files)
		return settings, having[0].blame(err)
	case strings.TrimSpace(string(having[0].Text)) == "":
		return settings, faultAt(having[0].Name, 0, "the file is empty: restore it, or leave it out")
	default:
		if err := settings.parse(having[0].Text); err != nil {
			return settings, faultAt(having[0].Name, 0, "%v", err)
		}
		return settings, nil
	}
}

// loadParts reads each part as it would a whole bundle, so that the paths in it keep their meaning.
func (l *loader) loadParts() error {
	parts, _ := l.source.Files.(Parts)
	kustomize := l.source.Settings.Kustomize
	if len(parts) == 0 {
		return l.loadAll()
	}
	folders := slices.DeleteFunc(slices.Clone(parts), func(p Part) bool { return p.Files == nil })
	l.plan.FromText = len(folders) == 0
	built := slices.IndexFunc(folders, func(p Part) bool { return len(folders) == 1 || p.hasSettings() })
	if kustomize != "" && built < 0 {
		return object.InvalidInput.Errorf("Kustomize names %q, but it is not clear in which source: give just one folder, or an applier.yaml in the one to build", kustomize)
	}
	for _, part := range parts {
		if part.Files == nil && part.hasSettings() {
			continue
		}
		l.source.Settings.Kustomize = ""
		if built >= 0 && part.Name == folders[built].Name {
			l.source.Settings.Kustomize = kustomize
		}
		if err := l.loadPart(part); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) loadPart(part Part) error {
	l.source.Files, l.source.Text, l.source.TextName = part.Files, part.Text, part.Name
	plan := l.plan
	objects, skipped, blank, deferred, faults := len(plan.Objects), len(plan.Skipped), len(plan.Blank), len(plan.Deferred), len(l.faults)
	warnings := plan.Warnings
	plan.Warnings = nil
	if err := l.loadAll(); err != nil {
		return part.blame(err)
	}
	plan.Warnings = append(warnings, plan.Warnings...)
	// A generator that has failed prints nothing, and what it printed last time would be pruned.
	if len(plan.Objects)+len(plan.Skipped)+len(l.faults) == objects+skipped+faults && !part.hasSettings() && !l.skims {
		return object.InvalidInput.Errorf("%s holds no manifest: give it at least one object, or leave it out", part.Name)
	}
	if part.Files == nil {
		return nil
	}
	for _, o := range plan.Objects[objects:] {
		o.File = part.nameOf(o.File)
	}
	for i := skipped; i < len(plan.Skipped); i++ {
		plan.Skipped[i].File = part.nameOf(plan.Skipped[i].File)
	}
	for _, names := range [][]string{plan.Blank[blank:], plan.Deferred[deferred:]} {
		for i, name := range names {
			names[i] = part.nameOf(name)
		}
	}
	for i := faults; i < len(l.faults); i++ {
		l.faults[i] = part.blame(l.faults[i])
	}
	return nil
}
