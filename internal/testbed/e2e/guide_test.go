package e2e_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

var transcript = regexp.MustCompile("(?s)```console\n\\$ eksapply (.*?)\n(.*?)```")

// pattern matches the output that a transcript shows, in which … stands for any text.
func pattern(shown string) *regexp.Regexp {
	return regexp.MustCompile("^" + strings.NewReplacer("…\n", "(?s:.*)", "…", ".*").Replace(regexp.QuoteMeta(shown)) + "$")
}

func TestTheGuide(t *testing.T) {
	const password = "Op3n-sesame-of-the-guide"
	s := newShell(t, nil)
	s.dir = "../../.."
	s.env = append(s.env, "PATH="+filepath.Dir(cluster.HelmWorker(t)))
	account.SetParameter("/shop/password", password)
	cluster.Apply(t, "eks", coreDNSAndAVolume)
	page, err := os.ReadFile(filepath.Join(s.dir, "docs/guide.md"))
	must(t, err)

	type state struct {
		minReadySeconds int64
		webImage        string
	}
	const nginx = "public.ecr.aws/docker/library/nginx:"
	steps := []struct {
		command  string
		exitCode int
		after    state
	}{
		{"apply", 0, state{5, nginx + "1.28"}},
		{"diff", 1, state{5, nginx + "1.28"}},
		{"apply", 0, state{5, nginx + "1.29"}},
		{"history", 0, state{5, nginx + "1.29"}},
		{"rollback", 0, state{5, nginx + "1.28"}},
		{"drift", 0, state{5, nginx + "1.28"}},
		{"delete", 0, state{1, ""}},
	}
	shown := transcript.FindAllStringSubmatch(string(page), -1)
	if len(shown) != len(steps) {
		t.Fatalf("the guide has %d commands, and the test %d", len(shown), len(steps))
	}
	for i, step := range steps {
		line := shown[i][1]
		stdout, stderr := s.run(step.exitCode, line)
		if !strings.HasPrefix(line, step.command) || !pattern(shown[i][2]).MatchString(stdout) || strings.Contains(stdout+stderr, password) || strings.Contains(stderr, "warning") {
			t.Errorf("eksapply %s does not print what the guide shows:\n%s%s", line, stdout, stderr)
		}
		var got state
		got.minReadySeconds, _, _ = unstructured.NestedInt64(cluster.Get(t, "apps/v1", "Deployment", "kube-system", "coredns").Object, "spec", "minReadySeconds")
		if web := cluster.Get(t, "apps/v1", "Deployment", "shop", "web"); web != nil {
			containers, _, _ := unstructured.NestedSlice(web.Object, "spec", "template", "spec", "containers")
			got.webImage = containers[0].(event)["image"].(string)
		}
		if got != step.after {
			t.Errorf("after eksapply %s: want %v, got %v", line, step.after, got)
		}
	}
	if claim := cluster.Get(t, "v1", "PersistentVolumeClaim", "shop", "database"); claim == nil || claim.GetDeletionTimestamp() != nil {
		t.Error("the database's claim went with the set")
	}
}
