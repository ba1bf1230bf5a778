package applier_test

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const restartOnChange = "eksapply.io/restart-on-change: 'true'"

// rolls reports whether applying a bundle changes the pod template of Deployment d.
func (s scene) rolls(bundle ...string) bool {
	s.Helper()
	before := s.field("Deployment/d", ".spec.template")
	s.apply(bundle...)
	return s.field("Deployment/d", ".spec.template") != before
}

func TestAWorkloadRollsWhenItsConfigChangesAndOnlyThen(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ kind, pod, container string }{
		"a mounted ConfigMap":   {"ConfigMap", "volumes: [{name: v, configMap: {name: used}}],", ""},
		"a mounted Secret":      {"Secret", "volumes: [{name: v, secret: {secretName: used}}],", ""},
		"a projected Secret":    {"Secret", "volumes: [{name: v, projected: {sources: [{secret: {name: used}}]}}],", ""},
		"variables of a map":    {"ConfigMap", "", "envFrom: [{configMapRef: {name: used}}],"},
		"a key of a Secret":     {"Secret", "", "env: [{name: A, valueFrom: {secretKeyRef: {name: used, key: k}}}],"},
		"an init container's":   {"ConfigMap", "initContainers: [{name: i, image: pause, env: [{name: A, valueFrom: {configMapKeyRef: {name: used, key: k}}}]}],", ""},
		"a map with a password": {"ConfigMap", "", "envFrom: [{configMapRef: {name: used}}], args: ['{{TOKEN}}'],"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.secrets = map[string]string{"{{TOKEN}}": "hunter2"}
			bundle := func(used, label, unused string) []string {
				field := map[string]string{"ConfigMap": "data", "Secret": "stringData"}[c.kind]
				return []string{
					workload("Deployment/d"+annotated(restartOnChange), "replicas: 0,", c.pod, c.container),
					manifest(c.kind+"/used, labels: {l: "+label+"}", field+": {k: "+used+"}"), configMap("unused", "k: "+unused),
				}
			}
			s.apply(bundle("a", "a", "a")...)
			s.proxy.Reset()
			s.apply(bundle("a", "a", "a")...)
			s.wantOnlyDryRuns()
			if s.rolls(bundle("a", "b", "b")...) {
				t.Error("it rolled for a label, or for a map that it does not use")
			}
			if changed := object.Having(s.dry().apply(bundle("b", "b", "b")...).Objects, object.Updated); len(changed) != 2 {
				t.Errorf("a dry run changes %v", changed)
			}
			if !s.rolls(bundle("b", "b", "b")...) {
				t.Error("it did not roll")
			}
		})
	}
}

func TestAskingForRestartsRestartsNothing(t *testing.T) {
	t.Parallel()
	for name, maker := range map[string]string{"the set's own": "", "someone else's": "addon"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			const mounts = "volumes: [{name: v, configMap: {name: used}}],"
			plain, asking := workload("Deployment/d", "replicas: 0,", mounts, ""), workload("Deployment/d"+annotated(restartOnChange), "replicas: 0,", mounts, "")
			if maker == "" {
				s.apply(plain, configMap("used", "k: a"))
			} else {
				s.given(maker, plain)
				s.apply(configMap("used", "k: a"))
				asking = manifest("Deployment/d" + annotated(restartOnChange))
			}
			if s.rolls(asking, configMap("used", "k: a")) {
				t.Error("it rolled for the annotation")
			}
			if !s.rolls(asking, configMap("used", "k: b")) || s.rolls(asking, configMap("used", "k: b")) {
				t.Error("it did not roll once for the change")
			}
			if s.rolls(strings.Replace(asking, restartOnChange, "a: b", 1), configMap("used", "k: c")) {
				t.Error("it rolled when the annotation left")
			}
		})
	}
}

func TestARestartOutlivesARunThatDiesAfterTheConfig(t *testing.T) {
	s := newScene(t)
	bundle := func(value string) []string {
		return []string{workload("Deployment/d"+annotated(restartOnChange), "replicas: 0,", "", "envFrom: [{configMapRef: {name: used}}],"), configMap("used", "k: "+value)}
	}
	s.apply(bundle("a")...)
	s.spoil(always, status(403, "not now"), func(r testbed.Request) bool { return writesTo("deployments")(r) && !isDryRun(r) })
	_, err := s.try(bundle("b")...)
	s.wantError(err, object.ApplyFailed, "not now")
	s.wantField("ConfigMap/used", ".data.k", "b")
	s.proxy.Intercept(nil)
	if !s.rolls(bundle("b")...) {
		t.Error("it did not roll")
	}
}

// Whoever can read a workload must not be able to try passwords against its hash.
func TestTheHashOfASecretDependsOnMoreThanItsValue(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"a Secret":             manifest("Secret/used", "stringData: {k: hunter2}"),
		"a secret replacement": configMap("used", "k: '{{TOKEN}}'"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.secrets = map[string]string{"{{TOKEN}}": "hunter2"}
			bundle := []string{config, workload("Deployment/d"+annotated(restartOnChange), "replicas: 0,", "", "envFrom: [{configMapRef: {name: used}}, {secretRef: {name: used}}],")}
			hashes := map[string]bool{}
			for range 2 { // all that a reader can know is the same both times
				s.apply(bundle...)
				hashes[s.field("Deployment/d", ".spec.template.metadata.annotations")] = true
				s.apply(stays)
			}
			if len(hashes) != 2 || hashes[""] {
				t.Errorf("the hashes are %v", hashes)
			}
		})
	}
}
