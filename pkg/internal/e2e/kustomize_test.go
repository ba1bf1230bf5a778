package e2e_test

import (
	"path/filepath"
	"testing"
)

func TestEveryCommandThatTakesABundleBuildsAKustomization(t *testing.T) {
	s := newShell(t, map[string]string{
		"shop/applier.yaml":            "{name: NS, teardown: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: web}]}",
		"shop/base/kustomization.yaml": "{resources: [web.yaml], commonLabels: {app: web}}",
		"shop/base/web.yaml":           "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}",
		"shop/prod/kustomization.yaml": "{resources: [../base], namespace: NS}",
	})
	_, refusal := s.run(1, "apply -f shop")
	contains(t, refusal, "the choices are: base, prod")
	if _, complaints := s.run(0, "plan -f shop -k prod"); complaints != "" { // the library warns of commonLabels
		t.Errorf("standard error has %q", complaints)
	}

	s.dir = filepath.Join(s.dir, "shop")
	s.prints(0, "plan -k prod", "ConfigMap NS/web", "base/web.yaml:1")
	s.prints(0, "rbac -k ./prod/", "- web")
	s.prints(1, "diff -k prod", "+    app: web")
	s.prints(0, "apply -k prod", "created   ConfigMap NS/web")
	s.prints(0, "validate --kustomize prod")
	s.prints(0, "teardown -k prod", "deleted   ConfigMap NS/web")
	_, refusal = s.run(1, "plan -k ../shop/prod")
	contains(t, refusal, "as -f")
}
