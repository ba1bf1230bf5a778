package handler_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	functionSession = "arn:aws:sts::111122223333:assumed-role/eksapply/session"
	otherRole       = "arn:aws:iam::111122223333:role/other"
	admission       = "aws ec2 authorize-security-group-ingress --region us-east-1 --group-id sg-0456"
)

func (r *rig) deny(service testbed.Service) {
	r.aws.Break(service, service.Refusal(http.StatusForbidden, "AccessDenied", "no"))
}

func (r *rig) silenceCluster() {
	r.proxy.Intercept(func(testbed.Request) testbed.Fault { return testbed.Fault{Hang: true} })
}

func TestARunThatTheClusterDoesNotKnowNamesItsRole(t *testing.T) {
	r := ownAccount(t)
	r.timeout = shortTimeout
	r.aws.DenyAccess(true)
	r.answers(request("Create", "A", holding("a")), failed, "(401)", functionSession, "aws-auth", "--name $NS --access-config authenticationMode=API_AND_CONFIG_MAP")

	r.aws.SetAuthenticationMode(testbed.Region, r.name, "API")
	said := r.fails(merged(holding("a"), event{"Action": "apply_manifests", "RoleArn": otherRole}), object.Unavailable,
		"aws eks create-access-entry --region us-east-1 --cluster-name $NS --principal-arn "+otherRole)
	if strings.Contains(said, "CONFIG_MAP") {
		t.Errorf("the mode is not at fault: %s", said)
	}
}

func TestARunThatGetsNoAnswerNamesTheNetwork(t *testing.T) {
	r := newLoneRig(t)
	r.timeout = shortTimeout
	address := strings.TrimPrefix(r.proxy.Config().Host, "https://")
	r.silenceCluster()
	r.answers(request("Create", "A", holding("a")), failed, address, "it took the connection", "vpc-0123", admission)
	r.proxy.Close()
	r.answers(request("Create", "A", holding("a")), failed, address, "connection refused", "vpc-0123", admission)
}

func TestOnlyAStacksRequestWaitsForAGrant(t *testing.T) {
	r := ownAccount(t)
	r.needsWorker()
	r.aws.PutObject("bucket", "a.yaml", []byte(r.expand(configMap("a", "a: b"))))
	r.aws.PutObject("bucket", "web.zip", testbed.NewChart("web", "1.0.0", map[string]string{"templates/all.yaml": r.expand(configMap("web", ""))}).Zip())
	r.aws.SetSecret("db", "Op3n-sesame")
	r.aws.SetParameter("db", "Op3n-sesame")
	r.bind(otherRole, "", "cluster-admin")
	// grantLate denies until the function says that it waits.
	grantLate := func(service testbed.Service) {
		r.deny(service)
		r.log.onLine = func(line string) {
			if strings.Contains(line, `"msg":"waiting"`) && strings.Contains(line, "grant ") {
				r.aws.Break(service, testbed.Fault{})
			}
		}
	}
	secret := func(reference string) event {
		return event{"Manifest": manifest("v1", "Secret", "db", "stringData: {a: '{{A}}'}"), "SecretReplacements": event{"{{A}}": reference}}
	}
	for service, properties := range map[testbed.Service]event{
		testbed.S3:             {"Url": "s3://bucket/a.yaml"},
		testbed.SecretsManager: secret("secretsmanager:db"),
		testbed.SSM:            secret("ssm:db"),
		testbed.STS:            merged(holding("b"), event{"RoleArn": otherRole}),
		testbed.EKS:            holding("c"),
	} {
		grantLate(service)
		r.config.StatusPrefix = ""
		before := r.aws.Calls(service)
		r.fails(merged(properties, event{"Action": "apply_manifests"}), object.ApplyFailed, "grant "+string(service))
		r.equal(r.aws.Calls(service), before+1)
		r.answers(request("Create", string(service), properties), success)
	}

	grantLate(testbed.S3)
	chart := r.cdkResource("HelmChart", "Web", event{"Release": "web", "Namespace": "$NS", "ChartAssetURL": "s3://bucket/web.zip"})
	chart.serves(chart.next("Create"))
	r.hasConfigMaps("a b c web")

	r.deny(testbed.S3)
	r.log.onLine, r.timeout = nil, shortTimeout
	r.answers(request("Create", "Never", event{"Url": "s3://bucket/a.yaml"}), failed, "grant s3:GetObject on s3://bucket/a.yaml")
}

// bind gives a user a ClusterRole in a namespace or, without one, everywhere.
func (r *rig) bind(user, namespace, role string) {
	r.Helper()
	kind := "RoleBinding"
	if namespace == "" {
		kind = "ClusterRoleBinding"
	}
	binding := r.expand(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ` + kind + `, metadata: {name: $NS, namespace: "` + namespace + `"},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ` + role + `}, subjects: [{kind: User, name: "` + user + `"}]}`)
	cluster.Create(r, "test", binding)
	r.Cleanup(func() {
		cluster.Delete(r, cluster.Get(r, "rbac.authorization.k8s.io/v1", kind, r.expand(namespace), r.name))
	})
}
