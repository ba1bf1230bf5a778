package cloud

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// serve returns the address of an HTTPS server that Fetch trusts.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewTLSServer(handler)
	usual := http.DefaultTransport
	http.DefaultTransport = server.Client().Transport
	t.Cleanup(func() { http.DefaultTransport = usual; server.Close() })
	return server.URL
}

// zipOf gives every entry the same content. A name that ends in @ is a link.
func zipOf(t *testing.T, content []byte, names ...string) []byte {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, name := range names {
		header := &zip.FileHeader{Name: name}
		if len(content) > 0 {
			header.Method = zip.Deflate
		}
		if strings.HasSuffix(name, "@") {
			header.SetMode(fs.ModeSymlink)
		}
		entry, err := writer.CreateHeader(header)
		check(t, err)
		_, err = entry.Write(content)
		check(t, err)
	}
	check(t, writer.Close())
	return archive.Bytes()
}

func TestFetchesAFile(t *testing.T) {
	account, standIn := setUp(t)
	var text []byte
	for i := range 2 {
		text = fmt.Appendf(text, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {a: %s}}\n", i, strings.Repeat("x", 800_000))
	}
	standIn.PutObject("bucket", "a #1/100%/app.yaml", text)
	var calls atomic.Int32
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case calls.Add(1) == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.RawQuery == "signature="+hidden:
			http.Redirect(w, r, "/moved", http.StatusFound)
		case r.URL.Path == "/moved" && r.Referer() == "":
			_, _ = w.Write(text)
		}
	})
	for _, source := range []string{"s3://bucket/a #1/100%/app.yaml", " s3://bucket/a #1/100%/app.yaml?versionId=3\n", address + "/app.yaml?signature=" + hidden} {
		download, err := account.Fetch(t.Context(), source)
		check(t, err)
		plan, err := bundle.Load(bundle.Source{Text: download.Text})
		check(t, err)
		if download.Name != "app.yaml" || !bytes.Equal(download.Text, text) || len(plan.Objects) != 2 {
			t.Errorf("%s gave %s of %d bytes", source, download.Name, len(download.Text))
		}
	}
}

func TestFetchesAZip(t *testing.T) {
	account, standIn := setUp(t)
	for key, names := range map[string][]string{
		"plain.ZIP":   {"applier.yaml", "sub/a.yaml"},
		"dotted.zip":  {"./", "./applier.yaml", "./sub/a.yaml"},
		"folder.zip":  {"shop/", "shop/applier.yaml", "shop/sub/a.yaml", "__MACOSX/shop/._applier.yaml", ".DS_Store"},
		"windows.zip": {`shop\applier.yaml`, `shop\sub\`, `shop\sub\a.yaml`},
		"unnamed":     {"applier.yaml", "sub/a.yaml"},
	} {
		standIn.PutObject("bucket", key, zipOf(t, nil, names...))
		download, err := account.Fetch(t.Context(), "s3://bucket/"+key)
		check(t, err)
		for _, name := range []string{"applier.yaml", "sub/a.yaml"} {
			if _, err := fs.ReadFile(download.Files(""), name); err != nil {
				t.Errorf("%s: %v", key, err)
			}
		}
		if listed, _ := fs.Glob(download.Files(""), "sub/*"); !slices.Equal(listed, []string{"sub/a.yaml"}) {
			t.Errorf("%s lists %q", key, listed)
		}
	}
}

func TestBadZips(t *testing.T) {
	account, standIn := setUp(t)
	var many, deep []string
	for i := range maxZipEntries + 1 {
		many = append(many, fmt.Sprint(i))
	}
	for i := range 200 {
		deep = append(deep, fmt.Sprint(i, strings.Repeat("/a", 400)))
	}
	understated := zipOf(t, make([]byte, 1<<20), "a.yaml")
	copy(understated[bytes.LastIndex(understated, []byte("PK\x01\x02"))+24:], "\x01\x00\x00\x00")
	for _, test := range []struct {
		archive []byte
		part    string
	}{
		{[]byte("kind: Pod"), "not a zip"},
		{zipOf(t, nil, "../a.yaml"), "outside the bundle"},
		{zipOf(t, nil, "a/../../a.yaml"), "outside the bundle"},
		{zipOf(t, nil, `..\a.yaml`), "outside the bundle"},
		{zipOf(t, nil, "/a.yaml"), "outside the bundle"},
		{zipOf(t, nil, "a@"), "is a link"},
		{zipOf(t, nil, "a.yaml", "a.yaml"), "duplicate entries"},
		{zipOf(t, nil, many...), "limit of 50000 entries"},
		{zipOf(t, nil, deep...), "limit of 50000 entries"},
		{zipOf(t, nil, strings.Repeat("a/", 1000)), "limit of 1024 bytes"},
		{zipOf(t, make([]byte, maxFileBytes+1), "a.yaml"), "limit of 16 MiB"},
		{zipOf(t, make([]byte, 13<<20), "a.yaml", "b.yaml", "c.yaml", "d.yaml", "e.yaml"), "limit of 64 MiB"},
		{understated, "cannot read the file"},
	} {
		standIn.PutObject("bucket", "a.zip", test.archive)
		download, err := account.Fetch(t.Context(), "s3://bucket/a.zip")
		if err == nil {
			_, err = bundle.Load(bundle.Source{Files: download.Files("")})
		}
		wantError(t, err, object.InvalidInput, test.part)
	}
}

func TestFailedDownloadsHideQueryAndPassword(t *testing.T) {
	account, standIn := setUp(t)
	standIn.PutObject("bucket", "large.yaml", make([]byte, maxFileBytes+1))
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request left HTTPS") }))
	defer plain.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const query = "?signature=" + hidden
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		redirects := map[string]string{"/plain": plain.URL, "/loop": "/loop", "/malformed": "/%zz"}
		switch r.URL.Path {
		case "/plain", "/loop", "/malformed":
			w.Header().Set("Location", redirects[r.URL.Path]+query)
			w.WriteHeader(http.StatusFound)
		case "/large.zip":
			w.Header().Set("Content-Length", fmt.Sprint(maxZipBytes+1))
		case "/short":
			w.Header().Set("Content-Length", "10")
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<20))
			}
		case "/busy":
			w.WriteHeader(http.StatusTooManyRequests)
		case "/silent":
			cancel()
			<-r.Context().Done()
		default:
			http.Error(w, r.URL.String(), http.StatusForbidden)
		}
	})
	address = strings.Replace(address, "//", "//user:"+hidden+"@", 1)
	for _, test := range []struct {
		source string
		class  object.Class
		part   string
	}{
		{plain.URL + query, object.InvalidInput, "s3:// or https://"},
		{address + "/%zz" + query, object.InvalidInput, "well-formed"},
		{"s3://bucket", object.InvalidInput, "s3://BUCKET/KEY"},
		{"s3://bucket/a" + query, object.InvalidInput, "no query but"},
		{"s3://user:" + hidden + "@bucket/a", object.InvalidInput, "no credentials"},
		{"s3://bucket/missing", object.InvalidInput, "NoSuchKey"},
		{"s3://bucket/large.yaml", object.InvalidInput, "limit of 16 MiB"},
		{address + "/expired" + query, object.InvalidInput, "403 Forbidden"},
		{address + "/plain" + query, object.InvalidInput, "away from HTTPS"},
		{address + "/loop" + query, object.InvalidInput, "more than ten times"},
		{address + "/large.zip" + query, object.InvalidInput, "limit of 64 MiB"},
		{address + "/endless" + query, object.InvalidInput, "limit of 16 MiB"},
		{address + "/malformed" + query, object.Unavailable, "Location"},
		{address + "/short" + query, object.Unavailable, "broke off"},
		{address + "/busy" + query, object.Unavailable, "429"},
		{address + "/silent" + query, object.Unavailable, "cannot download"}, // ends ctx, so it is last
	} {
		_, err := account.Fetch(ctx, test.source)
		wantError(t, err, test.class, test.part)
	}
}

func TestAnUntrustedServerIsNotTriedAgain(t *testing.T) {
	account, _ := setUp(t)
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := account.Fetch(t.Context(), server.URL+"/a.yaml?signature="+hidden)
	wantError(t, err, object.InvalidInput, "certificate")
}
