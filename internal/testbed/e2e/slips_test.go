package e2e_test

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/eksapply/eksapply/internal/testbed"
)

func configMap(name, data string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {" + data + "}}\n"
}

// refuses runs a command that must fail, and checks its message.
func (s shell) refuses(exitCode int, line string, phrases ...string) {
	s.Helper()
	_, stderr := s.run(exitCode, line)
	for _, phrase := range phrases {
		contains(s.T, stderr, s.here(phrase))
	}
}

func TestTheToolClosesAGateOnlyWhenToldTo(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"by its list": "features: [{gate: CACHE, prune: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: cache}]}]",
		"by pruning":  "name: NS\nfeatures: [{gate: CACHE}]",
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, map[string]string{"b/applier.yaml": settings, "b/a.yaml": configMap("a", ""), "b/cache.yaml": configMap("cache", "at: '{{CACHE}}'")})
			const apply = "apply -f b -n NS "
			s.run(0, apply) // there is nothing to lose yet
			s.run(0, apply+"--set CACHE=here")
			s.refuses(1, apply+"--yes --max-prune 5", "ConfigMap NS/cache", "--set CACHE=", "--off CACHE")
			s.refuses(2, "diff -f b -n NS", "--off CACHE")
			s.refuses(1, apply+"--off CASH", "CASH", "no gate")
			s.refuses(1, apply+"--off CACHE --set CACHE=here", "both")
			if !s.exists("cache") {
				t.Fatal("the feature is gone")
			}
			if s.run(0, apply+"--off CACHE"); s.exists("cache") {
				t.Error("the feature is still there")
			}
		})
	}
}

func TestTheToolRefusesABareWordAsAKey(t *testing.T) {
	s := newShell(t, map[string]string{"a.yaml": configMap("a", "k: env"), "values.yaml": "env: prod"})
	for _, flag := range []string{"--set env=prod", "--values values.yaml", "--secret env=ssm:/none"} {
		s.refuses(1, "plan -f a.yaml "+flag, `"env"`, "ENV")
	}
}

func TestTheToolDoesNotGuessAtTheContextsNamespace(t *testing.T) {
	s := newShell(t, map[string]string{
		"a.yaml": configMap("NS", ""), "named.yaml": configMap("named, namespace: NS", ""),
		"crd.yaml": testbed.CRD("NS.example.com", "Zone", false), "zone.yaml": "{apiVersion: NS.example.com/v1, kind: Zone, metadata: {name: a}}",
	})
	path := strings.TrimPrefix(s.env[len(s.env)-1], "KUBECONFIG=")
	config, err := clientcmd.LoadFromFile(path)
	must(t, err)
	config.Contexts[config.CurrentContext].Namespace = s.ns
	must(t, clientcmd.WriteToFile(*config, path))

	s.refuses(1, "apply -f a.yaml", "-n NS", "-n default", "ConfigMap")
	s.refuses(2, "diff -f a.yaml", "-n NS")
	for _, bundle := range []string{"a.yaml -n NS", "named.yaml", "crd.yaml", "zone.yaml"} {
		s.run(0, "apply -f "+bundle)
	}
}

func TestAForgottenNamespaceIsAskedAbout(t *testing.T) {
	s := newShell(t, map[string]string{"a.yaml": configMap("a", "")})
	elsewhere := "apply -f a.yaml --name NS -n " + cluster.Namespace(t)
	s.run(0, "apply -f a.yaml --name NS -n NS")
	s.refuses(1, elsewhere, "default namespace", "--yes")
	contains(t, s.inTerminal(1, elsewhere, "n"), "default namespace", "ConfigMap "+s.ns+"/a")
	if s.inTerminal(0, elsewhere, "y"); s.exists("a") {
		t.Error("the answer pruned nothing")
	}
	s.run(0, "apply -f a.yaml --name NS -n NS --yes")
}

func TestADiffSaysWhichPhaseItLeftOut(t *testing.T) {
	s := newShell(t, map[string]string{"b/a.yaml": configMap("a", ""), "b/post-helm-b.yaml": configMap("b", "")})
	s.run(0, "apply -f b -n NS")
	_, stderr := s.run(0, "diff -f b -n NS")
	contains(t, stderr, "No changes in the base phase", "post-Helm phase was not compared", "--post-helm")
	s.prints(0, "diff -f b -n NS -o markdown", "post-Helm phase was not compared")
}

func TestRBACPrintsOnlyRolesAndBindings(t *testing.T) {
	s := newShell(t, map[string]string{"a.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n" + configMap("a, namespace: shop", "")})
	stdout, stderr := s.run(0, "rbac -f a.yaml")
	for _, printed := range testbed.Parse(t, stdout) {
		if printed.GroupVersionKind().Group != "rbac.authorization.k8s.io" {
			t.Errorf("it prints the %s %s", printed.GetKind(), printed.GetName())
		}
	}
	contains(t, stderr, "kubectl create namespace shop")
}
