package cloud

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	maxFileBytes = 16 << 20
	maxZipBytes  = 64 << 20
	fetchTimeout = 2 * time.Minute
)

// Download is a bundle that was fetched: the Files of a zip, or else the Text of one file.
type Download struct {
	Name string
	Text []byte

	// archive is the whole zip, and bundle its only folder or else the same.
	archive, bundle fs.FS
}

// Fetch downloads an s3:// or https:// URL, within two minutes: a zip of a
// bundle, or one file. It may have 64 MiB if its name ends in .zip, and else 16 MiB.
// Its errors never repeat the URL's query or password.
func (a *Account) Fetch(ctx context.Context, address string) (Download, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	source, err := a.open(ctx, strings.TrimSpace(address))
	if err != nil {
		return Download{}, err
	}
	defer source.Close()
	return unpack(source)
}

func unpack(source download.File) (Download, error) {
	fetched := Download{Name: path.Base(source.Shown)}
	isZip, limit := strings.EqualFold(path.Ext(fetched.Name), ".zip"), int64(maxFileBytes)
	if isZip {
		limit = maxZipBytes
	}
	content, err := read(source, limit)
	// A download link need not end in the name of its file.
	if err != nil || !isZip && !bytes.HasPrefix(content, []byte("PK\x03\x04")) {
		fetched.Text = content
		return fetched, err
	}
	if fetched.archive, err = openZip(content, source.Shown); err == nil {
		fetched.bundle, err = bundleIn(fetched.archive)
	}
	return fetched, err
}

func read(file download.File, limit int64) ([]byte, error) {
	// A buffer that grew as it filled would at times take three times the size.
	content := bytes.NewBuffer(make([]byte, 0, min(cmp.Or(max(file.Size, 0), limit), limit)+1+bytes.MinRead))
	if err := file.CopyTo(content, limit); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// OpenObject begins to read s3://BUCKET/KEY, which may end in ?versionId=ID.
func (a *Account) OpenObject(ctx context.Context, address string) (io.ReadCloser, error) {
	file, err := a.openS3(ctx, strings.TrimPrefix(address, "s3://"))
	return file.ReadCloser, err
}

func (a *Account) open(ctx context.Context, address string) (download.File, error) {
	// As in the AWS CLI, a key is taken as typed: # and % mean nothing in it.
	if location, inS3 := strings.CutPrefix(address, "s3://"); inS3 {
		return a.openS3(ctx, location)
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" {
		return download.File{}, object.InvalidInput.Errorf("the Url must be a well-formed s3:// or https:// address")
	}
	client := download.NewClient(http.DefaultTransport)
	client.CloseIdleConnections() // one from before Lambda froze the process may be dead
	return download.Retry(ctx, 3, func() (download.File, error) { return download.Open(ctx, client, parsed, nil) })
}

func (a *Account) openS3(ctx context.Context, location string) (download.File, error) {
	location, query, _ := strings.Cut(location, "?")
	bucket, key, _ := strings.Cut(location, "/")
	s := download.File{Shown: "s3://" + location}
	input := &s3.GetObjectInput{Bucket: &bucket, Key: &key}
	version, isVersioned := strings.CutPrefix(query, "versionId=")
	action := "s3:GetObject"
	if isVersioned {
		input.VersionId, action = &version, "s3:GetObjectVersion"
	}
	if strings.Contains(bucket, ":") { // what follows may be a password
		return download.File{}, object.InvalidInput.Errorf("the Url must be s3://BUCKET/KEY, with no credentials or port")
	}
	if bucket == "" || key == "" || query != "" && !isVersioned {
		return s, object.InvalidInput.Errorf("the Url must be s3://BUCKET/KEY, with no query but ?versionId=ID [%s]", s.Shown)
	}
	get := func(region string) (*s3.GetObjectOutput, error) {
		return s3.NewFromConfig(a.configFor(region), func(o *s3.Options) { o.DisableLogOutputChecksumValidationSkipped = true }).GetObject(ctx, input)
	}
	answer, err := ask(ctx, action, s.Shown, func() (*s3.GetObjectOutput, error) {
		answer, err := get("")
		// A bucket in another region says which.
		if refusal, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && refusal.Response != nil && refusal.Response.Response != nil {
			if region := refusal.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != a.config.Region {
				return get(region)
			}
		}
		return answer, err
	})
	if err != nil {
		return s, err
	}
	s.ReadCloser, s.Size = answer.Body, aws.ToInt64(answer.ContentLength)
	return s, nil
}
