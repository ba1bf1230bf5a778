//go:build cdkapp

// Package cdkapp_test deploys the CDK app in infra/cdk/test/shop, built on the installed npm package. Its
// custom resources go through CDK's Provider framework and the packaged function. Run `make test-cdk-app`.
package cdkapp_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

const (
	controller = "aws-load-balancer-controller"
	password   = "correct horse battery"
	token      = "staple-0123456789"
)

var controllerChart = testbed.NewChart(controller, "3.0.0", map[string]string{"templates/controller.yaml": `
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: controller}}
  template:
    metadata: {labels: {app: controller}}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name }}
      containers:
        - {name: controller, image: "controller:{{ .Values.image.tag }}", args: ["--cluster-name={{ .Values.clusterName }}"]}
`})

// stock is what a cluster comes with.
const stock = `
apiVersion: v1
kind: ConfigMap
metadata: {name: aws-auth, namespace: kube-system}
data: {mapRoles: "[]"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {app: coredns}}
  template:
    metadata: {labels: {app: coredns}}
    spec: {containers: [{name: coredns, image: coredns}]}
`

func TestTheAppFromCreateToDelete(t *testing.T) {
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	repository.Add(controllerChart)
	assemblies := synthesise(t, "newest", repository.URL)
	for _, module := range []string{"aws-eks", "aws-eks-v2"} {
		t.Run(module, func(t *testing.T) { newShop(t, module).live(filepath.Join(assemblies, module)) })
	}
}

// project returns the folder in which npm installed the package beside the "oldest" or the "newest" CDK.
func project(t *testing.T, cdk string) string {
	projects := os.Getenv("EKSAPPLY_PROJECTS")
	if projects == "" {
		t.Fatal("EKSAPPLY_PROJECTS is not set: run make test-cdk-app")
	}
	return filepath.Join(projects, cdk)
}

func synthesise(t *testing.T, cdk, repository string) (dir string) {
	dir = t.TempDir()
	if output, err := exec.Command(filepath.Join(project(t, cdk), "bin", "shop"), dir, repository).CombinedOutput(); err != nil {
		t.Fatalf("synthesising: %v\n%s", err, output)
	}
	return dir
}

// A shop is the app's stack, on a cluster of its own.
type shop struct {
	*stack
	cluster *testbed.Cluster
	// original is aws-eks. The app of aws-eks-v2 has no aws-auth, and sets deleteData.
	original bool
}

func newShop(t *testing.T, module string) shop {
	cluster, err := testbed.Start(t.Context(), testbed.Options{Nodes: true})
	must(t, err)
	t.Cleanup(cluster.Stop)
	cluster.Create(t, "eks", stock)

	account := cluster.AWS(t)
	account.AddCluster(testbed.Region, clusterName, cluster.Config())
	account.SetSecret("shop/database", fmt.Sprintf(`{"password": %q}`, password))
	account.SetParameter("arn:aws:ssm:"+testbed.Region+":"+accountID+":parameter/shop/token", token)
	// EKS makes the role that created a cluster its admin.
	cluster.Create(t, "eks", fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubectl-roles}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: User, name: %q}, {kind: User, name: %q}]`, roleARN("ClusterCreationRole360249B6"), roleARN("team")))

	return shop{&stack{t: t, name: "Shop", account: account, lambda: newLambda(t, account)}, cluster, module == "aws-eks"}
}

func (s shop) live(assemblies string) {
	t := s.t
	must(t, s.deploy(filepath.Join(assemblies, "1")))
	s.expect("the create", s.revision(1))
	uids := s.uids()

	must(t, s.deploy(filepath.Join(assemblies, "2")))
	s.expect("the update", s.revision(2))

	err := s.deploy(filepath.Join(assemblies, "3"))
	if err == nil || !regexp.MustCompile(`^Create of \w*Broken.*already allocated.*Service shop/clash`).MatchString(err.Error()) {
		t.Errorf("the third revision should fail at the Service clash, and say why: %v", err)
	}
	s.expect("the rollback", s.revision(2))
	for name, uid := range s.uids() {
		if uid != uids[name] {
			t.Errorf("%s is not the object that the create made", name)
		}
	}

	s.deleteAllBut(nil)
	left := facts{"coredns": "2", "aws-auth": s.revision(2)["aws-auth"]}
	if s.original {
		left["namespace"] = "Active"
	} else {
		testbed.Eventually(t, "the namespace to go", func() bool { return s.cluster.Get(t, "v1", "Namespace", "", "shop") == nil })
	}
	s.expect("the delete", left)

	if logs := s.lambda.logs(); strings.Contains(logs, password) || strings.Contains(logs, token) || !strings.Contains(logs, "frontend") {
		t.Errorf("the logs should name objects, and hold no secret:\n%s", logs)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
