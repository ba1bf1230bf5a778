package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

// Behind a proxy that signs anew, every host has a certificate of the company's own.
func TestEveryConnectionTrustsTheCABundle(t *testing.T) {
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{TLS: true})
	repository.Add(testbed.NewChart("web", "1.0.0", map[string]string{"templates/all.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}"}))
	answers := make(chan testbed.Response, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			var answer testbed.Response
			_ = json.NewDecoder(r.Body).Decode(&answer)
			answers <- answer
			return
		}
		fmt.Fprintf(w, "{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: web}, spec: {chart: web, version: 1.0.0, repository: %q}}", repository.URL)
	}))
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, repository.CA(), 0o600))
	workers := "PATH=" + filepath.Dir(cluster.HelmWorker(t))

	for name, c := range map[string]struct {
		env            []string
		status, reason string
	}{
		"in the bundle":              {[]string{"AWS_CA_BUNDLE=" + authority}, "SUCCESS", ""},
		"a bundle that is not there": {[]string{"AWS_CA_BUNDLE=" + authority + ".typo", "SSL_CERT_FILE=" + authority}, "FAILED", "ca.pem.typo"},
	} {
		t.Run(name, func(t *testing.T) {
			request := create(account.ResponseURL(), "main")
			request["ResponseURL"], request["LogicalResourceId"] = server.URL, "Trusting"
			request["ResourceProperties"] = event{"ClusterName": "main", "Namespace": cluster.Namespace(t), "Url": server.URL + "/web.yaml"}
			_, err := startFunction(t, append(c.env, workers)...).Invoke(t.Context(), request)
			must(t, err)
			if answer := <-answers; answer.Status != c.status || !strings.Contains(answer.Reason, c.reason) {
				t.Errorf("want %s with %q, got %s: %s", c.status, c.reason, answer.Status, answer.Reason)
			}
		})
	}
}

// withMFA gives the shell a profile that assumes a role with a code. The role is the cluster's administrator.
func (s shell) withMFA() shell {
	s.Helper()
	role := "arn:aws:iam::111122223333:role/" + s.ns
	cluster.Apply(s, "test", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: %q}]}`, s.ns, role))
	var profiles strings.Builder
	fmt.Fprintf(&profiles, "[profile admin]\nrole_arn = %s\nmfa_serial = arn:aws:iam::111122223333:mfa/phone\nsource_profile = me\n[profile me]\n", role)
	var env []string
	for _, variable := range s.env {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
			fmt.Fprintf(&profiles, "%s = %s\n", strings.ToLower(name), value)
		default:
			env = append(env, variable)
		}
	}
	config := filepath.Join(s.dir, "config")
	must(s.T, os.WriteFile(config, []byte(profiles.String()), 0o600))
	s.env = append(env, "AWS_CONFIG_FILE="+config, "AWS_PROFILE=admin")
	return s
}

func TestTheToolAsksOnceForAnMFACode(t *testing.T) {
	s := newShell(t, map[string]string{
		"chart.yaml": "{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: web}, spec: {chart: 's3://NS/web.tgz'}}",
		"all.yaml": "{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: web}, spec: {chart: 's3://NS/web.tgz'}}\n---\n" +
			"{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: '{{PASSWORD}}'}}",
	}).withMFA()
	s.env = append(s.env, "PATH="+filepath.Dir(cluster.HelmWorker(t)))
	account.SetSecret(s.ns, "Op3n-sesame")
	account.PutObject(s.ns, "web.tgz", testbed.NewChart("web", "1.0.0", map[string]string{"templates/all.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}"}).Tgz())
	account.PutObject(s.ns, "more.yaml", []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}"))

	// STS takes a code only once, so the cluster, the secret, the file and the chart must share it.
	const everything = "apply -n NS --name NS -f all.yaml -f s3://NS/more.yaml --cluster main --secret PASSWORD=secretsmanager:NS"
	for _, line := range []string{"apply -n NS --name NS -f chart.yaml", everything, "drift NS", "validate NS", "rollback NS 2 --yes --cluster main"} {
		if shown := s.inTerminal(0, line, testbed.MFACode); strings.Count(shown, "MFA code for arn:aws:iam::111122223333:mfa/phone") != 1 || !s.exists("web") {
			t.Errorf("eksapply %s shows:\n%s", line, shown)
		}
	}
	contains(t, s.inTerminal(1, everything, "000000"), "check the code")

	unattended := s.command(everything)
	unattended.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the tests
	said, _ := unattended.CombinedOutput()
	contains(t, string(said), "no terminal", "aws configure export-credentials")
}

// A cluster that CloudFormation made has no access entries until its mode is switched.
func TestAnUnknownIdentityIsToldOfTheAuthenticationMode(t *testing.T) {
	s, stranger := newShell(t, nil), cluster.AWS(t)
	stranger.AddCluster(testbed.Region, "main", cluster.Config())
	stranger.DenyAccess(true)
	s.env = stranger.Env()
	_, said := s.run(1, "sets --cluster main")
	contains(t, said, "access entry", "API_AND_CONFIG_MAP", "cannot be undone")
}
