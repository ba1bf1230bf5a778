package bundle

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/internal/words"
)

// LockFile lies at the root of a bundle, and VendorFolder beside it.
const LockFile, VendorFolder = "applier.lock", "vendor"

// Lock is a bundle's applier.lock. It goes by what releases ask for, not by their names, so that one file serves every environment.
type Lock []LockedChart

// LockedChart is the archive that one request has resolved to.
type LockedChart struct {
	Address string `yaml:"chart"`
	// Range is the release's version, if that is not Version itself.
	Range   string `yaml:"range,omitempty"`
	Version string `yaml:"version"`
	SHA256  string `yaml:"sha256"`
	// File is the vendored archive, if there is one.
	File string `yaml:"file,omitempty"`
}

// ChartRequest is what a release asks for. Its address holds nothing that grants access.
type ChartRequest struct{ Address, Range string }

// anyVersion is the range of a release without a version.
const anyVersion = "*"

func (c ChartRequest) String() string {
	return strings.TrimSuffix(c.Address+" "+c.Range, " "+anyVersion)
}

// Request returns what the release asks of a repository.
func (r *Release) Request() ChartRequest {
	address, query, _ := strings.Cut(cmp.Or(r.Repository, r.Chart), "?")
	if r.Repository != "" {
		address = strings.TrimRight(address, "/") + "/" + r.Chart
	}
	if query != "" { // which may choose the chart, and may be a signature
		address += fmt.Sprintf("?%.4x", sha256.Sum256([]byte(query)))
	}
	return ChartRequest{address, cmp.Or(r.Version, anyVersion)}
}

// Request returns what the entry answers.
func (c LockedChart) Request() ChartRequest {
	return ChartRequest{c.Address, cmp.Or(c.Range, c.Version)}
}

// Digest spells the checksum as a registry does.
func (c LockedChart) Digest() string { return "sha256:" + c.SHA256 }

// Find returns the entry for a request.
func (l Lock) Find(request ChartRequest) (_ LockedChart, found bool) {
	if i := slices.IndexFunc(l, func(c LockedChart) bool { return c.Request() == request }); i >= 0 {
		return l[i], true
	}
	return LockedChart{}, false
}

type lockText struct {
	Charts Lock `yaml:"charts"`
}

// Text is the same for the same entries, in any order.
func (l Lock) Text() []byte {
	text := bytes.NewBufferString("# `eksapply lock` writes this file. Commit it with the bundle.\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	_ = encoder.Encode(lockText{slices.SortedFunc(slices.Values(l), func(a, b LockedChart) int { // it has only strings
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Request().Range, b.Request().Range))
	})})
	_ = encoder.Close()
	return text.Bytes()
}

// ReadLock returns nil for a bundle without a lock, and never for one with an empty lock.
func ReadLock(files fs.FS) (Lock, error) {
	if files == nil {
		return nil, nil
	}
	if _, err := fs.Lstat(files, LockFile); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	raw, err := readFile(files, LockFile)
	if err != nil {
		return nil, err
	}
	lock, err := parseLock(raw)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): restore it, or resolve every chart again with `eksapply lock --update`", LockFile, err)
	}
	return lock, nil
}

var (
	checksum     = regexp.MustCompile(`^[0-9a-f]{64}$`)
	vendoredName = regexp.MustCompile(`^` + VendorFolder + `/\w[\w.+-]*\.tgz$`)
)

func parseLock(raw []byte) (Lock, error) {
	text, err := document.Text(raw)
	if err != nil {
		return nil, err
	}
	if strings.Contains("\n"+text, "\n<<<<<<< ") {
		return nil, errors.New("it has a merge conflict")
	}
	var parsed lockText
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&parsed); parsed.Charts == nil && !strings.Contains(text, "charts:") || err == nil && parsed.Charts == nil {
		return nil, errors.New("it has no list of charts")
	} else if err != nil {
		return nil, errors.New(strings.NewReplacer("yaml: ", "", "unmarshal errors: ", "", " in type bundle.LockedChart", "").Replace(words.OneLine(err.Error())))
	}
	if !errors.Is(decoder.Decode(new(any)), io.EOF) {
		return nil, errors.New("it has a second document")
	}
	for i, c := range parsed.Charts {
		switch _, repeats := parsed.Charts[:i].Find(c.Request()); {
		case c.Address == "" || c.Version == "" || !checksum.MatchString(c.SHA256):
			return nil, fmt.Errorf("its entry %d lacks a chart, a version or a whole sha256", i+1)
		case c.File != "" && !vendoredName.MatchString(c.File):
			return nil, fmt.Errorf("the file of its entry %d is no .tgz in %s/", i+1, VendorFolder)
		case repeats:
			return nil, fmt.Errorf("it has %s twice", c.Request())
		}
	}
	return parsed.Charts, nil
}

// Vendored returns an entry's archive, if the bundle has it and it is the locked one.
func (c LockedChart) Vendored(files fs.FS) ([]byte, error) { return c.read(&budget{files: files}) }

func (c LockedChart) read(carried *budget) (archive []byte, _ error) {
	const remedy = "restore it, or run `eksapply lock --vendor`"
	found, err := find(carried.files, c.File)
	if errors.Is(err, errMissing) {
		return nil, fmt.Errorf("its vendored chart %s is missing: %s, and check that Git does not ignore it", c.File, remedy)
	}
	if err == nil {
		archive, err = carried.read(found)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("its vendored chart %s %w", c.File, err)
	case fmt.Sprintf("%x", sha256.Sum256(archive)) != c.SHA256:
		return nil, fmt.Errorf("its vendored chart %s has other bytes than %s says: %s", c.File, LockFile, remedy)
	}
	return archive, nil
}

func nestedLock(name string) error {
	return faultAt(name, 0, "%s belongs at the root of the bundle, and would pin nothing here: give its folder as the bundle, or lock this one", LockFile)
}

// NotLocked is the fault of a release that a lock lacks.
func NotLocked(request ChartRequest) error {
	return fmt.Errorf("%s has no entry for %s: run `eksapply lock` on the same files, with any -k and replacements that you use here", LockFile, request)
}

// lockChart gives a release the lock's version and, if it is vendored, its archive.
func (l *loader) lockChart(release *Release) error {
	lock, err := l.lock()
	if lock == nil {
		return err
	}
	locked, found := lock.Find(release.Request())
	if !found {
		return NotLocked(release.Request())
	}
	release.LockedVersion, release.LockedDigest, release.IsVendored = locked.Version, locked.Digest(), locked.File != ""
	if release.Archive = l.charts[locked.Digest()].archive; release.IsVendored && release.Archive == nil {
		release.Archive, err = locked.read(&l.carried)
		l.charts[locked.Digest()] = localChart{archive: release.Archive}
	}
	return err
}
