package ready

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// parse reads the inside of a YAML flow mapping.
func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("---\n{"+text+"}"), &obj.Object); err != nil {
		t.Fatal(err)
	}
	return obj
}

func parseAll(t *testing.T, texts []string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for _, text := range texts {
		objects = append(objects, parse(t, text))
	}
	return objects
}

// live makes the object "web" at generation 2, of a kind written like "apps/v1 Deployment".
func live(t *testing.T, kind, spec, status string) *unstructured.Unstructured {
	t.Helper()
	apiVersion, kind, _ := strings.Cut(kind, " ")
	return parse(t, fmt.Sprintf(
		"apiVersion: %s, kind: %s, metadata: {name: web, namespace: shop, uid: u1, generation: 2}, spec: {%s}, status: {%s}",
		apiVersion, kind, spec, status))
}

// conditions writes conditions given as "Type Status [Reason]", observed at a generation.
func conditions(generation int, each ...string) string {
	var items []string
	for _, text := range each {
		words := append(strings.Fields(text), "")
		items = append(items, fmt.Sprintf("{type: %s, status: %q, reason: %q, observedGeneration: %d}",
			words[0], words[1], words[2], generation))
	}
	return "conditions: [" + strings.Join(items, ", ") + "]"
}

func expect(t *testing.T, got Verdict, state State, reason string) {
	t.Helper()
	if got.State != state || !strings.Contains(got.Reason, reason) || (got.Reason == "") != (state == Ready) {
		t.Errorf("got %s %q, want %s %q", got.State, got.Reason, state, reason)
	}
}

type judgement struct {
	name, spec, status string
	state              State
	reason             string
}

func judge(t *testing.T, kind string, tests []judgement) {
	t.Helper()
	for _, test := range tests {
		t.Run(kind+" "+test.name, func(t *testing.T) {
			expect(t, Judge(live(t, kind, test.spec, test.status)), test.state, test.reason)
		})
	}
}

func TestKindsThatGoByOneCondition(t *testing.T) {
	for _, test := range []struct {
		kind, condition string
		whenStale       State
	}{
		{"apiextensions.k8s.io/v1 CustomResourceDefinition", "Established", Ready},
		{"apiregistration.k8s.io/v1 APIService", "Available", Ready},
		{"karpenter.sh/v1 NodePool", "Ready", Pending},
		{"karpenter.k8s.aws/v1 EC2NodeClass", "Ready", Pending},
		{"keda.sh/v1alpha1 ScaledJob", "Ready", Pending},
		{"keda.sh/v1alpha1 ScaledObject", "Ready", Pending},
		{"cert-manager.io/v1 Certificate", "Ready", Pending},
		{"cert-manager.io/v1 Issuer", "Ready", Pending},
		{"cert-manager.io/v1 ClusterIssuer", "Ready", Pending},
		{"trust.cert-manager.io/v1alpha1 Bundle", "Synced", Pending},
		{"gateway.networking.k8s.io/v1 GatewayClass", "Accepted", Pending},
	} {
		judge(t, test.kind, []judgement{
			{"true", "", conditions(2, test.condition+" True"), Ready, ""},
			{"missing", "", "", Pending, test.condition + " is missing"},
			{"false", "", conditions(2, test.condition+" False Broken"), Pending, "(Broken)"},
			{"unknown", "", conditions(2, test.condition+" Unknown"), Pending, "no reason given"},
			{"stale", "", conditions(1, test.condition+" True"), test.whenStale, ""},
		})
	}
}

func TestVolumes(t *testing.T) {
	judge(t, "v1 PersistentVolumeClaim", []judgement{
		{"bound", "", "phase: Bound", Ready, ""},
		{"lost", "", "phase: Lost", Pending, `"Lost", not Bound`},
	})
	judge(t, "v1 PersistentVolume", []judgement{
		{"bound", "", "phase: Bound", Ready, ""},
		{"available", "", "phase: Available", Ready, ""},
		{"released", "", "phase: Released", Pending, "not Bound or Available"},
	})
}

func TestOtherKindsGoByKstatus(t *testing.T) {
	for _, kind := range []string{"Widget", "Gateway", "Certificate", "Job", "Secret", "Pod"} {
		judge(t, "example.com/v1 "+kind, []judgement{
			{"no status", "", "", Ready, ""},
			{"old generation", "", "observedGeneration: 1", Pending, "generation"},
			{"ready for an old generation", "", conditions(1, "Ready True"), Pending, "Ready is stale"},
			{"stalled in an old generation", "", conditions(1, "Stalled True"), Pending, "Stalled is stale"},
			{"ready for no generation", "", conditions(0, "Ready True"), Ready, ""},
			{"suspended", "suspend: true", "observedGeneration: -1", Ready, ""},
			{"reconciling", "", conditions(2, "Reconciling True"), Pending, "InProgress"},
			{"stalled", "", "conditions: [{type: Stalled, status: 'True', message: bad spec}]", Failed, "bad spec"},
			{"unavailable", "", conditions(2, "Available False Down"), Pending, "Available is False (Down)"},
			{"unconventional", "", "observedGeneration: '2'", Ready, ""},
			{"boolean status", "", "conditions: [{type: Ready, status: false}]", Pending, "Ready is False"},
		})
	}
}

func TestOtherControllersConfigurationNeedOnlyExist(t *testing.T) {
	for _, kind := range []string{"argoproj.io/v1alpha1 Application", "pkg.crossplane.io/v1 Function", "kueue.x-k8s.io/v1beta2 LocalQueue"} {
		judge(t, kind, []judgement{
			{"stalled", "", "observedGeneration: 1, " + conditions(1, "Stalled True", "Healthy False"), Ready, ""},
			{"says it is not ready", "", conditions(2, "Ready False"), Pending, "Ready is False"},
		})
	}
}

func TestMetadataIsEnoughWhereNoStatusIsNeeded(t *testing.T) {
	for _, kind := range []string{"v1 ConfigMap", "v1 Secret", "v1 Service", "rbac.authorization.k8s.io/v1 Role", "batch/v1 CronJob"} {
		obj := live(t, kind, "type: LoadBalancer", "")
		if NeedsStatus(obj.GroupVersionKind().GroupKind()) {
			t.Errorf("%s needs its status", kind)
		}
		expect(t, Judge(obj), Ready, "")
		delete(obj.Object, "spec")
		delete(obj.Object, "status")
		expect(t, Judge(obj), Ready, "")
		fields(obj.Object).at("metadata")["deletionTimestamp"] = "2026-01-02T03:04:05Z"
		expect(t, Judge(obj), Pending, "terminating since 2026-01-02T03:04:05Z")
	}
	for kind := range rules {
		if !NeedsStatus(kind) {
			t.Errorf("the rule of %s would never run", kind)
		}
	}
}

func TestAReasonIsNeitherFoldedNorCut(t *testing.T) {
	status := `conditions: [{type: Ready, status: "False", message: "100%\nof ` + strings.Repeat("é", 1000) + `"}]`
	expect(t, Judge(live(t, "example.com/v1 Widget", "", status)), Pending, "100%\nof "+strings.Repeat("é", 1000))
}

func TestEndpoints(t *testing.T) {
	slice := func(service, metadata, conditions string) string {
		return fmt.Sprintf("metadata: {labels: {kubernetes.io/service-name: %s}, %s}, endpoints: [{conditions: {%s}}]",
			service, metadata, conditions)
	}
	for name, test := range map[string]struct {
		slices []string
		want   State
	}{
		"no slice":             {nil, Pending},
		"ready in the second":  {[]string{slice("web", "", "ready: false"), slice("web", "", "ready: true")}, Ready},
		"readiness left out":   {[]string{slice("web", "", "")}, Ready},
		"not ready":            {[]string{slice("web", "", "ready: false")}, Pending},
		"terminating endpoint": {[]string{slice("web", "", "ready: true, terminating: true")}, Pending},
		"terminating slice":    {[]string{slice("web", "deletionTimestamp: now", "ready: true")}, Pending},
		"another Service's":    {[]string{slice("api", "", "ready: true")}, Pending},
	} {
		t.Run(name, func(t *testing.T) { expect(t, Endpoints("web", parseAll(t, test.slices)), test.want, "") })
	}
}

func TestCertificateSecret(t *testing.T) {
	if name, ok := CertificateSecretName(live(t, "cert-manager.io/v1 Certificate", "secretName: tls", "")); name != "tls" || !ok {
		t.Errorf("got %q, %t", name, ok)
	}
	if _, ok := CertificateSecretName(live(t, "example.com/v1 Certificate", "secretName: tls", "")); ok {
		t.Error("another group's Certificate was taken for cert-manager's")
	}
	expect(t, CertificateSecret("tls", parse(t, "data: {tls.crt: Y3J0, tls.key: a2V5}")), Ready, "")
	expect(t, CertificateSecret("tls", nil), Pending, `"tls" does not exist`)
	expect(t, CertificateSecret("", nil), Failed, "spec.secretName")
	got := CertificateSecret("tls", parse(t, "data: {tls.crt: '', tls.key: a2V5}"))
	if want := (Verdict{State: Pending, Reason: `its Secret "tls" has no tls.crt`}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
