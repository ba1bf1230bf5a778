package e2e_test

import (
	"archive/zip"
	"bytes"
	"path/filepath"
	"testing"
	"testing/fstest"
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

func TestTheToolFindsAKustomizationFromEitherRootOfAZip(t *testing.T) {
	s := newShell(t, nil)
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	must(t, archive.AddFS(fstest.MapFS{
		"k8s/prod/kustomization.yaml": {Data: []byte("resources: [a.yaml]")},
		"k8s/prod/a.yaml":             {Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")},
	}))
	must(t, archive.Close())
	account.PutObject(s.ns, "k8s.zip", zipped.Bytes())
	for _, folder := range []string{"prod", "k8s/prod"} {
		s.prints(0, "plan -f s3://NS/k8s.zip -k "+folder, "1 to apply")
	}
}
