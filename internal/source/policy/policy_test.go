package policy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// decode reads the inside of a YAML flow mapping.
func decode(t testing.TB, text string, into any) {
	t.Helper()
	data, err := yaml.YAMLToJSONStrict([]byte("{" + text + "}"))
	if err != nil {
		t.Fatal(err)
	}
	if strict, err := kjson.UnmarshalStrict(data, into); err != nil || len(strict) > 0 {
		t.Fatal(err, strict)
	}
}

func parse(t testing.TB, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	decode(t, text, &obj.Object)
	return obj
}

// policyWith returns the default policy with some keys changed.
func policyWith(t testing.TB, keys string) Policy {
	t.Helper()
	p := Default()
	decode(t, keys, &p)
	if err := p.Validate(); err != nil {
		t.Fatal(err)
	}
	return p
}

// manifest writes an object in the default namespace, of a kind written like "batch/v1 Job".
func manifest(kind, rest string) string {
	apiVersion, kind, _ := strings.Cut(kind, " ")
	return "apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: work, namespace: default}, " + rest
}

func pod(spec string) string         { return manifest("v1 Pod", "spec: {"+spec+"}") }
func container(fields string) string { return pod("containers: [{name: app, " + fields + "}]") }

// expect wants one violation for each text, in order.
func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	ok := len(got) == len(want)
	for i := 0; ok && i < len(want); i++ {
		ok = strings.Contains(got[i], want[i])
	}
	if !ok {
		t.Errorf("got violations %q, want %q", got, want)
	}
}

func TestValidateAccepts(t *testing.T) {
	p := policyWith(t, `maxCPU: 0.5, maxMemory: 1.5Gi, maxGPU: 0, allowedKinds: [Secret, Job.batch, RayJob.ray.io],
		trustedRegistries: [localhost, "localhost:5000", ghcr.io/acme], block: {hostPath: false},
		podDefaults: {nodeSelector: {pool: tenants}}`)
	if p.MaxCPU != "0.5" || p.MaxGPU != "0" || p.Block.HostPath || !p.Block.HostPID {
		t.Errorf("decoded as %+v", p)
	}
}

func TestValidateRefuses(t *testing.T) {
	for keys, want := range map[string]string{
		"allowedNamespaces: ['*']":                              `allowedNamespaces: "*"`,
		"allowedKinds: [RayJob]":                                "Kind.group",
		"allowedKinds: [jobs.batch]":                            "Kind.group",
		"allowedKinds: [Job.batch/v1]":                          "Kind.group",
		"allowedKinds: [Namespace]":                             "cluster-scoped",
		"allowedKinds: [ClusterRole.rbac.authorization.k8s.io]": "cluster-scoped",
		"maxCPU: many":                                          `maxCPU: "many" is not a quantity`,
		"maxStorage: much":                                      "maxStorage",
		"maxResources: {hugepages-1Gi: -1}":                     "maxResources: -1 is negative",
		"maxResources: {neuron: 1}":                             `maxResources: "neuron" is not`,
		"maxResources: {'*/neuron': 1}":                         `maxResources: "*/neuron" is not`,
		"maxMemory: [1]":                                        "maxMemory",
		"maxGPU: -1, maxDepth: 0":                               "maxGPU: -1 is negative; maxDepth",
		"trustedRegistries: [nvidia]":                           "belongs in trustedDockerHubOrgs",
		"trustedRegistries: ['https://ghcr.io']":                "is not a host",
		"trustedRegistries: ['ghcr.io/']":                       "is not a host",
		"trustedDockerHubOrgs: [ghcr.io]":                       "belongs in trustedRegistries",
		"podDefaults: {nodeselector: {}}":                       `podDefaults: unknown field "nodeselector"`,
		"podDefaults: {tolerations: none}":                      "tolerations",
		"podDefaults: {containers: [{name: a}]}":                "no effect",
		"podDefaults: {hostNetwork: true}":                      "hostNetwork is not allowed",
	} {
		p := Default()
		decode(t, keys, &p)
		if err := p.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestAdmit(t *testing.T) {
	p := policyWith(t, "allowedNamespaces: [team], allowedKinds: [Job, Pod, RayJob.ray.io]")
	for _, kind := range []string{"Job.batch", "Pod", "RayJob.ray.io"} {
		expect(t, p.Admit("team", schema.ParseGroupKind(kind)))
	}
	for _, kind := range []string{"Job", "Job.batch.volcano.sh", "job.batch", "Pod.example.com", "RayJob", "Secret"} {
		expect(t, p.Admit("team", schema.ParseGroupKind(kind)), "(allowed: Job.batch, Pod, RayJob.ray.io)")
	}
	expect(t, p.Admit("", schema.GroupKind{Kind: "Pod"}), `namespace "" is not allowed`)
	expect(t, p.Admit("kube-system", schema.GroupKind{Kind: "Secret"}), `"kube-system"`, `"Secret"`)
	expect(t, Policy{}.Admit("team", schema.GroupKind{Kind: "Pod"}), "allowed: none", "allowed: none")

	p.AllowedKinds = []string{"Namespace"}
	expect(t, p.Admit("team", schema.GroupKind{Kind: "Namespace"}), "cluster-scoped")
}

func TestPrepare(t *testing.T) {
	const (
		noToken  = "automountServiceAccountToken: false"
		defaults = "podDefaults: {nodeSelector: {pool: tenants, zone: a}, tolerations: [{key: tenants}]}"
	)
	custom := func(spec string) string { return manifest("example.com/v1 Run", "spec: {"+spec+"}") }
	for name, test := range map[string]struct{ policy, manifest, want string }{
		"no token":          {"", pod(""), pod(noToken)},
		"null is absent":    {"", pod("automountServiceAccountToken: null"), pod(noToken)},
		"token asked for":   {"", pod("automountServiceAccountToken: true"), pod("automountServiceAccountToken: true")},
		"token by default":  {"podDefaults: {automountServiceAccountToken: true}", pod(""), pod("automountServiceAccountToken: true")},
		"no pod spec":       {defaults, manifest("apps/v1 Deployment", "spec: {replicas: 2}"), manifest("apps/v1 Deployment", "spec: {replicas: 2}")},
		"the manifest wins": {defaults, pod("nodeSelector: {zone: b}, tolerations: []"), pod("nodeSelector: {pool: tenants, zone: b}, tolerations: [], " + noToken)},
		"custom kind":       {"", custom("template: {spec: {containers: []}}"), custom("template: {spec: {containers: [], " + noToken + "}}")},
		"only like a pod":   {defaults, custom("containers: []"), custom("containers: []")},
	} {
		obj := parse(t, test.manifest)
		if err := policyWith(t, test.policy).Prepare(obj); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(parse(t, test.want), obj); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	if err := Default().Prepare(parse(t, manifest("v1 Pod", "spec: []"))); err == nil {
		t.Error("a list was prepared as a pod spec")
	}
}

func TestPreparedManifestsShareNothingWithThePolicy(t *testing.T) {
	p := policyWith(t, "podDefaults: {nodeSelector: {pool: tenants}}")
	obj := parse(t, pod(""))
	if err := p.Prepare(obj); err != nil {
		t.Fatal(err)
	}
	unstructured.RemoveNestedField(obj.Object, "spec", "nodeSelector", "pool")
	if pool, _, _ := unstructured.NestedString(p.PodDefaults, "nodeSelector", "pool"); pool != "tenants" {
		t.Errorf("the defaults became %v", p.PodDefaults)
	}
}
