package chart

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestVersionsArePickedAsHelmDoes(t *testing.T) {
	repository, registry := testbed.StartChartRepository(t, plain), testbed.StartRegistry(t, plain)
	for _, version := range []string{"1.2.0", "1.10.0", "0.9.0", "1.2.7", "2.0.0-rc.1", "1.2.8-beta.1", "1.3.0+b7"} {
		repository.Add(web(version))
		registry.Push("team", web(version))
	}
	for _, from := range []string{repository.URL, repository.URL + "/", "oci://" + registry.Host + "/team/"} {
		f := new(Fetcher)
		defer f.Close()
		for wanted, version := range map[string]string{
			"": "1.10.0", "1.2.0": "1.2.0", "1.2": "1.2.7", "~1.2.0": "1.2.7", "^0.9": "0.9.0", ">=1.0.0 <1.3.0": "1.2.7",
			">=1.0.0-0": "2.0.0-rc.1", "2.0.0-rc.1": "2.0.0-rc.1", "1.3.0+b7": "1.3.0+b7", "1.3.x": "1.3.0+b7",
		} {
			wantChart(t, f, Source{Chart: "web", Repository: from, Version: wanted}, version)
		}
		wantRefusal(t, f, Source{Chart: "web", Repository: from, Version: "1.2.9"}, "has no version 1.2.9: set version to one that it has, such as 1.10.0, 1.3.0+b7, 1.2.8-beta.1, 1.2.7")
		wantRefusal(t, f, Source{Chart: "web", Repository: from, Version: "^2"}, "such as 2.0.0-rc.1, 1.10.0")
	}
}

func TestMissingChartsAreExplained(t *testing.T) {
	repository := testbed.StartChartRepository(t, public)
	for _, name := range []string{"a", "b", "c", "d", "cert-manager", "web"} {
		repository.Add(testbed.NewChart(name, "v1.0.0-rc.1", nil))
	}
	repository.Add(web("v1.0.0"))
	repository.List(web("2.0.0"), "gone.tgz")
	repository.Put("changed.tgz", web("3.0.1").Tgz())
	repository.List(web("4.0.0"), "s3://bucket/web.tgz")
	repository.Put("page/index.yaml", []byte("<!doctype html>\n<title>Sign in: "+hidden+"</title>"))
	repository.Put("empty/index.yaml", []byte("apiVersion: v1\nentries: {}\n"))
	f, at := fetcherFor(t, repository.ChartServer), repository.URL
	wantChart(t, f, Source{Chart: "web", Repository: at, Version: "1.0.0"}, "v1.0.0")
	for source, part := range map[Source]string{
		{Chart: "certmanager", Repository: at}:                     `no chart "certmanager": set chart to one that it has, such as cert-manager,`,
		{Chart: "jetstack/web", Repository: at}:                    "such as web,",
		{Chart: "a", Repository: at}:                               "only prereleases: set version to one, such as v1.0.0-rc.1",
		{Chart: "web", Repository: at, Version: "2.0.0"}:           "gone.tgz: the server answered 404",
		{Chart: "web", Repository: at, Version: "4.0.0"}:           "not followed from there",
		{Chart: "web", Repository: at + "/charts?token=" + hidden}: "the folder that holds index.yaml",
		{Chart: "web", Repository: at + "/page"}:                   "check the repository's address",
		{Chart: "web", Repository: at + "/empty"}:                  "has no charts",
		{Chart: at + "/page/index.yaml"}:                           "neither a .tgz nor a .zip",
		{Chart: at + "/changed.tgz", Version: "3.0.0"}:             "has version 3.0.1, not 3.0.0",
		{Chart: "s3://bucket/web.tgz"}:                             "no access to AWS",
	} {
		wantRefusal(t, f, source, part)
	}
}

func TestEachFileIsDownloadedOnce(t *testing.T) {
	repository := testbed.StartChartRepository(t, plain)
	var sources []Source
	for i := range 5 {
		version := fmt.Sprintf("1.%d.0", i)
		repository.Add(web(version))
		source := Source{Chart: "web", Repository: repository.URL, Version: version}
		sources = append(sources, source, source)
	}
	f := fetcherFor(t, repository.ChartServer)
	check(t, parallel.Each(sources, func(source Source) error { _, err := f.Resolve(t.Context(), source); return err }))
	if requests := repository.Requests(); len(requests) != 1 {
		t.Errorf("resolving took %v, want only the index", requests)
	}
	check(t, parallel.Each(sources, func(source Source) error { _, err := f.Fetch(t.Context(), source); return err }))
	wantChart(t, f, Source{Chart: repository.URL + "/charts/web-1.0.0.tgz"}, "1.0.0")
	if requests := repository.Requests(); len(requests) != 1+5+1 {
		t.Errorf("fetching took %v, want the index, five charts and one file", requests)
	}
}

func TestLinksOfAnIndex(t *testing.T) {
	for _, link := range []string{"web.tgz", "./web.tgz", "../deep/web.tgz", "/a b/deep/web.tgz", "{}/a%20b/deep/web.tgz"} {
		repository := testbed.StartChartRepository(t, private)
		repository.Put("a b/deep/web.tgz", web("1.0.0").Tgz())
		// With no digest, Resolve has to download.
		repository.Put("a b/deep/index.yaml", fmt.Appendf(nil, "entries:\n  web:\n  - version: 1.0.0\n    urls: [%q]\n", strings.Replace(link, "{}", repository.URL, 1)))
		source := Source{Chart: "web", Repository: repository.URL + "/a%20b/deep?key=k", Username: "robot", Password: hidden}
		wantChart(t, fetcherFor(t, repository.ChartServer), source, "1.0.0")
		if got, isRelative := repository.Requests()[1], link[0] != '{'; got.Query.Has("key") != isRelative {
			t.Errorf("%s led to %s", link, got)
		}
	}
}

func TestCredentialsOfARepository(t *testing.T) {
	repository := testbed.StartChartRepository(t, private)
	address := repository.Add(web("1.0.0"))
	f := fetcherFor(t, repository.ChartServer)
	for _, source := range []Source{{Chart: "web", Repository: repository.URL}, {Chart: address}} {
		wantRefusal(t, f, source, "401 Unauthorized; give credentials")
		source.Username, source.Password = "robot", hidden+"?"
		wantRefusal(t, f, source, "401 Unauthorized; check the username and password")
		source.Password = hidden
		wantChart(t, f, source, "1.0.0")
	}
	wantChart(t, f, Source{Chart: "web", Repository: "https://robot:" + hidden + "@" + repository.Host}, "1.0.0")

	untrusting := new(Fetcher)
	defer untrusting.Close()
	wantRefusal(t, untrusting, Source{Chart: address}, "certificate")
}

func redirectTo(address string) testbed.Fault {
	return testbed.Fault{Status: http.StatusFound, Header: http.Header{"Location": {address}}}
}

func TestCredentialsGoToNoOtherServer(t *testing.T) {
	repository, registry := testbed.StartChartRepository(t, private), testbed.StartRegistry(t, public)
	secure, insecure := testbed.StartChartRepository(t, public), testbed.StartChartRepository(t, plain)
	artifact, _ := registry.Push("team", web("1.0.0"))
	source := Source{Chart: "web", Repository: repository.URL + "?token=" + hidden, Username: "robot", Password: hidden}
	for _, link := range []string{secure.Add(web("1.0.0")), insecure.Add(web("1.0.0")), artifact, artifact + ":1.0.0"} {
		repository.List(web("1.0.0"), link)
		wantChart(t, fetcherFor(t, repository.ChartServer), source, "1.0.0")
	}

	source = Source{Chart: repository.URL + "/web.tgz?token=" + hidden, Username: "robot", Password: hidden}
	repository.Break(1, redirectTo(secure.Add(web("1.0.0"))))
	wantChart(t, fetcherFor(t, repository.ChartServer), source, "1.0.0")
	repository.Break(1, redirectTo(insecure.Add(web("1.0.0"))))
	wantRefusal(t, fetcherFor(t, repository.ChartServer), source, "away from HTTPS")

	for _, server := range []*testbed.ChartServer{secure.ChartServer, insecure.ChartServer, registry.ChartServer} {
		wantNoCredentials(t, server)
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]testbed.Fault{
		"busy":   testbed.Fail(http.StatusTooManyRequests),
		"broken": testbed.Fail(http.StatusBadGateway),
		"lost":   {Drop: true},
		"short":  {Status: http.StatusOK, Header: http.Header{"Content-Length": {"100"}, "Content-Type": {"application/json"}}, Body: []byte("entries")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repository, registry := testbed.StartChartRepository(t, public), testbed.StartRegistry(t, public)
			repository.Add(web("1.0.0"))
			artifact, _ := registry.Push("team", web("1.0.0"))
			for server, source := range map[*testbed.ChartServer]Source{
				repository.ChartServer: {Chart: "web", Repository: repository.URL},
				registry.ChartServer:   {Chart: artifact},
			} {
				f := fetcherFor(t, server)
				server.Break(1, fault)
				_, err := f.Resolve(t.Context(), source)
				check(t, err)
				server.Break(1, fault)
				wantChart(t, f, source, "1.0.0")
			}
		})
	}
}

func TestALastingFaultIsUnavailable(t *testing.T) {
	t.Parallel()
	repository := testbed.StartChartRepository(t, plain)
	source := Source{Chart: "web", Repository: repository.URL + "?token=" + hidden}
	repository.Break(attempts, testbed.Fail(http.StatusServiceUnavailable))
	_, err := fetcherFor(t, repository.ChartServer).Fetch(t.Context(), source)
	wantError(t, err, object.Unavailable, "503")

	repository.Break(1, testbed.Fault{Hang: true})
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = fetcherFor(t, repository.ChartServer).Fetch(ctx, source)
	wantError(t, err, object.Unavailable, "check the network path")
}

func TestLargeDownloadsAreRefusedUnread(t *testing.T) {
	repository := testbed.StartChartRepository(t, plain)
	repository.Break(2, testbed.Fault{Status: http.StatusOK, Header: http.Header{"Content-Length": {fmt.Sprint(maxIndexBytes + 1)}}})
	f := fetcherFor(t, repository.ChartServer)
	wantRefusal(t, f, Source{Chart: "web", Repository: repository.URL}, "limit of 256 MiB")
	wantRefusal(t, f, Source{Chart: repository.URL + "/web.tgz"}, "limit of 16 MiB")
}

func TestAnArchiveIsNotUnzippedOnTheWay(t *testing.T) {
	repository := testbed.StartChartRepository(t, plain)
	repository.Break(1, testbed.Fault{Status: http.StatusOK, Header: http.Header{"Content-Encoding": {"gzip"}}, Body: web("1.0.0").Tgz()})
	wantChart(t, fetcherFor(t, repository.ChartServer), Source{Chart: repository.URL + "/web.tgz"}, "1.0.0")
}

// GitHub's and GitLab's APIs answer with JSON about a file, unless they are asked for its bytes.
func TestADownloadAsksForBytesAsHelmDoes(t *testing.T) {
	repository, storage := testbed.StartChartRepository(t, public), testbed.StartChartRepository(t, public)
	repository.Break(1, redirectTo(storage.Add(web("1.0.0"))))
	wantChart(t, fetcherFor(t, repository.ChartServer), Source{Chart: repository.URL + "/assets/1"}, "1.0.0")
	for _, request := range append(repository.Requests(), storage.Requests()...) {
		if got := request.Header.Get("Accept"); got != "application/gzip,application/octet-stream" {
			t.Errorf("%s accepts %q", request, got)
		}
	}
}
