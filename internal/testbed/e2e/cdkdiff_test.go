package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/testbed"
)

var greeter = map[string]string{"templates/all.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {text: '{{ .Values.text }}'}}"}

func patchOf(name, text string) appResource {
	return appResource{kind: "KubernetesPatch", properties: event{
		"ResourceName": "cm/" + name, "ResourceNamespace": "NS", "PatchType": "merge",
		"ApplyPatchJson": fmt.Sprintf(`{"data":{"text":%q}}`, text), "RestorePatchJson": `{"data":{"text":"stock"}}`,
	}}
}

func everyType(text string) app {
	return app{
		"Bundle": bundleOf(map[string]string{"web.yaml": settings("bundled", "{{TEXT}}")}, event{"ImageReplacements": event{"{{TEXT}}": text}}),
		"Chart":  chartOf("charted", fmt.Sprintf(`{"text":%q}`, text), greeter),
		"Notes":  manifestOf("notes", settings("listed", text)),
		"Patch":  patchOf("patched", text),
	}
}

func (s *cdkStack) makeStock() { cluster.Apply(s, "eks", s.here(settings("patched", "stock"))) }

func lacks(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			t.Errorf("want no %q in: %s", phrase, text)
		}
	}
}

func TestACDKDiffForetellsEachTypeFromCreateToDelete(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		s.makeStock()
		s.foretells(everyType("one"), "create bundled", "create charted", "create listed", "update patched")
		s.foretells(everyType("one"))
		stdout, stderr := s.foretells(everyType("two"), "update bundled", "update charted", "update listed", "update patched")
		contains(s.T, stdout, "(Shop/Bundle: web.yaml:1)", "(Shop/Notes)", "-values.text: one", "+  text: two")
		lacks(s.T, stdout, "last-applied")
		if hasDoubts := strings.Contains(stderr, "not compared: the deployed template of Shop, since CloudFormation answered AccessDenied"); hasDoubts == s.isReadable {
			s.Errorf("it must say just when it cannot read the stack: %s", stderr)
		}
		stdout, _ = s.foretells(app{"Patch": patchOf("patched", "two")}, "prune bundled", "prune charted", "prune listed")
		contains(s.T, stdout, "(Shop/Notes has left the app)")
		if s.isReadable {
			s.foretells(app{}, "update patched")
		} else {
			_, stderr = s.diff(app{}, 1, "")
			contains(s.T, stderr, "patched, which gets the restore patch")
		}
	})
}

func TestACDKDiffTakesNoUnknownValueForAChange(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		s.makeStock()
		withUnknowns := func(text string) app {
			a := everyType("<Role> and <Queue>/path, " + text)
			a["Typed"] = manifestOf("typed", settings("<Name>", "named"), settings("plain", text),
				`{"apiVersion":"v1","kind":"Service","metadata":{"name":"web","namespace":"NS"},"spec":{"ports":[{"port":<Port>}]}}`,
				`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"web","namespace":"NS"},"stringData":{"url":"to <Queue>"}}`)
			a["Generated"] = bundleOf(map[string]string{
				"kustomization.yaml": "{resources: [user.yaml], configMapGenerator: [{name: generated, literals: ['url={{URL}}']}]}",
				"user.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: user}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a, envFrom: [{configMapRef: {name: generated}}]}]}}}}`,
				"README.md": text,
			}, event{"ImageReplacements": event{"{{URL}}": "<Queue>"}})
			return a
		}
		stdout, stderr := s.diff(withUnknowns("one"), 1, "")
		contains(s.T, stdout, "(unknown: Role) and (unknown: Queue)/path, one")
		contains(s.T, stderr, "Service "+s.ns+"/web, which has an unknown value")
		s.deploy(withUnknowns("one"))
		s.foretells(withUnknowns("one"))

		stdout, stderr = s.foretells(withUnknowns("two"), "update bundled", "update charted", "update listed", "update patched", "update plain")
		contains(s.T, stdout, "+  text: "+made["Role"]+" and "+made["Queue"]+"/path, two")
		contains(s.T, stderr, "only CloudFormation knows Queue, Role", "only CloudFormation knows Name")
		lacks(s.T, stdout, "Service", "Secret", "Deployment", "unknown")
	})
}

func TestACDKDiffFollowsObjectsFromOneResourceToAnother(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		s.deploy(app{
			"A": manifestOf("a", settings("moves", "x"), settings("goes", "x"), settings("stays", "x")), "B": manifestOf("b", settings("other", "x")),
			"Chart": chartOf("charted", `{"text":"x"}`, greeter), "Notes": manifestOf("notes", settings("renamed", "x"), settings("dropped", "x")),
		})
		stdout, _ := s.foretells(app{
			"A": manifestOf("a", settings("stays", "x")), "B": manifestOf("b", settings("other", "x"), settings("moves", "x")),
			"Chart2": chartOf("charted", `{"text":"x"}`, greeter), "Notes2": manifestOf("notes2", settings("renamed", "y")),
		}, "prune goes", "prune moves", "prune dropped", "update renamed", "update moves")
		contains(s.T, stdout, "Shop/B has it now, and creates it anew unless Shop/A depends on that")
		lacks(s.T, stdout, "PRUNE: HelmRelease")
	})
}

func TestACDKDiffCountsOnWhatTheSameDeploymentMakes(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		crd := testbed.CRD(s.ns+".example.com", "Widget", true)
		widget := `{"apiVersion":"NS.example.com/v1","kind":"Widget","metadata":{"name":"first","namespace":"NS-new"}}`
		a := app{
			"Widget": manifestOf("widget", widget), "Patch": patchOf("charted", "x"),
			"Space": manifestOf("space", `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"NS-new"}}`),
			"Chart": chartOf("charted", "{}", map[string]string{"crds/widget.yaml": crd, "templates/all.yaml": greeter["templates/all.yaml"]}),
		}
		stdout, stderr := s.diff(a, 1, "")
		contains(s.T, stdout, s.here("create: Widget NS-new/first"))
		contains(s.T, stderr, "charted, which the deployment creates")
		for id, fault := range map[string]string{"Space": "does not exist", "Chart": "unknown kind Widget"} {
			without := maps.Clone(a)
			delete(without, id)
			_, stderr = s.diff(without, 2, "")
			contains(s.T, stderr, "Shop/Widget: ", fault)
		}
	})
}

func TestACDKDiffShowsNoHandEditThatTheDeploymentLeaves(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		a := app{"Notes": manifestOf("notes", settings("edited", "x"), settings("other", "x"))}
		s.deploy(a)
		cluster.Patch(s, "kubectl-edit", cluster.Get(s, "v1", "ConfigMap", s.ns, "edited"), `{"data":{"text":"hotfix"}}`)
		s.foretells(a)
		s.foretells(app{"Notes": manifestOf("notes", settings("edited", "x"), settings("other", "y"))}, "update edited", "update other")
	})
}

func TestACDKDiffKnowsWhatCDKsHandlerMadeByTheDeployedTemplate(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		// As that handler leaves them: with no record.
		s.deployed = app{
			"Notes": manifestOf("notes", settings("same", "x"), settings("changes", "x"), settings("dropped", "x")),
			"Left":  manifestOf("left", settings("left", "x")), "Retained": manifestOf("retained", settings("retained", "x")),
		}
		for id, r := range s.deployed {
			for _, o := range testbed.Parse(s, s.here(`{"apiVersion":"v1","kind":"List","items":`+r.properties["Manifest"].(string)+"}"))[0].Object["items"].([]any) {
				plain, _ := yaml.Marshal(o)
				lastApplied, _ := yaml.YAMLToJSON(plain)
				o.(event)["metadata"].(event)["annotations"] = event{"kubectl.kubernetes.io/last-applied-configuration": string(lastApplied)}
				annotated, _ := yaml.Marshal(o)
				cluster.Create(s, "kubectl-create", string(annotated))
			}
			r.retained = id == "Retained"
			s.deployed[id], s.physical[id] = r, "made-by-cdk-"+id
		}
		next := app{"Notes": manifestOf("notes", settings("same", "x"), settings("changes", "y"))}
		if s.isReadable {
			s.foretells(next, "update changes", "prune dropped", "prune left")
			return
		}
		stdout, stderr := s.diff(next, 1, "")
		contains(s.T, stdout, "Summary of what could be compared: 1 to update, 1 unchanged")
		contains(s.T, stderr, "what leaves with a resource that only CDK's handler has served")
	})
}

func TestACDKDiffKnowsTheReleasesThatCDKsHandlerInstalled(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		s.deploy(app{"Same": chartOf("same", `{}`, greeter), "Changes": chartOf("changes", `{}`, greeter), "Left": chartOf("left", `{}`, greeter)})
		for id := range s.deployed {
			s.run(0, "delete NS/"+id+" --keep-objects --yes")
		}
		for _, revision := range cluster.List(s, "v1", "Secret", s.ns) {
			for _, label := range slices.Collect(maps.Keys(revision.GetLabels())) {
				if strings.HasPrefix(label, "eksapply.io/") {
					cluster.Patch(s, "test", &revision, `{"metadata":{"labels":{"`+label+`":null}}}`)
				}
			}
		}
		next := app{"Same": chartOf("same", `{}`, greeter), "Changes": chartOf("changes", `{"text":"y"}`, greeter)}
		if s.isReadable {
			s.foretells(next, "update changes", "prune left")
			return
		}
		stdout, _ := s.diff(next, 1, "")
		contains(s.T, stdout, s.here("update: ConfigMap NS/changes"))
		lacks(s.T, stdout, "/same")
	})
}

func TestACDKDiffNeverPromisesToKeepDataThatADeleteTakes(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		claim := func(name string) string {
			return `{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"` + name +
				`","namespace":"NS"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`
		}
		s.deleteData = true
		s.deploy(app{
			"Listed":  manifestOf("listed", claim("listed")),
			"Bundled": bundleOf(map[string]string{"claim.yaml": claim("bundled")}, event{"DeleteData": "true"}),
			"Careful": bundleOf(map[string]string{"claim.yaml": claim("careful")}, event{}),
		})
		stdout, _ := s.diff(app{}, 1, "")
		for name, isTaken := range map[string]bool{"listed": true, "bundled": true, "careful": false} {
			_, line, _ := strings.Cut(stdout, "keep: PersistentVolumeClaim "+s.ns+"/"+name)
			line, _, _ = strings.Cut(line, "\n")
			if s.isReadable && isTaken != (line == "") || !s.isReadable && !strings.Contains(line, "may have it DELETED") {
				s.Errorf("the claim %s is foretold wrongly:\n%s", name, stdout)
			}
		}
	})
}

func TestACDKDiffAllowsForAllThatLeavesTogether(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		s.deleteData = true
		inTeam := func(text string) string { return strings.ReplaceAll(text, `"NS"`, `"NS-team"`) }
		crd, _ := yaml.YAMLToJSON([]byte(testbed.CRD(s.ns+".example.com", "Widget", true)))
		chart := chartOf("db", "{}", map[string]string{"templates/all.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {helm.sh/resource-policy: keep}}}"})
		chart.properties["Namespace"] = "NS-team"
		s.deploy(app{
			"A": manifestOf("a", `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"NS-team"}}`, string(crd)),
			"B": manifestOf("b", `{"apiVersion":"NS.example.com/v1","kind":"Widget","metadata":{"name":"first","namespace":"NS"}}`, inTeam(settings("inside", "x"))),
			"C": chart, "D": manifestOf("d", settings("shared", "x")), "E": manifestOf("e", settings("shared", "x")),
		})
		stdout, _ := s.foretells(app{}, "prune shared")
		if s.isReadable {
			contains(s.T, stdout, s.here("PRUNE: Namespace NS-team"), "PRUNE: CustomResourceDefinition", s.here("PRUNE: Secret NS-team/db"))
			lacks(s.T, stdout, "keep:")
		}
		if namespace := cluster.Get(s, "v1", "Namespace", "", s.ns+"-team"); namespace != nil && namespace.GetDeletionTimestamp() == nil {
			s.Error("the deployment has kept the namespace")
		}
	})
}

func TestACDKDiffFollowsObjectsWhoseNamespaceIsUnknown(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		placed := func(label, name, text string) appResource {
			return manifestOf(label, strings.Replace(settings(name, text), `"NS"`, `"<Space>"`, 1))
		}
		chart := func(text string) appResource {
			r := chartOf("charted", fmt.Sprintf(`{"text":%q}`, text), greeter)
			r.properties["Namespace"] = "<Space>"
			return r
		}
		s.deploy(app{"Chart": chart("x"), "Notes": placed("notes", "listed", "x"), "Old": placed("old", "renamed", "x")})
		s.foretells(app{"Chart": chart("y"), "Notes": placed("notes", "listed", "y"), "New": placed("new", "renamed", "x")}, "update charted", "update listed")
		s.foretells(app{"Chart2": chart("y"), "Notes": placed("notes", "listed", "z"), "New": placed("new", "renamed", "x")}, "update listed")
		s.foretells(app{"New": placed("new", "renamed", "x")}, "prune charted", "prune listed")

		s.deployed["ByCDK"], s.physical["ByCDK"] = chart("x"), "made-by-cdk"
		if s.isReadable {
			stdout, _ := s.diff(app{"New": placed("new", "renamed", "x")}, 1, "")
			contains(s.T, stdout, "PRUNE: HelmRelease (unknown: Space)/charted")
		}
	})
}

func TestACDKDiffShowsAnExpressionThatTheTemplateChanges(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		if !s.isReadable {
			return
		}
		with := func(role, prefix string) app {
			a := everyType("<Queue>" + prefix)
			a["Roles"] = manifestOf("roles", settings("roles", "<"+role+"> is admin"), settings("spaced", "hello <Words> end"), settings("joined", "x,<Words>"))
			return a
		}
		s.makeStock()
		s.deploy(with("Role", "/public"))
		stdout, _ := s.foretells(with("Other", ""), "update bundled", "update charted", "update listed", "update patched", "update roles")
		contains(s.T, stdout, "+  text: (unknown: Other) is admin", "+  text: (unknown: Queue)")
	})
}

func TestACDKDiffRestoresNothingForARenamedPatch(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		s.makeStock()
		s.deploy(app{"Old": patchOf("patched", "x")})
		if s.isReadable {
			s.foretells(app{"New": patchOf("patched", "x")})
		}
	})
}

func TestACDKDiffShowsNoParameterThatIsASecret(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		s.makeStock()
		s.deploy(everyType("<Password> one"))
		for _, text := range []string{"<Password> two", "none"} {
			if text != "none" || s.isReadable {
				stdout, stderr := s.diff(everyType(text), 1, "--full")
				contains(s.T, stdout, "/bundled", "/charted", "/listed", "/patched")
				lacks(s.T, stdout+stderr, "hunter2")
			}
		}
	})
}

func TestACDKDiffShowsNoSecret(t *testing.T) {
	eachWay(t, func(s *cdkStack) {
		account.SetSecret(s.ns, "hunter2-of-the-database")
		withSecrets := func(text string) app {
			patch := patchOf("", "")
			patch.properties["ResourceName"], patch.properties["ApplyPatchJson"] = "secret/listed", `{"stringData":{"more":"hunter2-`+text+`"}}`
			onBundled := patchOf("bundled", text)
			return app{
				"Bundle": bundleOf(map[string]string{"web.yaml": strings.Replace(settings("bundled", "x"), `"text"`, `"password":"{{PASSWORD}}","`+text+`"`, 1)},
					event{"SecretReplacements": event{"{{PASSWORD}}": "secretsmanager:NS"}}),
				"Notes": manifestOf("notes", `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"listed","namespace":"NS"},"stringData":{"password":"hunter2-`+text+`"}}`),
				"Patch": patch, "PatchOfBundled": onBundled,
			}
		}
		s.deploy(withSecrets("one"))
		stdout, stderr := s.diff(withSecrets("two"), 1, "--full")
		contains(s.T, stdout, "(Shop/Notes)", "(Shop/Patch)", "(Shop/PatchOfBundled)", "(Shop/Bundle: web.yaml:1)")
		lacks(s.T, stdout+stderr, "hunter2", "aHVudGVyMi")
	})
}

func TestACDKDiffNamesASlip(t *testing.T) {
	s := &cdkStack{shell: newShell(t, nil)}
	s.synth(app{})
	for line, want := range map[string]string{
		"diff --cdk .":                  "run `cdk synth`",
		"diff --cdk cdk.out Shoop":      `no stack "Shoop", only Shop`,
		"diff --cdk cdk.out -f web":     "--filename",
		"diff --cdk cdk.out --set A=b":  "--set",
		"diff -f cdk.out/assets.json X": "takes no argument",
	} {
		_, stderr := s.run(2, line)
		contains(t, stderr, want)
	}
}

func TestSynthesisRefusesOnlyWhatNoValueCouldMend(t *testing.T) {
	s := newShell(t, map[string]string{
		"broken/web.yaml":   "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web\n",
		"linked/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
		"none/README.md":    "",
		"chart/web.yaml":    "{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: web}, spec: {chart: ./missing}}",
		"typo/web.yaml":     settings("web", "{{IMAGE}}"),
		"key/applier.yaml":  "maxPrun: 1", "key/web.yaml": settings("web", "x"),
		"good/web.yaml":  settings("web", "x"),
		"typed/web.yaml": "{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: '{{NAME}}'}, spec: {chart: web, repository: '{{URL}}', version: '{{NAME}}'}}",
		"named/web.yaml": "{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: web}, spec: {chart: './charts/{{URL}}'}}",
		"both/web.yaml":  "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{URL}}'}\n\tdata: {}\n",
	})
	must(t, os.Symlink("../good/web.yaml", filepath.Join(s.dir, "linked", "values.yaml")))
	const unknown = `{"Ref": "Queue"}`
	for _, c := range []struct{ kind, asset, properties, want string }{
		{"Bundle", "broken", ``, "web.yaml:"},
		{"Bundle", "none", ``, "no manifest"},
		{"Bundle", "chart", ``, "web.yaml:1"},
		{"Bundle", "typo", `"ImageReplacements": {"{{IMAEG}}": ` + unknown + `}`, "web.yaml:1"},
		{"Bundle", "key", ``, "applier.yaml:1"},
		{"Bundle", "good", `"Kustomize": "overlays/prod"`, "overlays/prod"},
		{"Bundle", "good", `"Outputs": {"Host": {"Kind": "Service", "JsonPath": ".spec"}}`, "Host"},
		{"Bundle", "good", `"Outputs": {"Host": {"Kind": "ConfigMap", "JsonPath": ".data[["}}`, "Host"},
		{"Bundle", "good", `"WaitSeconds": ` + unknown + `, "Namespace": ` + unknown + `, "Adopt": true`, ""},
		{"Bundle", "typo", `"SecretReplacements": {"{{IMAGE}}": ` + unknown + `}`, ""},
		{"Bundle", "typed", `"ImageReplacements": {"{{URL}}": ` + unknown + `, "{{NAME}}": {"Ref": "Name"}}`, ""},
		{"Bundle", "named", `"ImageReplacements": {"{{URL}}": ` + unknown + `}`, ""},
		{"Bundle", "both", `"ImageReplacements": {"{{URL}}": ` + unknown + `}`, "web.yaml:4"},
		{"Bundle", "good", `"Kustomize": {"Fn::Join": ["/", ["overlays", ` + unknown + `]]}`, ""},
		{"HelmChart", "", `"Release": "web", "Chart": "web", "Repository": ` + unknown, ""},
		{"HelmChart", "", `"Release": "web", "Chart": "web", "Repository": {"Fn::Join": [":", ["https://example.com", ` + unknown + `]]}`, ""},
		{"KubernetesResource", "", `"Manifest": {"Fn::Join": ["", ["[{\"apiVersion\":\"v1\",\"kind\":\"A\",\"metadata\":{\"name\":\"a\",\"annotations\":", ` + unknown + `, "}}]"]]}`, ""},
		{"KubernetesResource", "", `"Manifest": "[{\"kind\": \"ConfigMap\"}]"`, "Manifest:1"},
		{"KubernetesResource", "", `"Manifest": {"Fn::Join": ["", ["[{\"apiVersion\":\"v1\",\"kind\":\"A\",\"metadata\":{\"name\":\"a\"},\"port\":", ` + unknown + `, "}]"]]}`, ""},
		{"KubernetesResource", "", `"Manifest": ` + unknown, ""},
		{"HelmChart", "", `"Release": "Not Valid", "Chart": "web", "Repository": "https://charts.example.com"`, "Not Valid"},
		{"HelmChart", "", `"Release": "web", "Chart": "web", "Repository": ` + unknown + `, "Version": ` + unknown + `, "Values": ` + unknown, ""},
		{"HelmChart", "good", `"Release": "web"`, "Chart.yaml"},
		{"HelmChart", "linked", `"Release": "web"`, ""},
		{"KubernetesPatch", "", `"ResourceName": "coredns", "ApplyPatchJson": "{}", "RestorePatchJson": "{}"`, "must name a kind"},
		{"KubernetesPatch", "", `"ResourceName": ` + unknown + `, "ApplyPatchJson": "{}", "RestorePatchJson": "{}"`, ""},
		{"KubernetesObjectValue", "", `"ObjectType": "svc", "ObjectName": "web", "JsonPath": ".spec[[", "TimeoutSeconds": 5`, "JsonPath is malformed"},
		{"KubernetesObjectValue", "", `"ObjectType": "svc", "ObjectName": "web", "JsonPath": ".spec", "TimeoutSeconds": ` + unknown, ""},
	} {
		if c.asset != "" {
			c.properties = strings.TrimSuffix(`"`+assetProperties[c.kind]+`": "s3://assets/a.zip", `+c.properties, ", ")
		}
		s.stdin = fmt.Sprintf(`{"resources": [{"path": "Shop/Web", "type": %q, "asset": %q, "properties": {%s}}]}`, appResource{kind: c.kind}.resourceType(), c.asset, c.properties)
		stdout, _ := s.run(0, "check-cdk")
		if isRefused := strings.Contains(stdout, `"error"`); isRefused != (c.want != "") || !strings.Contains(stdout, c.want) {
			t.Errorf("want %q for %s, got %s", c.want, s.stdin, stdout)
		}
	}
}
