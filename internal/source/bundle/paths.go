package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
)

// This file reads what a release or a kustomization names by its path.

var (
	errOutside   = errors.New("leads out of the bundle: move it in")
	errMissing   = errors.New("is not in the bundle")
	errIrregular = errors.New("is neither a file nor a folder")
)

// limitError ends planning, since reading on would be costly.
type limitError string

func (e limitError) Error() string { return string(e) }

// located is a file or a folder that is known to lie in the bundle.
type located struct {
	fs.FileInfo
	// name is the path by which it was reached, and real the same without links.
	name, real string
}

// find follows links only as far as they stay in the bundle.
func find(files fs.FS, name string) (located, error) {
	const maxLinks = 40
	found := located{name: path.Clean(name), real: "."}
	if path.IsAbs(name) {
		return found, errOutside
	}
	rest := strings.Split(found.name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(found.real, rest[0])
		rest = rest[1:]
		if !fs.ValidPath(next) {
			return found, errOutside
		}
		info, err := fs.Lstat(files, next)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return found, errMissing
		case err != nil:
			return found, fmt.Errorf("cannot be read: %w", err)
		case info.Mode()&fs.ModeSymlink == 0:
			found.FileInfo, found.real = info, next
			continue
		}
		target, err := fs.ReadLink(files, next)
		links++
		if err != nil || links > maxLinks {
			return found, errors.New("is a link that cannot be followed")
		}
		if filepath.IsAbs(target) {
			return found, errOutside
		}
		rest = append(strings.Split(filepath.ToSlash(target), "/"), rest...)
	}
	if !found.IsDir() && !found.Mode().IsRegular() {
		return found, errIrregular
	}
	return found, nil
}

// budget reads files of a bundle until their sum is past the limit.
type budget struct {
	files fs.FS
	spent int64
}

func (b *budget) spend(bytes int64) error {
	if bytes > document.MaxBytes || bytes < 0 {
		return limitError(fmt.Sprintf("is larger than the limit of %d MiB", document.MaxBytes>>20))
	}
	b.spent += bytes
	if b.spent > maxBundleBytes {
		return limitError(fmt.Sprintf("takes the bundle past the limit of %d MiB: split the bundle", maxBundleBytes>>20))
	}
	return nil
}

func (b *budget) read(found located) ([]byte, error) { return b.readFrom(b.files, found) }

func (b *budget) readFrom(files fs.FS, found located) ([]byte, error) {
	if err := b.spend(found.Size()); err != nil {
		return nil, err
	}
	f, err := files.Open(found.real)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	defer f.Close()
	// A zip's reader checks the content only at its end.
	content, err := io.ReadAll(io.LimitReader(f, found.Size()+1))
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return content, nil
}

// locate finds a path that a release has in one of its fields.
func (l *loader) locate(o *Object, field, written string) (located, error) {
	switch {
	case strings.Contains(written, "://"):
		return located{}, badField(field, "must be a path in the bundle, not a URL")
	case l.source.Files == nil:
		return located{}, badField(field, "names %s, but this bundle is a single text, without other files: give the whole folder, or a zip of it", written)
	}
	found, err := find(l.source.Files, slashed(written))
	if err == nil {
		return found, nil
	}
	if beside, besideErr := find(l.source.Files, path.Join(path.Dir(o.File), slashed(written))); besideErr == nil && !path.IsAbs(written) {
		return found, badField(field, "names %s, but paths start at the bundle's root: write ./%s", written, beside.name)
	}
	if _, rest, nested := strings.Cut(path.Clean(slashed(written)), "/"); nested && errors.Is(err, errMissing) {
		if below, belowErr := find(l.source.Files, rest); belowErr == nil {
			return found, badField(field, "names %s, but paths start at the bundle's root, and a zip of one folder is read from there: write ./%s", written, below.name)
		}
	}
	return found, atPath(field, written, err)
}

// slashed takes a path as it is typed on Windows.
func slashed(written string) string { return strings.ReplaceAll(strings.TrimSpace(written), `\`, "/") }

func atPath(field, name string, err error) error {
	_, pastLimit := errors.AsType[limitError](err)
	return &FieldError{Field: field, Cause: fmt.Sprintf("names %s, which %v", name, err), pastLimit: pastLimit}
}
