package cloud

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/pkg/object"
)

const (
	maxZipEntries   = 50_000
	maxZipNameBytes = 1024
)

var errTooManyEntries = fmt.Errorf("the zip has more than the limit of %d entries", maxZipEntries)

// openZip unpacks nothing: planning reads one file at a time, within its limits.
func openZip(content []byte, shown string) (fs.FS, error) {
	// The reader would allocate every entry before it could be asked how many there are.
	const directoryHeader = "PK\x01\x02"
	if bytes.Count(content, []byte(directoryHeader)) > maxZipEntries {
		return nil, object.InvalidInput.Errorf("%w [%s]", errTooManyEntries, shown)
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if archive == nil {
		return nil, object.InvalidInput.Errorf("the download is not a zip: %v [%s]", err, shown)
	}
	if err := checkEntries(archive.File); err != nil {
		return nil, object.InvalidInput.Errorf("%w [%s]", err, shown)
	}
	// tar writes an entry for the root, which the reader would take for a malformed name.
	archive.File = slices.DeleteFunc(archive.File, func(entry *zip.File) bool { return path.Clean(entry.Name) == "." })
	if _, err := fs.ReadDir(archive, "."); err != nil {
		return nil, object.InvalidInput.Errorf("cannot read the zip: %v [%s]", err, shown)
	}
	return archive, nil
}

// bundleIn returns the only folder of a zip, or else all of it. Zipping a folder, instead of its content, puts applier.yaml one level down.
func bundleIn(archive fs.FS) (fs.FS, error) {
	top, _ := fs.ReadDir(archive, ".") // openZip has read it
	top = slices.DeleteFunc(top, func(entry fs.DirEntry) bool {
		return entry.Name() == "__MACOSX" || strings.HasPrefix(entry.Name(), ".")
	})
	if len(top) == 1 && top[0].IsDir() {
		return fs.Sub(archive, top[0].Name())
	}
	return archive, nil
}

// Files returns the bundle of a zip, or nil for a text. For a kustomization, that is the whole zip if only that has the
// path: a bundle that holds nothing but k8s/ is zipped just like the folder k8s. An applier.yaml marks the root in any case.
func (d Download) Files(kustomization string) fs.FS {
	has := func(files fs.FS, name string) bool {
		_, err := fs.Stat(files, name)
		return err == nil
	}
	name := path.Clean(strings.ReplaceAll(strings.TrimSpace(kustomization), `\`, "/"))
	if d.archive != nil && has(d.archive, name) && !has(d.bundle, name) && !has(d.bundle, "applier.yaml") {
		return d.archive
	}
	return d.bundle
}

func checkEntries(entries []*zip.File) error {
	// The reader makes an entry of every folder that a name implies.
	paths := map[string]bool{}
	for _, entry := range entries {
		entry.Name = strings.ReplaceAll(entry.Name, `\`, "/") // or a folder would list it under its whole path
		name := entry.Name
		switch {
		case len(name) > maxZipNameBytes:
			return fmt.Errorf("a zip entry's name is longer than the limit of %d bytes", maxZipNameBytes)
		case !filepath.IsLocal(name) || entry.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("the zip entry %q is a link, or names a path outside the bundle", entry.Name)
		}
		for name = path.Clean(name); name != "." && !paths[name]; name = path.Dir(name) {
			paths[name] = true
		}
		if len(paths) > maxZipEntries {
			return errTooManyEntries
		}
	}
	return nil
}
