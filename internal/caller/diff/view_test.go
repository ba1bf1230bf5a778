package diff

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/pkg/object"
)

func entryOf(name string, outcome object.Outcome, cause string) object.Entry {
	return object.Entry{Ref: object.Ref{Kind: "Job", Namespace: "shop", Name: name}, File: "a.yaml", Line: 1, Outcome: outcome, Cause: cause}
}

func sampleView() View {
	return NewView(Findings{Changes: []object.Change{
		{Entry: entryOf("web", object.Updated, ""), Before: "a: 1\nb: 1\n", After: "a: 1\nb: 2\n"},
		{Entry: entryOf("new", object.Created, ""), After: "a: 1\n"},
		{Entry: entryOf("migrate", object.Recreated, "")},
	}, Report: &object.Report{
		Objects:  []object.Entry{entryOf("same", object.Unchanged, "")},
		Removals: []object.Entry{entryOf("data", object.Kept, "it holds data"), entryOf("gone", object.Absent, ""), entryOf("old", object.Deleted, "it has left")},
	}}, false)
}

func summaryOf(found Findings, outcomes ...object.Outcome) string {
	found.Report = &object.Report{}
	for _, outcome := range outcomes {
		found.Report.Objects = append(found.Report.Objects, entryOf("a", outcome, ""))
	}
	return NewView(found, false).Summary()
}

func TestTheFormatsOfADiff(t *testing.T) {
	view := sampleView()
	for name, c := range map[string]struct{ got, want string }{
		"unified": {view.Unified(false), `# PRUNE: Job shop/old (it has left)
# DELETE and create anew: Job shop/migrate (a.yaml:1)
# keep: Job shop/data (it holds data)
# update: Job shop/web (a.yaml:1)
--- live/Job/shop/web
+++ planned/Job/shop/web
@@ -1,2 +1,2 @@
 a: 1
-b: 1
+b: 2
# create: Job shop/new (a.yaml:1)
--- live/Job/shop/new
+++ planned/Job/shop/new
@@ -0,0 +1 @@
+a: 1
`},
		"stat": {view.Stat(false), `prune     Job shop/old      (it has left)
recreate  Job shop/migrate  (a.yaml:1)
keep      Job shop/data     (it holds data)
update    Job shop/web      +1 -1
create    Job shop/new      +1 -0
`},
		"summary":        {view.Summary(), "Summary: 1 to prune, 1 to recreate, 1 to keep, 1 to create, 1 to update, 1 unchanged"},
		"no change":      {summaryOf(Findings{}, object.Unchanged), "No changes: 1 unchanged"},
		"a part":         {summaryOf(Findings{Unchecked: []string{"a secret"}}, object.Unchanged), "No changes in what could be compared: 1 unchanged"},
		"a failure":      {summaryOf(Findings{Err: io.EOF}, object.Unchanged, object.Failed), "Incomplete: 1 would fail, 1 unchanged"},
		"an early error": {summaryOf(Findings{Err: io.EOF}), "Incomplete"},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}

func changeOf(kind, name, before, after string) object.Change {
	apiVersion := map[string]string{"HelmRelease": "eksapply.io/v1", "Deployment": "apps/v1", "Job": "batch/v1", "CustomResourceDefinition": "apiextensions.k8s.io/v1"}[kind]
	return object.Change{Entry: object.Entry{Ref: object.Ref{APIVersion: apiVersion, Kind: kind, Name: name}, File: "a.yaml", Outcome: object.Updated}, Before: before, After: after}
}

func labelled(version, rest string) string {
	return "metadata:\n  labels:\n    helm.sh/chart: dns-" + version + "\n" + rest
}

// anUpgrade has its changes in the order of a chart, whose CRDs come first.
func anUpgrade(releases, schemaLines int) Findings {
	found := Findings{Report: &object.Report{}}
	for i := range releases {
		name := fmt.Sprint("dns", i)
		release := changeOf("HelmRelease", name, "version: 1.0.0\n", "version: 2.0.0\n")
		release.PreviousVersion, release.Version = "1.0.0", "2.0.0"
		policy := map[bool]string{true: "sync", false: "upsert-only"}[i == releases-1]
		hook := changeOf("Job", name, labelled("1", ""), labelled("2", ""))
		hook.File, hook.Outcome, hook.Cause = "", object.Planned, "pre-upgrade hook"
		found.Hooks = append(found.Hooks, hook)
		found.Changes = append(found.Changes, release,
			changeOf("CustomResourceDefinition", name, "spec: []\n", "spec:\n"+strings.Repeat("- description: more about a field\n", schemaLines)),
			changeOf("Service", name, labelled("1", ""), labelled("2", "")),
			changeOf("ConfigMap", name, "data: []\n", "data:\n"+strings.Repeat("- a line of a dashboard\n", schemaLines)),
			changeOf("Deployment", name, labelled("1", "args: [--policy=upsert-only]\n"), labelled("2", "args: [--policy="+policy+"]\n")))
	}
	return found
}

func TestADiffLeadsWithWhatMatters(t *testing.T) {
	found := anUpgrade(1, 1)
	patch := entryOf("dns", object.Kept, "the set's changes are undone")
	patch.Undone = true
	found.Report.Removals, found.Members = []object.Entry{patch}, []object.Entry{entryOf("old", object.Deleted, "it is part of a release")}
	found.Changes = append(found.Changes, changeOf("Deployment", "rolls", "spec: {template: {metadata: {labels: {chart: a}}}}", "spec: {template: {metadata: {labels: {chart: b}}}}"))
	want := `prune    Job shop/old                    (it is part of a release)
restore  Job shop/dns                    (the set's changes are undone)
update   HelmRelease dns0 1.0.0 → 2.0.0  +1 -1
update   Deployment dns0                 +1 -1
update   ConfigMap dns0                  +2 -1
update   CustomResourceDefinition dns0   +2 -1
update   Service dns0                    +1 -1 (a.yaml; only version labels)
update   Deployment rolls                +1 -1 (a.yaml; only version labels, which restarts its pods)
run      Job dns0                        +1 -1 (pre-upgrade hook)
`
	if diff := cmp.Diff(want, NewView(found, false).Stat(false)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	for _, full := range []bool{false, true} {
		if text := NewView(found, full).Unified(false); strings.Contains(text, "more about a field") != full || strings.Contains(text, "live/Service") != full {
			t.Errorf("full: %t\n%s", full, text)
		}
	}
}

func TestOnlyTheValuesOfVersionLabelsAreFolded(t *testing.T) {
	for before, after := range map[string]string{
		"metadata: {labels: {chart: a, team: a}}":         "metadata: {labels: {chart: b, team: b}}",
		"metadata: {labels: {chart: a}}":                  "metadata: {labels: {}}",
		"spec: {selector: {matchLabels: {chart: a}}}":     "spec: {selector: {matchLabels: {chart: b}}}",
		"data: {chart: a}":                                "data: {chart: b}",
		"{metadata: {labels: {chart: a}}, data: {k: v1}}": "{metadata: {labels: {chart: b}}, data: {k: v2}}",
		"": "metadata: {labels: {chart: b}}",
	} {
		if same, _ := differOnlyInVersionLabels(before, after); same {
			t.Errorf("%s is folded into %s", before, after)
		}
	}
}
