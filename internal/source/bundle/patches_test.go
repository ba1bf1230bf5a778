package bundle

import (
	"fmt"
	"strings"
	"testing"
)

func TestPatchesArePartOfWhatAReleaseInstallsAndOfItsRevision(t *testing.T) {
	const patches = `[{"patch":"- {op: remove, path: /a}\n","target":{"kind":"Job","name":"007"}},{"patch":"{kind: Job, metadata: {name: <a>}}"}]`
	source := oneFile(release(remoteChart, "values: {a: '{{PASSWORD}}'}", "patches:",
		"- target: {kind: Job, name: 007}\n  patch: |\n    - {op: remove, path: {{PATH}}}", "- patch: '{kind: Job, metadata: {name: <a>}}'"))
	source.Replacements, source.Secrets = texts{"{{PATH}}": "/a"}, texts{"{{PASSWORD}}": "hunter2"}
	plan := mustLoad(t, source)
	wantEqual(t, string(plan.Objects[0].Release.Patches), patches)
	if !strings.Contains(string(plan.Objects[0].JSON), patches) {
		t.Errorf("the patches are not in %s", plan.Objects[0].JSON)
	}
	wantSameObjects(t, reopen(t, must(plan.Pack(anyRoom)), "hunter2"), plan)

	source.Replacements["{{PATH}}"] = "/b"
	if mustLoad(t, source).Digests().Whole == plan.Digests().Whole {
		t.Error("another patch has the same digest")
	}
	none := onlyRelease(t, oneFile(release(remoteChart, "patches: []")))
	if none.Release.Patches != nil || strings.Contains(string(none.JSON), "patches") {
		t.Errorf("an empty list gave %s", none.JSON)
	}
}

func TestBadPatchesAreNamedWithTheirLine(t *testing.T) {
	const good = "patch: '{kind: Job, metadata: {name: a}}'"
	for _, test := range []struct {
		entry, cause string
		line         int
	}{
		{"text", "spec.patches[1] must be a mapping", 9},
		{"target: {kind: Job}", "spec.patches[1].patch is missing", 9},
		{"patch: '# nothing'", "spec.patches[1].patch is missing", 9},
		{"patch: {kind: Job}", "write `patch: |`", 9},
		{good + "\n  options: {}", "spec.patches[1].options is not a field", 10},
		{good + "\n  target: Job", "spec.patches[1].target must be a mapping", 10},
		{good + "\n  target:\n    kind: Job\n    labelselector: a", "typo of labelSelector", 12},
		{good + "\n  target: {name: '*'}", "target.name must be a regular expression", 10},
		{good + "\n  target: {labelSelector: 'a b'}", "must be a selector", 10},
		{"patch: '[a'", "neither YAML nor JSON", 9},
		{"patch: ./patch.yaml", "must be a part of a manifest", 9},
		{"patch: '[{op: remove, path: /a}]'", "needs a target", 9},
		{"patch: '{spec: {}}'", "names no object", 9},
		{"target: {}\n  patch: 'a: {{SECRET}}'", "spec.patches[1] may not hold a secret replacement", 9},
		{good + "\n  target: {<<: {name: '{{SECRET}}'}}", "spec.patches[1] may not hold a secret replacement", 9},
	} {
		source := oneFile(release(remoteChart, "patches:", "- "+good, "- "+test.entry))
		source.Secrets = texts{"{{SECRET}}": "hunter2hunter2"}
		wantFault(t, source, test.cause, fmt.Sprintf("a.yaml:%d]", test.line))
	}
	wantFault(t, oneFile(release(remoteChart, "patches: {a: b}")), "spec.patches must be a list", "a.yaml:7]")
}
