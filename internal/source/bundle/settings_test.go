package bundle

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	const clean = "name: 1.30\nadopt: yes\nlegacy:\n  - &a {apiVersion: v1, kind: Pod, namespace: no, name: 007}\n  - {<<: *a, name: b}\n"
	forms := map[string]texts{
		"upper case": {"APPLIER.YML": clean},
		"JSON": {"applier.yaml": "{\n\t\"name\": \"1.30\", \"adopt\": true, \"policy\": null, \"legacy\": [\n" +
			`{"apiVersion": "v1", "kind": "Pod", "namespace": "no", "name": "007"}, {"apiVersion": "v1", "kind": "Pod", "namespace": "no", "name": "b"}]}`},
	}
	for name, save := range savings {
		forms[name] = texts{"applier.yaml": save(clean)}
	}
	for name, files := range forms {
		t.Run(name, func(t *testing.T) {
			settings, err := ReadSettings(folder(files))
			if err != nil || settings.Name != "1.30" || !settings.Adopt {
				t.Fatalf("got %+v and %v", settings, err)
			}
			wantEqual(t, settings.Legacy, []object.Ref{
				{APIVersion: "v1", Kind: "Pod", Namespace: "no", Name: "007"}, {APIVersion: "v1", Kind: "Pod", Namespace: "no", Name: "b"},
			})
		})
	}
}

func TestBadSettingsAreNamedWithTheirLine(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, namespace: a, name: b}"
	// Each fault is on the last line.
	for text, cause := range map[string]string{
		"name: a\nname: b":                  `"name" is repeated`,
		"legacy:\n\t- a":                    "a tab is used",
		"name: a\n---\nadopt: true":         "single YAML document",
		"name: a\nAdopt: true":              "Adopt is not a setting",
		"name: a\nadopt: maybe":             "adopt cannot be of type string",
		"name: a\nlegacy: b":                "legacy cannot be of type string",
		"adopt: true\nname: '{{STAGE}}'":    "no replacement is made",
		"name: a\nrecordNamespace: A":       "lower-case",
		"policy:\n  maxGPU: 1\n  maxGpu: 1": "policy.maxGpu is not a setting",

		"features:\n- gate: A\n- gate: b":                                  "features[1].gate",
		"features:\n- gate: A\n  phase: post":                              "must be base or post-helm",
		"features:\n- gate: A\n- gate: B\n  prunes: []":                    "features[1].prunes is not a setting",
		"features:\n- gate: A\n  prune:\n  - {apiVersion: v1, kind: Pod}":  "features[0].prune[0].name is missing",
		"legacy:\n- " + pod + "\n- {apiVersion: v1, kind: Pod, name: b}":   "legacy[1].namespace is missing",
		"teardown:\n- {apiVersion: v1, kind: Namespace, name: '{{NAME}}'}": "no replacement is made",
		"restart:\n- " + pod:                                                    "must be a Deployment",
		"credentials:\n  deployments:\n  - {name: a}":                           "credentials.deployments[0].namespace is missing",
		"credentials:\n  serviceAccounts:\n  - {namespace: a, name: ../pods/b}": "may not be",
	} {
		line := object.Entry{File: "applier.yaml", Line: 1 + strings.Count(text, "\n")}.Location()
		wantFault(t, Source{Files: folder(texts{"applier.yaml": text})}, cause, line+"]")
	}
	wantFault(t, Source{Files: folder(texts{"applier.yaml": "", "applier.yml": ""})}, "keep one")
}

func TestBlankSettingsWarn(t *testing.T) {
	with := func(settings string) []string {
		return mustLoad(t, Source{Files: folder(texts{"applier.yaml": settings, "a.yaml": configMap("a", "")})}).Warnings
	}
	wantEqual(t, with("\n"), []string{"applier.yaml is empty, so every setting has its default: restore the file, remove it, or put a comment in it"})
	wantEqual(t, with("# defaults"), nil)
}
