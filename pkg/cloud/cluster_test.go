package cloud

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster, testbed.Options{NoControllers: true}) }

// setUp returns an account with the cluster "shop".
func setUp(t *testing.T) (*Account, *testbed.AWS) {
	t.Helper()
	standIn := cluster.AWS(t)
	standIn.Setenv(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	standIn.AddCluster(testbed.Region, "shop", cluster.Config())
	account, err := Load(t.Context())
	check(t, err)
	return account, standIn
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// hidden stands in every test for what no error may repeat.
const hidden = "hunter2"

func wantError(t *testing.T, err error, class object.Class, part string) {
	t.Helper()
	if err == nil || object.ClassOf(err) != class || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), hidden) {
		t.Errorf("got %s %v, want %s with %q", object.ClassOf(err), err, class, part)
	}
}

// connect returns a function that lists namespaces, and returns the status and the URL in the token.
func connect(t *testing.T, account *Account, target Cluster) func() (int, *url.URL) {
	t.Helper()
	config, err := account.RESTConfig(t.Context(), target)
	check(t, err)
	client, err := rest.HTTPClientFor(config)
	check(t, err)
	return func() (int, *url.URL) {
		response, err := client.Get(config.Host + "/api/v1/namespaces")
		check(t, err)
		defer response.Body.Close()
		decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(response.Request.Header.Get("Authorization"), "Bearer k8s-aws-v1."))
		check(t, err)
		signed, err := url.Parse(string(decoded))
		check(t, err)
		return response.StatusCode, signed
	}
}

func TestTheClusterAcceptsTheToken(t *testing.T) {
	account, standIn := setUp(t)
	standIn.AddCluster("eu-west-1", "far", cluster.Config())
	for region, target := range map[string]Cluster{testbed.Region: {Name: "shop"}, "eu-west-1": {Name: "far", Region: "eu-west-1"}} {
		status, signed := connect(t, account, target)()
		query := signed.Query()
		if status != http.StatusOK || query.Get("X-Amz-SignedHeaders") != "host;x-k8s-aws-id" || !strings.Contains(query.Get("X-Amz-Credential"), "/"+region+"/sts/") {
			t.Errorf("%+v: got %d with %s", target, status, signed)
		}
	}
	if calls := standIn.Calls(testbed.STS); calls != 0 {
		t.Errorf("signing made %d calls", calls)
	}
}

func TestAClusterOnOutpostsAcceptsTheToken(t *testing.T) {
	for _, etcdInstanceType := range []string{"", "m5d.large"} {
		account, standIn := setUp(t)
		standIn.PutOnOutpost(testbed.Region, "shop", etcdInstanceType)
		if status, _ := connect(t, account, Cluster{Name: "shop"})(); status != http.StatusOK {
			t.Errorf("with etcd on %q: got %d", etcdInstanceType, status)
		}
	}
}

func TestARoleIsWhoTheClusterSees(t *testing.T) {
	account, standIn := setUp(t)
	const role = "arn:aws:iam::111122223333:role/deployer"
	list := connect(t, account, Cluster{Name: "shop", RoleARN: role})
	if status, _ := list(); status != http.StatusForbidden {
		t.Errorf("a role with no rights got %d", status)
	}
	cluster.Apply(t, "test", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: deployer},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: "`+role+`"}]}`)
	t.Cleanup(func() {
		cluster.Delete(t, cluster.Get(t, "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "deployer"))
	})
	testbed.Eventually(t, "the role's rights", func() bool { status, _ := list(); return status == http.StatusOK })
	if calls := standIn.Calls(testbed.STS); calls != 1 {
		t.Errorf("the role was assumed %d times", calls)
	}
}

func TestTheTokenIsRenewed(t *testing.T) {
	for name, test := range map[string]struct {
		life            time.Duration
		denied, renewed bool
	}{
		"not while it is good":         {life: time.Hour},
		"when its credentials are old": {life: -time.Second, renewed: true},
		"after a 401":                  {life: time.Hour, denied: true, renewed: true},
	} {
		t.Run(name, func(t *testing.T) {
			account, standIn := setUp(t)
			var signings atomic.Int32
			provider := account.config.Credentials
			account.config.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
				signings.Add(1)
				credentials, err := provider.Retrieve(ctx)
				credentials.CanExpire, credentials.Expires = true, time.Now().Add(test.life)
				return credentials, err
			})
			list := connect(t, account, Cluster{Name: "shop"})
			standIn.DenyAccess(test.denied)
			if status, _ := list(); (status == http.StatusUnauthorized) != test.denied {
				t.Errorf("got %d", status)
			}
			list() // a token is not dropped for the request that it was signed for
			before := signings.Load()
			list()
			if renewed := signings.Load() > before; renewed != test.renewed {
				t.Errorf("renewed is %t", renewed)
			}
		})
	}
}

func TestATokenAgesBeforeTheClusterRefusesIt(t *testing.T) {
	account, _ := setUp(t)
	signed, err := tokenSource{cluster: "shop", config: account.config}.Token()
	check(t, err)
	if life := time.Until(signed.Expiry); life <= 0 || life > 14*time.Minute {
		t.Errorf("the token is kept for %s", life)
	}
}

func TestClusterStates(t *testing.T) {
	account, standIn := setUp(t)
	standIn.SetClusterStatus(testbed.Region, "shop", "UPDATING")
	connect(t, account, Cluster{Name: "shop"})

	standIn.SetClusterStatus(testbed.Region, "shop", "DELETING")
	standIn.SetClusterStatus(testbed.Region, "broken", "FAILED")
	for name, part := range map[string]string{"shop": "being deleted", "broken": "failed", "missing": "check the name and the region"} {
		_, err := account.RESTConfig(t.Context(), Cluster{Name: name})
		wantError(t, err, object.InvalidInput, part)
		if !errors.Is(err, ErrNoCluster) {
			t.Errorf("%v is not ErrNoCluster", err)
		}
	}
}

func TestWaitsForAClusterThatIsBeingCreated(t *testing.T) {
	account, standIn := setUp(t)
	standIn.SetClusterStatus(testbed.Region, "shop", "CREATING")
	// afterTwoLooks acts once the first answer has surely been read.
	afterTwoLooks := func(ctx context.Context, act func()) error {
		done, start := make(chan error), standIn.Calls(testbed.EKS)
		go func() { _, err := account.RESTConfig(ctx, Cluster{Name: "shop"}); done <- err }()
		testbed.Eventually(t, "a second look", func() bool { return standIn.Calls(testbed.EKS) >= start+2 })
		act()
		return <-done
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantError(t, afterTwoLooks(ctx, func() {
		standIn.Break(testbed.EKS, testbed.Fault{Hang: true})
		calls := standIn.Calls(testbed.EKS)
		testbed.Eventually(t, "a look in flight", func() bool { return standIn.Calls(testbed.EKS) > calls })
		cancel()
	}), object.Unavailable, "is still CREATING")
	standIn.Break(testbed.EKS, testbed.Fault{})
	check(t, afterTwoLooks(t.Context(), func() { standIn.SetClusterStatus(testbed.Region, "shop", "ACTIVE") }))
}

func TestABadTargetIsInvalidInput(t *testing.T) {
	account, _ := setUp(t)
	for part, target := range map[string]Cluster{
		"has no name":              {},
		"must look like us-east-1": {Name: "shop", Region: "US East"},
		"sts:AssumeRole failed":    {Name: "shop", RoleARN: "the-name-of-a-role-and-no-arn"},
	} {
		_, err := account.RESTConfig(t.Context(), target)
		wantError(t, err, object.InvalidInput, part)
	}
}

func TestFailuresNameTheRight(t *testing.T) {
	account, standIn := setUp(t)
	errOf := func(_ any, err error) error { return err }
	ctx := t.Context()
	readSecret := func(reference string) error {
		_, _, err := account.Secrets(ctx, map[string]string{"a": reference})
		return err
	}
	for _, test := range []struct {
		service testbed.Service
		right   string
		call    func() error
	}{
		{testbed.EKS, "eks:DescribeCluster", func() error { return errOf(account.RESTConfig(ctx, Cluster{Name: "shop"})) }},
		{testbed.STS, "sts:AssumeRole", func() error {
			return errOf(account.RESTConfig(ctx, Cluster{Name: "shop", RoleARN: "arn:aws:iam::111122223333:role/a"}))
		}},
		{testbed.S3, "s3:GetObject", func() error { return errOf(account.Fetch(ctx, "s3://bucket/a.yaml")) }},
		{testbed.S3, "s3:GetObjectVersion", func() error { return errOf(account.Fetch(ctx, "s3://bucket/a.yaml?versionId="+hidden)) }},
		{testbed.SSM, "ssm:GetParameter", func() error { return readSecret("ssm:b") }},
		{testbed.SSM, "ssm:PutParameter", func() error { return account.PutParameter(ctx, "a", hidden) }},
		{testbed.SecretsManager, "secretsmanager:GetSecretValue", func() error { return readSecret("secretsmanager:b") }},
	} {
		standIn.Break(test.service, test.service.Refusal(http.StatusForbidden, "AccessDeniedException", "no"))
		wantError(t, test.call(), object.ApplyFailed, "grant "+test.right+" on ")
		// A policy names what it allows, so a mistyped name is refused before anyone looks for it.
		wantError(t, test.call(), object.ApplyFailed, "or check the name")
		standIn.Break(test.service, test.service.Refusal(http.StatusServiceUnavailable, "ServiceUnavailable", "later"))
		wantError(t, test.call(), object.Unavailable, test.right+" failed")
		standIn.Break(test.service, testbed.Fault{Drop: true})
		wantError(t, test.call(), object.Unavailable, test.right+" got no answer")
	}
}

func TestEveryCallHasATimeLimit(t *testing.T) {
	account, _ := setUp(t)
	client, ok := account.configFor("").HTTPClient.(*awshttp.BuildableClient)
	if !ok || client.GetTransport().ResponseHeaderTimeout != answerTimeout {
		t.Errorf("the client is %#v", client)
	}
}
