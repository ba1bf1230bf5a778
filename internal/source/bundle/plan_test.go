package bundle

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestDuplicates(t *testing.T) {
	autoscaler := func(apiVersion, metadata string) string {
		return manifest(apiVersion, "HorizontalPodAutoscaler", metadata, "")
	}
	widgets := manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: widgets.example.com",
		"spec: {group: example.com, scope: Cluster, names: {kind: Widget, plural: widgets}}")
	widget := func(namespace string) string {
		return manifest("example.com/v1", "Widget", "name: a, namespace: "+namespace, "")
	}
	both := func(base, later string) Source {
		return Source{Files: folder(texts{"a.yaml": base, "post-helm-b.yaml": later})}
	}

	for _, source := range []Source{
		both(configMap("a", ""), configMap("' a ', namespace: default", "")),
		both(autoscaler("autoscaling/v1", "name: a"), autoscaler("autoscaling/v2", "name: a")),
		both(manifest("v1", "Namespace", "name: a", ""), manifest("v1", "Namespace", "name: a, namespace: b", "")),
		both(widget("a"), widget("b")+widgets),
	} {
		wantFault(t, source, "duplicate object: it is first defined at a.yaml:1", "post-helm-b.yaml:1]")
	}
	mustLoad(t, both(autoscaler("autoscaling/v1", "name: a"), autoscaler("example.com/v1", "name: a")))
	plan := mustLoad(t, both(widget("a"), widget("b")))
	if _, err := plan.Placed(func(schema.GroupKind) bool { return true }); err == nil || plan.Objects[0].Namespace != "a" {
		t.Errorf("Placed gave %v, and left %s", err, plan.Objects[0].Ref)
	}
}

func TestTokenGuard(t *testing.T) {
	const projects = "volumes: [{name: t, projected: {sources: [{serviceAccountToken: {path: token}}]}}], "
	mounts := func(path string) string { return "containers: [{volumeMounts: [{name: t, mountPath: " + path + "}]}]" }
	for _, test := range []struct {
		automount, subject, spec string
		refused                  bool
	}{
		{"false", "name: web", "serviceAccountName: web", true},
		{"no", "name: web, namespace: default", "serviceAccount: web", true},
		{"false", "name: web", "serviceAccountName: web, " + projects + mounts("/elsewhere"), true},
		{"false", "name: web", "serviceAccountName: web, volumes: [{name: t, emptyDir: {}}], " + mounts(tokenMountPath), true},
		{"false", "name: web", "serviceAccountName: web, " + projects + mounts(tokenMountPath), false},
		{"false", "name: web", "serviceAccountName: web, automountServiceAccountToken: true", false},
		{"false", "name: web", "serviceAccountName: other", false},
		{"false", "name: web, namespace: other", "serviceAccountName: web", false},
		{"true", "name: web", "serviceAccountName: web", false},
	} {
		source := Source{Files: folder(texts{
			"a.yaml": manifest("v1", "ServiceAccount", "name: web", "automountServiceAccountToken: "+test.automount) +
				manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "name: b", "subjects: [{kind: ServiceAccount, "+test.subject+"}]"),
			"post-helm-b.yaml": manifest("batch/v1", "CronJob", "name: c", "spec: {jobTemplate: {spec: {template: {spec: {"+test.spec+"}}}}}"),
		})}
		if test.refused {
			wantFault(t, source, "no API token: ServiceAccount web (a.yaml:1)", "[CronJob default/c, post-helm-b.yaml:1]")
		} else {
			mustLoad(t, source)
		}
	}
}

func gated(settings string, replacements texts) Source {
	return Source{Replacements: replacements, Files: folder(texts{
		"applier.yaml": settings + `
features:
  - {gate: QUEUE_URL, prune: [&q {apiVersion: v1, kind: ConfigMap, namespace: default, name: queue}, {<<: *q, name: moved}]}
  - {gate: "{{CACHE_HOST}}", prune: [{<<: *q, name: z}, {<<: *q, name: cache}, *q]}
  - {gate: CACHE_HOST, phase: post-helm, prune: [{<<: *q, name: late}]}
  - {gate: QUEUE_URL, phase: post-helm, prune: [{<<: *q, name: never}]}
legacy: [{<<: *q, name: old}, {<<: *q, kind: Namespace, name: shop}]`,
		"cache.yaml":          configMap("cache", "# {{CACHE_HOST}}"),
		"queue.yaml":          configMap("queue", "# {{QUEUE_URL}}"),
		"post-helm-late.yaml": configMap("late", "# {{CACHE_HOST}}"),
		"post-helm-rest.yaml": configMap("moved", "") + manifest("v1", "Namespace", "name: shop", ""),
		"web.yaml":            configMap("web", "# {{CACHE_HOSTS}}"),
	})}
}

func TestPrunes(t *testing.T) {
	for want, replacements := range map[string]texts{
		"queue z cache old | late |": nil,
		"z cache old | late |":       {"{{QUEUE_URL}}": "a"},
		"queue old | |":              {"{{CACHE_HOST}}": "a"},
	} {
		plan := mustLoad(t, gated("", replacements))
		var got []string
		for _, phase := range []object.Phase{object.Base, object.PostHelm} {
			for _, entry := range plan.Prunes(phase) {
				got = append(got, entry.Name)
			}
			got = append(got, "|")
		}
		wantEqual(t, strings.Join(got, " "), want)
	}
}

func TestTypos(t *testing.T) {
	plan := mustLoad(t, gated("unfilledTokens: skip", texts{"{{UNUSED}}": "a"}))
	wantEqual(t, plan.Warnings, []string{
		"web.yaml is skipped because {{CACHE_HOSTS}} has no replacement: give it a value, or declare it as a gate in applier.yaml",
		`no file mentions the replacement key "{{UNUSED}}"`,
	})
	wantFault(t, gated("strict: true\nunfilledTokens: skip", texts{"{{UNUSED}}": "a"}), "web.yaml is skipped", "{{UNUSED}}", "strict")

	for _, key := range []string{"QUEUE_URL", "{{queue_url}}", "{QUEUE_URL}", "${QUEUE_URL}", "{{ QUEUE_URL }}", "{{QUEU_URI}}", "{{QUEUE-URL}}"} {
		wantFault(t, gated("", texts{key: "a"}), "looks like a typo of {{QUEUE_URL}}")
		mustLoad(t, gated("", texts{key: "a", "{{QUEUE_URL}}": "a"})) // nothing is about to be pruned
	}
	mustLoad(t, gated("", texts{"{{QUEUE_ARNS}}": "three edits away"}))
	wantEqual(t, mustLoad(t, gated("strict: true", texts{"{{CACHE_HOSTS}}": "near a gate, but in use"})).Warnings, nil)
}

func TestAutoscaled(t *testing.T) {
	scaler := func(metadata, target string) string {
		return manifest("autoscaling/v2", "HorizontalPodAutoscaler", metadata, "spec: {scaleTargetRef: {apiVersion: apps/v1, "+target+"}}")
	}
	for _, test := range []struct {
		annotations, scaler string
		want                bool
	}{
		{"", "", false},
		{"eksapply.io/autoscaled: True", "", true},
		{"gco.aws/hpa-controls-replicas: true", "", true},
		{"", scaler("name: a", "kind: Deployment, name: web"), true},
		{"", manifest("keda.sh/v1alpha1", "ScaledObject", "name: a", "spec: {scaleTargetRef: {name: web}}"), true},
		{"eksapply.io/autoscaled: false", scaler("name: a", "kind: Deployment, name: web"), false},
		{"", scaler("name: a", "kind: StatefulSet, name: web"), false},
		{"", scaler("name: a, namespace: other", "kind: Deployment, name: web"), false},
	} {
		plan := mustLoad(t, Source{Files: folder(texts{
			"a.yaml": manifest("apps/v1", "Deployment", "name: web, annotations: {"+test.annotations+"}", ""), "post-helm-b.yaml": test.scaler,
		})})
		if plan.Objects[0].Autoscaled != test.want {
			t.Errorf("%+v: got %t", test, !test.want)
		}
	}
}

func TestGeneratedNamesFollowFromTheSet(t *testing.T) {
	job := func(metadata string) string { return manifest("batch/v1", "Job", "generateName: "+metadata, "") }
	names := func(set string) (all string) {
		text := job("run-") + job("run-, namespace: default") + job(strings.Repeat("x", 70)) + job("run-, name: given")
		for _, o := range mustLoad(t, Source{Files: folder(texts{"a.yaml": text, "applier.yaml": "name: " + set})}).Objects {
			all += o.Name + " "
		}
		return all
	}
	first := names("a")
	unnamed := names("")
	if !regexp.MustCompile(`^(run-\w{5} ){2}x{58}\w{5} given $`).MatchString(first) || names("a") != first || names("b") == first || names("") == unnamed {
		t.Errorf("set a gave %q and %q, set b %q, and no set %q", first, names("a"), names("b"), names(""))
	}
}

func TestNormalize(t *testing.T) {
	for _, test := range []struct{ manifest, field, want string }{
		{manifest("v1", "Secret", "name: a", "data: {a: YQ==, b: YQ==}\nstringData: {b: b, c: }"), "data", `{"a":"YQ==","b":"Yg==","c":""}`},
		{manifest("v1", "Secret", "name: a", "stringData: {b: b}"), "stringData", "null"},
		{configMap("a, labels: {}, annotations: {b: }", ""), "metadata", `{"annotations":{"b":""},"name":"a","namespace":"default"}`},
		{manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "name: a", "aggregationRule: {}\nrules: []"), "rules", "null"},
		{manifest("v1", "Pod", "name: a", "spec: {serviceAccountName: b}"), "spec", `{"serviceAccount":"b","serviceAccountName":"b"}`},
	} {
		wantEqual(t, field(mustLoad(t, oneFile(test.manifest)).Objects[0], test.field), test.want)
	}
}

func TestRegistryLogin(t *testing.T) {
	login := func(rest string) Source {
		return oneFile(manifest("v1", "Secret", "name: a, annotations: {eksapply.io/registry-login: true}", rest))
	}
	for server, key := range (texts{
		"registry.example.com":                  "registry.example.com",
		"https://Registry.example.com/v2/":      "registry.example.com",
		"registry.example.com:5000":             "registry.example.com:5000",
		"http://registry.example.com:5000/team": "registry.example.com:5000",
		"registry.example.com//team":            "registry.example.com",
		"docker.io":                             "https://index.docker.io/v1/",
	}) {
		secret := mustLoad(t, login(fmt.Sprintf(`stringData: {server: %q, username: 007, password: 'p"w:'}`, server))).Objects[0]
		var got struct {
			Type string
			Data map[string][]byte
		}
		if err := json.Unmarshal(secret.JSON, &got); err != nil || got.Type != dockerConfigType || len(got.Data) != 1 {
			t.Fatalf("got %s and %v", secret.JSON, err)
		}
		wantEqual(t, string(got.Data[".dockerconfigjson"]), `{"auths":{"`+key+`":{"username":"007","password":"p\"w:","auth":"MDA3OnAidzo="}}}`)
	}
	wantFault(t, login("stringData: {server: a, username: b}"), "stringData.password is missing", "a.yaml:4]")
	wantFault(t, login("stringData: {server: a b, username: b, password: c}"), "must be a registry's host")
	wantFault(t, login("stringData: {server: a, username: b, password: c}\ntype: Opaque"), "type must be", "a.yaml:5]")
}

func TestLineOf(t *testing.T) {
	pod := mustLoad(t, oneFile(configMap("first", "")+`apiVersion: v1
kind: Pod
metadata:
  name: a
  labels:
    app: a
    app.kubernetes.io/name: a
  finalizers:
    - a
    - b
spec:
  containers:
    - name: web
      env: &env
        - name: A
          value: b
    - name: dns
      env: *env
      ports:
        - {containerPort: 53, protocol: UDP}
        - {containerPort: 53, protocol: TCP}
        - {containerPort: 80}
`)).Objects[1]
	for path, want := range map[string]int{
		"":        6,
		"unknown": 6,
		"metadata.labels[app.kubernetes.io/name]":                                  12,
		".metadata.labels.app.kubernetes.io/name":                                  12,
		`.metadata.finalizers[="b"]`:                                               15,
		"spec.containers[0].env[0].value":                                          21,
		"spec.containers[1].env[0].value":                                          21,
		"spec.containers[1].image":                                                 22,
		"spec.containers[7]":                                                       17,
		`.spec.containers[name="dns"].ports`:                                       24,
		`.spec.containers[name="dns"].ports[containerPort=53,protocol="TCP"].name`: 26,
		`.spec.containers[name="dns"].ports[containerPort=80,protocol="TCP"]`:      27,
	} {
		if got := pod.LineOf(path); got != want {
			t.Errorf("%s: got line %d, want %d", path, got, want)
		}
	}
}
