package chart

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/pkg/object"
)

// This file is for callers that know a version already: a lock, a revision, or a release that runs.

// At returns the source of one version. An address with a tag or a digest stays as it is.
func (s Source) At(version string) Source {
	if !s.namesItsContent() {
		s.Version = version
	}
	return s
}

func (s Source) namesItsContent() bool {
	if !strings.HasPrefix(s.Chart, "oci://") && !strings.HasPrefix(s.Repository, "oci://") {
		return s.Repository == ""
	}
	return strings.ContainsAny(path.Base(s.Chart), ":@")
}

// HasNoVersion reports a source that offers many versions, and leaves the choice open.
func (s Source) HasNoVersion() bool { return s.Version == "" && !s.namesItsContent() }

// OtherBytesError is a chart that is no longer what it was.
type OtherBytesError struct {
	Source      Source
	Wanted, Got ResolvedVersion
}

func (e *OtherBytesError) Error() string {
	return fmt.Sprintf("%s gives other bytes for version %s (%.19s, not %.19s)", e.Source, e.Wanted.Version, e.Got.Digest, e.Wanted.Digest)
}

// FetchExactly returns the archive that a source once resolved to, whatever it resolves to now.
func (f *Fetcher) FetchExactly(ctx context.Context, source Source, wanted ResolvedVersion) (Archive, error) {
	archive, err := f.Fetch(ctx, source.At(wanted.Version))
	if archive.Digest != wanted.Digest && object.ClassOf(err) != object.Unavailable && !source.IsExact() {
		// A tag such as "stable" may be the only one that it has.
		if current, _ := f.Fetch(ctx, source); current.Digest == wanted.Digest {
			return current, nil
		}
	}
	if err == nil && archive.Digest != wanted.Digest {
		return Archive{}, object.InvalidInput.Errorf("%w", &OtherBytesError{source, wanted, archive.ResolvedVersion})
	}
	return archive, err
}

// Newest returns the newest version within the source's range, and the newest that is no prerelease. Each is "" if there is none, as for a URL.
func (f *Fetcher) Newest(ctx context.Context, source Source) (inRange, ofAll string, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errTooSlow)
	defer cancel()
	place, err := source.parse()
	if err != nil {
		return "", "", err
	}
	offered, wanted, err := place.offers(ctx, f)
	inRange, _ = pick(offered, wanted)
	ofAll, _ = pick(offered, "")
	return inRange, ofAll, err
}

func (file) offers(context.Context, *Fetcher) ([]string, string, error) { return nil, "", nil }

func (l listing) offers(ctx context.Context, f *Fetcher) ([]string, string, error) {
	entries, err := l.entries(ctx, f)
	return versionsOf(entries), l.version, err
}

func (a artifact) offers(ctx context.Context, f *Fetcher) ([]string, string, error) {
	r, err := f.openRepository(ctx, a)
	if err != nil {
		return nil, "", err
	}
	tags, err := r.versions(ctx)
	if a.digest != "" && a.version == "" { // no version is in that range
		a.version = a.digest
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return !isFullVersion(tag) }), a.version, err
}
