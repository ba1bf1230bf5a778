package chart

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

func TestAddressesInARegistry(t *testing.T) {
	registry := testbed.StartRegistry(t, testbed.ChartServerOptions{TLS: true, Tokens: true})
	artifact, digest := registry.Push("team", web("1.0.0+b7"))
	registry.Push("team", web("v1.1.0"))
	registry.Push("team", web("v2.0.0"))
	config := testbed.Blob{MediaType: "application/vnd.oci.image.config.v1+json", Content: []byte("{}")}
	registry.PushArtifact("team/web", "stable", config, testbed.Blob{MediaType: "application/tar+gzip", Content: web("0.5.0").Tgz()})
	registry.PushArtifact("team/image", "1.0.0", config, testbed.Blob{MediaType: "application/vnd.oci.image.layer.v1.tar+gzip", Content: web("0.5.0").Tgz()})
	f := fetcherFor(t, registry.ChartServer)
	for source, version := range map[Source]string{
		{Chart: artifact}:                                    "1.0.0+b7",
		{Chart: artifact + ":1.0.0+b7"}:                      "1.0.0+b7",
		{Chart: artifact + ":1.0.0_b7", Version: "1.0.0+b7"}: "1.0.0+b7",
		{Chart: artifact + "@" + digest}:                     "1.0.0+b7",
		{Chart: artifact + ":1.0.0_b7@" + digest}:            "1.0.0+b7",
		{Chart: artifact + ":stable"}:                        "0.5.0",
		{Chart: artifact + "/", Version: "v1.1.0"}:           "v1.1.0",
		{Chart: artifact, Version: "^2"}:                     "v2.0.0",
	} {
		wantChart(t, f, source, version)
	}
	for source, part := range map[Source]string{
		{Chart: artifact, Version: "2.0.0"}:                      "such as v2.0.0",
		{Chart: artifact + "@" + digest, Version: "v2.0.0"}:      "has version 1.0.0+b7, not v2.0.0",
		{Chart: artifact + "s", Version: "1.0.0"}:                "404 Not Found; check the address",
		{Chart: artifact + "@sha256:" + strings.Repeat("0", 64)}: "404 Not Found",
		{Chart: "web", Repository: artifact}:                     "give it as chart instead",
		{Chart: "oci://" + registry.Host + "/team/image"}:        "is no Helm chart",
	} {
		wantRefusal(t, f, source, part)
	}
}

func TestCredentialsOfARegistry(t *testing.T) {
	for _, tokens := range []bool{false, true} {
		options := private
		options.Tokens = tokens
		registry, storage := testbed.StartRegistry(t, options), testbed.StartChartRepository(t, public)
		artifact, _ := registry.Push("team", web("1.0.0"))
		f := fetcherFor(t, registry.ChartServer)
		wantRefusal(t, f, Source{Chart: artifact}, "401 Unauthorized; give credentials")
		wantRefusal(t, f, Source{Chart: artifact, Username: "robot", Password: hidden + "?"}, "check the username and password")

		// Registries hand the download of a layer on to their storage.
		source := Source{Chart: artifact, Username: "robot", Password: hidden}
		_, err := f.Resolve(t.Context(), source)
		check(t, err)
		registry.Break(1, redirectTo(storage.Add(web("1.0.0"))))
		wantChart(t, f, source, "1.0.0")
		wantNoCredentials(t, storage.ChartServer)
		if registry.Downloads() != 1 || storage.Downloads() != 1 {
			t.Errorf("the registry had %v, and its storage %v", registry.Requests(), storage.Requests())
		}
	}
}

func TestPlainHTTPIsOnlyForARegistryOnLoopback(t *testing.T) {
	registry := testbed.StartRegistry(t, plain)
	artifact, _ := registry.Push("team", web("1.0.0"))
	f := fetcherFor(t, registry.ChartServer)
	wantRefusal(t, f, Source{Chart: "oci://registry.example.com/team/web"}, "HTTP response to HTTPS client")
	wantRefusal(t, f, Source{Chart: artifact, Username: "robot", Password: hidden}, "never sent over plain HTTP")
	if requests := registry.Requests(); len(requests) > 0 {
		t.Errorf("the registry had %v", requests)
	}
	wantChart(t, f, Source{Chart: artifact}, "1.0.0")
}

func TestAChangedLayerIsRefused(t *testing.T) {
	registry := testbed.StartRegistry(t, public)
	artifact, _ := registry.Push("team", web("1.0.0"))
	f, changed := fetcherFor(t, registry.ChartServer), web("1.0.0").Tgz()
	_, err := f.Resolve(t.Context(), Source{Chart: artifact})
	check(t, err)
	changed[4]++ // the time in gzip's header
	registry.Break(1, testbed.Fault{Status: http.StatusOK, Body: changed})
	wantRefusal(t, f, Source{Chart: artifact}, "changed after it was published")
}

func TestAChartBehindAnImageIndex(t *testing.T) {
	registry := testbed.StartRegistry(t, public)
	artifact, chart := registry.Push("team", web("1.0.0"))
	config := testbed.Blob{MediaType: "application/vnd.oci.image.config.v1+json", Content: []byte("{}")}
	image := registry.PushArtifact("team/web", "image", config, testbed.Blob{MediaType: "application/vnd.oci.image.layer.v1.tar+gzip", Content: []byte("image")})
	index := registry.PushIndex("team/web", "1.0.0", image, chart)
	registry.PushIndex("team/web", "nested", image, index)
	registry.PushIndex("team/web", "images", image)
	f := fetcherFor(t, registry.ChartServer)
	for _, ending := range []string{"", ":1.0.0", ":nested", "@" + index} {
		wantChart(t, f, Source{Chart: artifact + ending}, "1.0.0")
	}
	wantRefusal(t, f, Source{Chart: artifact + ":images"}, "is no Helm chart")
}

// A pull-through cache lists nothing before the first pull, and a role may have no right to list.
func TestATagIsPulledWithoutListing(t *testing.T) {
	registry := testbed.StartRegistry(t, public)
	tags := map[string]string{"1.0": "1.0", "v2": "2.0.0", "stable": "0.5.0", "3.0.0": "3.0.0"}
	for tag, version := range tags {
		registry.PushArtifact("team/web", tag, testbed.Blob{MediaType: "application/vnd.cncf.helm.config.v1+json", Content: []byte("{}")},
			testbed.Blob{MediaType: chartMediaTypes[0], Content: web(version).Tgz()})
	}
	artifact, _ := registry.Push("team", web("1.0.7"))
	f := fetcherFor(t, registry.ChartServer)
	for tag, version := range tags {
		wantChart(t, f, Source{Chart: artifact, Version: tag}, version)
		wantChart(t, f, Source{Chart: artifact + ":" + tag}, version)
	}
	for _, request := range registry.Requests() {
		if strings.Contains(request.Path, "/tags/") {
			t.Fatalf("there was %s", request)
		}
	}
	wantChart(t, f, Source{Chart: artifact, Version: "1"}, "1.0.7") // where there is no such tag, it is a range
}

type ecr struct{ Cloud }

func (ecr) RegistryLogin(context.Context, string) (string, string, error) { return "AWS", hidden, nil }

func TestARefusalOfECRNamesWhatACacheNeeds(t *testing.T) {
	registry := testbed.StartRegistry(t, public)
	f, artifact := fetcherFor(t, registry.ChartServer), "oci://"+registry.Host+"/cache/web"
	f.Cloud = ecr{}
	wantRefusal(t, f, Source{Chart: artifact, Version: "^1"}, "give a full version")
	registry.Break(1, testbed.Fail(http.StatusForbidden))
	wantRefusal(t, f, Source{Chart: artifact, Version: "1.0.0"}, "ecr:BatchImportUpstreamImage")
}
