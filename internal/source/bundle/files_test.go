package bundle

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/eksapply/eksapply/pkg/object"
)

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(crlf(text))
		return encoded
	}
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// savings change how a file is saved, and not what it means.
var savings = map[string]func(string) string{
	"CRLF":            crlf,
	"CR":              func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"byte-order mark": func(text string) string { return "\ufeff" + text },
	"UTF-16LE":        utf16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE":        utf16(unicode.BigEndian, unicode.UseBOM),
	"empty documents": func(text string) string { return "---\n---\n# only a note\n---\nnull\n---\n" + text + "---\n\t\n" },
	"noted start":     func(text string) string { return "--- # note\n" + text },
	"end mark":        func(text string) string { return text + "...\n" },
	"directive":       func(text string) string { return "%YAML 1.1\n---\n" + text },
}

const (
	savedMap = `apiVersion: v1
kind: ConfigMap
metadata:
  name: a
data:
  on: =
  script: |
    café 🙂
    ---
    end
`
	savedRole = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: b}\n"
	jsonMap   = "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"ConfigMap\",\n\t\"metadata\": {\"name\": \"a\"},\n" +
		"\t\"data\": {\"on\": \"=\", \"script\": \"caf\\u00e9 \\ud83d\\ude42\\n---\\nend\\n\"}\n}\n"
	jsonRole = `{"apiVersion": "rbac.authorization.k8s.io\/v1", "kind": "Role", "metadata": {"name": "b"}}`
)

func item(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ") + "\n"
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	var want []map[string]any
	if err := json.Unmarshal([]byte("["+jsonMap+","+jsonRole+"]"), &want); err != nil {
		t.Fatal(err)
	}
	for _, body := range want {
		body["metadata"].(map[string]any)["namespace"] = "default"
	}
	const clean = savedMap + "---\n" + savedRole
	forms := map[string]texts{
		"clean":                 {"a.yaml": clean},
		"upper-case extensions": {"A.YML": savedMap, "sub/B.JSON": jsonRole},
		"other files":           {"a.yaml": clean, ".a.yaml": "[", ".git/a.yaml": "[", "README.md": "[", "b.yaml": "", "c.json": "\n"},
		"end mark between":      {"a.yaml": savedMap + "...\n" + savedRole},
		"joined with marks":     {"a.yaml": "\ufeff" + savedMap + "---\n\ufeff" + savedRole},
		"JSON with tabs":        {"a.json": jsonMap, "b.json": jsonRole},
		"JSON array":            {"a.json": "[" + jsonMap + "," + jsonRole + "]"},
		"JSON stream":           {"a.json": jsonMap + jsonRole},
		"JSON documents":        {"a.yaml": jsonMap + "---\n" + jsonRole},
		"List":                  {"a.yaml": "apiVersion: v1\nkind: List\nmetadata: {name: all}\nitems:\n" + item(savedMap) + item(savedRole)},
		"empty List":            {"a.yaml": clean + "---\nkind: List\nitems:\n---\nkind: List\nitems: []\n"},
		"RoleList":              {"a.yaml": savedMap + "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: RoleList\nitems:\n- metadata: {name: b}\n"},
		"anchors":               {"a.yaml": savedMap + "---\nstatus: &role {kind: Role, metadata: {name: b}}\n<<: *role\napiVersion: rbac.authorization.k8s.io/v1\n"},
		"helm template":         {"a.yaml": "---\n# Source: x/a.yaml\n" + savedMap + "---\n# Source: x/off.yaml\n\n---\n# Source: x/b.yaml\n" + savedRole},
		"kubectl get": {"a.yaml": "apiVersion: v1\nitems:\n" + item(savedRole) + "kind: List\nmetadata:\n  resourceVersion: \"\"\n",
			"0.yaml": strings.Replace(savedMap, "  name: a\n", `  name: a
  namespace: default
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}", eksapply.io/origin: created}
  creationTimestamp: 2024-01-02T03:04:05Z
  generation: 2
  managedFields: [{manager: kubectl}]
  resourceVersion: "7"
  uid: 0a1b
status: {phase: Active}
`, 1)},
	}
	for name, save := range savings {
		forms[name] = texts{"a.yaml": save(clean)}
	}
	for name, files := range forms {
		t.Run(name, func(t *testing.T) { wantEqual(t, bodies(mustLoad(t, Source{Files: folder(files)})), want) })
	}
}

func TestBadFilesAreNamedWithTheirLine(t *testing.T) {
	for _, test := range []struct{ file, text, cause, where string }{
		{"a.yaml", savedMap + "  on: again\n", `"on" is repeated`, "[ConfigMap a, a.yaml:11]"},
		{"a.yaml", crlf(savedMap + savedRole), "put --- between", "a.yaml:11]"},
		{"a.yaml", savings["UTF-16LE"](savedMap + "\tb: c\n"), "a tab is used", "a.yaml:11]"},
		{"a.yaml", "a: 1\nb: caf\xe9\n", "not UTF-8", "a.yaml:2]"},
		{"a.json", "\ufeff{\n\"a\": \"caf\xe9\"}", "not UTF-8", "a.json:2]"},
		{"a.json", utf16(unicode.LittleEndian, unicode.IgnoreBOM)(jsonRole), "without a byte-order mark", "a.json:1]"},
		{"a.json", "{\n\"a\": 1,\n}\n", "invalid JSON", "a.json:3]"},
		{"a.json", "{}\n{\n\"a\": \"b\n}\n", "invalid JSON", "a.json:3]"},
		{"a.json", "{\n\"a\": 1\n", "invalid JSON", "a.json:2]"},
		{"a.json", "{\n\"a\": 1,\n\"a\": 2}", `"a" is repeated`, "a.json:3]"},
		{"a.yaml", "kind: Pod\nmetadata: {name: a}", "apiVersion is missing", "[Pod a, a.yaml:1]"},
		{"a.yaml", "apiVersion: v1\nmetadata: {name: a}", "kind is missing", "a.yaml:1]"},
		{"a.yaml", manifest("v1", "Pod", "nam: a", ""), "metadata.name is missing", "[Pod, a.yaml:3]"},
		{"a.yaml", manifest("apps/v1/x", "Pod", "name: a", ""), "must look like", "a.yaml:1]"},
		{"a.yaml", configMap("../secrets/a", ""), "may not be", "a.yaml:3]"},
		{"a.yaml", configMap("a, namespace: Shop", ""), "lower-case", "a.yaml:3]"},
		{"a.yaml", configMap("a, namespace: [b]", ""), "must be text", "a.yaml:3]"},
		{"a.yaml", configMap("a, labels: [b]", ""), "must be a mapping", "a.yaml:3]"},
		{"a.yaml", configMap("a", "data:\n  b: {c: d}"), "data.b must be text", "a.yaml:5]"},
		{"a.yaml", configMap("a, annotations: {eksapply.io/prune: no}", ""), `"true" or "false"`, "a.yaml:3]"},
		{"a.yaml", configMap("a, annotations: {eksapply/prune: false}", ""), "typo of eksapply.io/prune", "a.yaml:3]"},
		{"a.yaml", configMap("a, labels: {eksapply.io/prune: false}", ""), "move it to annotations", "a.yaml:3]"},
		{"a.yaml", configMap("a, annotations: {eksapply.io/Prun: false}", ""), "typo of eksapply.io/prune", "a.yaml:3]"},
		{"a.yaml", manifest("apps/v1", "Deployment", "name: a", "spec: {replicas: 4294967298}"), "spec.replicas: 4294967298 is too large", "a.yaml:4]"},
		{"a.yaml", configMap("a, annotations: {helm.sh/hook: test}", ""), "holds nothing to apply: it is a Helm hook", "a.yaml:1]"},
		{"a.yaml", "# nothing\n", "holds no manifest", ""},
		{"base/kustomization.yaml", "resources: []", "the choices are: base", "base/kustomization.yaml:1]"},
		{"Chart.yaml", "name: a", "HelmRelease", "Chart.yaml:1]"},
		{"sub/applier.yaml", "name: a", "belongs at the root", "sub/applier.yaml:1]"},
	} {
		wantFault(t, Source{Files: folder(texts{test.file: test.text})}, test.cause, test.where)
	}
	wantFault(t, Source{Text: []byte(savedMap), Namespace: "My Shop"}, `the default namespace "My Shop"`)
}

func TestFaultsAreReportedTogether(t *testing.T) {
	wantFault(t, Source{Files: folder(texts{
		"a.yaml": configMap("", "") + configMap("a/b", ""), "b.yaml": "[", "post-helm-c.yaml": "kind: Pod",
	})}, "a.yaml:3]", "a.yaml:8]", "b.yaml:1]", "post-helm-c.yaml:1]")
}

func TestAFileWithNothingInItWarnsAndIsAnErrorWhenStrict(t *testing.T) {
	for text, wantWarnings := range map[string]int{"": 1, "\r\n": 1, "\ufeff": 1, "\xff\xfe": 1, "# on purpose\n": 0, "---\n": 0} {
		files := texts{"a.yaml": configMap("a", ""), "b.yaml": text}
		plan := mustLoad(t, Source{Files: folder(files)})
		if len(plan.Warnings) != wantWarnings || (plan.Doubt() != "") != (wantWarnings > 0) || wantWarnings > 0 && !strings.HasPrefix(plan.Warnings[0], "b.yaml is empty") {
			t.Errorf("%q: got the warnings %q, want %d", text, plan.Warnings, wantWarnings)
		}
		files["applier.yaml"] = "strict: true"
		if wantWarnings > 0 {
			wantFault(t, Source{Files: folder(files)}, "b.yaml is empty", "strict")
		} else {
			mustLoad(t, Source{Files: folder(files)})
		}
	}
}

func TestPhasesAndOrder(t *testing.T) {
	plan := mustLoad(t, Source{Files: folder(texts{
		"b.yaml": configMap("z", "") + configMap("y", ""), "a/Post-Helm-x.yaml": configMap("x", ""), "post-helm-d/w.yaml": configMap("w", ""),
	})})
	var got []string
	for _, o := range plan.Objects {
		got = append(got, fmt.Sprint(o.Name, " ", o.Phase, " ", o.Line))
	}
	wantEqual(t, got, []string{"x post-helm 1", "z base 1", "y base 6", "w base 1"})
	wantEqual(t, len(plan.In(object.PostHelm)), 1)
	wantEqual(t, plan.Deferred, []string{"a/Post-Helm-x.yaml"})
}

func TestLinkedFolders(t *testing.T) {
	root, elsewhere := t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.WriteFile(filepath.Join(elsewhere, "a.yaml"), []byte(savedMap), 0o600),
		os.Symlink(elsewhere, filepath.Join(root, "linked")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	wantEqual(t, mustLoad(t, Source{Files: os.DirFS(root)}).Objects[0].File, "linked/a.yaml")
	if err := os.Symlink(root, filepath.Join(root, "loop")); err != nil {
		t.Fatal(err)
	}
	wantFault(t, Source{Files: os.DirFS(root)}, "cannot read the bundle")
}

func TestShippedBundlesLoad(t *testing.T) {
	sample := os.DirFS("../../../manifests/sample")
	off := mustLoad(t, Source{Files: sample})
	on := mustLoad(t, Source{Files: sample, Replacements: texts{"{{CACHE_ENDPOINT}}": "cache.example.com", "{{REPORT_SCHEDULE}}": "0 * * * *"}})
	wantEqual(t, append(off.Warnings, on.Warnings...), nil)
	wantEqual(t, len(on.Skipped), 0)
	// Each feature's list names what its gate brings.
	listed := len(off.Prunes(object.Base)) + len(off.Prunes(object.PostHelm)) - len(off.Settings.Legacy)
	wantEqual(t, len(on.Objects)-len(off.Objects), listed)

	profile, err := ReadSettings(os.DirFS("../../../manifests/gco"))
	if err != nil || !profile.Adopt || len(profile.Features) == 0 {
		t.Errorf("got %+v and %v", profile, err)
	}
}
