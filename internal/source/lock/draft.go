package lock

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
)

// hasArchives tells whether a lock that is too damaged to read had vendored charts.
func hasArchives(files fs.FS) bool {
	found, _ := fs.Glob(files, bundle.VendorFolder+"/*.tgz") // the pattern is well-formed
	return len(found) > 0
}

var oddSigns = regexp.MustCompile(`^\W|[^\w.+-]`)

func (d *Draft) add(w *want, vendors bool, files fs.FS) {
	if _, wasLocked := d.old.Find(w.request()); !wasLocked && rendering.SourceOf(w.release.Release).HasNoVersion() {
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s has no version, so the lock takes the latest, %s: to stay on one that runs, which `eksapply sets` shows, give it that version and lock again",
			w.release.Ref, w.locked.Version))
	}
	d.Warnings = append(d.Warnings, w.archive.Warnings()...)
	if vendors && w.archive.Data != nil {
		name := path.Join(bundle.VendorFolder, oddSigns.ReplaceAllString(w.archive.Name+"-"+w.archive.Version, "_"))
		if w.locked.File == "" {
			w.locked.File = name + ".tgz"
		}
		if !d.mayWrite(w.locked, w.archive.Data, files) {
			w.locked.File = fmt.Sprintf("%s-%.12s.tgz", name, w.locked.SHA256)
		}
		if _, err := w.locked.Vendored(files); err != nil {
			d.archives[w.locked.File] = w.archive.Data
		}
	}
	d.next = append(d.next, w.locked)
}

// mayWrite is false for a name that other bytes have: the user's own, or those of the old lock, which must hold until it is replaced.
func (d *Draft) mayWrite(c bundle.LockedChart, archive []byte, files fs.FS) bool {
	if planned, taken := d.archives[c.File]; taken {
		return bytes.Equal(planned, archive)
	}
	if i := slices.IndexFunc(d.old, func(old bundle.LockedChart) bool { return old.File == c.File }); i >= 0 {
		return d.old[i].SHA256 == c.SHA256
	}
	present, err := fs.ReadFile(files, c.File)
	return errors.Is(err, fs.ErrNotExist) || bytes.Equal(present, archive)
}

// Changes says what writing the draft changes, a line for each chart.
func (d *Draft) Changes() (lines []string) {
	say := func(verb string, c bundle.LockedChart, version string) {
		lines = append(lines, fmt.Sprintf("%-9s %s %s", verb, c.Address, version))
	}
	gone := slices.DeleteFunc(slices.Clone(d.old), func(c bundle.LockedChart) bool { _, stays := d.next.Find(c.Request()); return stays })
	for _, c := range d.next {
		was, existed := d.old.Find(c.Request())
		if i := slices.IndexFunc(gone, func(old bundle.LockedChart) bool { return old.Address == c.Address }); !existed && i >= 0 {
			was, existed = gone[i], true
			gone = slices.Delete(gone, i, i+1)
		}
		switch {
		case !existed:
			say("locked", c, c.Version)
		case was.Version != c.Version:
			say("updated", c, was.Version+" → "+c.Version)
		case was.SHA256 != c.SHA256:
			say("updated", c, c.Version+", which was published again with other bytes")
		case d.archives[c.File] != nil:
			say("vendored", c, c.Version)
		case was != c:
			say("updated", c, c.Version)
		}
	}
	for _, c := range gone {
		say("removed", c, c.Version)
	}
	return lines
}

// Write stores the draft in a bundle's folder. The lock is replaced in one step, once its archives are there, so the bundle is never half of each.
func (d *Draft) Write(folder string) (err error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	var made []string
	for name, archive := range d.archives {
		if _, missing := root.Lstat(name); missing != nil {
			made = append(made, name)
		}
		err = cmp.Or(err, replace(root, name, archive))
	}
	if err == nil && (d.old == nil || !bytes.Equal(d.old.Text(), d.next.Text())) {
		err = replace(root, bundle.LockFile, d.next.Text())
	}
	unused := d.dropped()
	if err != nil {
		unused, err = made, fmt.Errorf("%w; nothing was written", err)
	}
	for _, name := range unused {
		_ = root.Remove(name) // one that stays is never read
	}
	if len(unused) > 0 {
		removeIfEmpty(root, bundle.VendorFolder)
	}
	return err
}

func removeIfEmpty(root *os.Root, folder string) {
	if info, err := root.Lstat(folder); err == nil && info.IsDir() {
		_ = root.Remove(folder)
	}
}

// dropped returns the archives that only the old lock names.
func (d *Draft) dropped() (names []string) {
	for _, old := range d.old {
		isKept := slices.ContainsFunc(d.next, func(c bundle.LockedChart) bool { return c.File == old.File })
		if old.File != "" && !isKept && !slices.Contains(d.spared, old.File) {
			names = append(names, old.File)
		}
	}
	return names
}

func replace(root *os.Root, name string, content []byte) error {
	temporary := path.Join(path.Dir(name), ".eksapply-"+rand.Text())
	defer root.Remove(temporary) //nolint:errcheck // it is gone after a success
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := root.WriteFile(temporary, content, 0o644); err != nil {
		return err
	}
	return root.Rename(temporary, name)
}
