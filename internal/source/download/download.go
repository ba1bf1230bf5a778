// Package download gets files over HTTP, within a limit. Its errors have a
// class, and never repeat a URL's query or password, or the body of an answer.
package download

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksapply/eksapply/pkg/object"
)

// File is a download that has begun.
type File struct {
	io.ReadCloser
	// Shown is the URL without what may be secret in it.
	Shown string
	// Size is what the server announced, if it is positive.
	Size int64
}

// Status is an answer other than 200 OK.
type Status int

func (s Status) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(s), http.StatusText(int(s)))
}

var errBadRedirect = errors.New("it redirects away from HTTPS, or more than ten times")

// NewClient returns a client that stays on HTTPS once it is there, and gives
// credentials only to the server that it was first sent to.
func NewClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: WithCABundle(transport), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer") // it would carry the query to another host
		if !SameServer(next.URL, via[0].URL) {
			next.Header.Del("Authorization") // Go would trust subdomains and other ports
		}
		if via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https" || len(via) > 10 {
			return errBadRedirect
		}
		return nil
	}}
}

// SameServer reports whether two URLs have the same scheme, host and port.
func SameServer(a, b *url.URL) bool {
	host := func(u *url.URL) string { return strings.ToLower(strings.TrimSuffix(u.Host, ":443")) }
	return a.Scheme == b.Scheme && host(a) == host(b)
}

// Shown returns a URL without what may be secret in it.
func Shown(address *url.URL) string {
	return address.Scheme + "://" + address.Host + address.EscapedPath()
}

// Open makes one request, as the URL's user if it has one.
func Open(ctx context.Context, client *http.Client, address *url.URL, header http.Header) (File, error) {
	request := &http.Request{Method: http.MethodGet, URL: address, Header: header}
	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		return File{}, Failure(Shown(address), err)
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return File{}, Failure(Shown(address), Status(response.StatusCode))
	}
	return File{ReadCloser: response.Body, Shown: Shown(address), Size: response.ContentLength}, nil
}

// CopyTo writes the file to w, unless it has more than limit bytes.
func (f File) CopyTo(w io.Writer, limit int64) error {
	size := f.Size
	if size <= limit {
		var err error
		if size, err = io.Copy(w, io.LimitReader(f, limit+1)); err != nil {
			return object.Unavailable.Errorf("the download of %s broke off: %v", f.Shown, Cause(err))
		}
	}
	if size > limit {
		return object.InvalidInput.Errorf("the download is larger than the limit of %d MiB [%s]", limit>>20, f.Shown)
	}
	return nil
}

// Failure words a failed request. It is Unavailable if another try may succeed. A Status stays in its chain.
func Failure(shown string, err error) error {
	class := object.Unavailable
	if status, answered := errors.AsType[Status](err); answered {
		if status < http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout {
			class = object.InvalidInput
		}
		return class.Errorf("cannot download %s: %w", shown, status)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return object.InvalidInput.Errorf("cannot download %s: %v; for a private CA, name its PEM file in AWS_CA_BUNDLE", shown, Cause(err))
	}
	if errors.Is(err, errBadRedirect) || errors.Is(err, http.ErrSchemeMismatch) {
		class = object.InvalidInput
	}
	return class.Errorf("cannot download %s: %v", shown, Cause(err))
}

var urlSecrets = regexp.MustCompile(`\?[^"]*|[^/"\s]*@`)

// Cause words an error without its URL, whose query may be a credential.
// The error about a malformed redirect quotes that URL too.
func Cause(err error) string {
	if inURL, ok := errors.AsType[*url.Error](err); ok {
		return Cause(inURL.Err)
	}
	return urlSecrets.ReplaceAllString(err.Error(), "")
}

// Retry calls try again while it fails as Unavailable, with pauses that double from a quarter of a second.
func Retry[T any](ctx context.Context, attempts int, try func() (T, error)) (T, error) {
	pauses := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.25, Steps: attempts}
	for attempt := 1; ; attempt++ {
		result, err := try()
		if err == nil || object.ClassOf(err) != object.Unavailable || attempt == attempts {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(pauses.Step()):
		}
	}
}
