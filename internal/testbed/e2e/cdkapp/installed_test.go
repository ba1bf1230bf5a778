//go:build cdkapp

package cdkapp_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

func TestTheInstalledPackageShowsADeploymentAndRefusesABrokenBundle(t *testing.T) {
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	repository.Add(controllerChart)
	for cdk, module := range map[string]string{"oldest": "aws-eks", "newest": "aws-eks-v2"} {
		t.Run(cdk, func(t *testing.T) {
			assemblies, s := filepath.Join(synthesise(t, cdk, repository.URL), module), newShop(t, module)
			s.diff(cdk, filepath.Join(assemblies, "1"), 1, `create +Namespace shop`, `create +HelmRelease shop/greeter`, `create +ConfigMap shop/link`)
			must(t, s.deploy(filepath.Join(assemblies, "1")))
			s.diff(cdk, filepath.Join(assemblies, "1"), 0, `^$`)
			shown := s.diff(cdk, filepath.Join(assemblies, "2"), 1,
				`prune +ConfigMap shop/dropped`, `update +ConfigMap shop/settings`, `update +HelmRelease shop/greeter`, `update +Deployment kube-system/coredns`, `update +Deployment shop/frontend`)
			// The rest have unknown values, or go to a resource of another name.
			if wrong := regexp.MustCompile(`prune +ConfigMap shop/notes|shop/link|worker|` + controller).FindString(shown); wrong != "" {
				t.Errorf("%q is no change:\n%s", wrong, shown)
			}

			broken := filepath.Join(project(t, cdk), "manifests", "broken.yaml")
			must(t, os.WriteFile(broken, []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: name: broken\n"), 0o600))
			defer os.Remove(broken)
			output, err := exec.Command(filepath.Join(project(t, cdk), "bin", "shop"), t.TempDir(), repository.URL).CombinedOutput()
			if err == nil || !strings.Contains(string(output), "broken.yaml:3") {
				t.Errorf("synthesis should fail, with the file and line: %v\n%s", err, output)
			}
		})
	}
}

func TestTheOldestCDKUploadsABundleOfOneFile(t *testing.T) {
	out := t.TempDir()
	command := exec.Command("node", "-e", `
const cdk = require('aws-cdk-lib'), { Eksapply } = require('eksapply-cdk');
const app = new cdk.App({ outdir: process.argv[1] }), stack = new cdk.Stack(app, 'Shop');
const cluster = cdk.aws_eks.Cluster.fromClusterAttributes(stack, 'Cluster', { clusterName: 'main' });
require('fs').writeFileSync(app.outdir + '/one.yaml', '{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}');
new Eksapply(stack, 'Applier', { cluster }).addBundle('One', { path: app.outdir + '/one.yaml' });
app.synth();`, out)
	command.Dir = project(t, "oldest")
	output, err := command.CombinedOutput()
	if assets, _ := filepath.Glob(filepath.Join(out, "asset.*.yaml")); err != nil || len(assets) != 1 {
		t.Errorf("want one asset, got %v: %v\n%s", assets, err, output)
	}
}

func (s shop) diff(cdk, assembly string, exitCode int, patterns ...string) string {
	s.t.Helper()
	var warnings strings.Builder
	bin := filepath.Join(project(s.t, cdk), "bin")
	command := exec.Command(filepath.Join(bin, "npx"), "--offline", "eksapply", "diff", "--stat", "--cdk", assembly)
	command.Dir, command.Stderr = filepath.Dir(bin), &warnings
	command.Env = append(s.account.Env(), "npm_config_update_notifier=false", "PATH="+bin, "HOME="+s.t.TempDir(), "KUBECONFIG="+s.cluster.Kubeconfig(s.t, s.cluster.Config()))
	shown, err := command.Output()
	s.t.Logf("%s%s", shown, &warnings)
	if command.ProcessState.ExitCode() != exitCode {
		s.t.Fatalf("want the exit code %d, got %v", exitCode, err)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).Match(shown) {
			s.t.Errorf("the diff lacks %q", pattern)
		}
	}
	return string(shown)
}
