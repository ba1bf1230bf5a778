package e2e_test

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestDoctor(t *testing.T) {
	s := newShell(t, map[string]string{"db.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: '{{PASSWORD}}'}}"})
	if shown := s.prints(0, "doctor", "passed       token", "passed       record rights: Secrets in kube-system"); strings.Contains(shown, "DescribeCluster") || strings.Contains(shown, "bundle") {
		t.Errorf("with only a kubeconfig it shows:\n%s", shown)
	}

	const everything = "doctor --cluster main -n NS --name NS -f db.yaml -f s3://NS/more.yaml --secret PASSWORD=secretsmanager:NS"
	s.prints(1, everything, "passed       DescribeCluster", "failed       secret {{PASSWORD}}", "failed       source s3://NS/more.yaml", "not reached  bundle rights")
	account.SetSecret(s.ns, "Op3n-sesame")
	account.PutObject(s.ns, "more.yaml", []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}"))
	if shown := s.prints(0, everything, "passed       bundle: 2 objects"); strings.Contains(shown, "Op3n-sesame") || s.exists("more") {
		t.Errorf("it has written, or shows the secret:\n%s", shown)
	}

	var result struct {
		Status string
		Checks []struct{ Check, Outcome, Detail string }
	}
	nobody := cluster.Kubeconfig(t, cluster.As("nobody", "deployers"))
	must(t, json.Unmarshal([]byte(s.prints(1, "doctor -o json -n NS -f s3://NS/more.yaml --kubeconfig "+nobody)), &result))
	last := result.Checks[len(result.Checks)-1]
	contains(t, result.Status+" "+last.Outcome+" "+last.Detail, "failed failed nobody lacks configmaps in "+s.ns, "eksapply rbac -f BUNDLE --group deployers")
}
