package testbed

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/aws-iam-authenticator/pkg/token"
)

// account returns stand-ins that know the cluster as "main", and an SDK configuration loaded from them.
func account(t *testing.T) (*AWS, aws.Config) {
	t.Helper()
	a := cluster.AWS(t)
	a.AddCluster(Region, "main", cluster.Config())
	a.Setenv(t)
	sdk, err := config.LoadDefaultConfig(t.Context(), config.WithRetryMaxAttempts(1))
	check(t, err, "loading the SDK's configuration")
	return a, sdk
}

func presign(t *testing.T, sdk aws.Config, name string, options ...func(*sts.Options)) string {
	t.Helper()
	generator, err := token.NewGenerator(false, false)
	check(t, err, "making a token generator")
	signed, err := generator.GetWithSTS(name, sts.NewFromConfig(sdk, options...))
	check(t, err, "signing a token")
	return signed.Token
}

func listWith(t *testing.T, bearer string) error {
	config := cluster.Config()
	config.BearerToken = bearer
	_, err := configMaps(config, "default").List(t.Context(), metav1.ListOptions{})
	return err
}

func TestTokensThatEKSWouldRefuse(t *testing.T) {
	a, sdk := account(t)
	good := presign(t, sdk, "main")
	edited := func(old, replacement string) string {
		text, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(good, tokenPrefix))
		return tokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(text), old, replacement, 1)))
	}
	signedWith := func(secretKey, sessionToken string) string {
		return presign(t, sdk, "main", func(o *sts.Options) {
			o.Credentials = credentials.NewStaticCredentialsProvider(a.function.accessKey, secretKey, sessionToken)
		})
	}
	check(t, listWith(t, good), "using a good token")

	for _, tc := range []struct{ name, token, why string }{
		{"another cluster", presign(t, sdk, "other"), "signature"},
		{"another region", presign(t, sdk, "main", func(o *sts.Options) { o.Region = "eu-west-1" }), "signature"},
		{"another secret key", signedWith("wrong", a.function.sessionToken), "signature"},
		{"no session token", signedWith(a.function.secretKey, ""), "credentials"},
		{"an edit after signing", edited("Expires=60", "Expires=61"), "signature"},
		{"another host", edited("127.0.0.1", "localhost"), "addressed"},
		{"a path", edited("/?", "/x?"), "path"},
		{"another action", edited("GetCallerIdentity", "AssumeRole"), "action"},
		{"an unknown key", edited("?", "?x=1&"), "query key"},
		{"a repeated key", edited("?", "?Version=1&"), "query key"},
		{"an extra header", edited("SignedHeaders=", "SignedHeaders=amz-sdk-request%3B"), "signed headers"},
		{"a long expiry", edited("Expires=60", "Expires=901"), "Expires"},
		{"no expiry", edited("X-Amz-Expires=60&", ""), "Expires"},
		{"no prefix", strings.TrimPrefix(good, tokenPrefix), "prefix"},
		{"too long", edited("Version=", "Version="+strings.Repeat("1", 4096)), "too long"},
	} {
		if _, err := cluster.authenticate(tc.token, time.Now()); err == nil || !strings.Contains(err.Error(), tc.why) {
			t.Errorf("%s: got %v, want an error about %q", tc.name, err, tc.why)
		}
		if err := listWith(t, tc.token); !apierrors.IsUnauthorized(err) {
			t.Errorf("%s: the API server answered %v, want 401", tc.name, err)
		}
	}
	for age, valid := range map[time.Duration]bool{10 * time.Minute: true, 16 * time.Minute: false} {
		if _, err := cluster.authenticate(good, time.Now().Add(age)); (err == nil) != valid {
			t.Errorf("at the age of %v: got %v", age, err)
		}
	}
}

func TestDenyAccessTakesEffectBothWays(t *testing.T) {
	a, sdk := account(t)
	check(t, listWith(t, presign(t, sdk, "main")), "listing with access")
	a.DenyAccess(true)
	bearer := presign(t, sdk, "main")
	if err := listWith(t, bearer); !apierrors.IsUnauthorized(err) {
		t.Errorf("got %v, want 401", err)
	}
	a.DenyAccess(false)
	check(t, listWith(t, bearer), "listing with access again")
}

func TestAssumedRoleIsAUserWithoutRights(t *testing.T) {
	_, sdk := account(t)
	const role = accountARN + ":role/other"
	sdk.Credentials = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(sdk), role)
	if err := listWith(t, presign(t, sdk, "main")); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), role) {
		t.Errorf("got %v, want 403 for %s", err, role)
	}
}
