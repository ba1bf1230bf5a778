package chart

import (
	"bytes"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// hidden stands in every test for what no error may repeat.
const hidden = "hunter2"

var (
	plain   = testbed.ChartServerOptions{}
	public  = testbed.ChartServerOptions{TLS: true}
	private = testbed.ChartServerOptions{TLS: true, Username: "robot", Password: hidden}
)

func web(version string) testbed.Chart { return testbed.NewChart("web", version, nil) }

func fetcherFor(t *testing.T, server *testbed.ChartServer) *Fetcher {
	f := &Fetcher{Transport: server.Transport()}
	t.Cleanup(f.Close)
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantChart checks that Fetch gives the chart's bytes, and that Resolve agrees.
func wantChart(t *testing.T, f *Fetcher, source Source, version string) {
	t.Helper()
	resolved, err := f.Resolve(t.Context(), source)
	check(t, err)
	archive, err := f.Fetch(t.Context(), source)
	check(t, err)
	want := web(version).Tgz()
	if resolved != (ResolvedVersion{version, digestOf(want)}) || archive.ResolvedVersion != resolved || archive.Name != "web" || !bytes.Equal(archive.Data, want) {
		t.Errorf("%s at %q resolved to %v and gave %s %v, want %s", source, source.Version, resolved, archive.Name, archive.ResolvedVersion, version)
	}
}

func wantRefusal(t *testing.T, f *Fetcher, source Source, part string) {
	t.Helper()
	_, err := f.Fetch(t.Context(), source)
	wantError(t, err, object.InvalidInput, part)
}

func wantError(t *testing.T, err error, class object.Class, part string) {
	t.Helper()
	if err == nil || object.ClassOf(err) != class || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), hidden) {
		t.Errorf("got %s %v, want %s with %q", object.ClassOf(err), err, class, part)
	}
}

func wantNoCredentials(t *testing.T, server *testbed.ChartServer) {
	t.Helper()
	for _, request := range server.Requests() {
		if request.Header.Get("Authorization") != "" || request.Header.Get("Referer") != "" || strings.Contains(request.String(), hidden) {
			t.Errorf("%s came with credentials", request)
		}
	}
}
