package chart

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/internal/source/grant"
	"github.com/eksapply/eksapply/pkg/object"
)

// An artifact is a chart in an OCI registry.
type artifact struct {
	repository registry.Reference
	// version is a version, a range or any other tag. Beside a digest it is only checked.
	version, digest string
	login           login
}

// parseArtifact reads oci://HOST/PATH[:TAG][@DIGEST].
func parseArtifact(address, version string, given login) (artifact, error) {
	host, rest, _ := strings.Cut(strings.TrimPrefix(address, "oci://"), "/")
	rest, digest, hasDigest := strings.Cut(rest, "@")
	name, tag, _ := strings.Cut(rest, ":")
	repository := registry.Reference{Registry: host, Repository: strings.TrimRight(name, "/")}
	a := artifact{repository, versionOf(cmp.Or(tag, version)), digest, given}
	_, notRange := parseRange(a.version)
	switch {
	// The library's words would repeat a password in the address.
	case repository.Validate() != nil, hasDigest && (registry.Reference{Reference: digest}).ValidateReferenceAsDigest() != nil:
		return a, errors.New("the chart's address must be oci://HOST/PATH in lower case, which may end in :TAG or @sha256:DIGEST")
	case tag != "" && version != "" && versionOf(version) != a.version:
		return a, fmt.Errorf("the chart's address has the tag %s, and version is %s: remove one", tag, version)
	case notRange != nil && (registry.Reference{Reference: tagOf(a.version)}).ValidateReferenceAsTag() != nil:
		return a, notRange
	}
	return a, nil
}

// A tag cannot hold a plus, so Helm writes an underscore.
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }
func versionOf(tag string) string { return strings.ReplaceAll(tag, "_", "+") }

func (a artifact) String() string { return "oci://" + a.repository.String() }

func (a artifact) isExact() bool { return a.digest != "" || isFullVersion(a.version) }

func (a artifact) locate(ctx context.Context, f *Fetcher) (location, error) {
	r, err := f.openRepository(ctx, a)
	if err != nil {
		return location{}, err
	}
	if a.digest != "" {
		return r.locateDigest(ctx)
	}
	version, layer, err := r.findVersion(ctx)
	if errors.Is(err, download.Status(http.StatusNotFound)) {
		if versions, listErr := r.versions(ctx); listErr == nil {
			err = noSuchVersion(a.String(), version, versions)
		} else if r.isCloudLogin && !a.isExact() {
			err = fmt.Errorf("%w or, since a pull-through cache lists only what was pulled before, give a full version", err)
		}
	}
	if err != nil {
		return location{}, err
	}
	return location{ResolvedVersion{version, layer.Digest.String()}, a.String(), func(ctx context.Context) ([]byte, error) { return r.readLayer(ctx, layer) }}, nil
}

// A repository is the way to one artifact's tags and content.
type repository struct {
	artifact
	remote       *remote.Repository
	isCloudLogin bool
}

func (f *Fetcher) openRepository(ctx context.Context, a artifact) (_ *repository, err error) {
	r, host := &repository{artifact: a}, a.repository.Host()
	if r.login == (login{}) && f.Cloud != nil {
		r.login, err = f.logins.get(host, func() (l login, err error) {
			l.username, l.password, err = f.Cloud.RegistryLogin(ctx, host)
			return l, err
		})
		if err != nil {
			return nil, fmt.Errorf("cannot log in to %s: %w", host, err)
		}
		r.isCloudLogin = r.login != login{}
	}
	r.remote = &remote.Repository{Reference: a.repository, Client: &auth.Client{
		Client:     f.client(),
		Cache:      auth.NewCache(),
		Credential: auth.StaticCredential(host, auth.Credential{Username: r.login.username, Password: r.login.password}),
	}}
	return r, nil
}

// locateDigest has to download the chart: there is no tag to tell its version.
func (r *repository) locateDigest(ctx context.Context) (location, error) {
	layer, err := r.findLayer(ctx, r.digest)
	if err != nil {
		return location{}, err
	}
	content, err := r.readLayer(ctx, layer)
	if err != nil {
		return location{}, err
	}
	return downloaded(content, r.String(), r.version)
}

// findVersion lists the tags only for a range. As in Helm, 1.0 is a tag; where there is no such tag, it is a range.
func (r *repository) findVersion(ctx context.Context) (version string, layer ocispec.Descriptor, err error) {
	_, notVersion := semver.NewVersion(r.version)
	_, notRange := parseRange(r.version)
	if notVersion == nil || notRange != nil {
		layer, err = r.findLayer(ctx, tagOf(r.version))
		if !errors.Is(err, download.Status(http.StatusNotFound)) || notRange != nil || r.isExact() {
			return r.version, layer, err
		}
	}
	if version, err = r.choose(ctx); err == nil {
		layer, err = r.findLayer(ctx, tagOf(version))
	}
	return version, layer, err
}

func (r *repository) choose(ctx context.Context) (string, error) {
	versions, err := r.versions(ctx)
	if err != nil {
		return "", err
	}
	if r.version != "" && slices.Contains(versions, r.version) {
		return r.version, nil
	}
	// Helm sees only tags such as 1.2.3. One such as v1.2.3 is taken where Helm would find none.
	full := slices.DeleteFunc(versions, func(version string) bool { return !isFullVersion(version) })
	strict := slices.DeleteFunc(slices.Clone(full), func(version string) bool { return version[0] == 'v' })
	for _, offered := range [][]string{strict, full} {
		if version, ok := pick(offered, r.version); ok {
			return version, nil
		}
	}
	return "", noSuchVersion(r.String(), r.version, full)
}

func (r *repository) versions(ctx context.Context) ([]string, error) {
	return call(ctx, r, func() (versions []string, _ error) {
		err := r.remote.Tags(ctx, "", func(tags []string) error {
			for _, tag := range tags {
				versions = append(versions, versionOf(tag))
			}
			if len(versions) > maxListed {
				return object.InvalidInput.Errorf("%s has more than the limit of %d tags: set version to a full version", r, maxListed)
			}
			return nil
		})
		return versions, err
	})
}

// The first is what Helm has pushed since 3.7.
var chartMediaTypes = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

// maxManifests bounds the search of an image index.
const maxManifests = 32

// findLayer returns the chart in a manifest, or in the first of an index's that has one.
func (r *repository) findLayer(ctx context.Context, reference string) (ocispec.Descriptor, error) {
	references := []string{reference}
	for i := 0; i < min(len(references), maxManifests); i++ {
		text, err := r.readManifest(ctx, references[i])
		if err != nil {
			return ocispec.Descriptor{}, err
		}
		var manifest struct{ Layers, Manifests []ocispec.Descriptor }
		_ = json.Unmarshal(text, &manifest) // what is no manifest has no chart
		for _, layer := range manifest.Layers {
			if slices.Contains(chartMediaTypes, layer.MediaType) && layer.Digest.Validate() == nil {
				return layer, nil
			}
		}
		for _, listed := range manifest.Manifests {
			if listed.Digest.Validate() == nil {
				references = append(references, listed.Digest.String())
			}
		}
	}
	return ocispec.Descriptor{}, object.InvalidInput.Errorf("%s at %s is no Helm chart: check that the address is not that of a container image", r, reference)
}

func (r *repository) readManifest(ctx context.Context, reference string) ([]byte, error) {
	return call(ctx, r, func() ([]byte, error) {
		described, body, err := r.remote.FetchReference(ctx, reference)
		if err != nil {
			return nil, err
		}
		text, err := r.read(body, described, maxParsedBytes)
		if isDigest := strings.Contains(reference, ":"); err == nil && isDigest && digestOf(text) != reference {
			err = object.InvalidInput.Errorf("%s answers for %s with other content: publish the chart again", r, reference)
		}
		return text, err
	})
}

func (r *repository) readLayer(ctx context.Context, layer ocispec.Descriptor) ([]byte, error) {
	return call(ctx, r, func() ([]byte, error) {
		body, err := r.remote.Blobs().Fetch(ctx, layer)
		if err != nil {
			return nil, err
		}
		content, err := r.read(body, layer, maxArchiveBytes)
		if got := digestOf(content); err == nil && got != layer.Digest.String() {
			err = object.InvalidInput.Errorf("%s has the digest %s, but is listed with %s: it was changed after it was published, so publish it again", r, got, layer.Digest)
		}
		return content, err
	})
}

func (r *repository) read(body io.ReadCloser, described ocispec.Descriptor, limit int64) ([]byte, error) {
	defer body.Close()
	var content bytes.Buffer
	err := download.File{ReadCloser: body, Shown: r.String(), Size: described.Size}.CopyTo(&content, limit)
	return content.Bytes(), err
}

// call makes a request to the registry, with retries. One on this machine may speak plain HTTP.
func call[T any](ctx context.Context, r *repository, request func() (T, error)) (T, error) {
	attempt := func() (T, error) {
		result, err := request()
		if errors.Is(err, http.ErrSchemeMismatch) && isLoopback(r.repository.Registry) {
			if r.login != (login{}) {
				return result, object.InvalidInput.Errorf("%w [%s]", errPlainCredentials, r)
			}
			r.remote.PlainHTTP = true
			result, err = request()
		}
		return result, r.explain(err)
	}
	return grant.Await(ctx, func() (T, error) { return download.Retry(ctx, attempts, attempt) })
}

func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && address.IsLoopback()
}

// explain words an error of the library. What the registry said is left out: it may repeat the credentials.
func (r *repository) explain(err error) error {
	if err == nil || object.ClassOf(err) != object.ApplyFailed {
		return err
	}
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		err = download.Status(answer.StatusCode)
	} else if errors.Is(err, errdef.ErrNotFound) {
		err = download.Status(http.StatusNotFound)
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		err = download.Status(http.StatusUnauthorized)
	}
	err = download.Failure(r.String(), err)
	if r.isCloudLogin && (errors.Is(err, download.Status(http.StatusForbidden)) || errors.Is(err, download.Status(http.StatusUnauthorized))) {
		return grant.Missing(fmt.Errorf("%w; check the address, and grant ecr:BatchGetImage, ecr:GetDownloadUrlForLayer and ecr:ListImages on the repository to this role; "+
			"a pull-through cache also needs ecr:BatchImportUpstreamImage and ecr:CreateRepository", err))
	}
	ifMissing := "check the address"
	if folder, name := path.Split(r.repository.Repository); path.Base(folder) == name {
		ifMissing = "if repository is the chart's whole address, give it as chart instead"
	}
	return advise(err, r.login != login{}, ifMissing)
}
