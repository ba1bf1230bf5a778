package handler_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/eksapply/eksapply/internal/doctor"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func checkAccess(fields ...event) event {
	return merged(merged(fields...), event{"Action": "check_access"})
}

// passes returns the details of a check_access that must succeed, by check.
func (r *rig) passes(fields ...event) event {
	r.Helper()
	details := event{}
	for _, finding := range r.task("check_access", fields...)["Checks"].([]any) {
		finding := finding.(event)
		r.equal(finding["outcome"], "passed")
		details[finding["check"].(string)] = finding["detail"]
	}
	return details
}

// withEverything is a request with a source, two secrets, and a chart that one of them opens.
func (r *rig) withEverything() (event, *testbed.ChartRepository) {
	r.needsWorker()
	repository := testbed.StartChartRepository(r, testbed.ChartServerOptions{TLS: true, Username: "me", Password: "Op3n-sesame"})
	repository.Add(testbed.NewChart("web", "1.0.0", map[string]string{"templates/all.yaml": r.expand(deployment("web", ""))}))
	authority := r.TempDir() + "/ca.pem"
	if err := os.WriteFile(authority, repository.CA(), 0o600); err != nil {
		r.Fatal(err)
	}
	r.Setenv("AWS_CA_BUNDLE", authority)
	r.aws.SetSecret("login", `{"password": "Op3n-sesame"}`)
	r.aws.SetParameter("key", "Sh1bboleth")
	r.aws.PutObject("bucket", "all.yaml", []byte(r.expand(stream(
		manifest("v1", "Secret", "key", "stringData: {key: '{{KEY}}'}"),
		manifest("eksapply.io/v1", "HelmRelease", "web", "spec: {chart: web, repository: '"+repository.URL+"', credentials: {username: me, password: '{{LOGIN}}'}}")))))
	return event{"Url": "s3://bucket/all.yaml", "SetName": "$NS", "SecretReplacements": event{"{{LOGIN}}": "secretsmanager:login#password", "{{KEY}}": "ssm:key"}}, repository
}

func TestCheckAccessTriesEverythingAndWritesNothing(t *testing.T) {
	r := ownAccount(t)
	fields, _ := r.withEverything()
	details := r.passes(fields)
	r.equal(keysOf(details), r.expand("DescribeCluster authentication mode bundle bundle rights chart of $NS/web endpoint certificate endpoint name endpoint route "+
		"identity record rights secret {{KEY}} secret {{LOGIN}} source Url token"))
	r.has(details, `{identity: "`+functionSession+`", record rights: Secrets in kube-system}`)
	r.mentions(details["token"], "role/eksapply")
	r.hides("Op3n-sesame", details, r.log)
	r.hides("Sh1bboleth", details, r.log)
	for _, request := range r.proxy.Requests() {
		if request.IsWrite() && !strings.HasSuffix(request.Path, "reviews") {
			t.Errorf("wrote: %s", request)
		}
	}
	r.equal(r.aws.Calls(testbed.SSM), 1) // the secret, and no status
	r.task("apply_manifests", fields)
}

func TestCheckAccessNamesEachFaultOfAWS(t *testing.T) {
	r := ownAccount(t)
	fields, repository := r.withEverything()
	for service, phrases := range map[testbed.Service][]string{
		testbed.S3: {"source Url failed: grant s3:GetObject on s3://bucket/all.yaml to " + functionSession + " (with template.yaml, in S3ObjectArns)",
			"not reached: bundle, record rights, bundle rights\n"},
		testbed.SecretsManager: {"secret {{LOGIN}} failed", functionSession, "SecretArns", "not reached: chart of $NS/web, bundle rights\n"},
		testbed.SSM:            {"secret {{KEY}} failed", functionSession, "ParameterArns", "chart of $NS/web, record rights, bundle rights"},
		testbed.EKS:            {"DescribeCluster failed", functionSession, "OtherClusterArns", "not reached: authentication mode, endpoint name", "passed: identity, secret"},
	} {
		r.deny(service)
		r.hides("Op3n-sesame", r.fails(checkAccess(fields), object.ApplyFailed, phrases...))
		r.aws.Break(service, service.Refusal(http.StatusServiceUnavailable, "ServiceUnavailable", "later"))
		before := r.aws.Calls(service)
		r.fails(checkAccess(fields), object.Unavailable)
		r.equal(r.aws.Calls(service), before+1)
		r.aws.Break(service, testbed.Fault{})
	}
	repository.Break(1, testbed.Fail(http.StatusUnauthorized))
	r.fails(checkAccess(fields), object.InvalidInput, "chart of $NS/web failed", "check the username and password", "not reached: bundle rights\n")
	r.fails(checkAccess(event{"ClusterName": "typo"}), object.InvalidInput, "DescribeCluster failed: no such EKS cluster")
	r.fails(checkAccess(event{"Manifest": "a: ["}), object.InvalidInput, "bundle failed", "Manifest:1")

	r.deny(testbed.STS)
	r.fails(checkAccess(event{"RoleArn": otherRole}), object.ApplyFailed, "AssumeRole failed: grant sts:AssumeRole on "+otherRole, "AssumableRoleArns", "not reached: identity, DescribeCluster")
	r.aws.Break(testbed.STS, testbed.Fault{})
	t.Setenv("AWS_SESSION_TOKEN", "stale")
	r.fails(checkAccess(), object.InvalidInput, "identity failed", "renew the credentials", "not reached: DescribeCluster")
}

func TestCheckAccessDoesWithoutSTS(t *testing.T) {
	r := ownAccount(t)
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "applier")
	r.aws.Break(testbed.STS, testbed.Fault{Hang: true})
	r.mentions(r.passes()["identity"], "STS did not name them")

	r.aws.Break(testbed.STS, testbed.Fault{Drop: true})
	r.aws.DenyAccess(true)
	r.fails(checkAccess(), object.Unavailable, "token failed", "get-function-configuration --function-name applier --query Role")
}

func TestTheAuthenticationModeFailsOnlyIfItKeepsTheRoleOut(t *testing.T) {
	r := ownAccount(t)
	r.file("applier.yaml", "recordNamespace: $NS")
	r.has(r.passes(), `{authentication mode: "CONFIG_MAP, and the cluster knows the role without an access entry", record rights: Secrets in $NS}`)
	r.aws.DenyAccess(true)
	r.fails(checkAccess(), object.Unavailable, "authentication mode failed", "authenticationMode=API_AND_CONFIG_MAP", "token failed", functionSession, "endpoint certificate")
	r.aws.SetAuthenticationMode(testbed.Region, r.name, "API")
	r.fails(checkAccess(), object.Unavailable, "token failed", `--principal-arn "$(aws iam get-role --role-name eksapply `, "passed: identity, DescribeCluster, authentication mode")
}

func TestCheckAccessAnswersWhenAllIsSilent(t *testing.T) {
	r := ownAccount(t)
	r.timeout = 2 * shortTimeout
	r.silenceCluster()
	for _, service := range []testbed.Service{testbed.STS, testbed.S3, testbed.SSM} {
		r.aws.Break(service, testbed.Fault{Hang: true})
	}
	r.fails(checkAccess(event{"Url": "s3://bucket/a.yaml", "SecretReplacements": event{"A": "ssm:a", "B": "ssm:b"}}), object.Unavailable,
		"endpoint route failed", "vpc-0123", admission, "secret A failed", "secret B failed", "the endpoint for ssm", "source Url failed", "the endpoint for s3")
	r.equal(len(r.proxy.Requests()), 1)
}

func TestCheckAccessAgreesWithARunOfARoleInOneNamespace(t *testing.T) {
	r := newRig(t)
	role := otherRole + r.name
	fields := merged(holding("a"), event{"RoleArn": role, "SetName": "$NS"})
	r.fails(checkAccess(fields), object.ApplyFailed,
		"record rights failed: "+role+" lacks secrets in kube-system: create, delete, get, list, patch;", "--role=eksapply-records --user="+role,
		"bundle rights failed: "+role+" lacks configmaps in $NS: create", "eksapply rbac")

	r.bind(role, "$NS", "admin")
	testbed.Eventually(t, "the rights", func() bool {
		_, failure := r.invoke(checkAccess(fields, event{"SetName": nil}))
		return failure.Type == ""
	})
	r.task("apply_manifests", fields, event{"SetName": nil}) // which keeps no record
	r.fails(checkAccess(fields), object.ApplyFailed, "record rights failed", "not reached: bundle rights")

	r.file("applier.yaml", "recordNamespace: $NS")
	r.passes(fields)
	r.task("apply_manifests", fields)

	r.file("applier.yaml", "recordNamespace: $NS-typo")
	r.fails(checkAccess(), object.InvalidInput, "record rights failed", "kubectl create namespace $NS-typo")
}

func TestCheckAccessOnCDKsHandlerConnectsAsItsResourcesDo(t *testing.T) {
	r := ownAccount(t)
	r.config.BehindProvider, r.config.ClusterName, r.config.Bundle, r.config.RecordNamespace = true, "", nil, r.name
	fields := event{"ClusterName": "$NS", "RoleArn": otherRole}
	r.fails(checkAccess(fields), object.ApplyFailed, "record rights failed: "+otherRole+" lacks secrets in $NS")
	r.bind(otherRole, "$NS", "admin")
	testbed.Eventually(t, "the rights", func() bool { _, failure := r.invoke(checkAccess(fields)); return failure.Type == "" })
	r.has(r.passes(fields, holding("a"), event{"SetName": "$NS"}), "{record rights: Secrets in $NS}")
	r.task("apply_manifests", fields, holding("a"), event{"SetName": "$NS"})
	r.has(r.task("delete_manifests", fields, event{"SetName": "$NS"}), "{DeletedCount: 1}")

	r.deny(testbed.EKS)
	r.fails(checkAccess(fields), object.ApplyFailed, "DescribeCluster failed", "to "+functionSession)
	r.aws.Break(testbed.EKS, testbed.Fault{})
	r.deny(testbed.STS)
	r.fails(checkAccess(fields), object.ApplyFailed, "AssumeRole failed", "not reached: authentication mode, token, record rights\n", "endpoint certificate")
}

func TestEachStepOfTheWayIsJudgedByTheRequestItself(t *testing.T) {
	r := newRig(t)
	tunnel := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Host != "only-the-proxy-knows.invalid:443" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", strings.TrimPrefix(r.proxy.Config().Host, "https://"))
		if err != nil {
			return
		}
		defer server.Close()
		w.WriteHeader(http.StatusOK)
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	defer tunnel.Close()
	stranger := httptest.NewUnstartedServer(nil)
	stranger.Config.ErrorLog = log.New(io.Discard, "", 0)
	stranger.StartTLS()
	defer stranger.Close()
	closed := cluster.Proxy(t)
	closed.Close()
	noDNS := &net.Dialer{Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no DNS") }}}
	viaProxy := func(host string) func(*rest.Config) {
		return func(c *rest.Config) {
			c.Host, c.ServerName, c.Proxy = host, "127.0.0.1", http.ProxyURL(&url.URL{Scheme: "http", User: url.UserPassword("me", "hunter2"), Host: tunnel.Listener.Addr().String()})
		}
	}
	for name, test := range map[string]struct {
		spoil          func(*rest.Config)
		outcomes, says string
	}{
		"no name":       {func(c *rest.Config) { c.Host = "https://typo.invalid" }, "failed, not reached, not reached, not reached, not reached", "typo.invalid"},
		"no route":      {func(c *rest.Config) { c.Host = closed.Config().Host }, "passed, failed, not reached, not reached, not reached", "connection refused"},
		"another CA":    {func(c *rest.Config) { c.Host = stranger.URL }, "passed, passed, failed, not reached, not reached", "not AWS_CA_BUNDLE"},
		"a stale token": {func(c *rest.Config) { c.BearerToken = "hunter2" }, "passed, passed, passed, failed, not reached", "(401)"},
		"no token": {func(c *rest.Config) {
			c.BearerToken, c.ExecProvider = "", &api.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: "./no-such-plugin", InteractiveMode: api.NeverExecInteractiveMode}
		}, "not reached, not reached, not reached, failed, not reached", "no-such-plugin"},
		"no check of the certificate": {func(c *rest.Config) { c.CAData, c.Insecure = nil, true }, "passed, passed, passed, passed", "direct"},
		"a proxy":                     {viaProxy("https://only-the-proxy-knows.invalid"), "passed, passed, passed, passed, passed", "through the proxy 127.0.0.1"},
		"a proxy that refuses":        {viaProxy("https://typo.invalid"), "not reached, failed, not reached, not reached, not reached", "NO_PROXY"},
	} {
		config := r.proxy.Config()
		config.Dial = noDNS.DialContext
		test.spoil(config)
		findings := doctor.Run(t.Context(), doctor.Request{Config: config})
		var outcomes []string
		for _, finding := range findings {
			outcomes = append(outcomes, string(finding.Outcome))
		}
		if strings.Join(outcomes, ", ") != test.outcomes {
			t.Errorf("%s: got %v", name, findings)
		}
		r.mentions(findings, test.says)
		r.hides("hunter2", findings)
	}
}

// What `eksapply rbac` prints is more than a run needs, and a namespace's administrator has less.
func TestCheckAccessPassesExactlyWhatARunMayApply(t *testing.T) {
	r := newRig(t)
	r.needsWorker()
	role := otherRole + r.name
	r.bind(role, "$NS", "admin")
	r.file("applier.yaml", "recordNamespace: $NS")
	group := r.name + ".example.com"
	cluster.Apply(t, "test", r.expand(stream(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: mice.`+group+`}, spec: {group: `+group+`, scope: Namespaced,
  names: {kind: Mouse, plural: mice}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`,
		manifest("rbac.authorization.k8s.io/v1", "Role", "mice", "rules: [{apiGroups: ["+group+"], resources: [mice], verbs: [get, create, patch, update, delete]}]"),
		manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "mice", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mice}, subjects: [{kind: User, name: '"+role+"'}]"))))
	mouse := event{"RoleArn": role, "Namespace": "$NS", "Manifest": "{apiVersion: " + group + "/v1, kind: Mouse, metadata: {name: a}}"}
	testbed.Eventually(t, "the rights and the kind", func() bool {
		_, failure := r.invoke(merged(mouse, event{"Action": "apply_manifests"}))
		return failure.Type == ""
	})
	roleFor := func(name, resource string) string {
		return manifest("rbac.authorization.k8s.io/v1", "Role", name, "rules: [{apiGroups: [''], resources: ["+resource+"], verbs: [get, update]}]")
	}
	binding := func(kind, name string) string {
		return manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "to-"+name,
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: "+kind+", name: "+name+"}, subjects: [{kind: User, name: somebody}]")
	}
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	release := func(name, spec, template string) string {
		repository.Add(testbed.NewChart(name, "1.0.0", map[string]string{"templates/all.yaml": r.expand(template)}))
		return manifest("eksapply.io/v1", "HelmRelease", name, "spec: {chart: "+name+", repository: '"+repository.URL+"', "+spec+"}")
	}
	for name, test := range map[string]struct{ manifests, lacks string }{
		"plural":          {manifests: mouse["Manifest"].(string)},
		"claim":           {manifests: manifest("v1", "PersistentVolumeClaim", "a", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")},
		"narrow-role":     {manifests: stream(roleFor("narrow", "configmaps"), binding("Role", "narrow"), binding("Role", "mice"))},
		"role-in-chart":   {manifests: release("roles", "", stream(roleFor("charted", "pods"), binding("Role", "charted")))},
		"own-namespace":   {manifests: release("here", "createNamespace: true", configMap("here", ""))},
		"wide-role":       {roleFor("wide", "resourcequotas"), "roles.rbac.authorization.k8s.io in $NS: escalate"},
		"wide-binding":    {binding("ClusterRole", "cluster-admin"), "clusterroles.rbac.authorization.k8s.io in $NS: bind"},
		"kind-in-chart":   {release("quota", "", manifest("v1", "ResourceQuota", "a", "")), "resourcequotas in $NS: create"},
		"other-namespace": {"{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}", "namespaces cluster-wide: create"},
	} {
		fields := merged(mouse, event{"Manifest": test.manifests, "SetName": name})
		_, checked := r.invoke(checkAccess(fields))
		_, applied := r.invoke(merged(fields, event{"Action": "apply_manifests"}))
		if (checked.Type == "") != (test.lacks == "") || (applied.Type == "") != (test.lacks == "") {
			t.Errorf("%s: the check said %q, and the run %q", name, checked.Message, applied.Message)
		}
		r.mentions(checked.Message, test.lacks)
	}
}
