package policy

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// rule is a manifest, changes to the default policy, and the one violation expected, if any.
type rule struct{ policy, manifest, want string }

func checkRules(t *testing.T, rules []rule) {
	t.Helper()
	for _, test := range rules {
		t.Run(test.manifest, func(t *testing.T) {
			got := policyWith(t, test.policy).Check(parse(t, test.manifest))
			if test.want == "" {
				expect(t, got)
			} else {
				expect(t, got, test.want)
			}
		})
	}
}

func TestIdentityAndDepth(t *testing.T) {
	const metadata = "metadata: {name: a, namespace: default}"
	checkRules(t, []rule{
		{"", "apiVersion: v1, kind: ConfigMap, " + metadata, ""},
		{"", "kind: ConfigMap, " + metadata, "apiVersion is required"},
		{"", "apiVersion: v1, kind: 7, " + metadata, "kind is required"},
		{"", "apiVersion: a/b/c, kind: Pod, " + metadata, `apiVersion "a/b/c"`},
		{"", "apiVersion: v1, kind: Pod, metadata: {namespace: default}", "metadata.name is required"},
		{"", "apiVersion: v1, kind: Pod, metadata: {name: a/exec, namespace: default}", "not the name of an object"},
		{"", "apiVersion: v1, kind: Pod, metadata: {name: a, namespace: kube-system}", `namespace "kube-system"`},
		{"", "apiVersion: v1, kind: Pod, metadata: {name: a}", `namespace ""`},
		{"", "apiVersion: batch.volcano.sh/v1alpha1, kind: Job, " + metadata, `kind "Job.batch.volcano.sh"`},
		{"", "apiVersion: v1, kind: ConfigMap, metadata: {name: eksapply.a, namespace: default}", ""},
		{"allowedKinds: [Secret]", "apiVersion: v1, kind: Secret, " + metadata, ""},
		{"allowedKinds: [Secret]", "apiVersion: v1, kind: Secret, metadata: {name: eksapply.a, namespace: default}", "reserved"},
		{"allowedKinds: [Secret]", "apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.web.v9, namespace: default}", "reserved for Helm"},
		{"allowedKinds: [HelmRelease.eksapply.io]", "apiVersion: eksapply.io/v1, kind: HelmRelease, " + metadata, "never allowed"},
		{"maxDepth: 4", container(""), ""},
		{"maxDepth: 3", container(""), "deeper than 3"},
	})
}

func TestReservedLabelsAndAnnotations(t *testing.T) {
	configMap := func(metadata string) string {
		return "apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default, " + metadata + "}"
	}
	const label = "metadata: {labels: {eksapply.io/submitted: 'true'}}"
	checkRules(t, []rule{
		{"", configMap("labels: {app: eksapply.io}, annotations: null"), ""},
		{"", manifest("v1 ConfigMap", "data: {eksapply.io/prune: x, labels: x}"), ""},
		{"", configMap("labels: {version: 1}"), "metadata.labels must be a mapping of strings"},
		{"", configMap("labels: {eksapply.io/origin: created}"), `metadata.labels: "eksapply.io/origin" is reserved`},
		{"", configMap("annotations: {eksapply.io/prune: 'true'}"), "reserved"},
		{"", configMap("annotations: {gco.io/generate-keys: a}"), "reserved"},
		{"", configMap("annotations: {gco.aws/hpa-controls-replicas: 'true'}"), "reserved"},
		{"", configMap("annotations: {gco.io/allow-empty-endpoints: 'true'}"), "reserved"},
		{"", manifest("batch/v1 Job", "spec: {template: {"+label+"}}"), "spec.template.metadata.labels"},
		{"", manifest("batch/v1 CronJob", "spec: {jobTemplate: {"+label+"}}"), "spec.jobTemplate.metadata.labels"},
		{"", manifest("apps/v1 StatefulSet", "spec: {volumeClaimTemplates: [{"+label+"}]}"), "spec.volumeClaimTemplates[0].metadata.labels"},
	})
}

func TestEachSwitch(t *testing.T) {
	type request struct{ key, asks, declines, want string }
	requests := []request{
		{"hostNetwork", "hostNetwork: true", "hostNetwork: false", "pod: hostNetwork"},
		{"hostPID", "hostPID: true", "hostPID: false", "pod: hostPID"},
		{"hostIPC", "hostIPC: true", "hostIPC: false", "pod: hostIPC"},
		{"hostPath", "volumes: [{name: v, hostPath: {}}]", "volumes: [{name: v, emptyDir: {}}]", `volume "v": hostPath`},
		{"runAsRoot", "securityContext: {runAsUser: 0}", "securityContext: {runAsUser: 1}", "pod: runAsUser 0"},
		{"privileged", "securityContext: {windowsOptions: {hostProcess: true}}", "securityContext: {windowsOptions: {}}", "pod: hostProcess"},
	}
	for list, noun := range map[string]string{"containers": "container", "initContainers": "init container", "ephemeralContainers": "ephemeral container"} {
		in := func(context string) string { return list + ": [{name: c, securityContext: {" + context + "}}]" }
		for _, r := range []request{
			{"privileged", "privileged: true", "privileged: false", "privileged"},
			{"privileged", "windowsOptions: {hostProcess: true}", "windowsOptions: {hostProcess: false}", "hostProcess"},
			{"privilegeEscalation", "allowPrivilegeEscalation: true", "allowPrivilegeEscalation: false", "allowPrivilegeEscalation"},
			{"addedCapabilities", "capabilities: {add: [NET_ADMIN]}", "capabilities: {add: [], drop: [ALL]}", "capabilities.add"},
			{"runAsRoot", "runAsUser: 0", "runAsUser: 1000", "runAsUser 0"},
		} {
			requests = append(requests, request{r.key, in(r.asks), in(r.declines), noun + ` "c": ` + r.want})
		}
	}
	for _, r := range requests {
		byDefault := r.want
		if r.key == "runAsRoot" {
			byDefault = ""
		}
		checkRules(t, []rule{
			{"", pod(r.asks), byDefault},
			{"block: {" + r.key + ": true}", pod(r.asks), r.want},
			{"block: {" + r.key + ": true}", pod(r.declines), ""},
			{"block: {" + r.key + ": false}", pod(r.asks), ""},
		})
	}
}

func TestTotals(t *testing.T) {
	limits := func(amounts string) string { return container("resources: {limits: {" + amounts + "}}") }
	const four = "[{name: a, resources: {requests: {cpu: 4}}}]"
	checkRules(t, []rule{
		{"", limits("cpu: 10, memory: 32Gi, nvidia.com/gpu: 4, vpc.amazonaws.com/efa: 32"), ""},
		{"", limits("cpu: 10001m"), "CPU total 10001m exceeds the policy's maxCPU of 10"},
		{"", limits("cpu: 0.5, memory: 1.5Gi"), ""},
		{"", limits("cpu: '1e3'"), "maxCPU"},
		{"", limits("cpu: 1.0e+300"), "maxCPU"},
		{"", limits("cpu: '9223372036854775807'"), "maxCPU"},
		{"", limits("cpu: '1e999999999'"), "out of range"},
		{"", limits("cpu: '1e-999999999'"), "out of range"},
		{"", limits("memory: 32.5Gi"), "maxMemory"},
		{"", limits("memory: 1E"), "maxMemory"},
		{"", limits("memory: 1Ei"), "maxMemory"},
		{"", limits("memory: 1GB"), `limits.memory: "1GB" is not a quantity`},
		{"", limits("nvidia.com/gpu: 5"), "GPU total 5"},
		{"", limits("amd.com/gpu: 1, nvidia.com/mig-1g.5gb: 2, nvidia.com/gpu.shared: 1, gpu.intel.com/i915: 1"), "GPU total 5"},
		{"", container("resources: {limits: {cpu: 10}, requests: {cpu: 10}}"), ""},
		{"", container("resources: {limits: {cpu: '0'}, requests: {cpu: 11}}"), "CPU total 11"},
		{"", pod("containers: " + four + ", initContainers: " + four), ""},
		{"", pod("containers: " + four + ", initContainers: " + four + ", ephemeralContainers: " + four), "CPU total 12"},
		{"", pod("resources: {limits: {cpu: 10}}, containers: " + four), ""},
		{"", pod("resources: {limits: {cpu: 11}}, containers: " + four), "CPU total 11"},
	})
	offset := pod("containers: [{name: a, resources: {limits: {cpu: 20}}}, {name: b, resources: {limits: {cpu: -15}}}]")
	expect(t, Default().Check(parse(t, offset)), `"b": limits.cpu is negative`, "CPU total 20")
}

func TestDevicesAndHugePages(t *testing.T) {
	limits := func(amounts string) string { return container("resources: {limits: {" + amounts + "}}") }
	const most = "maxResources: {aws.amazon.com/neuron*: 4, hugepages-*: 2Gi, ephemeral-storage: 1Gi}"
	checkRules(t, []rule{
		{"", limits("nvidia.com/A100: 2, nvidia.com/GA102GL_A10: 1, nvidia.com/tesla-t4: 1, nvidia.com/h100: 1"), "GPU total 5"},
		{"", limits("nvidia.com/gpumem: 3000, nvidia.com/hostdev: 8, aws.amazon.com/neuron: 16, hugepages-1Gi: 1Ti"), ""},
		{most, limits("aws.amazon.com/neuron: 4, hugepages-1Gi: 2Gi, ephemeral-storage: 1Gi, vpc.amazonaws.com/efa: 32"), ""},
		{most, limits("aws.amazon.com/neuron: 2, aws.amazon.com/neuroncore: 3"), "aws.amazon.com/neuron* total 5 exceeds the policy's maxResources of 4"},
		{most, limits("hugepages-1Gi: 2Gi, hugepages-2Mi: 2Mi"), "hugepages-* total 2050Mi"},
		{most, limits("ephemeral-storage: 2Gi"), "ephemeral-storage total 2Gi"},
	})
}

func TestStorage(t *testing.T) {
	const most = "maxStorage: 10Gi, allowedKinds: [Pod, StatefulSet, PersistentVolumeClaim]"
	claim := func(size string) string { return "spec: {resources: {requests: {storage: " + size + "}}}" }
	volume := func(size string) string {
		return "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {" + claim(size) + "}}}]"
	}
	set := func(first, second string) string {
		return manifest("apps/v1 StatefulSet", "spec: {volumeClaimTemplates: [{"+claim(first)+"}], template: {spec: {"+volume(second)+"}}}")
	}
	checkRules(t, []rule{
		{"", pod(volume("10Ti")), ""},
		{most, pod(volume("10Gi")), ""},
		{most, pod(volume("10Ti")), "storage total 10Ti exceeds the policy's maxStorage of 10Gi"},
		{most, set("6Gi", "5Gi"), "storage total 11Gi"},
		{most, set("-5Gi", "11Gi"), "storage total 11Gi"},
		{most, manifest("v1 PersistentVolumeClaim", claim("1.0e+13")), "maxStorage"},
		{most, manifest("v1 PersistentVolumeClaim", claim("'1e999999999'")), "out of range"},
	})
}

func TestCPUTotalAgreesWithArithmeticInAnyNotation(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var containers []string
		total := 0
		for range 1 + random.IntN(5) {
			milli := 250 * random.IntN(28)
			total += milli
			notations := []string{fmt.Sprintf("%dm", milli), fmt.Sprintf("'%de-3'", milli), fmt.Sprint(float64(milli) / 1000)}
			containers = append(containers, "{name: c, resources: {limits: {cpu: "+notations[random.IntN(3)]+"}}}")
		}
		text := pod("containers: [" + strings.Join(containers, ", ") + "]")
		if got := Default().Check(parse(t, text)); (len(got) > 0) != (total > 10_000) {
			t.Fatalf("%dm in %s: got %q", total, text, got)
		}
	}
}

func TestImages(t *testing.T) {
	const (
		organisation = "not from a trusted Docker Hub organisation"
		registry     = "not from a trusted registry"
		narrow       = "trustedRegistries: [ghcr.io/acme, 'localhost:5000', docker.io/team]"
	)
	image := func(name string) string { return container("image: '" + name + "'") }
	checkRules(t, []rule{
		{"", image("busybox"), ""},
		{"", image("docker.io/library/python:3.14"), ""},
		{"", image("busybox@sha256:" + strings.Repeat("a", 64)), ""},
		{"", image("nvidia/cuda:12"), ""},
		{"", image("index.docker.io/nvidia/cuda"), ""},
		{"", image("public.ecr.aws/lambda/python:3.14"), ""},
		{"", image("nvidia-fake/cuda"), organisation},
		{"", image("docker.io/stranger/tool"), organisation},
		{"", image("Docker.IO/stranger/tool"), organisation},
		{"", image("registry-1.docker.io/stranger/tool"), organisation},
		{"", image("docker.io:443/stranger/tool"), registry},
		{"", image("quay.io.example.com/tool"), registry},
		{"", image("example.com/nvidia/cuda"), registry},
		{"", image("localhost/tool"), registry},
		{"", image("quay.io/../tool"), "is malformed"},
		{"", image(" busybox"), "is malformed"},
		{narrow, image("ghcr.io/acme/tool"), ""},
		{narrow, image("localhost:5000/tool"), ""},
		{narrow, image("team/tool"), ""},
		{narrow, image("ghcr.io/acme-fake/tool"), registry},
		{narrow, image("quay.io/tool"), registry},
		{"", pod("initContainers: [{name: a, image: stranger/tool}]"), `init container "a"`},
		{"", pod("ephemeralContainers: [{name: a, image: stranger/tool}]"), `ephemeral container "a"`},
		{"", pod("volumes: [{name: v, image: {reference: quay.io/model}}]"), ""},
		{"", pod("volumes: [{name: v, image: {reference: stranger/model}}]"), `volume "v"`},
	})
}

func TestMalformedPodSpecs(t *testing.T) {
	checkRules(t, []rule{
		{"", manifest("apps/v1 Deployment", "spec: {replicas: 2}"), ""},
		{"", manifest("batch/v1 Job", "spec: {template: text}"), "spec.template must be a mapping"},
		{"", manifest("batch/v1 Job", "spec: {Template: {spec: {hostPID: true}}}"), "spec.Template must be spelt template"},
		{"", pod("containers: {name: a}"), "spec is not a valid pod spec"},
		{"", pod("hostNetwork: 'true'"), "hostNetwork"},
		{"", pod("HostNetwork: true"), `unknown field "HostNetwork"`},
		{"", pod("securityContext: {privileged: true}"), `unknown field "securityContext.privileged"`},
		{"", container("securitycontext: {}"), `unknown field "containers[0].securitycontext"`},
	})
}

func TestPodsAreFoundInEveryAllowedKind(t *testing.T) {
	const custom = "allowedKinds: [Run.example.com]"
	run := func(spec string) string { return manifest("example.com/v1 Run", "spec: {"+spec+"}") }
	const six = "{template: {spec: {containers: [{name: a, resources: {limits: {cpu: 6}}}]}}}"
	checkRules(t, []rule{
		{"", manifest("apps/v1 DaemonSet", "spec: {template: {spec: {hostPID: true}}}"), "hostPID"},
		{"", manifest("batch/v1 CronJob", "spec: {template: {spec: {}}, jobTemplate: {spec: {template: {spec: {hostPID: true}}}}}"), "hostPID"},
		{custom, run("head: " + six), ""},
		{custom, run("head: " + six + ", workers: [" + six + "]"), "CPU total 12"},
		{custom, run("podTemplate: {spec: {hostPID: true}}"), "hostPID"},
		{custom, run("jobs: [{template: {spec: {parallelism: 2, template: {spec: {hostPID: true, containers: []}}}}}]"), "hostPID"},
		{custom, run("template: {spec: {Containers: []}}"), `spec.template.spec: unknown field "Containers"`},
		{custom, run("retention: 1d, containers: [{name: a, image: busybox}]"), ""},
		{custom, run("retention: 1d, containers: [{name: a, image: stranger/tool}]"), "stranger/tool"},
	})
}

func TestCheckReportsEveryViolation(t *testing.T) {
	obj := parse(t, `apiVersion: apps/v1, kind: ReplicaSet, metadata: {namespace: other, labels: {eksapply.io/origin: x}},
		spec: {template: {spec: {typo: 1, hostIPC: true, containers: [
			{name: a, image: stranger/tool, securityContext: {privileged: true}, resources: {limits: {cpu: 11, memory: 1Ti}}}]}}}`)
	expect(t, Default().Check(obj),
		"metadata.name", "namespace", "kind", "reserved", "typo", "hostIPC", "privileged", "stranger/tool", "maxCPU", "maxMemory")
}

func TestCheckResultJudgesOnlyThePods(t *testing.T) {
	result := func(spec string) *unstructured.Unstructured {
		return parse(t, "apiVersion: v1, kind: Pod, metadata: {labels: {eksapply.io/submitted: 'true'}}, spec: {newDefault: 1, "+spec+"}")
	}
	expect(t, Default().CheckResult(result("containers: [{name: a, image: busybox}]")))
	expect(t, Default().CheckResult(result("hostPID: true, containers: [{name: a, image: stranger/tool, resources: {limits: {cpu: 11}}}]")),
		"hostPID", "stranger/tool", "maxCPU")
}

func BenchmarkCheck1000Manifests(b *testing.B) {
	p := policyWith(b, "podDefaults: {nodeSelector: {pool: tenants}}")
	job := parse(b, manifest("batch/v1 Job", `spec: {template: {metadata: {labels: {app: train}}, spec: {
		restartPolicy: Never, volumes: [{name: data, emptyDir: {sizeLimit: 10Gi}}],
		initContainers: [{name: fetch, image: "public.ecr.aws/aws-cli/aws-cli:2", args: [s3, sync]}],
		containers: [{name: train, image: "pytorch/pytorch:2.5", command: [python, train.py],
			env: [{name: EPOCHS, value: "3"}], volumeMounts: [{name: data, mountPath: /data}],
			securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}},
			resources: {requests: {cpu: 500m, memory: 1.5Gi}, limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}}]}}}`))
	b.ReportAllocs()
	for b.Loop() {
		for range 1000 {
			obj := job.DeepCopy()
			if err := p.Prepare(obj); err != nil {
				b.Fatal(err)
			}
			if violations := p.Check(obj); len(violations) > 0 {
				b.Fatal(violations)
			}
		}
	}
}
