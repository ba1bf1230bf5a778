package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

func TestTheFunctionBuiltWithoutABundle(t *testing.T) {
	alone := filepath.Join(t.TempDir(), "bootstrap") // another test puts manifests beside functionBinary
	must(t, os.Link(functionBinary, alone))
	function, err := testbed.StartFunction(t.Context(), alone, append(account.Env(), "CLUSTER_NAME=main"))
	must(t, err)
	t.Cleanup(function.Stop)

	for _, action := range []string{"apply_manifests", "validate_manifests", "delete_gateway_resources", "delete_manifests", "list_jobs"} {
		failsWith(t, function, event{"Action": action}, "InvalidInput", "BUNDLE")
	}
	url := account.ResponseURL()
	_, err = function.Invoke(t.Context(), create(url, "main"))
	must(t, err)
	refused(t, url, "BUNDLE")

	const manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
	account.PutObject("bundles", "alone.yaml", []byte(manifest))
	for field, value := range map[string]string{"Manifest": manifest, "Url": "s3://bundles/alone.yaml"} {
		namespace := cluster.Namespace(t)
		result, err := function.Invoke(t.Context(), event{"Action": "apply_manifests", "SetName": namespace, "Namespace": namespace, field: value})
		must(t, err)
		contains(t, string(result), `"CreatedCount":1`)
		result, err = function.Invoke(t.Context(), event{"Action": "delete_manifests", "SetName": namespace})
		must(t, err)
		contains(t, string(result), `"DeletedCount":1`)
	}
}
