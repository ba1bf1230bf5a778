package cloud

import (
	"net/http"
	"testing"

	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/grant"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

var webChart = testbed.NewChart("web", "1.0.0", nil)

// pull reaches the registry on loopback under any host's name.
func pull(t *testing.T, account *Account, registry *testbed.Registry, host string) error {
	registry.Push("team", webChart)
	fetcher := chart.Fetcher{Cloud: account, Transport: registry.Transport()}
	defer fetcher.Close()
	_, err := fetcher.Fetch(t.Context(), chart.Source{Chart: "oci://" + host + "/team/web", Version: "1.0.0"})
	return err
}

func TestChartsFromS3(t *testing.T) {
	account, standIn := setUp(t)
	standIn.PutObject("bucket", "a #1/100%/web.tgz", webChart.Tgz())
	standIn.PutObject("bucket", "a #1/100%/index.yaml", []byte("entries:\n  web:\n  - {version: 1.0.0, urls: [web.tgz]}\n"))
	standIn.PutObject("bucket", "asset.zip", webChart.Zip())
	fetcher := chart.Fetcher{Cloud: account}
	defer fetcher.Close()
	for _, source := range []chart.Source{
		{Chart: "s3://bucket/a #1/100%/web.tgz"},
		{Chart: "s3://bucket/asset.zip?versionId=3"},
		{Chart: "web", Repository: "s3://bucket/a #1/100%"},
	} {
		if archive, err := fetcher.Fetch(t.Context(), source); err != nil || archive.Version != "1.0.0" {
			t.Errorf("%s gave %v %v", source, archive.ResolvedVersion, err)
		}
	}
	_, err := fetcher.Fetch(t.Context(), chart.Source{Chart: "s3://bucket/missing.tgz"})
	wantError(t, err, object.InvalidInput, "NoSuchKey")
	standIn.Break(testbed.S3, testbed.S3.Refusal(http.StatusForbidden, "AccessDenied", "no"))
	_, err = fetcher.Fetch(t.Context(), chart.Source{Chart: "s3://bucket/asset.zip"})
	wantError(t, err, object.ApplyFailed, "grant s3:GetObject on s3://bucket/asset.zip")
}

func TestLogsInToECRInTheRegistrysRegion(t *testing.T) {
	account, standIn := setUp(t)
	for host, region := range map[string]string{
		"111122223333.dkr.ecr.eu-west-1.amazonaws.com":          "eu-west-1",
		"111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn":      "cn-north-1",
		"111122223333.dkr.ecr-fips.us-gov-west-1.amazonaws.com": "us-gov-west-1",
		"111122223333.dkr-ecr.ap-south-1.on.aws":                "ap-south-1",
	} {
		check(t, pull(t, account, testbed.StartRegistry(t, standIn.ECRLogin(testbed.ECR, region)), host))
	}
}

func TestRefusalsOfECRNameTheGrant(t *testing.T) {
	account, standIn := setUp(t)
	const host = "111122223333.dkr.ecr.eu-west-1.amazonaws.com"
	registry := testbed.StartRegistry(t, standIn.ECRLogin(testbed.ECR, "eu-west-1"))
	registry.Break(1, testbed.Fail(http.StatusForbidden))
	wantError(t, pull(t, account, registry, host), object.InvalidInput, "grant ecr:BatchGetImage")
	standIn.Break(testbed.ECR, testbed.ECR.Refusal(http.StatusBadRequest, "AccessDeniedException", "no"))
	wantError(t, pull(t, account, registry, host), object.ApplyFailed, "grant ecr:GetAuthorizationToken")
}

func TestALoginToECRWaitsForAnExpectedGrant(t *testing.T) {
	account, standIn := setUp(t)
	standIn.Break(testbed.ECR, testbed.ECR.Refusal(http.StatusBadRequest, "AccessDeniedException", "no"))
	ctx := grant.Expect(t.Context(), func(error) { standIn.Break(testbed.ECR, testbed.Fault{}) })
	if _, password, err := account.RegistryLogin(ctx, "111122223333.dkr.ecr.eu-west-1.amazonaws.com"); password == "" || standIn.Calls(testbed.ECR) != 2 {
		t.Errorf("got %v after %d calls", err, standIn.Calls(testbed.ECR))
	}
}

func TestAPullFromECRWaitsForAnExpectedGrant(t *testing.T) {
	account, standIn := setUp(t)
	registry := testbed.StartRegistry(t, standIn.ECRLogin(testbed.ECR, "eu-west-1"))
	registry.Push("team", webChart)
	registry.Break(2, testbed.Fail(http.StatusForbidden))
	fetcher := chart.Fetcher{Cloud: account, Transport: registry.Transport()}
	defer fetcher.Close()
	_, err := fetcher.Fetch(grant.Expect(t.Context(), func(error) {}), chart.Source{Chart: "oci://111122223333.dkr.ecr.eu-west-1.amazonaws.com/team/web", Version: "1.0.0"})
	check(t, err)
}

func TestOtherHostsGetNoLogin(t *testing.T) {
	account, standIn := setUp(t)
	for _, host := range []string{
		"registry.example.com", "public.ecr.aws.example.com",
		"111122223333.dkr.ecr.eu-west-1.amazonaws.com.example.com", "111122223333.dkr.ecr.eu-west-1.example.com",
	} {
		if username, password, err := account.RegistryLogin(t.Context(), host); username+password != "" || err != nil {
			t.Errorf("%s got a login, or %v", host, err)
		}
	}
	if calls := standIn.Calls(testbed.ECR) + standIn.Calls(testbed.ECRPublic); calls > 0 {
		t.Errorf("ECR had %d calls", calls)
	}
}

func TestECRPublicFallsBackToAnonymous(t *testing.T) {
	account, standIn := setUp(t)
	account.config.Region = "eu-west-1"
	check(t, pull(t, account, testbed.StartRegistry(t, standIn.ECRLogin(testbed.ECRPublic, "us-east-1")), "public.ecr.aws"))

	open := testbed.StartRegistry(t, testbed.ChartServerOptions{TLS: true, Tokens: true})
	standIn.Break(testbed.ECRPublic, testbed.ECRPublic.Refusal(http.StatusBadRequest, "AccessDeniedException", "no"))
	for _, account.config.Region = range []string{"eu-west-1", "cn-north-1", "us-gov-west-1"} {
		check(t, pull(t, account, open, "public.ecr.aws"))
	}
	if calls := standIn.Calls(testbed.ECRPublic); calls != 2 {
		t.Errorf("ECR Public had %d calls, want none from the partitions that lack it", calls)
	}
}
