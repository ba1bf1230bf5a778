package chart

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/pkg/object"
)

// A listing is a chart in the index of a repository.
type listing struct {
	repository    *url.URL
	name, version string
}

func (l listing) String() string {
	return fmt.Sprintf("the chart %s in %s", l.name, download.Shown(l.repository))
}

func (l listing) isExact() bool { return isFullVersion(l.version) }

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (l listing) locate(ctx context.Context, f *Fetcher) (location, error) {
	chosen, err := l.choose(ctx, f)
	if err != nil {
		return location{}, err
	}
	link, err := url.Parse(chosen.URLs[0])
	if err != nil {
		return location{}, object.InvalidInput.Errorf("the index gives a malformed URL for version %s of %s", chosen.Version, l)
	}
	address := l.resolve(link)
	switch {
	case address.Scheme == "oci":
		return l.locateInRegistry(ctx, f, address, chosen.Version)
	case address.Scheme == "http" && address.User != nil:
		return location{}, object.InvalidInput.Errorf("the index gives %s: %w", download.Shown(address), errPlainCredentials)
	// A stranger's index is not to choose what the AWS role reads.
	case !slices.Contains([]string{"https", "http", l.repository.Scheme}, address.Scheme):
		return location{}, object.InvalidInput.Errorf("the index gives %s, which is not followed from there: set chart to that address instead", download.Shown(address))
	}
	found := location{ResolvedVersion: ResolvedVersion{Version: chosen.Version}, shown: download.Shown(address)}
	if hex := strings.TrimPrefix(strings.ToLower(chosen.Digest), "sha256:"); sha256Pattern.MatchString(hex) {
		found.Digest = "sha256:" + hex
	}
	found.download = func(ctx context.Context) ([]byte, error) {
		content, err := f.readArchive(ctx, address)
		if err != nil && l.repository.User != nil && address.User == nil {
			err = fmt.Errorf("%w; the credentials go only to the repository's own server, so set chart to this address if it needs them", err)
		}
		return content, err
	}
	return found, nil
}

func (l listing) choose(ctx context.Context, f *Fetcher) (entry, error) {
	entries, err := l.entries(ctx, f)
	if err != nil {
		return entry{}, err
	}
	versions := versionsOf(entries)
	version, ok := pick(versions, l.version)
	if !ok {
		return entry{}, noSuchVersion(l.String(), l.version, versions)
	}
	return entries[slices.Index(versions, version)], nil
}

func (l listing) entries(ctx context.Context, f *Fetcher) ([]entry, error) {
	address := l.resolve(&url.URL{Path: "index.yaml"})
	index, err := f.indexes.get(address.String(), func() (*index, error) { return f.downloadIndex(ctx, address) })
	if err != nil {
		return nil, err
	}
	found, err := index.search(l.name)
	if err != nil {
		return nil, object.InvalidInput.Errorf("cannot read %s as the index of a chart repository: %w", download.Shown(address), err)
	}
	if !slices.Contains(found.names, l.name) {
		return nil, noSuchChart(download.Shown(l.repository), l.name, found.names)
	}
	return slices.DeleteFunc(found.entries, func(e entry) bool { return len(e.URLs) == 0 }), nil
}

func versionsOf(entries []entry) (versions []string) {
	for _, entry := range entries {
		versions = append(versions, entry.Version)
	}
	return versions
}

// resolve follows a link from the repository. As in Helm, a relative one keeps
// the repository's query, and only the repository's own server gets its credentials.
func (l listing) resolve(link *url.URL) *url.URL {
	address := l.repository.JoinPath("/").ResolveReference(link)
	if link.Host == "" && link.RawQuery == "" {
		address.RawQuery = l.repository.RawQuery
	}
	if l.repository.User != nil && download.SameServer(address, l.repository) {
		address.User = l.repository.User
	}
	return address
}

// locateInRegistry passes over the index's digest, which may be the manifest's or the archive's. The registry has its own.
func (l listing) locateInRegistry(ctx context.Context, f *Fetcher, address *url.URL, version string) (location, error) {
	var given login
	if download.SameServer(&url.URL{Scheme: "https", Host: address.Host}, l.repository) {
		given.username = l.repository.User.Username()
		given.password, _ = l.repository.User.Password()
	}
	if strings.ContainsAny(address.Path, ":@") {
		version = ""
	}
	artifact, err := parseArtifact("oci://"+address.Host+address.Path, version, given)
	if err != nil {
		return location{}, object.InvalidInput.Errorf("the index gives a malformed URL for %s: %w", l, err)
	}
	return artifact.locate(ctx, f)
}

func (f *Fetcher) downloadIndex(ctx context.Context, address *url.URL) (*index, error) {
	return download.Retry(ctx, attempts, func() (*index, error) {
		spool, err := os.CreateTemp("", "eksapply-index-")
		if err != nil {
			return nil, fmt.Errorf("cannot store the index %s: %w", download.Shown(address), err)
		}
		// The open file outlives its name, so a process that is killed leaves nothing behind.
		_ = os.Remove(spool.Name())
		index := &index{spool}
		if err := f.copy(ctx, spool, address, nil, maxIndexBytes); err != nil {
			index.close()
			return nil, advise(err, address.User != nil, "check that repository is the folder that holds index.yaml")
		}
		return index, nil
	})
}
