package cloud

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/pkg/object"
)

const maxZipEntries = 50_000

// openZip returns the bundle in an archive. Nothing is unpacked here: planning
// reads one file at a time, within its limits.
func openZip(content []byte, shown string) (fs.FS, error) {
	// The reader would allocate every entry before it could be asked how many there are.
	const directoryHeader = "PK\x01\x02"
	if bytes.Count(content, []byte(directoryHeader)) > maxZipEntries {
		return nil, object.InvalidInput.Errorf("the zip has more than the limit of %d entries [%s]", maxZipEntries, shown)
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if archive == nil {
		return nil, object.InvalidInput.Errorf("the download is not a zip: %v [%s]", err, shown)
	}
	for _, entry := range archive.File {
		if !filepath.IsLocal(strings.ReplaceAll(entry.Name, `\`, "/")) || entry.Mode()&fs.ModeSymlink != 0 {
			return nil, object.InvalidInput.Errorf("the zip entry %q is a link, or names a path outside the bundle [%s]", entry.Name, shown)
		}
	}
	top, err := fs.ReadDir(archive, ".")
	if err != nil {
		return nil, object.InvalidInput.Errorf("cannot read the zip: %v [%s]", err, shown)
	}
	// Zipping a folder, instead of its content, puts applier.yaml one level down.
	top = slices.DeleteFunc(top, func(entry fs.DirEntry) bool {
		return entry.Name() == "__MACOSX" || strings.HasPrefix(entry.Name(), ".")
	})
	if len(top) == 1 && top[0].IsDir() {
		return fs.Sub(archive, top[0].Name())
	}
	return archive, nil
}
