package bundle

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/source/policy"
)

// repair is a manifest and what is planned of it: its metadata besides the name,
// and its other fields. An empty want stands for given.
type repair struct{ kind, metadata, given, wantMetadata, want string }

func checkRepairs(t *testing.T, repairs map[string]repair) {
	t.Helper()
	for name, c := range repairs {
		t.Run(name, func(t *testing.T) {
			apiVersion, kind, _ := strings.Cut(c.kind, " ")
			if c.want == "" {
				c.want = c.given
			}
			want, err := yaml.YAMLToJSON([]byte(manifest(apiVersion, kind, "name: a, "+c.wantMetadata, c.want)))
			if err != nil {
				t.Fatal(err)
			}
			wantEqual(t, string(mustLoad(t, oneFile(manifest(apiVersion, kind, "name: a, "+c.metadata, c.given))).Objects[0].JSON), string(want))
		})
	}
}

func inTemplate(spec string) string { return "spec: {template: {spec: {" + spec + "}}}" }

func TestNulls(t *testing.T) {
	const deployment = "apps/v1 Deployment"
	checkRepairs(t, map[string]repair{
		"fields": {kind: deployment, metadata: "finalizers: ", given: "spec: {replicas: , template: {metadata: {creationTimestamp: null, annotations: }}}",
			want: "spec: {template: {metadata: {}}}"},
		"items": {kind: deployment, given: inTemplate("volumes: [null], containers: [null, {envFrom: [null, {prefix: a, secretRef: }]}]"),
			want: inTemplate("containers: [{envFrom: [{prefix: a}]}]")},
		"a Pod's amounts": {kind: "v1 Pod", given: "spec: {nodeName: , tolerations: , containers: [{resources: {limits: {cpu: }}}]}",
			want: "spec: {tolerations: , containers: [{resources: {limits: {}}}]}"},
		"a Job's labels":    {kind: "batch/v1 Job", given: "spec: {completions: , template: {metadata: {labels: }}}", want: "spec: {template: {metadata: {labels: {}}}}"},
		"a custom resource": {kind: "example.com/v1 Widget", metadata: "finalizers: [null]", given: "spec: {tags: , list: [null]}"},
		"a Secret's key":    {kind: "v1 Secret", given: "data: {a: YQ==}\nstringData: {a: }", want: "data: {a: YQ==}"},

		"not labels":           {kind: deployment, given: "spec: {selector: {matchLabels: {a: }}, template: {metadata: {labels: {a: }}}}"},
		"not a selector":       {kind: "v1 Service", given: "spec: {selector: {a: }}"},
		"not parameters":       {kind: "storage.k8s.io/v1 StorageClass", given: "parameters: {a: }"},
		"not a schema":         {kind: "apiextensions.k8s.io/v1 CustomResourceDefinition", given: "spec: {versions: [{schema: {openAPIV3Schema: {default: {a: }, enum: [null]}}}]}"},
		"not a policy's peers": {kind: "networking.k8s.io/v1 NetworkPolicy", given: "spec: {ingress: [{from: [null], ports: [null]}]}"},
		"not a role's names":   {kind: "rbac.authorization.k8s.io/v1 Role", given: "rules:\n- resourceNames:\n  -\n"},
	})
}

func TestNullsAreRecorded(t *testing.T) {
	for text, want := range (texts{
		configMap("a, namespace: , creationTimestamp: , labels: , annotations: {b: , eksapply.io/origin: }", "data: {replicas: , c: ''}\nbinaryData:\nstatus:"): "data/replicas metadata/annotations/b",
		manifest("v1", "Secret", "name: a", "data: {a: , b: , c: }\nstringData: {a: , b: b, d: }"):                                                              "data/a data/c data/d",
		manifest("example.com/v1", "Widget", "name: a", "spec: {replicas: , a: {b: }, list: [{c: }]}"):                                                          "spec/a/b",
		manifest("apiregistration.k8s.io/v1", "APIService", "name: a", "spec: {caBundle: }"):                                                                    "",
		manifest("apps/v1", "Deployment", "name: a", "spec: {replicas: , template: {metadata: {creationTimestamp: , labels: {a: }, annotations: }, "+
			"spec: {nodeSelector: {b: }, serviceAccountName: }}}"): "spec/template/metadata/labels/a spec/template/spec/nodeSelector/b " +
			"spec/template/spec/serviceAccount spec/template/spec/serviceAccountName",
	}) {
		var got []string
		for _, path := range mustLoad(t, oneFile(text)).Objects[0].Nulls {
			got = append(got, strings.Join(path, "/"))
		}
		wantEqual(t, strings.Join(got, " "), want)
	}

	var deep strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&deep, "k%d: , ", i)
	}
	wantFault(t, oneFile(manifest("example.com/v1", "Widget", "name: a", "spec: "+strings.Repeat("{a: ", 90)+"{"+deep.String()+strings.Repeat("}", 91))), "too many fields have no value")

	inKey := oneFile(manifest("apps/v1", "Deployment", "name: a", inTemplate(`nodeSelector: {"{{KEY}}": }`)))
	inKey.Secrets = texts{"{{KEY}}": "hunter2"}
	wantFault(t, inKey, "stands in a key")
}

func TestRepeats(t *testing.T) {
	inContainer := func(given, want string) repair {
		return repair{kind: "apps/v1 Deployment", given: inTemplate("initContainers: [{" + given + "}]"), want: inTemplate("initContainers: [{" + want + "}]")}
	}
	checkRepairs(t, map[string]repair{
		"a copy that is read between": inContainer("env: [&a {name: A, value: a}, {name: B, value: $(A)}, *a]", "env: [{name: A, value: a}, {name: B, value: $(A)}]"),
		"a value that extends itself": inContainer("env: [{name: A, valueFrom: {fieldRef: {}}}, {name: A, value: '$(A):$$(A)'}]",
			"env: [{name: EKSAPPLY_0_A, valueFrom: {fieldRef: {}}}, {name: A, value: '$(EKSAPPLY_0_A):$$(A)'}]"),
		"a port's second name": inContainer("ports: [{containerPort: 1, name: a}, {containerPort: 1, name: b, hostPort: 2}], livenessProbe: {httpGet: {port: b}}",
			"ports: [{containerPort: 1, name: a, hostPort: 2}], livenessProbe: {httpGet: {port: 1}}"),
		"addresses": {kind: "discovery.k8s.io/v1 EndpointSlice", given: "endpoints: [{addresses: [a, b, a]}]", want: "endpoints: [{addresses: [a, b]}]"},
		"verbs": {kind: "flowcontrol.apiserver.k8s.io/v1 FlowSchema", given: "spec: {rules: [{resourceRules: [{verbs: [get, get]}]}]}",
			want: "spec: {rules: [{resourceRules: [{verbs: [get]}]}]}"},
		"a custom resource's finalizers": {kind: "example.com/v1 Widget", metadata: "finalizers: [a, a]", wantMetadata: "finalizers: [a]"},

		"not two protocols":     {kind: "v1 Service", given: "spec: {ports: [{port: 53}, {port: 53, protocol: UDP}]}"},
		"not different items":   {kind: "v1 Service", given: "spec: {ports: [{port: 80}, {port: 80, name: b}]}"},
		"not malformed items":   {kind: "v1 Pod", given: "spec: {volumes: [a, a, {name: []}, {name: []}], containers: [{env: [1, 1], ports: [[], []]}]}"},
		"not a custom resource": {kind: "keda.sh/v1alpha1 ScaledJob", given: "spec: {jobTargetRef: {template: {spec: {containers: [{env: [{name: A}, {name: A}]}]}}}}"},
	})
}

func TestARepeatOnlyWarnsEvenWhenStrict(t *testing.T) {
	plan := mustLoad(t, Source{Secrets: texts{"{{NAME}}": "hunter2"}, Files: folder(texts{
		"applier.yaml": "strict: true",
		"a.yaml":       manifest("v1", "Pod", "name: a", "spec:\n  containers:\n  -\n  - env:\n    -\n    - {name: '{{NAME}}', value: a}\n    - {name: '{{NAME}}', value: b}"),
	})})
	wantEqual(t, plan.Warnings, []string{"spec.containers[1].env[2] repeats ***: the later value is applied [Pod default/a, a.yaml:10]"})
}

func TestARepeatThatCannotBeRepairedIsRefused(t *testing.T) {
	pod := func(container string) string {
		return manifest("v1", "Pod", "name: a, labels: {app: a}", "spec: {containers: [{"+container+"}]}")
	}
	const optional = "{name: A, valueFrom: {secretKeyRef: {optional: true}}}"
	wantFault(t, oneFile(pod("env: [{name: A}, "+optional+"]")), "env[1] repeats A", "optional source", "a.yaml:4]")
	wantFault(t, oneFile(pod("env: ["+optional+", {name: A, value: $(A)}]")), "optional source")
	wantFault(t, oneFile(pod("ports: [{containerPort: 1, hostPort: 1}, {containerPort: 1, hostPort: 2}]")), "ports[1] repeats port 1 with other settings")

	served := func(app, port string) Source {
		return oneFile(pod("ports: [{containerPort: 1, name: web}, {containerPort: 1, name: metrics}]") +
			manifest("v1", "Service", "name: a", "spec: {selector: {app: "+app+"}, ports: [{targetPort: "+port+"}]}"))
	}
	wantFault(t, served("a", "metrics"), "second name of port 1 in Pod default/a", "[Service default/a, a.yaml:9]")
	mustLoad(t, served("a", "web"))
	mustLoad(t, served("b", "metrics"))
}

type variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// environment follows the rules that the API's documentation gives for env.
func environment(variables []variable) map[string]string {
	values := map[string]string{}
	for _, v := range variables {
		var value strings.Builder
		for rest := v.Value; rest != ""; {
			inside, after, closed := strings.Cut(rest, ")")
			name, opened := strings.CutPrefix(inside, "$(")
			known, defined := values[name]
			switch {
			case strings.HasPrefix(rest, "$$"):
				known, after = "$", rest[2:]
			case !opened || !closed:
				known, after = rest[:1], rest[1:]
			case !defined:
				known = inside + ")"
			}
			value.WriteString(known)
			rest = after
		}
		values[v.Name] = value.String()
	}
	return values
}

func TestRepairedVariablesKeepTheirValues(t *testing.T) {
	anyVariable := rapid.Custom(func(t *rapid.T) variable {
		pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"$(A)", "$(B)", "$(C)", "$", "$(", ")", "x", "y"}), 0, 3).Draw(t, "pieces")
		return variable{rapid.SampledFrom([]string{"A", "B", "C", "EKSAPPLY_0_A"}).Draw(t, "name"), strings.Join(pieces, "")}
	})
	rapid.Check(t, func(t *rapid.T) {
		given := rapid.SliceOfN(anyVariable, 4, 12).Draw(t, "env")
		env, _ := json.Marshal(given)
		plan, err := load(oneFile(manifest("v1", "Pod", "name: a", "spec: {containers: [{env: "+string(env)+"}]}")))
		if err != nil {
			t.Fatal(err)
		}
		var repaired []variable
		for _, v := range plan.Objects[0].PodSpec().Containers[0].Env {
			repaired = append(repaired, variable{v.Name, v.Value})
		}
		got := environment(repaired)
		if len(got) != len(repaired) {
			t.Fatalf("a name is still repeated in %v", repaired)
		}
		for name, want := range environment(given) {
			if value, defined := got[name]; !defined || value != want {
				t.Fatalf("%s is %q, want %q, of %v", name, value, want, repaired)
			}
		}
	})
}

func TestNoRepairGetsATenantPastThePolicy(t *testing.T) {
	rules := policy.Default()
	rules.Block.RunAsRoot = true
	rules.PodDefaults = map[string]any{"securityContext": map[string]any{"runAsNonRoot": true}, "nodeSelector": map[string]any{"pool": "tenants"}}
	container := rapid.SampledFrom([]string{
		"null", "{name: a, image: busybox}", "{name: a, image: busybox, securityContext: {privileged: null, runAsUser: null}}",
		"{name: a, image: busybox, resources: {limits: {cpu: null}, requests: {cpu: 6}}}", "{name: a, image: busybox, securityContext: {privileged: true}}",
	})
	field := rapid.SampledFrom([]string{
		"securityContext: null", "securityContext: {runAsNonRoot: null}", "nodeSelector: {pool: null}", "nodeSelector: null", "automountServiceAccountToken: null",
		"volumes: [null, {name: v, hostPath: null}, {name: v}]", "volumes: [{name: v}, {name: v, hostPath: {}}]", "hostPID: null",
	})
	rapid.Check(t, func(t *rapid.T) {
		spec := field.Draw(t, "field") + ", containers: [" + strings.Join(rapid.SliceOfN(container, 1, 2).Draw(t, "containers"), ", ") + "]"
		text, _ := yaml.YAMLToJSON([]byte(manifest("batch/v1", "Job", "name: a, namespace: default, uid: u", inTemplate(spec))))
		body := &unstructured.Unstructured{}
		if err := body.UnmarshalJSON(text); err != nil {
			t.Fatal(err)
		}
		if rules.Prepare(body) != nil || len(rules.Check(body)) > 0 {
			return
		}
		if err := Normalize(body); err != nil {
			t.Fatal(err)
		}
		pod := mappingAt(body.Object, "spec", "template", "spec")
		if violations := rules.Check(body); len(violations) > 0 || pod["automountServiceAccountToken"] != false ||
			mappingAt(pod, "securityContext")["runAsNonRoot"] != true || mappingAt(pod, "nodeSelector")["pool"] != "tenants" {
			t.Fatalf("%v of %v", violations, pod)
		}
	})
}

func TestPlaceholderCAs(t *testing.T) {
	const service, webhooks = "apiregistration.k8s.io/v1 APIService", "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration"
	const injected = "annotations: {cert-manager.io/inject-ca-from: a/b}"
	ca := func(content string) string {
		return "caBundle: " + base64.StdEncoding.EncodeToString([]byte("# ours\n-----BEGIN CERTIFICATE-----\n"+content+"-----END CERTIFICATE-----\n"))
	}
	sound := ca("MIIB\n")
	checkRepairs(t, map[string]repair{
		"a line end":          {kind: service, given: "spec: {caBundle: Cg==}", want: "spec: {}"},
		"an empty PEM":        {kind: service, given: "spec: {" + ca("") + "}", want: "spec: {}"},
		"one of two":          {kind: webhooks, given: "webhooks: [{name: a, clientConfig: {" + sound + "}}, {name: b, clientConfig: {caBundle: ''}}]", want: "webhooks: [{name: a, clientConfig: {" + sound + "}}, {name: b, clientConfig: {}}]"},
		"an export's own":     {service, "uid: u, " + injected, "spec: {" + sound + "}", injected, "spec: {}"},
		"not an author's":     {service, injected, "spec: {" + sound + "}", injected, ""},
		"not an unfilled one": {kind: service, given: "spec: {caBundle: '${CA}'}"},
	})
}

func TestLeftoversOfAnExport(t *testing.T) {
	const (
		uid       = "uid: u, "
		jobLabels = "labels: {app: a, controller-uid: u, batch.kubernetes.io/controller-uid: u, job-name: a}"
		job       = "selector: {matchLabels: {controller-uid: u}}, template: {metadata: {" + jobLabels + "}}"
		node      = "volume.kubernetes.io/selected-node: b"
		pod       = "spec: {nodeName: b, volumes: [{name: kube-api-access-x7k2p}, {name: v}], containers: [{volumeMounts: [{name: kube-api-access-x7k2p}]}]}"
		token     = "type: kubernetes.io/service-account-token\n"
	)
	checkRepairs(t, map[string]repair{
		"a volume's claim": {kind: "v1 PersistentVolume", given: "spec: {claimRef: {name: b, uid: u, resourceVersion: '1'}}", want: "spec: {claimRef: {name: b}}"},
		"a claim's node": {kind: "v1 PersistentVolumeClaim", metadata: "annotations: {volume.kubernetes.io/storage-provisioner: a, " + node + "}",
			given: "spec: {volumeName: v}"},
		"finalizers": {kind: "v1 PersistentVolume", metadata: uid + "finalizers: [external-attacher/ebs, example.com/own]", wantMetadata: "finalizers: [example.com/own]"},
		"addresses": {kind: "v1 Service", metadata: uid, want: "spec: {type: LoadBalancer, ports: [{port: 80}]}",
			given: "spec: {type: LoadBalancer, clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], healthCheckNodePort: 1, ports: [{port: 80, nodePort: 2}]}"},
		"a Job's selector":   {"batch/v1 Job", jobLabels, "spec: {" + job + "}", "labels: {app: a}", "spec: {template: {metadata: {labels: {app: a}}}}"},
		"a Pod's node":       {kind: "v1 Pod", metadata: uid, given: pod, want: "spec: {volumes: [{name: v}], containers: [{}]}"},
		"an account's token": {kind: "v1 ServiceAccount", given: "secrets: [{name: a-token-x7k2p}, {name: a-token-admin}]", want: "secrets: [{name: a-token-admin}]"},
		"a token":            {kind: "v1 Secret", metadata: "annotations: {kubernetes.io/service-account.uid: u}", given: token + "data: {token: YQ==, own: YQ==}", want: token + "data: {own: YQ==}"},
		"claim templates":    {kind: "apps/v1 StatefulSet", given: "spec: {volumeClaimTemplates: [{status: {phase: Pending}}]}", want: "spec: {volumeClaimTemplates: [{}]}"},
		"a lease's holder":   {kind: "coordination.k8s.io/v1 Lease", metadata: uid, given: "spec: {holderIdentity: b, leaseDurationSeconds: 5}", want: "spec: {leaseDurationSeconds: 5}"},

		"not an author's address": {kind: "v1 Service", given: "spec: {clusterIP: 10.0.0.10}"},
		"not one that kubectl applied": {kind: "v1 Service", given: "spec: {clusterIP: 10.0.0.10}",
			metadata: uid + `annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":{"clusterIP":"10.0.0.10"}}'}`},
		"not None":              {kind: "v1 Service", metadata: uid, given: "spec: {clusterIP: None, clusterIPs: [None]}"},
		"not a NodePort":        {kind: "v1 Service", metadata: uid, given: "spec: {type: NodePort, ports: [{nodePort: 2}]}"},
		"not a manual selector": {kind: "batch/v1 Job", metadata: uid, given: "spec: {manualSelector: true, " + job + "}"},
		"not an author's node":  {kind: "v1 Pod", given: pod},
		"not a chosen node":     {kind: "v1 PersistentVolumeClaim", metadata: "annotations: {" + node + "}", wantMetadata: "annotations: {" + node + "}"},
	})
}

func TestOnlyANullLeavesAnImmutableFieldToTheServer(t *testing.T) {
	job := mustLoad(t, oneFile(manifest("batch/v1", "Job", "name: a", "spec: {completions: , parallelism: }"))).Objects[0]
	for name, want := range map[string]bool{"completions": true, "parallelism": false, "selector": false} {
		wantEqual(t, job.LeavesToServer([]string{"spec", name}), want)
	}
}
