package bundle

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const baseDeployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector: {matchLabels: &labels {app: web}}
  template:
    metadata: {labels: *labels}
    spec:
      containers:
      - name: web
        image: web:{{TAG}}
        args: ["--host=$(HOST)", "yes"]
        env: [{name: PEER, value: unset}]
        envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]
`

// shop uses every field of a kustomization that names a file.
var shop = texts{
	"base/kustomization.yaml": `resources: [web.yaml, my service.yaml, list.json]
configMapGenerator:
- name: settings
  files: [conf/app.ini, logo=conf/logo.bin]
  envs: [conf/.env]
  literals: [MODE=base]
secretGenerator:
- name: login
  envs: [login.env]
  files: [key.pem]
  literals: ["TOKEN=x{{PASSWORD}}"]
`,
	"base/web.yaml":        baseDeployment,
	"base/my service.yaml": "# the entrance\n" + manifest("v1", "Service", "name: web", "spec: {selector: {app: web}, ports: [{port: 80}]}"),
	"base/list.json":       `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web"}}]}`,
	"base/conf/app.ini":    "\ufeff[app]\r\ntag = {{TAG}}\r\n{{ kept }}\r\n",
	"base/conf/logo.bin":   "\x89PNG\x00\xff{{OPEN}}",
	"base/conf/.env":       "# colours\r\nCOLOUR=red\r\nURL=db://u:{{PASSWORD}}@db\r\n",
	"base/login.env":       "USER=robot\nPASSWORD={{PASSWORD}}\n",
	"base/key.pem":         strings.Repeat("a long line of a key\n", 5) + "{{PASSWORD}}\n",

	"components/audit/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [post-helm-audit.yaml]\n" +
		"patches:\n- target: {kind: Deployment}\n  patch: |\n    - {op: add, path: /metadata/annotations, value: {audited: 'yes'}}",
	"components/audit/post-helm-audit.yaml": manifest("example.com/v1", "Audit", "name: web", "spec: {settings: settings, copy: unset, on: yes, ratio: 1.50}"),

	"overlays/dev/kustomization.yml": "bases: [../../base]\ncommonLabels: {stage: dev}\npatchesStrategicMerge: [small.yaml]\n" +
		"patchesJson6902: [{target: {version: v1, kind: Service, name: web}, path: port.json}]\n" +
		"vars: [{name: HOST, objref: {apiVersion: v1, kind: Service, name: web}}]\nbuildMetadata: [originAnnotations]",
	"overlays/dev/small.yaml": manifest("apps/v1", "Deployment", "name: web", "spec: {replicas: 1}"),
	"overlays/dev/port.json":  `[{"op": "replace", "path": "/spec/ports/0/port", "value": 8080}]`,

	"overlays/prod/kustomization.yaml": `namespace: shop
namePrefix: prod-
resources: [../../base]
components: [../../components/audit]
labels: [{pairs: {stage: prod}, includeSelectors: true}]
commonAnnotations: {owner: team}
images: [{name: web, newName: registry.example.com/web}]
replicas: [{name: web, count: 3}]
configurations: [names.yaml]
configMapGenerator: [{name: settings, behavior: merge, literals: [MODE=prod]}]
patches: [{path: sidecar.yaml}]
replacements:
- path: peer.yaml
- source: {kind: Secret, name: login, fieldPath: data.PASSWORD}
  targets: [{select: {kind: Audit}, fieldPaths: [spec.copy]}]
transformers: [plugins/patch.yaml]
generators:
- |
  {apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: extra}, files: [extra.txt]}
`,
	"overlays/prod/names.yaml":         "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: Audit, path: spec/settings}]}]",
	"overlays/prod/sidecar.yaml":       manifest("apps/v1", "Deployment", "name: web", "spec: {template: {spec: {containers: [{name: proxy, image: proxy}]}}}"),
	"overlays/prod/peer.yaml":          "source: {kind: Service, name: web}\ntargets: [{select: {kind: Deployment}, fieldPaths: ['spec.template.spec.containers.[name=web].env.0.value']}]",
	"overlays/prod/plugins/patch.yaml": "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: paused.txt}",
	"overlays/prod/paused.txt":         manifest("apps/v1", "Deployment", "name: web", "spec: {paused: true}"),
	"overlays/prod/extra.txt":          "extra",
}

func kustomized(files texts, chosen string) Source {
	return Source{Files: folder(with(files, texts{"applier.yaml": "kustomize: '" + chosen + "'"}))}
}

func shopSource(chosen, password string) Source {
	source := kustomized(shop, chosen)
	source.Replacements, source.Secrets = texts{"{{TAG}}": "1.2"}, texts{"{{PASSWORD}}": password}
	return source
}

func sortedBodies(plan *Plan) (all []string) {
	for _, o := range plan.Objects {
		all = append(all, string(must(json.Marshal(o.Body().Object))))
	}
	slices.Sort(all)
	return all
}

func TestABuildEqualsKubectls(t *testing.T) {
	t.Parallel()
	password := strings.Repeat("correct-horse", 5) // its base64 takes two lines
	filled := texts{}
	for name, text := range shop {
		filled[name] = strings.NewReplacer("{{TAG}}", "1.2", "{{PASSWORD}}", password).Replace(text)
	}
	root := onDisk(t, filled)
	for chosen, count := range map[string]int{"base": 5, "overlays/dev": 5, "overlays/prod": 7} {
		kubectl := exec.Command(must(testbed.Program("kubectl")), "kustomize", filepath.Join(root, chosen))
		kubectl.Env = []string{"KUBECONFIG=" + os.DevNull}
		printed, err := kubectl.Output()
		if exit, failed := err.(*exec.ExitError); failed { //nolint:errorlint // Output does not wrap it
			t.Fatalf("%s: %s", chosen, exit.Stderr)
		}
		got := mustLoad(t, shopSource(chosen, password))
		wantEqual(t, sortedBodies(got), sortedBodies(mustLoad(t, Source{Text: printed})))
		wantEqual(t, len(got.Objects), count)
	}
}

func TestASecretValueStaysTextInAGenerator(t *testing.T) {
	t.Parallel()
	const password = "a'b\"c\nINJECTED=1\n---\n# {{TAG}}"
	plan := mustLoad(t, shopSource("base", password))
	for _, o := range plan.Objects {
		wantEqual(t, o.HoldsSecretValue, o.Kind == "Secret" || o.Kind == "ConfigMap")
		if o.Kind == "Secret" {
			var secret struct{ Data map[string][]byte }
			must(0, json.Unmarshal(o.JSON, &secret))
			wantEqual(t, []any{len(secret.Data), string(secret.Data["PASSWORD"]), string(secret.Data["TOKEN"])}, []any{4, password, "x" + password})
		}
	}
	wantEqual(t, plan.Mask("got "+password), "got ***")
}

func TestBuiltObjectsKeepTheirFileLinePhaseAndOrder(t *testing.T) {
	t.Parallel()
	plan := mustLoad(t, shopSource("overlays/prod/", "password"))
	var got []string
	for _, o := range plan.Objects {
		got = append(got, o.Kind+" "+o.Entry(object.Planned).Location()+" "+string(o.Phase))
	}
	wantEqual(t, got, []string{
		"Deployment base/web.yaml:1 base", // though a patch has replaced its annotations
		"Service base/my service.yaml:2 base",
		"ServiceAccount base/list.json:1 base",
		"ConfigMap base/kustomization.yaml:3 base",
		"Secret base/kustomization.yaml:8 base",
		"ConfigMap overlays/prod/kustomization.yaml:1 base",
		"Audit components/audit/post-helm-audit.yaml:1 " + string(object.PostHelm),
	})
	wantEqual(t, plan.Deferred, []string{"components/audit/post-helm-audit.yaml"})
	wantEqual(t, []int{plan.Objects[0].LineOf("spec.template.spec.containers[0].image"), plan.Objects[3].LineOf("data.MODE")}, []int{12, 3})
}

func TestOnlyTheChosenKustomizationIsBuilt(t *testing.T) {
	t.Parallel()
	const choices = "the choices are: base, overlays/dev, overlays/prod"
	wantFault(t, kustomized(shop, ""), "none is chosen", choices+" [base/kustomization.yaml:1]")
	wantFault(t, kustomized(shop, "overlays/prd"), `"overlays/prd", which is not in the bundle`, choices)
	wantFault(t, kustomized(shop, "overlays"), "has no kustomization.yaml", choices)
	wantFault(t, kustomized(shop, "../base"), "leads out of the bundle")
	wantFault(t, kustomized(shop, "{{STAGE}}"), "no replacement is made in applier.yaml")

	files := texts{"a.yaml": configMap("a", ""), "unlisted.yaml": configMap("b", "") + "{{OPEN}}"}
	for _, saved := range []string{"resources: [a.yaml]", "\ufeff--- \r\nresources:\r\n- ./a.yaml\r\n"} {
		plan := mustLoad(t, Source{Files: folder(with(files, texts{"kustomization.yaml": saved}))})
		wantEqual(t, []int{len(plan.Objects), len(plan.Skipped)}, []int{1, 0})
	}
	bare := with(files, texts{"Kustomization": "resources: [a.yaml]"})
	wantFault(t, kustomized(bare, ""), "the choices are: .")
	wantEqual(t, len(mustLoad(t, kustomized(bare, ".")).Objects), 1)
	wantFault(t, kustomized(with(files, texts{"Kustomization.yaml": ""}), ""), "name it kustomization.yaml")
}

func TestAnEmptyResourceHoldsPruningBack(t *testing.T) {
	t.Parallel()
	plan := mustLoad(t, kustomized(texts{"kustomization.yaml": "resources: [a.yaml, b.yaml]", "a.yaml": configMap("a", ""), "b.yaml": "\n"}, ""))
	wantEqual(t, plan.Doubt(), "b.yaml is empty")
}

func TestAKustomizationMayHoldAndPatchReleases(t *testing.T) {
	t.Parallel()
	files := with(chartIn("charts/web/"), texts{
		"base/kustomization.yaml": "resources: [web.yaml, issuer.yaml]",
		"base/web.yaml":           release("chart: ./charts/web", "valuesFiles: [./values.yaml]", "values: {a: 1, gone: null}"),
		"base/issuer.yaml":        manifest("cert-manager.io/v1", "Issuer", "name: a", ""),
		"values.yaml":             "b: {{PASSWORD}}",
		"prod/kustomization.yaml": "namespace: shop\nresources: [../base]\nlabels: [{pairs: {a: b}}]\n" +
			"patches: [{target: {kind: HelmRelease}, patch: '- {op: replace, path: /spec/values/a, value: 2}'}]",
	})
	source := kustomized(files, "prod")
	source.Secrets = texts{"{{PASSWORD}}": "hunter2"}
	o := mustLoad(t, source).Objects[0]
	wantEqual(t, []any{o.Namespace, string(o.Release.Values), o.HoldsSecretValue}, []any{"shop", `{"a":2,"b":"hunter2","gone":null}`, true})
	wantEqual(t, unpacked(o.Release.Archive), chartIn(""))

	wantFault(t, kustomized(with(files, texts{"base/web.yaml": release(remoteChart, "version: 1.10")}), "base"), "spec.version needs quotes", "base/web.yaml:7]")
	wantFault(t, kustomized(with(files, texts{"values.yaml": "a: ["}), "base"), "invalid YAML", " values.yaml:1]")
}

func TestBadKustomizationsAreNamedWithTheirFile(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-hunter2"
	good := texts{"top/kustomization.yaml": "resources: [../k]", "k/a.yaml": configMap("a", ""), "k/kustomization.yaml": "resources: [a.yaml]", "other/b.yaml": configMap("b", "")}
	k := func(more string) texts { return texts{"k/kustomization.yaml": "resources:\n- a.yaml\n" + more} }
	for _, test := range []struct {
		files        texts
		cause, where string
	}{
		{k("- b.yaml"), "b.yaml is not in the bundle", "[k/kustomization.yaml:3]"},
		{k("- ../../b.yaml"), "leads out of the bundle", "[k/kustomization.yaml:3]"},
		{k("configMapGenerator: [{name: a, files: [key=/etc/passwd]}]"), "/etc/passwd leads out", "[k/kustomization.yaml:3]"},
		{k("- ../other"), "a folder without a kustomization.yaml", "[k/kustomization.yaml:3]"},
		{k("- ../other/b.yaml"), "move the file below its kustomization", "[k/kustomization.yaml:3]"},
		{k("- ../top"), "cycle detected", "[k/kustomization.yaml"},
		{k("- https://u:" + secret + "@127.0.0.1:1/a.yaml?token=" + secret), "127.0.0.1:1/a.yaml is remote", "[k/kustomization.yaml:3]"},
		{k("components: [git@127.0.0.1:org/repo]"), "is remote", "[k/kustomization.yaml:3]"},
		{k("helmCharts: [{name: a}]"), "list a HelmRelease", "[k/kustomization.yaml:3]"},
		{k("generators: ['{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: a}, name: a}']"), "list a HelmRelease", "[k/kustomization.yaml"},
		{k("transformers: ['{apiVersion: example.com/v1, kind: Sed, metadata: {name: a}}']"), "no plugin is run", "[k/kustomization.yaml"},
		{k("namePrefx: a-"), `unknown field "namePrefx"`, "[k/kustomization.yaml:3]"},
		{k("resources: []"), `"resources" is repeated`, "[k/kustomization.yaml:3]"},
		{k("namespace: {{OPEN}}"), "no replacement for {{OPEN}}", "[k/kustomization.yaml:3]"},
		{k("namespace: {{SECRET}}"), "may not hold a secret replacement", "k/a.yaml:3]"},
		{k("configMapGenerator:\n- {name: b, literals: ['{{SECRET}}=a']}"), "stands in a key", "k/kustomization.yaml:4]"},
		{k("secretGenerator:\n- {name: b, literals: [a=" + secret + ", broken]}"), "not KEY=VALUE", "[k/kustomization.yaml"},
		{k("secretGenerator:\n- {name: b, literals: ['a={{SECRET}}', broken]}"), "not KEY=VALUE", "[k/kustomization.yaml"},
		{k("patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}'}]"), "no resource matches", "[k/kustomization.yaml"},
		{k("patches: [{patch: '{kind: Secret, stringData: {a: " + secret + "}'}]"), "unable to parse", "[k/kustomization.yaml"},
		{with(k("patches: [{path: p.yaml}]"), texts{"k/p.yaml": "{kind: Secret, stringData: {a: " + secret + "}}"}), "unable to parse", "[k/kustomization.yaml:3]"},
		{with(k("patches: [{path: p.yaml}]"), texts{"k/p.yaml": "kind: A\nspec: ["}), "invalid YAML", "[k/p.yaml:2]"},
		{with(k("patches: [{path: p.yaml}]"), texts{"k/p.yaml": configMap("a", "data: &a {a: *a}")}), "deeper than the limit", "[k/p.yaml:4]"},
		{with(k("- s.yaml\nreplacements: [{source: {name: s, fieldPath: stringData.a, options: {delimiter: /, index: 3}}, targets: [{select: {name: a}}]}]"),
			texts{"k/s.yaml": manifest("v1", "Secret", "name: s", "stringData: {a: "+secret+"}")}), "out of bounds for value ***", "[k/kustomization.yaml"},
		{k("- a.yaml"), "already registered id", "[k/kustomization.yaml"},
		{with(k("components: [../c]"), texts{"c/kustomization.yaml": "kind: Component\nnamePrefx: a"}), `unknown field "namePrefx"`, "[c/kustomization.yaml:2]"},
		{texts{"k/kustomization.yaml": "# nothing"}, "is empty", "[k/kustomization.yaml]"},
		{texts{"k/kustomization.yml": ""}, "keep one", "[k/kustomization.yml]"},
		{texts{"top/applier.yaml": "name: prod"}, "belongs at the root", "[top/applier.yaml:1]"},
		{texts{"k/a.yaml": configMap("a", "data:\n\ta: b")}, "a tab", "[k/a.yaml:5]"},
		{texts{"k/a.yaml": configMap("a", "data:\n  a: {{OPEN}}")}, "no replacement for {{OPEN}}", "[k/a.yaml:5]"},
		{texts{"k/a.yaml": configMap("a", "") + manifest("v1", "Secret", "", "stringData: {a: "+secret+"}")}, "metadata.name is missing", "k/a.yaml:8]"},
		{texts{"k/a.yaml": configMap("a", "") + configMap("b", "data:\n  a: [b]")}, "data.a must be text", "k/a.yaml:10]"},
		{texts{"k/a.yaml": configMap("a", "data: &a {a: *a}")}, "deeper than the limit", "k/a.yaml:4]"},
		{texts{"k/a.yaml": strings.Repeat("#\n", 5<<20), "k/b.yaml": strings.Repeat("#\n", 4<<20), "k/kustomization.yaml": "resources: [a.yaml, b.yaml]"}, "limit of 16 MiB", "[k/b.yaml]"},
	} {
		source := kustomized(with(good, test.files), "top")
		source.Secrets = texts{"{{SECRET}}": secret}
		message := wantFault(t, source, test.cause, test.where)
		if strings.Contains(message, secret) || strings.Contains(message, "/bundle") || strings.Contains(message, "accumulat") {
			t.Errorf("%q shows a secret, or the library's workings", message)
		}
	}
}

func TestAKustomizationFollowsNoLinkOutOfTheBundle(t *testing.T) {
	t.Parallel()
	files := texts{"secret.txt": "a", "bundle/shared.txt": "b", "bundle/kustomization.yaml": "configMapGenerator: [{name: a, files: [link]}]"}
	source := func(target string) Source {
		return Source{Files: os.DirFS(onDisk(t, with(files, texts{"bundle/link": "-> " + target})) + "/bundle")}
	}
	wantEqual(t, field(mustLoad(t, source("shared.txt")).Objects[0], "data"), `{"link":"b"}`)
	wantFault(t, source("../secret.txt"), "link leads out of the bundle", "kustomization.yaml:1]")
}

func TestASecretValueOutlastsTheLocalSecretItWasCopiedFrom(t *testing.T) {
	t.Parallel()
	source := kustomized(texts{
		"a.yaml": manifest("example.com/v1", "Login", "name: a", "spec: {password: unset}"),
		"kustomization.yaml": `resources: [a.yaml]
secretGenerator: [{name: s, literals: ["p={{PASSWORD}}"], options: {annotations: {config.kubernetes.io/local-config: "true"}}}]
replacements: [{source: {kind: Secret, fieldPath: data.p}, targets: [{select: {kind: Login}, fieldPaths: [spec.password]}]}]`,
	}, "")
	source.Secrets = texts{"{{PASSWORD}}": "hunter2"}
	o := mustLoad(t, source).Objects[0]
	wantEqual(t, []any{field(o, "spec"), o.HoldsSecretValue}, []any{`{"password":"aHVudGVyMg=="}`, true})
}
