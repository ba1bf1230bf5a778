// Package chart gets Helm charts from repositories, OCI registries and URLs.
// It links none of Helm's SDK, so it can run in the function's own process.
package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/pkg/object"
)

// Source says where a chart is, as a HelmRelease does. A chart in the bundle has none.
type Source struct {
	// Chart is a name in the Repository, or an oci://, https://, http:// or s3:// address.
	Chart      string
	Repository string
	// Version is a version or a range. Empty means the latest that is no prerelease.
	Version            string
	Username, Password string
}

// Check finds what is malformed, without a network.
func (s Source) Check() error {
	_, err := s.parse()
	return err
}

// IsExact reports whether the chart cannot change unless the source does. That
// is so for a digest, and is trusted of a full version: it is published once.
func (s Source) IsExact() bool {
	place, err := s.parse()
	return err == nil && place.isExact()
}

// String names the chart, without what may be secret.
func (s Source) String() string {
	place, err := s.parse()
	if err != nil {
		return "a chart with a malformed source"
	}
	return place.String()
}

// A place is a parsed Source.
type place interface {
	fmt.Stringer
	isExact() bool
	// offers returns the versions that it has, and the one or the range that is wanted.
	offers(context.Context, *Fetcher) (versions []string, wanted string, _ error)
	locator
}

func (s Source) parse() (place, error) {
	place, err := Source{strings.TrimSpace(s.Chart), strings.TrimSpace(s.Repository), strings.TrimSpace(s.Version), s.Username, s.Password}.place()
	if err != nil {
		return nil, object.InvalidInput.Errorf("%w", err)
	}
	return place, nil
}

func (s Source) place() (place, error) {
	isAddress, given := strings.Contains(s.Chart, "://"), login{s.Username, s.Password}
	switch {
	case s.Chart == "":
		return nil, errors.New("chart is missing: give a name in the repository, or an address")
	case isAddress && s.Repository != "":
		return nil, errors.New("chart is a whole address, so remove repository")
	case !isAddress && s.Repository == "":
		return nil, errors.New("chart is no address, so it needs a repository; a chart in the bundle starts with ./")
	case (s.Username == "") != (s.Password == ""):
		return nil, errors.New("credentials need both a username and a password")
	case strings.HasPrefix(s.Chart, "oci://"):
		return parseArtifact(s.Chart, s.Version, given)
	case strings.HasPrefix(s.Repository, "oci://"):
		return parseArtifact(strings.TrimRight(s.Repository, "/")+"/"+s.Chart, s.Version, given)
	}
	if _, err := parseRange(s.Version); err != nil {
		return nil, err
	}
	at, err := parseAddress(cmp.Or(s.Repository, s.Chart), given)
	if isAddress {
		return file{at, s.Version}, err
	}
	return listing{at, s.Chart, s.Version}, err
}

type login struct{ username, password string }

var errPlainCredentials = errors.New("credentials are never sent over plain HTTP: use HTTPS, or remove them")

// parseAddress returns an http://, https:// or s3:// URL, with the login as its user.
func parseAddress(text string, given login) (*url.URL, error) {
	if location, inS3 := strings.CutPrefix(text, "s3://"); inS3 {
		// As in the AWS CLI, a key is taken as typed: # and % mean nothing in it.
		location, query, _ := strings.Cut(location, "?")
		bucket, key, _ := strings.Cut(location, "/")
		if given != (login{}) || strings.Contains(bucket, ":") {
			return nil, errors.New("S3 is read with the AWS role, so remove the credentials")
		}
		return &url.URL{Scheme: "s3", Host: bucket, Path: "/" + key, RawQuery: query}, nil
	}
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, errors.New("the chart's address must be a well-formed https://, http://, oci:// or s3:// URL")
	}
	if given != (login{}) {
		address.User = url.UserPassword(given.username, given.password)
	}
	if address.User != nil && address.Scheme == "http" {
		return nil, errPlainCredentials
	}
	return address, nil
}

// A file is a chart's archive at a URL. Its version, if one is asked for, is checked.
type file struct {
	address *url.URL
	version string
}

func (f file) String() string { return download.Shown(f.address) }

// CDK and SAM name an asset by the hash of its content.
var hashedName = regexp.MustCompile(`/[0-9a-f]{64}\.(zip|tgz)$`)

func (f file) isExact() bool {
	// S3 gives the version "null" to what an unversioned bucket holds, and overwrites it.
	id := f.address.Query().Get("versionId")
	return isFullVersion(f.version) || hashedName.MatchString(f.address.Path) || f.address.Scheme == "s3" && id != "" && id != "null"
}
