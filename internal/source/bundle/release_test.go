package bundle

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/pkg/object"
)

const remoteChart = "chart: web\nrepository: https://charts.example.com"

// release has the first line of spec on its fifth.
func release(spec ...string) string {
	return manifest("eksapply.io/v1", "HelmRelease", "name: web", "spec:\n  "+strings.ReplaceAll(strings.Join(spec, "\n"), "\n", "\n  "))
}

func with(files texts, more texts) texts {
	all := maps.Clone(files)
	maps.Copy(all, more)
	return all
}

func onlyRelease(t *testing.T, source Source) *Object {
	t.Helper()
	plan := mustLoad(t, source)
	if len(plan.Objects) != 1 || plan.Objects[0].Release == nil || len(plan.Blank)+len(plan.Skipped)+len(plan.Deferred) > 0 {
		t.Fatalf("want one release and nothing else, got %+v", plan)
	}
	return plan.Objects[0]
}

func TestAReleaseHasEveryFieldOfItsSpec(t *testing.T) {
	text := release(remoteChart, "version: 1.10", "values: {a: 1}", "createNamespace: true", `wait: "true"`, "atomic: yes", "skipCrds: true",
		"timeout: 1m30s", "credentials: {username: 007, password: 0x10}")
	o := onlyRelease(t, Source{Text: []byte(text), Namespace: "shop"})
	wantEqual(t, o.Release, &Release{
		Chart: "web", Repository: "https://charts.example.com", Version: "1.10", Username: "007", Password: "0x10", Values: []byte(`{"a":1}`),
		CreateNamespace: true, Wait: true, Atomic: true, SkipCRDs: true, Timeout: 90 * time.Second,
	})
	wantEqual(t, o.Ref, object.Ref{APIVersion: "eksapply.io/v1", Kind: "HelmRelease", Namespace: "shop", Name: "web"})

	asJSON := `{"apiVersion": "eksapply.io/v1", "kind": "HelmRelease", "metadata": {"name": "web"}, "spec": {"chart": "oci://r.example.com/web", "version": 1.10, "values": null}}`
	wantEqual(t, onlyRelease(t, Source{Text: []byte(asJSON)}).Release, &Release{Chart: "oci://r.example.com/web", Version: "1.10", Values: []byte(`{}`)})
}

func TestAChartMayComeFromEverySource(t *testing.T) {
	for _, spec := range []string{
		"chart: s3://bucket/100%/web.zip", "chart: oci://r.example.com/web@sha256:0a", "chart: https://example.com/web.tgz?signature=a",
		"chart: web\nrepository: s3://bucket/charts", "chart: web\nrepository: oci://r.example.com", "chart: web\nrepository: http://example.com",
	} {
		wantEqual(t, onlyRelease(t, oneFile(release(spec))).Release.Archive, nil)
	}
}

func TestFluxsKindOfTheSameNameIsAnOrdinaryObject(t *testing.T) {
	plan := mustLoad(t, oneFile(manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "name: web", "spec: {interval: 1m}")))
	if o := plan.Objects[0]; o.Release != nil || field(o, "spec") != `{"interval":"1m"}` {
		t.Errorf("got %s", o.JSON)
	}
}

func TestValuesAreMergedAsHelmMergesThem(t *testing.T) {
	o := onlyRelease(t, Source{Files: folder(texts{
		"web.yaml":      release(remoteChart, "valuesFiles: [./values/a.yaml, values/b.yml, .hidden/c.txt, empty.yaml]", "values: {inline: 3, gone: null, deep: {z: 3}}"),
		"values/a.yaml": "inline: 1\ngone: {a: 1}\nlist: [1, 2]\ndeep: {x: 1, y: 1}\nreset: {a: 1}\ndefault: ~\n---\ndeep: {y: 2}\nreset: null",
		"values/b.yml":  "list: [3]\nreset: {b: 2}\nkind: ThingList\nitems: [a]",
		".hidden/c.txt": `{"nodeSelector": {"spot": true}, "name": 1, "tpl": "{{ .Release.Name }}"}`,
		"empty.yaml":    "# none",
	})})
	wantEqual(t, string(o.Release.Values), `{"deep":{"x":1,"y":2,"z":3},"default":null,"gone":null,"inline":3,"items":["a"],"kind":"ThingList",`+
		`"list":[3],"name":1,"nodeSelector":{"spot":true},"reset":{"b":2},"tpl":"{{ .Release.Name }}"}`)
	wantEqual(t, o.Nulls, nil)
}

func TestValuesMeanTheSameInlineAndHoweverTheirFileIsSaved(t *testing.T) {
	const clean = "nodeSelector: {spot: true}\nmetadata: {labels: {tier: 1}}\nnote: |\n  two\n  lines\n"
	want := onlyRelease(t, oneFile(release(remoteChart, "values:\n  "+strings.ReplaceAll(clean, "\n", "\n  ")))).JSON
	for _, saved := range []string{clean, "--- \n" + clean + "--- \n", "\ufeff" + strings.ReplaceAll("---\n"+clean, "\n", "\r\n"), "--- # prod\n" + clean + "...\n"} {
		got := onlyRelease(t, Source{Files: folder(texts{"a.yaml": release(remoteChart, "valuesFiles: ['.\\v.yaml']"), "v.yaml": saved})})
		wantEqual(t, string(got.JSON), string(want))
	}
}

func TestAReleasesJSONChangesOnlyWithWhatItInstalls(t *testing.T) {
	const local = "chart: ./charts/web\nvaluesFiles: [v.yaml]"
	files := with(chartIn("charts/web/"), texts{"a.yaml": release(local), "v.yaml": "a: 1\nb: 2"})
	remote := func(spec ...string) texts { return texts{"a.yaml": release(remoteChart, strings.Join(spec, "\n"))} }
	for name, test := range map[string]struct {
		before, after texts
		changes       bool
	}{
		"a value":            {files, with(files, texts{"v.yaml": "a: 1\nb: 3"}), true},
		"a null":             {files, with(files, texts{"v.yaml": "a: 1\nb: 2\nc:"}), true},
		"a template":         {files, with(files, texts{"charts/web/templates/map.yaml": "kind: Secret"}), true},
		"a new chart file":   {files, with(files, texts{"charts/web/files/.env": ""}), true},
		"the version":        {remote("version: 1.1"), remote("version: 1.10"), true},
		"skipCrds":           {remote(), remote("skipCrds: true"), true},
		"comments and order": {files, with(files, texts{"v.yaml": "b: 2 # two\na: 1"}), false},
		"an ignored file":    {files, with(files, texts{"charts/web/notes.bak": "x", "charts/web/.git/HEAD": "x"}), false},
		"the chart's place":  {files, with(chartIn("web/"), texts{"b.yaml": release("chart: ./web/", "values: {a: 1, b: 2}")}), false},
		"the password":       {remote("credentials: {username: a, password: b}"), remote("credentials: {username: a, password: c}"), false},
		"how it waits":       {remote("skipCrds: false"), remote("wait: true", "atomic: true", "timeout: 1h"), false},
		"an annotation":      {remote(), texts{"a.yaml": strings.Replace(release(remoteChart), "name: web", "name: web, annotations: {eksapply.io/prune: 'false'}", 1)}, false},
	} {
		before, after := onlyRelease(t, Source{Files: folder(test.before)}).JSON, onlyRelease(t, Source{Files: folder(test.after)}).JSON
		if changed := string(before) != string(after); changed != test.changes {
			t.Errorf("%s: changed is %v:\n%s\n%s", name, changed, before, after)
		}
	}
}

func TestBadReleasesAreNamedWithTheirLine(t *testing.T) {
	const login = "credentials: {username: robot, password: hunter2hunter2}"
	named := func(metadata string) string { return strings.Replace(release(remoteChart), "name: web", metadata, 1) }
	for _, test := range []struct {
		text, cause string
		line        int
	}{
		{release(remoteChart, "valueFiles: [v.yaml]"), "spec.valueFiles looks like a typo of valuesFiles", 7},
		{release(remoteChart, "skipCRDs: true"), "typo of skipCrds", 7},
		{release(remoteChart, "replicaCount: 2"), "spec.replicaCount is not a field", 7},
		{release(remoteChart + "\n")[:len(release(remoteChart))-4] + "values: {}", "values is not a field", 7},
		{release(remoteChart, "credentials: {username: a, password: x,hunter2hunter2}"), "takes only username and password", 7},
		{release(remoteChart, "credentials: {username: a}"), "needs both", 7},
		{release(remoteChart, "values: |\n  a: 1"), "spec.values must be a mapping", 7},
		{release(remoteChart, "valuesFiles: v.yaml"), "must be a list of paths", 7},
		{release(remoteChart, "valuesFiles:\n- v.yaml\n- {a: b}"), "spec.valuesFiles[1] must be text", 9},
		{release(remoteChart, "wait: 1"), "spec.wait must be true or false", 7},
		{release(remoteChart, "wait: {a: b}"), "spec.wait must be true or false", 7},
		{release(remoteChart, "timeout: 300"), "with its unit", 7},
		{release(remoteChart, "timeout: -1m"), "with its unit", 7},
		{release("chart: {spec: {chart: web}}"), "spec.chart must be text", 5},
		{release("version: 1.0.0"), "spec.chart is missing", 4},
		{release(""), "spec is missing", 4},
		{release("chart: bitnami/nginx"), "needs spec.repository", 5},
		{release("chart: ./web", "repository: https://charts.example.com"), "remove one", 6},
		{release("chart: web", "repository: charts.example.com"), "must be a URL that starts with https://", 6},
		{release("chart: file:///etc/chart.tgz"), "must be a URL", 5},
		{release("chart: https://robot:hunter2hunter2@charts.example.com/web.tgz"), "move it to spec.credentials", 5},
		{release("chart: web", "repository: HTTP://charts.example.com", login), "plain HTTP", 6},
		{release("chart: http://charts.example.com/web.tgz", login), "plain HTTP", 5},
		{release("chart: s3://bucket/web.tgz", login), "no use with S3", 6},
		{release("chart: ./web", login), "no use with a chart in the bundle", 6},
		{release("chart: ./missing"), "names ./missing, which is not in the bundle", 5},
		{release("chart: ../web"), "leads out of the bundle", 5},
		{release("chart: /etc"), "leads out of the bundle", 5},
		{release("chart: ./apps"), "it has no Chart.yaml", 5},
		{release(remoteChart, "valuesFiles: [./apps/../../v.yaml]"), "leads out of the bundle", 7},
		{release(remoteChart, "valuesFiles: [./v.txt]"), "paths start at the bundle's root: write ./apps/v.txt", 7},
		{release(remoteChart, "valuesFiles: [./shop/apps/v.txt]"), "a zip of one folder is read from there: write ./apps/v.txt", 7},
		{release(remoteChart, "valuesFiles: [./apps]"), "list each file", 7},
		{release(remoteChart, "valuesFiles: [https://example.com/v.yaml]"), "not a URL", 7},
		{release(remoteChart, "version: '{{SECRET}}'"), "spec.version may not hold a secret", 7},
		{release(remoteChart, "valuesFiles: ['{{SECRET}}']"), "spec.valuesFiles may not hold a secret", 7},
		{release(remoteChart, "values: {'{{SECRET}}': a}"), "stands in a key", 1},
		{named("name: Web"), "lower-case", 3},
		{named("name: my_web"), "lower-case", 3},
		{named("name: " + strings.Repeat("a", 54)), "at most 53", 3},
		{named("generateName: web-"), "metadata.generateName is not a field", 3},
		{named("name: web, namspace: shop"), "typo of namespace", 3},
		{strings.Replace(release(remoteChart), "HelmRelease", "Helmrelease", 1), "typo of HelmRelease", 2},
		{strings.Replace(release(remoteChart), "/v1", "/v1alpha1", 1), "must be eksapply.io/v1", 1},
		{release(remoteChart) + release(remoteChart), "duplicate object", 8},
	} {
		source := Source{Files: folder(texts{"apps/a.yaml": test.text, "apps/v.txt": ""}), Secrets: texts{"{{SECRET}}": "hunter2hunter2"}}
		if message := wantFault(t, source, test.cause, fmt.Sprintf("apps/a.yaml:%d]", test.line)); strings.Contains(message, "hunter2") {
			t.Errorf("%q shows the password", message)
		}
	}
	for _, spec := range []string{"chart: ./web", remoteChart + "\nvaluesFiles: [./web]"} {
		wantFault(t, Source{Text: []byte(release(spec))}, "names ./web, but this bundle is a single text", "Manifest:")
	}
}

func TestBadValuesFilesAreNamedWithTheirOwnLine(t *testing.T) {
	for _, test := range []struct{ text, cause, where string }{
		{"a: 1\n---\nb:\n\tc: 1", "a tab", "v.yaml:4]"},
		{"a: {{BLOCK}}\na: 2", `"a" is repeated`, "v.yaml:2]"},
		{"# list\n- a: 1", "must be a mapping", "v.yaml:2]"},
		{"a: 1\nb: {{OPEN}}", "no replacement for {{OPEN}}", "v.yaml:2]"},
		{"a: caf\xe9", "not UTF-8", "v.yaml:1]"},
		{"{{SECRET}}: a", "stands in a key", "v.yaml]"},
		{configMap("a", ""), "this is a manifest, but spec.valuesFiles names it", "v.yaml:1]"},
	} {
		wantFault(t, Source{
			Files:        folder(texts{"a.yaml": release(remoteChart, "valuesFiles: [v.yaml]"), "v.yaml": test.text}),
			Replacements: texts{"{{BLOCK}}": "\n  x: 1\n  y: 2"}, Secrets: texts{"{{SECRET}}": "hunter2"},
		}, "HelmRelease", test.cause, test.where)
	}
}

func TestSecretsReachValuesAndCredentialsAsTextAndAreMasked(t *testing.T) {
	const secret = "p@ss: \"w0rd\"\n# {{N}}"
	for _, test := range []struct{ spec, file, values, password string }{
		{"values:\n  a: {{SECRET}}", "n: {{N}}", `{"a":"p@ss: \"w0rd\"\n# {{N}}","n":2}`, ""},
		{"values: {n: {{N}}}", "a: x-{{SECRET}}", `{"a":"x-p@ss: \"w0rd\"\n# {{N}}","n":2}`, ""},
		{"credentials: {username: robot, password: {{SECRET}}}", "", `{}`, secret},
	} {
		plan := mustLoad(t, Source{
			Files:        folder(texts{"a.yaml": release(remoteChart, "valuesFiles: [v.yaml]", test.spec), "v.yaml": test.file}),
			Replacements: texts{"{{N}}": "2"}, Secrets: texts{"{{SECRET}}": secret},
		})
		o := plan.Objects[0]
		wantEqual(t, []any{string(o.Release.Values), o.Release.Password, o.HoldsSecretValue}, []any{test.values, test.password, true})
		wantEqual(t, plan.Mask("refused "+secret), "refused ***")
	}

	plan := mustLoad(t, oneFile(release(remoteChart, "credentials: {username: robot, password: typed-in-the-file}")))
	wantEqual(t, plan.Mask("typed-in-the-file, Basic "+base64.StdEncoding.EncodeToString([]byte("robot:typed-in-the-file"))), "***, Basic ***")
	if strings.Contains(string(plan.Objects[0].JSON), "typed") {
		t.Errorf("the password is in %s", plan.Objects[0].JSON)
	}
}

func TestWhatAReleaseNamesIsNoManifestInAnyPhaseOrWhenGatedOff(t *testing.T) {
	spec := release("chart: ./charts/web", "valuesFiles:\n- ./values/{{STAGE}}.yaml\n- post-helm-values.json", "values:\n  image: {{REGISTRY}}/web\n  {{MORE}}")
	files := with(chartIn("charts/web/"), texts{
		"applier.yaml":    "{strict: true, features: [{gate: REGISTRY}]}",
		"map.yaml":        configMap("a", ""),
		"values/dev.yaml": "a: {{ONLY_IN_DEV}}", "values/prod.yaml": "a: {{SIZE}}", "post-helm-values.json": `{"b": 1}`,
	})
	on := texts{"{{STAGE}}": "prod", "{{SIZE}}": "3", "{{REGISTRY}}": "r", "{{MORE}}": "c: 1"}
	for _, name := range []string{"web.yaml", "post-helm-web.yaml"} {
		plan := mustLoad(t, Source{Files: folder(with(files, texts{name: spec})), Replacements: on})
		wantEqual(t, []int{len(plan.Objects), len(plan.Skipped), len(plan.Deferred)}, []int{2, 0, strings.Count(name, "post-helm")})
		wantEqual(t, string(plan.Objects[1].Release.Values), `{"a":3,"b":1,"c":1,"image":"r/web"}`)

		plan = mustLoad(t, Source{Files: folder(with(files, texts{name: spec})), Replacements: texts{"{{SIZE}}": "3"}})
		wantEqual(t, []any{len(plan.Objects), len(plan.Skipped), plan.Skipped[0].File}, []any{1, 1, name})
	}
}

func TestATokenInAValuesPathHidesNoManifest(t *testing.T) {
	source := func(other string) Source {
		files := texts{"a.yaml": release(remoteChart, "valuesFiles: ['{{STAGE}}.yaml']"), "prod.yaml": "a: 1", "other.yaml": other}
		return Source{Files: folder(files), Replacements: texts{"{{STAGE}}": "prod"}}
	}
	wantEqual(t, len(mustLoad(t, source(configMap("a", ""))).Objects), 2)
	wantEqual(t, mustLoad(t, source("")).Doubt(), "other.yaml is empty")
	for _, broken := range []string{"apiVersion: v1\nkind: ConfigMap", "kind: ConfigMap\nmetadata: {name: a}", "kind: ["} {
		wantFault(t, source(broken), "other.yaml:")
	}
}
