package handler_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestCDKLogsNoSecret(t *testing.T) {
	r := newRig(t)
	const password, encoded = "hunter2-hunter2", "aHVudGVyMi1odW50ZXIy"
	secret := func(rest string) string { return manifest("v1", "Secret", "s", "stringData: {k: "+password+"}, "+rest) }
	c := r.addManifest("A")
	c.create(secret(""))
	said := r.fails(c.next("Update", c.of(secret("immutable: "+password))), object.InvalidInput)
	said += r.fails(c.next("Update", event{"Manifest": `[{"k": ` + password}), object.InvalidInput, "not a JSON array")
	said += r.fails(r.cdkResource("KubernetesPatch", "P").next("Create", patchOf("secret/s", "merge", `{"data": {"k": ["`+password+`"]}}`, "{}")), object.InvalidInput)
	r.has(r.cdkResource("KubernetesObjectValue", "V").valueOf("secret", "s", ".data.k"), "Value: "+encoded)
	said += r.log.String()
	if strings.Contains(said, password) || strings.Contains(said, encoded) {
		t.Errorf("the secret is in: %s", said)
	}
}

func TestCDKReasonFitsTheAnswer(t *testing.T) {
	r := newRig(t)
	var documents []string
	for _, letter := range "abcdefghijklmnopqrstuvwxyz" {
		documents = append(documents, configMap(string(letter), `"`+strings.Repeat("é", 400)+`": v`))
	}
	c := r.addManifest(strings.Repeat("A", 40))
	c.LogicalID = strings.Repeat("A", 255)
	e := c.next("Create", c.of(documents...))
	reason := r.fails(e, object.InvalidInput, "ConfigMap $NS/a")
	answer := asJSON(event{
		"Status": "FAILED", "StackId": e["StackId"], "RequestId": e["RequestId"], "LogicalResourceId": c.LogicalID,
		"PhysicalResourceId": "AWSCDK::CustomResourceProviderFramework::CREATE_FAILED",
		"Reason":             reason + "\n\nLogs: /aws/lambda/" + strings.Repeat("f", 64) + "\n",
	})
	if len(answer) > 4096 || len(answer) < 3000 {
		t.Errorf("the answer has %d bytes", len(answer))
	}
}

func TestCDKRefusesBadEvents(t *testing.T) {
	r := newRig(t)
	r.file("packaged.yaml", mapA)
	value := event{"ObjectType": "cm", "ObjectName": "a", "JsonPath": ".data", "TimeoutSeconds": "1"}
	patch := patchOf("cm/a", "merge", "{}", "{}")
	chart := event{"Release": "web", "Chart": "web", "Repository": "http://127.0.0.1:1"}
	for _, bad := range []struct {
		kind       string
		properties event
		phrase     string
	}{
		{"Cluster", nil, `does not know the resource type "Custom::AWSCDK-EKS-Cluster"`},
		{"KubernetesResource", nil, "Manifest is missing"},
		{"KubernetesResource", event{"Manifest": ""}, "Manifest is missing"},
		{"KubernetesResource", event{"Manifest": "[]"}, "no manifest"},
		{"KubernetesResource", event{"Manifest": "null"}, "no manifest"},
		{"KubernetesResource", event{"Manifest": []any{}}, "Manifest must be a string"},
		{"KubernetesResource", event{"Manifest": mapA}, "not a JSON array"},
		{"KubernetesResource", event{"Manifest": `["kind: Pod"]`}, "item 1 of Manifest"},
		{"KubernetesResource", event{"Manifest": `[{"apiVersion": "v1", "kind": "Pod"}]`}, "metadata.name is missing"},
		{"KubernetesResource", event{"Manifest": "[]", "Overwrite": "yes"}, "Overwrite must be true or false"},
		{"KubernetesResource", event{"Manifest": "[]", "ClusterName": ""}, "ClusterName is missing"},
		{"KubernetesPatch", merged(patch, event{"ResourceName": "coredns"}), "as in deployment/coredns"},
		{"KubernetesPatch", merged(patch, event{"ResourceName": "cm/a/../b"}), "may not be"},
		{"KubernetesPatch", merged(patch, event{"PatchType": "apply"}), "must be strategic, merge or json"},
		{"KubernetesPatch", merged(patch, event{"PatchType": "json"}), "array of operations"},
		{"KubernetesPatch", merged(patch, event{"ApplyPatchJson": " "}), "ApplyPatchJson is not a JSON"},
		{"KubernetesPatch", merged(patch, event{"RestorePatchJson": nil}), "RestorePatchJson is missing"},
		{"KubernetesObjectValue", merged(value, event{"TimeoutSeconds": "soon"}), "TimeoutSeconds must be a number"},
		{"KubernetesObjectValue", merged(value, event{"JsonPath": ".data["}), "JsonPath is malformed"},
		{"KubernetesObjectValue", merged(value, event{"ObjectNamespace": "a/b"}), "lower-case letters"},
		{"KubernetesObjectValue", merged(value, event{"ObjectName": nil}), "ObjectName is missing"},
		{"HelmChart", event{"Chart": "web"}, "Release is missing"},
		{"HelmChart", event{"Release": "web"}, "Chart is missing"},
		{"HelmChart", merged(chart, event{"Release": "Web,a"}), "lower-case letters"},
		{"HelmChart", merged(chart, event{"Values": "[]"}), "Values is not a JSON object"},
		{"HelmChart", merged(chart, event{"Timeout": "300"}), "with its unit"},
		{"HelmChart", merged(chart, event{"Wait": "1"}), "Wait must be true or false"},
		{"HelmChart", merged(chart, event{"ChartAssetURL": "s3://a/b.zip"}), "remove one"},
		{"HelmChart", event{"Release": "web", "ChartAssetURL": "b.zip"}, "must start with s3://"},
		{"HelmChart", event{"Release": "web", "Chart": "./packaged.yaml"}, "spec.chart"},
	} {
		for _, requestType := range []string{"Create", "Update"} {
			r.fails(r.cdkResource(bad.kind, "A").next(requestType, bad.properties), object.InvalidInput, bad.phrase)
		}
	}
	c := r.addManifest("A")
	r.fails(merged(c.next("Create", c.of(mapA)), event{"RequestType": "Read"}), object.InvalidInput, "unknown RequestType")
	r.config.AllowedActions = []string{"submit_manifests"}
	r.fails(c.next("Create", c.of(mapA)), object.InvalidInput, "ALLOWED_ACTIONS")
	r.wroteNothing()
}

func TestCDKDeleteNeverHoldsTheStackUp(t *testing.T) {
	r := newRig(t)
	c := r.addManifest("A")
	c.create(mapA, mapB)
	r.onWrites("/configmaps/a", testbed.Fail(http.StatusForbidden))
	c.delete()
	r.mentions(r.log.String(), "objects may be left")
	r.hasConfigMaps("a")

	r.aws.RemoveCluster(testbed.Region, r.name)
	c.delete()
	patch := r.cdkResource("KubernetesPatch", "P")
	patch.next("Create", patchOf("cm/a", "merge", "{}", `{"data": null}`))
	patch.delete()
}

// In aws-eks only the role has access to the cluster, and only the handler is sure to have the right to describe it.
func TestCDKRoleIsOnlyForTheCluster(t *testing.T) {
	r := ownAccount(t)
	const role = "arn:aws:iam::111122223333:role/kubectl"
	eks, _ := url.Parse(os.Getenv("AWS_ENDPOINT_URL_EKS"))
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !strings.Contains(request.Header.Get("Authorization"), os.Getenv("AWS_ACCESS_KEY_ID")) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		httputil.NewSingleHostReverseProxy(eks).ServeHTTP(w, request)
	}))
	defer gate.Close()
	t.Setenv("AWS_ENDPOINT_URL_EKS", gate.URL)
	cluster.Create(t, "test", r.expand(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: $NS, namespace: kube-system},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: "`+role+`"}]}`))

	c := r.addManifest("A", event{"RoleArn": role})
	c.refuses("Create", object.ApplyFailed, "in namespace $NS to "+role, mapA)
	c.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: $NS, namespace: kube-system}}")
	if cluster.Get(t, "v1", "ConfigMap", "kube-system", r.name) == nil {
		t.Error("the role's own namespace did not get the object")
	}
	r.config.BehindProvider, r.config.ClusterName, r.config.Bundle = true, "", nil
	r.has(r.task("check_drift", event{"ClusterName": "$NS", "RoleArn": role, "SetName": "$NS/A"}), "{DriftedCount: 0, CheckedCount: 1}")
}
