package testbed

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

var cluster *Cluster

func TestMain(m *testing.M) { Main(m, &cluster, Options{Nodes: true}) }

func configMaps(config *rest.Config, namespace string) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(namespace)
}

// statusShows reports whether an object's status, printed as Go prints maps, holds every part.
func statusShows(obj *unstructured.Unstructured, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(obj.Object["status"]), part) {
			return false
		}
	}
	return true
}

func TestMissingProgramSaysWhatToRun(t *testing.T) {
	t.Setenv("EKSAPPLY_CACHE", t.TempDir())
	if _, err := Start(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "make tools") {
		t.Errorf("got %v, want a pointer to make tools", err)
	}
}

func TestLabelsChooseAPodsFate(t *testing.T) {
	t.Parallel()
	for label, want := range map[string][]string{
		"plain: pod":                {"phase:Succeeded", "exitCode:0"},
		"testbed/job: fail":         {"phase:Failed", "exitCode:1"},
		"testbed/job: run":          {"phase:Running", "status:True type:Ready"},
		"testbed/stuck: image-pull": {"phase:Pending", "reason:ImagePullBackOff"},
		"testbed/stuck: crash-loop": {"phase:Running", "reason:CrashLoopBackOff", "status:False type:Ready"},
	} {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			cluster.Create(t, "test", fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: work, namespace: %s}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {%s}}
    spec: {restartPolicy: Never, containers: [{name: work, image: work}]}`, ns, label))
			Eventually(t, fmt.Sprint("a pod with ", want), func() bool {
				pods := cluster.List(t, "v1", "Pod", ns)
				return len(pods) == 1 && statusShows(&pods[0], want...)
			})
			cluster.Delete(t, cluster.Get(t, "batch/v1", "Job", ns, "work"))
			Eventually(t, "the pod to go", func() bool { return len(cluster.List(t, "v1", "Pod", ns)) == 0 })
		})
	}
}

func TestCustomKindIsUsableAtOnce(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	group := ns + ".example.com"
	cluster.Apply(t, "test", CRD(group, "Widget", true)+fmt.Sprintf(`---
# nothing
---
{apiVersion: %s/v1, kind: Widget, metadata: {name: one, namespace: %s}}`, group, ns))
	cluster.Patch(t, "test", cluster.Get(t, group+"/v1", "Widget", ns, "one"), `{"status":{"phase":"Done"}}`, "status")
	if widget := cluster.Get(t, group+"/v1", "Widget", ns, "one"); !statusShows(widget, "phase:Done") {
		t.Errorf("the status was not kept: %v", widget)
	}
}

func TestUserHasOnlyTheRightsBoundToIt(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	client := configMaps(cluster.As("reader", "readers"), ns)
	if _, err := client.List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Fatalf("got %v, want 403", err)
	}
	cluster.Apply(t, "test", `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers, namespace: `+ns+`}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: Group, name: readers}]`)
	Eventually(t, "the binding to work", func() bool {
		_, err := client.List(t.Context(), metav1.ListOptions{})
		return err == nil
	})
}

func TestWebhooksReachAURLButNeverAService(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port

	// Both lead to the server above, which gives itself away by not speaking TLS.
	for target, want := range map[string]string{
		`url: "https://127.0.0.1:%[2]d"`:                       "server gave HTTP response",
		`service: {namespace: %[1]s, name: hook, port: %[2]d}`: "no-cluster-network",
	} {
		ns := cluster.Namespace(t)
		cluster.Apply(t, "test", fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: %[1]s}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: hook.example.com
    clientConfig: {`+target+`}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], scope: Namespaced, operations: [CREATE]}]
    admissionReviewVersions: [v1]
    sideEffects: None`, ns, port))

		obj := &unstructured.Unstructured{}
		obj.SetName("one")
		var err error
		Eventually(t, "the webhook to take effect", func() bool {
			_, err = configMaps(cluster.Config(), ns).Create(t.Context(), obj, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err != nil
		})
		if !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
