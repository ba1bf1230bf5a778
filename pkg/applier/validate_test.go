package applier_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func validating(manifests ...string) func(scene) (*object.Report, error) {
	return func(s scene) (*object.Report, error) { return s.waiting(time.Hour).validate(manifests...) }
}

func stuck(how string) string {
	return strings.Replace(workload("Deployment/d", "", "", ""), "labels: {app: d}", "labels: {app: d, testbed/stuck: "+how+"}", 1)
}

// forbidPods waits for the quota's status, without which the API server admits every pod.
func (s scene) forbidPods() {
	s.Helper()
	s.given("admin", manifest("ResourceQuota/q", "spec: {hard: {pods: '0'}}"))
	s.awaitField("ResourceQuota/q", ".status.used.pods", "0")
}

func TestValidationTakesARequestForEachKind(t *testing.T) {
	s := newScene(t)
	bundle := append(apps(6, "pause:1"), file("post-helm-job.yaml", job("once", "", "run")))
	s.apply(bundle...)
	_, err := s.validate(bundle...)
	s.wantError(err, object.NotReady, "it does not exist", "[Job NS/once, post-helm-job.yaml:1]")
	s.postHelm().apply(bundle...)
	s.must(validating(bundle...)(s))

	s.proxy.Reset()
	if ready := object.Having(s.must(s.validate(bundle...)).Objects, object.Ready); len(ready) != len(bundle) {
		t.Errorf("%d of %d are ready", len(ready), len(bundle))
	}
	s.wantNoWrites(5 + 8 + 1) // groups, kinds and endpoints
}

func TestAFailedValidationSaysWhy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		bundle []string
		says   string
	}{
		"an image":      {[]string{stuck("image-pull")}, "ImagePullBackOff"},
		"a crash loop":  {[]string{stuck("crash-loop")}, "CrashLoopBackOff"},
		"no node":       {[]string{workload("StatefulSet/d", "", "nodeSelector: {pool: none},", "")}, "node affinity/selector"},
		"a quota":       {[]string{workload("Deployment/d", "", "", "")}, "exceeded quota"},
		"a running Job": {[]string{job("j", "testbed/job: run", "x")}, "Job NS/j"},
		"no endpoints":  {[]string{manifest("Service/s", "spec: {clusterIP: None, selector: {app: none}}")}, "endpoint"},
		"no volume":     {[]string{claim("data")}, "Pending"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if name == "a quota" {
				s.forbidPods()
			}
			s.apply(c.bundle...)
			testbed.Eventually(s, "a failure that says "+c.says, func() bool {
				_, err := s.validate(c.bundle...)
				return err != nil && object.ClassOf(err) == object.NotReady && strings.Contains(err.Error(), s.here(c.says))
			})
		})
	}
}

func TestAWaitEndsWithTheLastObject(t *testing.T) {
	t.Parallel()
	for name, mayWatch := range map[string]bool{"by a watch": true, "without the right to one": false} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if !mayWatch {
				s.spoil(always, testbed.Fail(http.StatusForbidden), testbed.Request.IsWatch)
			}
			s.apply(stuck("image-pull"))
			report, err := s.meanwhile("to be ready", validating(stuck("image-pull")), func() {
				s.patch("someone", "Deployment/d", `{"spec": {"template": {"metadata": {"labels": {"testbed/stuck": null}}}}}`)
			})
			s.wantOutcomes(s.must(report, err), "ready Deployment/d")
		})
	}
}

func TestAFailedJobEndsAWaitAndComesFirst(t *testing.T) {
	s := newScene(t)
	_, err := s.waiting(time.Hour).try(stuck("image-pull"), job("j", "testbed/job: fail", "x"))
	s.wantError(err, object.NotReady)
	first, _, _ := strings.Cut(err.Error(), "\n")
	s.wantText(first, "BackoffLimitExceeded", "[Job NS/j")
}

func TestARolloutThatFailsItsWaitPrunesNothing(t *testing.T) {
	s := newScene(t)
	s.apply(configMap("old", ""))
	report, err := s.waiting(time.Second).try(stuck("image-pull"))
	s.wantError(err, object.NotReady, "[Deployment NS/d")
	s.wantOutcomes(report, "failed Deployment/d", "kept ConfigMap/old")
}

func TestAJobThatCleanedUpAfterItselfPassesWithAWarning(t *testing.T) {
	s := newScene(t)
	brief := strings.Replace(job("j", "", "x"), "backoffLimit: 0", "ttlSecondsAfterFinished: 0", 1)
	s.apply(brief)
	testbed.Eventually(s, "the Job to go", func() bool { return s.find("Job/j") == nil })
	s.wantText(strings.Join(s.must(s.validate(brief)).Warnings, "\n"), "Job NS/j is gone")
}

func TestAServiceMayBeAllowedToHaveNoEndpoints(t *testing.T) {
	s := newScene(t)
	service := manifest("Service/s"+annotated("gco.io/allow-empty-endpoints: 'true'"), "spec: {clusterIP: None, selector: {app: none}}")
	s.wantOutcomes(s.waiting(time.Minute).apply(service), "created Service/s")
}

func TestACertificateNeedsItsSecret(t *testing.T) {
	s := newScene(t)
	cluster.Apply(s, "helm", testbed.CRD("cert-manager.io", "Certificate", true))
	s.connect.Grace = time.Minute
	certificate := manifest("Certificate/c", "spec: {secretName: tls}")
	s.apply(certificate)
	s.patch("cert-manager", "Certificate/c", `{"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}}`, "status")
	_, err := s.validate(certificate)
	s.wantError(err, object.NotReady, "Secret", "tls")
	s.must(s.meanwhile("to be ready", validating(certificate), func() {
		s.given("cert-manager", manifest("Secret/tls", "stringData: {tls.crt: a, tls.key: b, ca.crt: c}"))
	}))
}

func TestAnOutputIsAwaited(t *testing.T) {
	s := newScene(t)
	service := manifest("Service/web", "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}")
	s.options.Outputs = map[string]applier.Output{
		"Host":   {Kind: "Service", JSONPath: ".status.loadBalancer.ingress[0].hostname"},
		"Others": {Kind: "Namespace", Name: "kube-system", JSONPath: "{.status.phase}"},
	}
	_, err := s.try(service)
	s.wantError(err, object.NotReady, "has no value", `[output "Host"]`)
	report, err := s.waiting(time.Hour).meanwhile("Service", trying(service), func() {
		s.patch("controller", "Service/web", `{"status": {"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}}}`, "status")
	})
	if outputs := s.must(report, err).Outputs; outputs["Host"] != "lb.example.com" || outputs["Others"] != "Active" {
		t.Errorf("outputs: %v", outputs)
	}
}

func TestAWaitThatTheDeadlineCutsShortSaysSo(t *testing.T) {
	s := newScene(t).waiting(time.Hour).within(6 * time.Second)
	_, err := s.validate(configMap("missing", ""))
	s.wantError(err, object.NotReady, "does not exist", "time ran out before the wait did")
}
