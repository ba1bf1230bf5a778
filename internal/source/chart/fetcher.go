package chart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	// fetchTimeout is for one chart, with its index and all retries.
	fetchTimeout   = 3 * time.Minute
	connectTimeout = 10 * time.Second
	answerTimeout  = 30 * time.Second
	// attempts span eight seconds, since public registries limit pulls by the second.
	attempts = 6
)

var errTooSlow = fmt.Errorf("it took more than the limit of %.0f minutes", fetchTimeout.Minutes())

// Cloud is what charts need of AWS. *cloud.Account is one.
type Cloud interface {
	// OpenObject begins to read an s3:// URL.
	OpenObject(ctx context.Context, address string) (io.ReadCloser, error)
	// RegistryLogin returns the credentials for a registry, or none if the host is not the cloud's.
	RegistryLogin(ctx context.Context, host string) (username, password string, err error)
}

// Fetcher gets the charts of one run. It asks for each index, login and chart
// once, however many releases need it. It is safe for concurrent use, and its
// zero value works. Close it after use.
type Fetcher struct {
	// Cloud may be nil: S3 is then out of reach, and ECR is a registry like any other.
	Cloud Cloud
	// Transport may be nil. Tests set it.
	Transport http.RoundTripper

	connect   sync.Once
	web       atomic.Pointer[http.Client]
	indexes   memo[string, *index]
	logins    memo[string, login]
	locations memo[Source, location]
	archives  memo[Source, Archive]
}

// ResolvedVersion identifies a chart's content.
type ResolvedVersion struct {
	Version string
	// Digest is sha256:HEX of the .tgz.
	Digest string
}

// A location is where one resolved version of a chart is. What is not known of the resolved version before the download is empty.
type location struct {
	ResolvedVersion
	shown    string
	download func(context.Context) ([]byte, error)
}

type locator interface {
	locate(context.Context, *Fetcher) (location, error)
}

// Resolve returns the resolved version that Fetch gives, or lists for it. It downloads the chart only if no index or registry tells.
func (f *Fetcher) Resolve(ctx context.Context, source Source) (ResolvedVersion, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errTooSlow)
	defer cancel()
	found, err := f.locate(ctx, source)
	if err != nil || found.Digest != "" && isFullVersion(found.Version) {
		return found.ResolvedVersion, err
	}
	archive, err := f.Fetch(ctx, source)
	return archive.ResolvedVersion, err
}

// Fetch downloads a chart, and checks it against the limits.
func (f *Fetcher) Fetch(ctx context.Context, source Source) (Archive, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errTooSlow)
	defer cancel()
	return f.archives.get(source, func() (Archive, error) {
		found, err := f.locate(ctx, source)
		if err != nil {
			return Archive{}, err
		}
		content, err := found.download(ctx)
		if err != nil {
			return Archive{}, err
		}
		archive, err := Read(content)
		if err != nil {
			return Archive{}, object.InvalidInput.Errorf("%w [%s]", err, found.shown)
		}
		if found.Digest != "" && digestOf(content) != found.Digest { // Helm does not compare them, so large indexes have wrong ones
			archive.Listed = found.Digest
		}
		return archive, nil
	})
}

// Close drops the connections and the indexes.
func (f *Fetcher) Close() {
	if web := f.web.Load(); web != nil { // to make one may take a whole CA bundle
		web.CloseIdleConnections()
	}
	f.indexes.each((*index).close)
}

func (f *Fetcher) locate(ctx context.Context, source Source) (location, error) {
	return f.locations.get(source, func() (location, error) {
		place, err := source.parse()
		if err != nil {
			return location{}, err
		}
		return place.locate(ctx, f)
	})
}

// locate has to download the file: nothing else tells its version.
func (file file) locate(ctx context.Context, f *Fetcher) (location, error) {
	content, err := f.readArchive(ctx, file.address)
	if err != nil {
		return location{}, err
	}
	return downloaded(content, file.String(), file.version)
}

// downloaded returns the location of a chart that is here already, if it has the version that was asked for.
func downloaded(content []byte, shown, wanted string) (location, error) {
	archive, err := Read(content)
	if err != nil {
		return location{}, object.InvalidInput.Errorf("%w [%s]", err, shown)
	}
	_, notRange := parseRange(wanted) // a tag such as "stable" says nothing of the version
	if _, fits := pick([]string{archive.Version}, wanted); !fits && wanted != "" && notRange == nil {
		return location{}, object.InvalidInput.Errorf("%s has version %s, not %s: change or remove version", shown, archive.Version, wanted)
	}
	return location{archive.ResolvedVersion, shown, func(context.Context) ([]byte, error) { return archive.Data, nil }}, nil
}

func (f *Fetcher) client() *http.Client {
	f.connect.Do(func() {
		transport := f.Transport
		if transport == nil {
			// Connections from before Lambda froze the process may be dead, so each run has its own.
			transport = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
				DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
				TLSHandshakeTimeout: connectTimeout, ResponseHeaderTimeout: answerTimeout}
		}
		f.web.Store(download.NewClient(transport))
	})
	return f.web.Load()
}

func (f *Fetcher) readArchive(ctx context.Context, address *url.URL) ([]byte, error) {
	return download.Retry(ctx, attempts, func() ([]byte, error) {
		var content bytes.Buffer
		err := f.copy(ctx, &content, address, http.Header{
			"Accept":          {"application/gzip,application/octet-stream"}, // as Helm, or some APIs would answer with JSON
			"Accept-Encoding": {"identity"},                                  // some servers call a .tgz an encoded tar, which Go would unzip
		}, maxArchiveBytes)
		return content.Bytes(), advise(err, address.User != nil, "check the address")
	})
}

// copy makes one attempt to download a file.
func (f *Fetcher) copy(ctx context.Context, to io.Writer, address *url.URL, header http.Header, limit int64) (err error) {
	from := download.File{Shown: download.Shown(address)}
	switch {
	case address.Scheme != "s3":
		from, err = download.Open(ctx, f.client(), address, header)
	case f.Cloud == nil:
		err = object.InvalidInput.Errorf("cannot download %s: this program has no access to AWS", from.Shown)
	default:
		from.ReadCloser, err = f.Cloud.OpenObject(ctx, strings.TrimSuffix("s3://"+address.Host+address.Path+"?"+address.RawQuery, "?"))
	}
	if err != nil {
		return err
	}
	defer from.Close()
	return from.CopyTo(to, limit)
}

// advise adds what to do about a failed download.
func advise(err error, loggedIn bool, ifMissing string) error {
	status, _ := errors.AsType[download.Status](err)
	refused := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case status == http.StatusNotFound:
		return fmt.Errorf("%w; %s", err, ifMissing)
	case refused && loggedIn:
		return fmt.Errorf("%w; check the username and password in credentials, and that they may read the chart", err)
	case refused:
		// Many servers do not tell a stranger what is missing from what is private.
		return fmt.Errorf("%w; give credentials if the chart is private, or else %s", err, ifMissing)
	case status == 0 && object.ClassOf(err) == object.Unavailable:
		return fmt.Errorf("%w; check the network path, which from a VPC needs a NAT gateway or an endpoint, or run `eksapply lock --vendor` where there is one, which stores a bundle's charts in it", err)
	default:
		return err
	}
}
