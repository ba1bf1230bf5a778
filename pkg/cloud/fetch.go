package cloud

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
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

	"github.com/eksapply/eksapply/pkg/object"
)

const (
	maxFileBytes = 16 << 20
	maxZipBytes  = 64 << 20
	fetchTimeout = 2 * time.Minute
)

// Download is a bundle that was fetched: the Files of a zip, or else the Text of one file.
type Download struct {
	Name  string
	Files fs.FS
	Text  []byte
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
	defer source.body.Close()

	download := Download{Name: path.Base(source.shown)}
	isZip, limit := strings.EqualFold(path.Ext(download.Name), ".zip"), int64(maxFileBytes)
	if isZip {
		limit = maxZipBytes
	}
	content, err := source.read(limit)
	// A download link need not end in the name of its file.
	if err == nil && (isZip || bytes.HasPrefix(content, []byte("PK\x03\x04"))) {
		download.Files, err = openZip(content, source.shown)
	} else {
		download.Text = content
	}
	return download, err
}

type source struct {
	// shown is the URL without what may be secret in it.
	shown string
	body  io.ReadCloser
	// size is what the server announced, if it is positive.
	size int64
}

func (s source) read(limit int64) ([]byte, error) {
	if s.size <= limit {
		// A buffer that grew as it filled would at times take three times the size.
		content := bytes.NewBuffer(make([]byte, 0, cmp.Or(max(s.size, 0), limit)+1+bytes.MinRead))
		if _, err := content.ReadFrom(io.LimitReader(s.body, limit+1)); err != nil {
			return nil, object.Unavailable.Errorf("the download of %s broke off: %v", s.shown, rootCause(err))
		}
		if int64(content.Len()) <= limit {
			return content.Bytes(), nil
		}
	}
	return nil, object.InvalidInput.Errorf("the download is larger than the limit of %d MiB [%s]", limit>>20, s.shown)
}

func (a *Account) open(ctx context.Context, address string) (source, error) {
	// As in the AWS CLI, a key is taken as typed: # and % mean nothing in it.
	if location, inS3 := strings.CutPrefix(address, "s3://"); inS3 {
		return a.openS3(ctx, location)
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" || parsed.Host == "" {
		return source{}, object.InvalidInput.Errorf("the Url must be a well-formed s3:// or https:// address")
	}
	return openHTTPS(ctx, parsed)
}

func (a *Account) openS3(ctx context.Context, location string) (source, error) {
	location, query, _ := strings.Cut(location, "?")
	bucket, key, _ := strings.Cut(location, "/")
	s := source{shown: "s3://" + location}
	input := &s3.GetObjectInput{Bucket: &bucket, Key: &key}
	version, isVersioned := strings.CutPrefix(query, "versionId=")
	action := "s3:GetObject"
	if isVersioned {
		input.VersionId, action = &version, "s3:GetObjectVersion"
	}
	if strings.Contains(bucket, ":") { // what follows may be a password
		return source{}, object.InvalidInput.Errorf("the Url must be s3://BUCKET/KEY, with no credentials or port")
	}
	if bucket == "" || key == "" || query != "" && !isVersioned {
		return s, object.InvalidInput.Errorf("the Url must be s3://BUCKET/KEY, with no query but ?versionId=ID [%s]", s.shown)
	}
	get := func(region string) (*s3.GetObjectOutput, error) {
		return s3.NewFromConfig(a.configFor(region), func(o *s3.Options) { o.DisableLogOutputChecksumValidationSkipped = true }).GetObject(ctx, input)
	}
	answer, err := get("")
	// A bucket in another region says which.
	if refusal, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && refusal.Response != nil && refusal.Response.Response != nil {
		if region := refusal.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != a.config.Region {
			answer, err = get(region)
		}
	}
	if err != nil {
		return s, describe(err, action, s.shown)
	}
	s.body, s.size = answer.Body, aws.ToInt64(answer.ContentLength)
	return s, nil
}

var errBadRedirect = errors.New("it redirects away from HTTPS, or more than ten times")

func openHTTPS(ctx context.Context, address *url.URL) (source, error) {
	s := source{shown: "https://" + address.Host + address.EscapedPath()}
	client := http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer") // it would carry the query to another host
		if next.URL.Scheme != "https" || len(via) > 10 {
			return errBadRedirect
		}
		return nil
	}}
	request := &http.Request{Method: http.MethodGet, URL: address, Header: http.Header{}, Close: true}
	for attempt := 1; ; attempt++ {
		response, err := client.Do(request.WithContext(ctx))
		class := object.Unavailable
		if err == nil && response.StatusCode == http.StatusOK {
			s.body, s.size = response.Body, response.ContentLength
			return s, nil
		}
		if err == nil {
			_ = response.Body.Close()
			err = fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
			if response.StatusCode < http.StatusInternalServerError && response.StatusCode != http.StatusTooManyRequests {
				class = object.InvalidInput
			}
		} else if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, errBadRedirect) {
			class = object.InvalidInput
		}
		if class == object.InvalidInput || attempt == 3 || ctx.Err() != nil {
			return s, class.Errorf("cannot download %s: %v", s.shown, rootCause(err))
		}
		time.Sleep(time.Duration(attempt) * 250 * time.Millisecond)
	}
}
