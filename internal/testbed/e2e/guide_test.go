package e2e_test

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/jsonpath"

	"github.com/eksapply/eksapply/internal/testbed"
)

// What EKS would provide.
const coreDNSAndAVolume = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  minReadySeconds: 1
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec: {containers: [{name: coredns, image: coredns}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: guide}
spec:
  storageClassName: gp2
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2Gi}
  csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1}
`

var (
	transcript = regexp.MustCompile("(?s)```console\n\\$ eksapply (.*?)\n(.*?)```")
	edit       = regexp.MustCompile(`(?m)^--- (\S+)\n-(.*)\n\+(.*)$`)
)

// pattern matches the output that a transcript shows, in which … stands for any text.
func pattern(shown string) *regexp.Regexp {
	return regexp.MustCompile("^" + strings.NewReplacer("…\n", "(?s:.*)", "…", ".*").Replace(regexp.QuoteMeta(shown)) + "$")
}

const (
	publicRepository = "https://stefanprodan.github.io/podinfo"
	likePodinfo      = `
apiVersion: v1
kind: Service
metadata: {name: podinfo, labels: {helm.sh/chart: "podinfo-{{ .Chart.Version }}"}}
spec: {selector: {app: podinfo}, ports: [{port: 9898}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: podinfo}
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {app: podinfo}}
  template:
    metadata: {labels: {app: podinfo}}
    spec: {containers: [{name: podinfo, image: "podinfo:{{ .Chart.Version }}"}]}
`
)

// twoStages returns a kubeconfig with the guide's contexts, and their clusters.
func twoStages(t *testing.T) (kubeconfig string, stages map[string]*testbed.Cluster) {
	staging, err := testbed.Start(t.Context(), testbed.Options{Nodes: true})
	must(t, err)
	t.Cleanup(staging.Stop)
	stages, both := map[string]*testbed.Cluster{"staging": staging, "prod": cluster}, clientcmdapi.NewConfig()
	for name, stage := range stages {
		stage.Apply(t, "eks", coreDNSAndAVolume)
		both.Clusters[name] = &clientcmdapi.Cluster{Server: stage.Config().Host, CertificateAuthorityData: stage.Config().CAData}
		both.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: stage.Config().BearerToken}
		both.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	kubeconfig = filepath.Join(t.TempDir(), "config")
	must(t, clientcmd.WriteToFile(*both, kubeconfig))
	return kubeconfig, stages
}

// stateOf is like "5 1.28 3x6.10.2": the patch of CoreDNS, the web server's tag, and the replicas and tag of podinfo.
func stateOf(t *testing.T, stage *testbed.Cluster) string {
	field := func(namespace, name, path string) string {
		var text strings.Builder
		if deployment, parser := stage.Get(t, "apps/v1", "Deployment", namespace, name), jsonpath.New(""); deployment != nil {
			must(t, errors.Join(parser.Parse(path), parser.Execute(&text, deployment.Object)))
		}
		return imageName.ReplaceAllString(text.String(), "")
	}
	return strings.TrimSpace(field("kube-system", "coredns", "{.spec.minReadySeconds} ") + field("shop", "web", "{..image} ") + field("shop", "podinfo", "{.spec.replicas}x {..image}"))
}

var imageName = regexp.MustCompile(`( |^)[a-z./]+:`)

func TestTheGuide(t *testing.T) {
	const password = "Op3n-sesame-of-the-guide"
	s, repository := newShell(t, nil), testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	kubeconfig, stages := twoStages(t)
	s.env = append(s.env, "PATH="+filepath.Dir(cluster.HelmWorker(t)), "KUBECONFIG="+kubeconfig)
	for name := range stages {
		account.SetParameter("/"+name+"/password", password+name)
	}
	for _, version := range []string{"6.10.2", "6.14.1"} {
		repository.Add(testbed.NewChart("podinfo", version, map[string]string{"templates/all.yaml": likePodinfo}))
	}
	must(t, os.CopyFS(filepath.Join(s.dir, "manifests"), os.DirFS("../../../manifests")))
	change := func(file, old, next string) {
		text, err := os.ReadFile(filepath.Join(s.dir, file))
		must(t, errors.Join(err, os.WriteFile(filepath.Join(s.dir, file), bytes.Replace(text, []byte(old), []byte(next), 1), 0o600)))
	}
	change("manifests/platform/podinfo.yaml", publicRepository, repository.URL)
	page, err := os.ReadFile("../../../docs/guide.md")
	must(t, err)

	const old, next = "5 1.28 3x6.10.2", "5 1.29 3x6.14.1"
	steps := []struct{ command, stage, state string }{
		{"lock", "staging", "1"}, {"apply", "staging", "5 1.29 1x6.10.2"}, {"apply", "prod", old},
		{"outdated", "prod", old}, {"lock", "prod", old}, {"diff", "prod", old},
		{"apply", "staging", "5 1.29 1x6.14.1"}, {"apply", "prod", next},
		{"history", "prod", next}, {"rollback", "prod", old}, {"drift", "prod", old}, {"delete", "prod", "1"},
	}
	shown := transcript.FindAllStringSubmatch(strings.ReplaceAll(string(page), publicRepository, repository.URL), -1)
	if len(shown) != len(steps) {
		t.Fatalf("the guide has %d commands, and the test %d", len(shown), len(steps))
	}
	for i, step := range steps {
		line, user, exitCode := shown[i][1], s, 0
		if step.command == "diff" { // a pipeline that may not read the password, once the repository is no longer needed
			repository.Close()
			denying := cluster.AWS(t)
			denying.Break(testbed.SSM, testbed.SSM.Refusal(http.StatusBadRequest, "AccessDeniedException", "no"))
			user.env, exitCode = slices.Concat(s.env, denying.Env()), 1
		}
		stdout, stderr := user.run(exitCode, line)
		if !strings.HasPrefix(line, step.command) || !pattern(shown[i][2]).MatchString(stdout) || strings.Contains(stdout+stderr, password) ||
			strings.Contains(stderr, "warning") || strings.Contains(stderr, "not compared") != (step.command == "diff") {
			t.Errorf("eksapply %s does not print what the guide shows:\n%s%s", line, stdout, stderr)
		}
		if got := stateOf(t, stages[step.stage]); got != step.state {
			t.Errorf("after eksapply %s: want %s, got %s", line, step.state, got)
		}
		if step.command == "outdated" {
			for _, found := range edit.FindAllStringSubmatch(string(page), -1) {
				change(found[1], found[2], found[3])
			}
		}
	}
	if claim := cluster.Get(t, "v1", "PersistentVolumeClaim", "shop", "database"); claim == nil || claim.GetDeletionTimestamp() != nil {
		t.Error("the database's claim went with the set")
	}
}
