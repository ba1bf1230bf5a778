package applier_test

import (
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	python = "OpenAPI-Generator"
	origin = `.metadata.annotations.eksapply\.io/origin`
)

func TestAdoptionKeepsStateAndThenOwnsTheRest(t *testing.T) {
	s := newScene(t).adopting()
	web := func(container string) string {
		return workload("Deployment/web"+annotated("gco.aws/hpa-controls-replicas: 'true'"), "replicas: 1,", "", container)
	}
	first := web("env: [{name: OLD, value: x}], livenessProbe: {httpGet: {port: 80}},")
	rest := []string{
		manifest("Secret/db" + annotated("gco.io/generate-keys: password")),
		manifest("Lease/leader", "spec: {leaseDurationSeconds: 15}"),
		configMap("shared", "ours: a"),
	}
	// The pull policy is defaulted to Always by the first image, and stays so.
	s.given(python, append(rest, strings.Replace(first, "pause:1", "pause:latest", 1))...)
	s.patch(python, "Deployment/web", `{"metadata": {"finalizers": ["example.com/f"]}, "spec": {"replicas": 3, "template": {
		"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "then"}},
		"spec": {"containers": [{"name": "app", "image": "pause:1", "imagePullPolicy": "Always", "env": [{"name": "OLD", "value": "x"}], "livenessProbe": {"httpGet": {"port": 80}}}]}}}}`)
	s.patch(python, "Secret/db", `{"stringData": {"password": "kept"}}`)
	s.patch(python, "Lease/leader", `{"spec": {"holderIdentity": "pod-1"}}`)
	s.patch(python, "ConfigMap/shared", `{"data": {"theirs": "b"}}`)
	template := s.field("Deployment/web", ".spec.template")
	wantState := func() {
		t.Helper()
		s.wantField("Deployment/web", ".spec.replicas}{.metadata.finalizers[0]}{"+origin, "3example.com/fadopted")
		s.wantField("Secret/db", ".data.password", "a2VwdA==")
		s.wantField("Lease/leader", ".spec.holderIdentity", "pod-1")
		s.wantField("ConfigMap/shared", ".data.theirs", "b")
	}

	s.apply(append(rest, first)...)
	wantState()
	s.wantField("Deployment/web", ".spec.template", template)

	report := s.apply(rest[0], manifest("Lease/leader"), configMap("shared", ""), web("livenessProbe: {exec: {command: [ok]}},"))
	s.wantOutcomes(report, "unchanged Secret/db", "updated Lease/leader", "updated ConfigMap/shared", "updated Deployment/web")
	wantState()
	s.wantField("Deployment/web", "..containers[0].env}{..livenessProbe.httpGet", "")
	s.wantField("ConfigMap/shared", ".data.ours", "")
}

func TestAnAdoptedContainerLeavesWithItsManifest(t *testing.T) {
	s := newScene(t).adopting()
	two := workload("Deployment/web", "replicas: 0,", "", "name: sidecar, image: 'pause:1'}, {")
	s.given(python, two)
	s.apply(two)
	s.wantOutcomes(s.apply(workload("Deployment/web", "replicas: 0,", "", "")), "updated Deployment/web")
	s.wantField("Deployment/web", "..containers[*].name", "app")
}

func TestWhatKubectlAppliedIsAdoptedAndLosesAVariable(t *testing.T) {
	s := newScene(t).adopting()
	web := func(env string) string { return workload("Deployment/web", "replicas: 0,", "", "env: ["+env+"],") }
	kubectl, err := testbed.Program("kubectl")
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command(kubectl, "--kubeconfig", cluster.Kubeconfig(s, cluster.Config()), "--cache-dir", t.TempDir(), "apply", "--validate=false", "-n", s.ns, "-f", "-")
	command.Stdin = strings.NewReader(web("{name: A}, {name: B}"))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s.apply(web("{name: A}, {name: B}"))
	s.apply(web("{name: A}"))
	s.wantField("Deployment/web", "..containers[0].env[*].name}{"+origin, "Aadopted")
}

func TestAdoptionSurvivesARunThatIsCutShort(t *testing.T) {
	s := newScene(t).adopting()
	s.given(python, configMap("c, labels: {old: x}", "k: a"))
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if strings.HasSuffix(r.Path, "/c") && r.Query.Has("force") {
			return testbed.Fail(403)
		}
		return testbed.Fault{}
	})
	_, err := s.try(configMap("c", "k: b"))
	s.wantError(err, object.ApplyFailed)
	s.proxy.Intercept(nil)
	s.apply(configMap("c", "k: b"))
	s.wantField("ConfigMap/c", ".metadata.labels}{.data.k}{"+origin, "badopted")
}

func TestWhatIsNotAdopted(t *testing.T) {
	t.Parallel()
	web := workload("Deployment/web", "replicas: 0,", "", "")
	for name, c := range map[string]struct {
		maker string
		adopt bool
	}{
		"without adopt": {python, false},
		"an add-on that the old tool only patched": {"eks", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.adopt = c.adopt
			s.given(c.maker, web)
			s.patch(python, "Deployment/web", `{"metadata": {"labels": {"patched": "yes"}}}`)
			s.apply(web)
			s.wantField("Deployment/web", origin, "")
			s.wantOutcomes(s.apply(configMap("other", "")), "created ConfigMap/other", "kept Deployment/web")
		})
	}
}

func TestAnObjectThatAppearsDuringTheRunIsBorrowed(t *testing.T) {
	s := newScene(t)
	appear := sync.OnceFunc(func() { s.given("controller", configMap("c", "theirs: a")) })
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if r.IsWrite() && strings.HasSuffix(r.Path, "/c") {
			appear()
		}
		return testbed.Fault{}
	})
	s.wantOutcomes(s.apply(configMap("c", "ours: b")), "updated ConfigMap/c")
	s.wantField("ConfigMap/c", ".data.theirs}{.data.ours}{"+origin, "ab")
}

func TestAnObjectThatIsDeletedDuringTheRunComesBackAsOurs(t *testing.T) {
	s := newScene(t)
	s.given("someone", configMap("c", "k: a"))
	vanish := sync.OnceFunc(func() { cluster.Delete(s, s.get("ConfigMap/c")) })
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if r.IsWrite() && strings.HasSuffix(r.Path, "/c") {
			vanish()
		}
		return testbed.Fault{}
	})
	s.wantOutcomes(s.apply(configMap("c", "k: b")), "created ConfigMap/c")
	s.wantField("ConfigMap/c", origin, "created")
}
