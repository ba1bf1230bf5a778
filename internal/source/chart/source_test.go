package chart

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestOnlyWhatCannotChangeIsExact(t *testing.T) {
	const repository, artifact = "https://charts.example.com", "oci://registry.example.com/web"
	hash := strings.Repeat("ab", 32)
	for source, want := range map[Source]bool{
		{Chart: "web", Repository: repository, Version: "1.2.3"}:        true,
		{Chart: "web", Repository: repository, Version: " v1.2.3-rc.1"}: true,
		{Chart: "web", Repository: repository, Version: "1.2"}:          false,
		{Chart: "web", Repository: repository, Version: "1.2.x"}:        false,
		{Chart: "web", Repository: repository, Version: "^1.2.3"}:       false,
		{Chart: "web", Repository: repository}:                          false,
		{Chart: "web", Repository: artifact, Version: "1.2.3+b7"}:       true,
		{Chart: artifact + ":1.2.3_b7"}:                                 true,
		{Chart: artifact + "@sha256:" + hash}:                           true,
		{Chart: artifact + ":latest"}:                                   false,
		{Chart: artifact}:                                               false,
		{Chart: repository + "/web-1.2.3.tgz"}:                          false,
		{Chart: repository + "/web.tgz", Version: "1.2.3"}:              true,
		{Chart: repository + "/web.tgz?versionId=7"}:                    false,
		{Chart: "s3://bucket/web.tgz"}:                                  false,
		{Chart: "s3://bucket/web.tgz?versionId=7"}:                      true,
		{Chart: "s3://bucket/web.tgz?versionId=null"}:                   false,
		{Chart: "s3://bucket/" + hash + ".zip"}:                         true,
	} {
		_, err := source.parse()
		check(t, err)
		if source.IsExact() != want {
			t.Errorf("%s at %q: exact is %t", source, source.Version, !want)
		}
	}
}

func TestMalformedSources(t *testing.T) {
	const repository, artifact = "https://charts.example.com", "oci://registry.example.com/web"
	for source, part := range map[Source]string{
		{Repository: repository}:                                                       "chart is missing",
		{Chart: "stable/web"}:                                                          "needs a repository",
		{Chart: artifact, Repository: repository}:                                      "remove repository",
		{Chart: "web", Repository: "charts.example.com"}:                               "well-formed",
		{Chart: "https://robot:" + hidden + "@example.com/%zz"}:                        "well-formed",
		{Chart: "file:///web.tgz"}:                                                     "well-formed",
		{Chart: "web", Repository: repository, Version: "latest"}:                      "neither a version",
		{Chart: artifact, Version: "the newest"}:                                       "neither a version",
		{Chart: "web", Repository: repository, Password: hidden}:                       "both a username and a password",
		{Chart: "web", Repository: "http://example.com", Username: "a", Password: "b"}: "never sent over plain HTTP",
		{Chart: "http://robot:" + hidden + "@example.com/web.tgz"}:                     "never sent over plain HTTP",
		{Chart: "s3://robot:" + hidden + "@bucket/web.tgz"}:                            "AWS role",
		{Chart: "oci://robot:" + hidden + "@example.com/web"}:                          "oci://HOST/PATH",
		{Chart: "oci://example.com"}:                                                   "oci://HOST/PATH",
		{Chart: "oci://example.com/Web"}:                                               "lower case",
		{Chart: artifact + "@sha256:abc"}:                                              "@sha256:DIGEST",
		{Chart: artifact + ":1.0.0", Version: "2.0.0"}:                                 "remove one",
	} {
		_, err := source.parse()
		wantError(t, err, object.InvalidInput, part)
		if source.IsExact() || strings.Contains(source.String(), hidden) {
			t.Errorf("%s is exact, or shows its password", source)
		}
	}
}
