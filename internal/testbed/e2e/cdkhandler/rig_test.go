//go:build cdkhandler

// Package cdkhandler_test sends the same events to CDK's own kubectl handler and to the function. It is `make test-cdk-handler`.
package cdkhandler_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
)

const role = "arn:aws:iam::111122223333:role/kubectl"

var (
	function string
	cluster  *testbed.Cluster
	account  *testbed.AWS
	charts   *testbed.ChartRepository
)

func TestMain(m *testing.M) { os.Exit(runTests(m)) }

func runTests(m *testing.M) int {
	dir, remove, err := testbed.TempDir()
	testbed.ExitOn(err)
	defer remove()
	function, err = testbed.BuildFunction(dir)
	testbed.ExitOn(err)
	_, err = testbed.BuildHelmWorker(dir)
	testbed.ExitOn(err)
	cluster, err = testbed.Start(context.Background(), testbed.Options{Nodes: true})
	testbed.ExitOn(err)
	defer cluster.Stop()
	account, err = testbed.NewAWS(cluster)
	testbed.ExitOn(err)
	defer account.Close()
	account.AddCluster(testbed.Region, "main", cluster.Config())
	charts = testbed.NewChartRepository(testbed.ChartServerOptions{})
	defer charts.Close()
	charts.Add(webChart("1.0.0"))
	charts.Add(webChart("1.1.0"))
	account.PutObject("assets", "web.zip", webChart("2.0.0").Zip())
	cluster.Create(testbed.Standalone{}, "test", testbed.CRD("example.com", "Rule", true)+`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: kubectl},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: "`+role+`"}]}`)
	cluster.Resource(testbed.Standalone{}, "example.com/v1", "Rule", "")
	return cluster.RunTests(m)
}

type properties = map[string]any

// A step is an event of one resource. In its properties, $NS is the namespace of the play, and Manifest is YAML or else, as an array, sent as it is.
type step struct {
	request, kind, logicalID string
	properties               properties
	// fails means that CDK's handler throws.
	fails bool
}

func (s step) String() string { return s.request + " " + s.logicalID }

func (s step) with(more properties) step {
	s.properties = maps.Clone(s.properties)
	maps.Copy(s.properties, more)
	return s
}

func (s step) failing() step {
	s.fails = true
	return s
}

// A play is a run of steps in a namespace and a stack of its own.
type play struct {
	*testing.T
	module, namespace string
	resources         map[string]*testbed.CDKResource
	function          *testbed.Function
}

func newPlay(t *testing.T, module string) *play {
	f, err := testbed.StartFunction(t.Context(), function, account.Env())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Stop)
	return &play{T: t, module: module, namespace: cluster.Namespace(t), resources: map[string]*testbed.CDKResource{}, function: f}
}

// An outcome is all that a step leaves for its stack and in its namespace.
type outcome struct {
	Failed  bool
	Data    map[string]string
	Objects map[string]map[string]any
	reason  string
}

func (p *play) serve(s step, byCDK bool) (o outcome) {
	p.Helper()
	var payload []byte
	var err error
	if event := p.event(s); byCDK {
		payload, _, err = testbed.CDKHandler(p.module, account.Env(), event)
	} else {
		payload, err = p.function.Invoke(p.Context(), event)
	}
	if thrown, is := errors.AsType[*testbed.FunctionError](err); is {
		o.Failed, o.reason = true, thrown.Message
	} else if err != nil || json.Unmarshal(payload, &o) != nil {
		p.Fatalf("%s: %v %s", s, err, payload)
	}
	o.Objects = p.objects()
	return o
}

func (p *play) event(s step) properties {
	if p.resources[s.logicalID] == nil {
		p.resources[s.logicalID] = &testbed.CDKResource{Type: s.kind, Stack: p.namespace, LogicalID: s.logicalID}
	}
	given := properties{"ClusterName": "main"}
	if p.module == "aws-eks" {
		given["RoleArn"] = role
	}
	for name, value := range s.properties {
		if value != nil {
			given[name] = strings.NewReplacer("$NS", p.namespace, "$CHARTS", charts.URL).Replace(value.(string))
		}
	}
	if text, has := given["Manifest"].(string); has && text[0] != '[' {
		objects := testbed.Parse(p, text)
		for _, obj := range objects {
			if label, prunes := given["PruneLabel"].(string); prunes {
				testbed.ExitOn(unstructured.SetNestedField(obj.Object, "", "metadata", "labels", label))
			}
		}
		encoded, err := json.Marshal(objects)
		testbed.ExitOn(err)
		given["Manifest"] = string(encoded)
	}
	return p.resources[s.logicalID].Next(s.request, given)
}

var watchedKinds = map[string]string{
	"ConfigMap": "v1", "Secret": "v1", "Service": "v1", "ServiceAccount": "v1", "PersistentVolumeClaim": "v1", "Deployment": "apps/v1",
	"Role": "rbac.authorization.k8s.io/v1", "RoleBinding": "rbac.authorization.k8s.io/v1", "Rule": "example.com/v1",
}

// What the server or a controller picks, and eksapply's two marks.
var incidentals = [][]string{
	{"status"}, {"spec", "clusterIP"}, {"spec", "clusterIPs"},
	{"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "generation"}, {"metadata", "creationTimestamp"}, {"metadata", "managedFields"},
	{"metadata", "annotations", "deployment.kubernetes.io/revision"},
	{"metadata", "annotations", "eksapply.io/origin"}, {"metadata", "annotations", "eksapply.io/set"},
}

// objects returns the namespace's objects by KIND/NAME. Of a release it has only that a revision is deployed.
func (p *play) objects() map[string]map[string]any {
	objects := map[string]map[string]any{}
	for kind, apiVersion := range watchedKinds {
		for _, obj := range cluster.List(p, apiVersion, kind, p.namespace) {
			switch labels := obj.GetLabels(); {
			case obj.GetName() == "kube-root-ca.crt", obj.GetName() == "default":
			case labels["owner"] == "helm":
				if labels["status"] == "deployed" {
					objects["HelmRelease/"+labels["name"]] = nil
				}
			default:
				objects[kind+"/"+obj.GetName()] = p.comparable(&obj)
			}
		}
	}
	return objects
}

func (p *play) comparable(obj *unstructured.Unstructured) (fields map[string]any) {
	for _, path := range incidentals {
		unstructured.RemoveNestedField(obj.Object, path...)
	}
	if len(obj.GetAnnotations()) == 0 {
		obj.SetAnnotations(nil)
	}
	text, err := obj.MarshalJSON()
	testbed.ExitOn(err)
	testbed.ExitOn(json.Unmarshal([]byte(strings.ReplaceAll(string(text), p.namespace, "$NS")), &fields))
	return fields
}

func manifest(request, logicalID string, documents ...string) step {
	return step{request: request, kind: "KubernetesResource", logicalID: logicalID, properties: properties{
		"PruneLabel": "aws.cdk.eks/prune-$NS" + logicalID, "Manifest": strings.Join(documents, "\n---\n"),
	}}
}

func patch(request, logicalID, name, patchType, apply, restore string) step {
	return step{request: request, kind: "KubernetesPatch", logicalID: logicalID, properties: properties{
		"ResourceName": name, "ResourceNamespace": "$NS", "PatchType": patchType, "ApplyPatchJson": apply, "RestorePatchJson": restore,
	}}
}

func value(request, objectType, name, path string) step {
	return step{request: request, kind: "KubernetesObjectValue", logicalID: "Value", properties: properties{
		"ObjectType": objectType, "ObjectName": name, "ObjectNamespace": "$NS", "JsonPath": path, "TimeoutSeconds": "60",
	}}
}

func chart(request, logicalID, version, values string) step {
	return step{request: request, kind: "HelmChart", logicalID: logicalID, properties: properties{
		"Release": "web", "Namespace": "$NS", "CreateNamespace": "true", "Repository": "$CHARTS", "Chart": "web", "Version": version, "Values": values,
	}}
}

func deletion(logicalID string) step { return step{request: "Delete", logicalID: logicalID} }

func object(kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: $NS}, %s}", watchedKinds[kind], kind, name, rest)
}

func configMap(name, data string) string { return object("ConfigMap", name, "data: {"+data+"}") }

func deployment(spec, container string) string {
	return object("Deployment", "web", "spec: {"+spec+" selector: {matchLabels: {app: web}}, "+
		"template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, "+container+"}]}}}")
}

const claimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"

func webChart(version string) testbed.Chart {
	return testbed.NewChart("web", version, map[string]string{
		"values.yaml": "data: {greeting: hello}\n",
		"templates/all.yaml": `apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  labels: {version: {{ .Chart.Version }} }
data: {{ toJson .Values.data }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "web:{{ .Chart.Version }}", env: {{ toJson (.Values.env | default list) }} }]}
{{- if .Values.account }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
{{- end }}
{{- if .Values.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: web}
` + claimSpec + `
{{- end }}
{{- if .Values.broken }}{{ fail "it is broken" }}{{ end }}
`,
	})
}
