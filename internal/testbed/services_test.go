package testbed

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

func TestDescribeCluster(t *testing.T) {
	a, sdk := account(t)
	describe := func(region string) (*eks.DescribeClusterOutput, error) {
		return eks.NewFromConfig(sdk).DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new("main")},
			func(o *eks.Options) { o.Region = region })
	}
	if out, err := describe(Region); err != nil || *out.Cluster.Endpoint != cluster.Config().Host {
		t.Errorf("an active cluster: got %+v, %v", out, err)
	}
	if _, err := describe("eu-west-1"); !errors.As(err, new(*ekstypes.ResourceNotFoundException)) {
		t.Errorf("another region: got %v", err)
	}
	a.SetClusterStatus(Region, "main", "CREATING")
	if out, err := describe(Region); err != nil || out.Cluster.Endpoint != nil || out.Cluster.CertificateAuthority.Data != nil {
		t.Errorf("a cluster being created: got %+v, %v", out, err)
	}
	a.Break(EKS, EKS.Refusal(http.StatusInternalServerError, "ServerException", "down"))
	if _, err := describe(Region); !errors.As(err, new(*ekstypes.ServerException)) {
		t.Errorf("a broken service: got %v", err)
	}
}

func TestParameterLimits(t *testing.T) {
	a, sdk := account(t)
	for _, tc := range []struct {
		name, value string
		accepted    bool
	}{
		{"/a/full", strings.Repeat("x", 4096), true},
		{"/a/full", "without Overwrite", false},
		{"/a/overfull", strings.Repeat("x", 4097), false},
		{"/a/json", `{"a":{"b":1}}`, true},
		{"/a/braces", "no {{TOKEN}} here", false},
		{strings.Repeat("/a", 15), "x", true},
		{strings.Repeat("/a", 16), "x", false},
		{"/" + strings.Repeat("a", 1000), "x", false},
		{"/a b", "x", false},
		{"a/b", "x", false},
		{"/AWSome/a", "x", false},
	} {
		_, err := ssm.NewFromConfig(sdk).PutParameter(t.Context(), &ssm.PutParameterInput{Name: &tc.name, Value: &tc.value, Type: "String"})
		if stored := a.Parameter(tc.name) == tc.value; stored != tc.accepted || (err == nil) != tc.accepted {
			t.Errorf("%.40s: stored is %v and the error %v, want accepted to be %v", tc.name, stored, err, tc.accepted)
		}
	}
}

func TestStoredValuesReachTheSDK(t *testing.T) {
	a, sdk := account(t)
	const value = "a \"value\"\n"
	a.SetParameter("/p", value)
	a.SetSecret("s", value)
	a.PutObject("bucket", "a b/c.yaml", []byte(value))

	parameter, err := ssm.NewFromConfig(sdk).GetParameter(t.Context(), &ssm.GetParameterInput{Name: new("/p")})
	check(t, err, "reading a parameter")
	secret, err := secretsmanager.NewFromConfig(sdk).GetSecretValue(t.Context(), &secretsmanager.GetSecretValueInput{SecretId: new("s")})
	check(t, err, "reading a secret")
	object, err := s3.NewFromConfig(sdk).GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("bucket"), Key: new("a b/c.yaml")})
	check(t, err, "reading an object")
	defer object.Body.Close()
	data, err := io.ReadAll(object.Body)
	if err != nil || *parameter.Parameter.Value != value || *secret.SecretString != value || string(data) != value {
		t.Errorf("got %q, %q, %q and %v", *parameter.Parameter.Value, *secret.SecretString, data, err)
	}
	_, err = s3.NewFromConfig(sdk).GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("bucket"), Key: new("none")})
	if !errors.As(err, new(*s3types.NoSuchKey)) {
		t.Errorf("a missing object: got %v", err)
	}
}

func TestResponseURLRules(t *testing.T) {
	t.Parallel()
	responses := cluster.AWS(t).ResponseURL()
	const good = `{"Status":"SUCCESS","PhysicalResourceId":"id"}`
	padded := func(size int) string { return good + strings.Repeat(" ", size-len(good)) }

	responses.Refuse(1)
	for _, tc := range []struct {
		name, url, contentType, body string
		want                         int
	}{
		{"refused once", responses.URL, "", good, 503},
		{"as large as allowed", responses.URL, "", padded(4096), 200},
		{"too large", responses.URL, "", padded(4097), 403},
		{"a content type", responses.URL, "application/json", good, 403},
		{"encoded again", strings.Replace(responses.URL, "%20", "+", 1), "", good, 403},
		{"no reason", responses.URL, "", `{"Status":"FAILED","PhysicalResourceId":"id"}`, 403},
		{"no id", responses.URL, "", `{"Status":"SUCCESS"}`, 403},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, tc.url, strings.NewReader(tc.body))
		check(t, err, tc.name)
		request.Header.Set("Content-Type", tc.contentType)
		response, err := http.DefaultClient.Do(request)
		check(t, err, tc.name)
		response.Body.Close()
		if response.StatusCode != tc.want {
			t.Errorf("%s: got %d, want %d", tc.name, response.StatusCode, tc.want)
		}
	}
	if received := responses.Received(); len(received) != 1 || received[0].PhysicalResourceID != "id" {
		t.Errorf("received %+v, want the one good answer", received)
	}
}
