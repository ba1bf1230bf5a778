package handler_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestADiffTaskWritesNothingAndSaysWhatItCouldNotCompare(t *testing.T) {
	r := ownAccount(t)
	r.aws.SetParameter("/password", "Op3n-sesame")
	request := func(documents ...string) event {
		return event{
			"SetName": "$NS", "Namespace": "$NS", "SecretReplacements": event{"{{PW}}": "ssm:/password"},
			"Manifest": stream(append(documents, configMap("login", "k: '{{PW}}'"))...),
		}
	}
	r.task("apply_manifests", request(configMap("a", "k: old"), mapB))
	status := r.aws.Parameter(r.expand("/$NS/base-manifests"))
	r.proxy.Reset()

	r.has(r.task("diff_manifests", request(configMap("a", "k: old"), mapB)), `{"HasChanges": false, "IsComplete": true, "Summary": "No changes: 3 unchanged"}`)
	r.fails(merged(request(manifest("v1", "ConfigMap", "a", "dta: {}")), event{"Action": "diff_manifests"}), object.InvalidInput, "dta")
	r.equal(r.aws.Parameter(r.expand("/$NS/base-manifests")), status)

	r.aws.Break(testbed.SSM, testbed.SSM.Refusal(http.StatusBadRequest, "AccessDeniedException", "no"))
	result := r.task("diff_manifests", request(configMap("a", "k: new")))
	r.has(result, `{"HasChanges": true, "IsComplete": false, "UpdatedCount": 1, "PrunedCount": 1, "UnchangedCount": 1}`)
	r.mentions(result["Diff"], "| **prune** | <code>ConfigMap $NS/b</code>", "+  k: new", "not compared: the fields with {{PW}} in ConfigMap $NS/login")
	r.mentions(r.task("check_drift", event{"SetName": "$NS"})["Unchecked"], "the fields with {{PW}}")
	r.fails(merged(request(mapA), event{"Action": "apply_manifests"}), object.ApplyFailed, "grant ssm:GetParameter")
	if writes := slices.DeleteFunc(r.proxy.Requests(), func(q testbed.Request) bool { return !q.IsWrite() || q.Query.Has("dryRun") }); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
	if said := asJSON(result) + r.log.String(); strings.Contains(said, "sesame") {
		t.Errorf("the password is in %s", said)
	}
}

func TestADiffTaskFitsAResultHoweverItsTextIsEscaped(t *testing.T) {
	r := newRig(t)
	var documents []string
	for i := range 20 {
		documents = append(documents, configMap(fmt.Sprint("c", i), `k: "`+strings.Repeat(`\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\"\n`, 200)+`"`))
	}
	result := r.task("diff_manifests", event{"Namespace": "$NS", "Manifest": stream(documents...)}) // the rig checks its size
	r.mentions(result["Diff"], "20 to create", "Left out")
}

func TestADiffTaskTakesAStacksSetByItsShortName(t *testing.T) {
	r := newRig(t)
	c := r.addManifest("Web", noPruning)
	c.create(mapA, mapB)
	r.has(r.task("diff_manifests", event{"SetName": "$NS/Web", "Manifest": c.of(mapA)["Manifest"]}), `{"PrunedCount": 1}`)
}

func TestCDKChartWithoutAVersionFollowsTheLatest(t *testing.T) {
	r, repository := newRig(t), testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	c := r.addHelmChart("A", event{"ChartAssetURL": nil, "Repository": repository.URL, "Chart": "shop"})
	for i, requestType := range []string{"Create", "Update"} {
		version := fmt.Sprint(i+1, ".0.0")
		repository.Add(testbed.NewChart("shop", version, map[string]string{"templates/a.yaml": r.expand(configMap("a", "k: '{{ .Chart.Version }}'"))}))
		c.serves(c.next(requestType, values(event{"k": version})))
		r.equal(r.field("ConfigMap", "a", "data", "k"), version)
	}
	r.mentions(r.log.String(), `"chartVersion":"1.0.0 → 2.0.0"`)
}
