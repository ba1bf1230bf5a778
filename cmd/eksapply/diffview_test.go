package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func entryOf(name string, outcome object.Outcome, cause string) object.Entry {
	return object.Entry{Ref: object.Ref{Kind: "Job", Namespace: "shop", Name: name}, File: "a.yaml", Line: 1, Outcome: outcome, Cause: cause}
}

func sampleView() diffView {
	return newDiffView([]applier.Change{
		{Entry: entryOf("web", object.Updated, ""), Before: "a: 1\nb: 1\n", After: "a: 1\nb: 2\n"},
		{Entry: entryOf("new", object.Created, ""), After: "a: 1\n"},
		{Entry: entryOf("migrate", object.Recreated, "")},
	}, &object.Report{
		Objects:  []object.Entry{entryOf("same", object.Unchanged, "")},
		Removals: []object.Entry{entryOf("data", object.Kept, "it holds data"), entryOf("gone", object.Absent, ""), entryOf("old", object.Deleted, "it has left")},
	}, false)
}

func TestTheFormatsOfADiff(t *testing.T) {
	view := sampleView()
	for name, c := range map[string]struct{ got, want string }{
		"unified": {view.unified(false), `# PRUNE: Job shop/old (it has left)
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
		"stat": {view.stat(false), `prune     Job shop/old      (it has left)
recreate  Job shop/migrate  (a.yaml:1)
keep      Job shop/data     (it holds data)
update    Job shop/web      +1 -1
create    Job shop/new      +1 -0
`},
		"summary":        {view.summary(), "Summary: 1 to prune, 1 to recreate, 1 to keep, 1 to create, 1 to update, 1 unchanged"},
		"no change":      {diffView{unchanged: 2}.summary(), "No changes: 2 unchanged"},
		"a failure":      {diffView{unchanged: 2, failed: 1, incomplete: true}.summary(), "Incomplete: 1 would fail, 2 unchanged"},
		"an early error": {diffView{incomplete: true}.summary(), "Incomplete"},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}

func TestAChangeWithoutLinesSaysWhatItIs(t *testing.T) {
	patch, release := entryOf("dns", object.Kept, "the set's changes are undone"), entryOf("db", object.Updated, "")
	patch.Undone, release.Kind = true, "HelmRelease"
	view := newDiffView([]applier.Change{{Entry: release, Before: "version: 1\n", After: "version: 1\n"}}, &object.Report{Removals: []object.Entry{patch}}, false)
	const want = `# restore: Job shop/dns (the set's changes are undone)
# update: HelmRelease shop/db (a.yaml:1; a new Helm revision, whose values are not shown)
Summary: 1 to restore, 1 to update`
	if got := view.unified(false) + view.summary(); got != want {
		t.Errorf("want:\n%s\ngot:\n%s", want, got)
	}
}
