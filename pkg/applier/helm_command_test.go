//go:build helmcommand

package applier_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// commandScene has a helm command, and a chart whose pods restart with every rendering.
type commandScene struct {
	scene
	program, archive string
	charts           *testbed.ChartRepository
}

func newCommandScene(t *testing.T, program string) commandScene {
	return commandScene{scene: newHelmScene(t), program: program, charts: testbed.StartChartRepository(t, testbed.ChartServerOptions{})}
}

func withEachHelm(t *testing.T, test func(commandScene)) {
	t.Parallel()
	for _, program := range []string{"helm3", "helm4"} {
		t.Run(program, func(t *testing.T) {
			restless := strings.Replace(server, "template: {metadata: {", "template: {metadata: {annotations: {roll: '{{ randAlpha 8 }}'}, ", 1)
			web := testbed.NewChart("web", "1.0.0", map[string]string{
				"values.yaml": "size: 1", "templates/server.yaml": restless, "charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}",
				"charts/sub/templates/dice.yaml": dice, "templates/greeting.yaml": greeting + "\n{{ if .Values.extra }}\nbinaryData: {extra: eA==}\n{{ end }}",
			})
			s := newCommandScene(t, program)
			s.archive = s.pack(web)
			test(s)
		})
	}
}

func (s commandScene) web(values string) string {
	return helmRelease("web", "chart: web, version: 1.0.0, repository: '"+s.charts.URL+"', values: {"+values+"}")
}

func (s commandScene) command(arguments ...string) *exec.Cmd {
	s.Helper()
	path, err := testbed.Program(s.program)
	if err != nil {
		s.Fatal(err)
	}
	command := exec.CommandContext(s.Context(), path, append(arguments, "--namespace", s.ns)...)
	command.Env = []string{"HOME=" + s.TempDir(), "KUBECONFIG=" + cluster.Kubeconfig(s, s.config)}
	return command
}

func (s commandScene) helm(arguments ...string) string {
	s.Helper()
	output, err := s.command(arguments...).CombinedOutput()
	if err != nil {
		s.Fatalf("helm %s: %v\n%s", arguments, err, output)
	}
	return string(output)
}

func TestHelmCommandsReleaseIsAdoptedWithNoPodRestarted(t *testing.T) {
	withEachHelm(t, func(s commandScene) {
		s.helm("install", "web", s.archive, "--set", "text=hi,extra=true,size=3")
		_, err := s.try(s.web("text: hi, extra: true, size: 3"))
		s.wantError(err, object.InvalidInput, "turn adopt on")
		s.adopting().apply(s.web("text: hi, extra: true, size: 3"))
		s.wantField("Deployment/server", ".metadata.generation", "1")

		s.apply(s.web("text: ours"))
		s.wantField("ConfigMap/greeting", ".data.text", "ours")
		s.wantField("ConfigMap/greeting", ".binaryData", "")
		s.must(s.delete(applier.DeleteOptions{}))
		s.wantGone("Deployment/server", "ConfigMap/dice")
	})
}

func TestHelmCommandWorksOnOurReleaseAndItsChangesAreMended(t *testing.T) {
	withEachHelm(t, func(s commandScene) {
		s.apply(s.web("text: one, extra: true"))
		s.apply(s.web("text: two, extra: true"))
		s.wantText(s.helm("list"), "web-1.0.0", "deployed")
		s.wantText(s.helm("history", "web"), "Install complete", "Upgrade complete")
		s.wantText(s.helm("get", "values", "web"), "text: two")
		for _, change := range [][]string{{"rollback", "web", "1"}, {"upgrade", "web", s.archive, "--set", "text=one"}, {"uninstall", "web", "--keep-history"}, {"uninstall", "web"}} {
			s.helm(change...)
			if change[0] != "uninstall" {
				s.wantField("ConfigMap/greeting", ".data.text", "one")
			}
			s.apply(s.web("text: two, extra: true"))
			s.wantField("ConfigMap/greeting", ".data.text", "two")
			s.wantField("ConfigMap/greeting", ".binaryData.extra", "eA==")
			s.wantOutcomes(s.apply(s.web("text: two, extra: true")), "unchanged HelmRelease/web")
		}
		s.helm("upgrade", "web", s.archive, "--set", "text=theirs")
		s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{KeepAdopted: true})), "deleted HelmRelease/web")
	})
}

func TestHelmCommandsOwnInstallIsNotTakenForTheRecordedRelease(t *testing.T) {
	withEachHelm(t, func(s commandScene) {
		s.apply(s.web(""))
		s.helm("uninstall", "web")
		s.helm("install", "web", s.archive)
		s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{})), "kept HelmRelease/web")
	})
}

func TestHelmCommandAtWorkIsWaitedFor(t *testing.T) {
	withEachHelm(t, func(s commandScene) {
		s.apply(s.web(""))
		s.patch("someone", "Deployment/server", `{"spec": {"paused": true}}`) // which holds its wait
		upgrade := s.command("upgrade", "web", s.archive, "--set", "text=theirs", "--wait")
		if err := upgrade.Start(); err != nil {
			s.Fatal(err)
		}
		s.awaitField("ConfigMap/greeting", ".data.text", "theirs")
		s.connect.OnWait = func(string) { s.patch("someone", "Deployment/server", `{"spec": {"paused": false}}`) }
		s.within(4 * time.Minute).apply(s.web(""))
		if err := upgrade.Wait(); err != nil {
			s.Errorf("its upgrade failed: %v", err)
		}
		s.wantHistory("web", "superseded", "superseded", "deployed")
		s.wantField("ConfigMap/greeting", ".data.text", "hello")
	})
}

// pack writes a chart's archive, publishes it in place of the same version, and returns its path.
func (s commandScene) pack(chart testbed.Chart) string {
	path := filepath.Join(s.TempDir(), "chart.tgz")
	s.must(nil, os.WriteFile(path, chart.Tgz(), 0o600))
	s.charts.Add(chart)
	return path
}

func TestHelmCommandsListItemWithoutItsKeyIsCorrected(t *testing.T) {
	s := newCommandScene(t, "helm3")
	pulling := func(version, secrets string) testbed.Chart {
		return testbed.NewChart("web", version, map[string]string{"templates/all.yaml": workload("Deployment/server", "", "imagePullSecrets: "+secrets+",", "")})
	}
	s.helm("install", "web", s.pack(pulling("1.0.0", "[{}]")))
	defer s.keepsUID("Deployment/server")()
	s.adopting().apply(fromRepository(s.charts, "version: 1.0.0,")...)
	s.charts.Add(pulling("2.0.0", "[{name: registry}]"))
	s.apply(fromRepository(s.charts, "version: 2.0.0,")...)
	s.wantField("Deployment/server", "..imagePullSecrets", `[{"name":"registry"}]`)
	s.wantDrift()
}

// The helm command writes under the same field manager as our releases do.
func TestHelmCommandsRotatedPasswordOutlivesAMend(t *testing.T) {
	withEachHelm(t, func(s commandScene) {
		const login = `data: {password: '{{ .Values.password | default (randAlpha 12) | b64enc }}'}`
		archive := s.pack(testbed.NewChart("web", "2.0.0", map[string]string{"templates/all.yaml": manifest("Secret/login", login)}))
		ours := strings.Replace(s.web(""), "1.0.0", "2.0.0", 1)
		s.apply(ours)
		s.helm("upgrade", "web", archive, "--set", "password=rotated")
		s.checkDrift(s.ownSet(), true)
		s.wantHistory("web", "superseded", "superseded", "deployed")
		s.apply(ours)
		s.wantField("Secret/login", ".data.password", rotated)
	})
}
