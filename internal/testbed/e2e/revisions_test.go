package e2e_test

import (
	"strings"
	"testing"
)

func TestTheToolGoesBackAndFindsDrift(t *testing.T) {
	s := newShell(t, map[string]string{"web.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {tag: '{{TAG}}', key: '{{KEY}}'}}"})
	account.SetParameter("/"+s.ns, "the-secret-key")
	tag := func() any {
		return cluster.Get(t, "v1", "ConfigMap", s.ns, "web").Object["data"].(map[string]any)["tag"]
	}
	for _, version := range []string{"1", "2"} {
		s.run(0, "apply -f web.yaml -n NS --name NS --secret KEY=ssm:/NS --set TAG="+version)
	}

	_, refusal := s.run(1, "rollback NS")
	contains(t, refusal, "give --yes")
	s.prints(0, "rollback NS --dry-run", "would update", "would roll back to revision 1")
	contains(t, s.inTerminal(1, "rollback NS", "n"), "back from revision 2 to 1 in the context testbed (")
	if tag() != "2" {
		t.Fatal("it went back without leave")
	}
	contains(t, s.inTerminal(0, "rollback NS", "y"), "rolled back to revision 1, as revision 3")
	if tag() != "1" {
		t.Error("it did not go back")
	}
	s.prints(0, "history NS", "REVISION", "1 created", "back to 1, 1 updated")
	s.prints(0, "history NS -o json", `"rollbackTo": 1`)
	s.prints(0, "validate NS --wait 30s", "1 ready")
	_, refusal = s.run(1, "validate NS --set TAG=2")
	contains(t, refusal, "--set is for a bundle")

	s.prints(0, "drift NS", "No drift: 1 set checked")
	cluster.Patch(t, "kubectl-edit", cluster.Get(t, "v1", "ConfigMap", s.ns, "web"), `{"data": {"tag": "9", "key": "typed"}}`)
	if shown := s.prints(1, "drift NS", "ConfigMap NS/web", "changed  data.tag  by kubectl-edit"); strings.Contains(shown, "the-secret-key") {
		t.Errorf("the secret is in: %s", shown)
	}
	s.prints(1, "drift NS -o json", `"DriftedCount": 1`)
	s.prints(0, "drift NS --mend", "by kubectl-edit  mended", "1 mended")
	if tag() != "1" {
		t.Error("it was not mended")
	}
	s.run(2, "drift NS-missing")
}
