package handler_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	apply           = "apply_manifests"
	validate        = "validate_manifests"
	teardown        = "delete_gateway_resources"
	deleteManifests = "delete_manifests"
)

// platform packages a bundle with both phases, a gate and a teardown list.
func (r *rig) platform() {
	r.file("applier.yaml", `
name: $NS
features: [{gate: CACHE, phase: base, prune: [{apiVersion: v1, kind: ConfigMap, namespace: $NS, name: cache}]}]
teardown:
  - {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: route}
  - {apiVersion: unserved.example.com/v1, kind: Gate, name: front}`)
	r.file("10-base.yaml", configMap("base", "a: b"))
	r.file("20-cache.yaml", configMap("cache", `at: "{{CACHE}}"`))
	r.file("post-helm-route.yaml", configMap("route", "a: b"))
}

var withCache = event{"ImageReplacements": event{"{{CACHE}}": "here"}}

func TestApplyResult(t *testing.T) {
	r := newRig(t)
	r.platform()
	r.has(r.task(apply, withCache), `
AppliedCount: 2
ExpectedCount: 2
CreatedCount: 2
FailedCount: 0
SkippedCount: 1
PrunedCount: 0
Failed: None
Skipped: post-helm-route.yaml:deferred-to-post-helm
Pruned: None
PruneFailures: None
RestartedDeployments: None
CredentialWarnings: None
ExpectedResources:
  - {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: base, sourceFile: 10-base.yaml, phase: base}
  - {name: cache}
Changes: [{name: base, outcome: created}, {name: cache, outcome: created}]
Kept: []
Warnings: []
Outputs: {}
Truncated: false`)

	postHelm := r.task(apply, withCache, event{"PostHelm": "TRUE"})
	r.has(postHelm, "{AppliedCount: 1, Skipped: None, ExpectedResources: [{name: route, phase: post-helm}]}")
	r.equal(keysOf(postHelm), "AppliedCount Changes CreatedCount ExpectedCount ExpectedResources Failed FailedCount Kept Outputs "+
		"PruneFailures Pruned PrunedCount ReplacedCount Revision Skipped SkippedCount Truncated UnchangedCount UpdatedCount Warnings")

	r.has(r.task(apply, event{"ImageReplacements": event{"{{CACHE}}": "there"}}), "{AppliedCount: 2, UpdatedCount: 1, UnchangedCount: 1, Changes: [{name: cache}]}")
	r.has(r.task(apply, event{"PostHelm": false}), `
AppliedCount: 1
SkippedCount: 2
Skipped: 20-cache.yaml:unreplaced-placeholders,post-helm-route.yaml:deferred-to-post-helm
PrunedCount: 1
Pruned: v1/ConfigMap/$NS/cache
Changes: [{name: cache, outcome: deleted}]`)
	r.hasConfigMaps("base route")
}

func TestApplyResultNamesRestartsAndCredentials(t *testing.T) {
	r := newRig(t)
	cluster.Apply(t, "addon", r.expand(deployment("driver", "")))
	r.file("applier.yaml", `
restart: [{apiVersion: apps/v1, kind: Deployment, namespace: $NS, name: driver}]
credentials: {serviceAccounts: [{namespace: $NS, name: api}]}`)
	r.file("a.yaml", manifest("v1", "ServiceAccount", "api", ""), "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NS}, value: 1}")
	result := r.task(apply)
	r.has(result, "{RestartedDeployments: driver, ExpectedResources: [{name: api}, {namespace: <cluster>}]}")
	r.mentions(result["CredentialWarnings"], "api")
}

func TestValidateResult(t *testing.T) {
	r := newRig(t)
	r.platform()
	r.task(apply, withCache)
	r.fails(merged(withCache, event{"Action": validate}), object.NotReady, "ConfigMap $NS/route", "post-helm-route.yaml:1", "validated=2 expected=3")
	r.task(apply, withCache, event{"PostHelm": true})
	r.has(r.task(validate, withCache, event{"WaitSeconds": "5"}), `
status: validated
DeploymentToken: null
ExpectedCount: 3
ValidatedCount: 3
BaseExpectedCount: 2
BaseValidatedCount: 2
PostHelmExpectedCount: 1
PostHelmValidatedCount: 1
PhaseCounts: {base: {ExpectedCount: 2, ValidatedCount: 2}, post-helm: {ExpectedCount: 1, ValidatedCount: 1}}
ExpectedResources: [{name: base}, {name: cache}, {name: route}]
ValidatedResources: [{name: base}, {name: cache}, {name: route, sourceFile: post-helm-route.yaml, phase: post-helm}]`)
	for _, token := range []any{"run-1", "", 17.0} {
		r.equal(r.task(validate, withCache, event{"DeploymentToken": token})["DeploymentToken"], token)
	}
}

func TestTeardownResult(t *testing.T) {
	r := newRig(t)
	r.fails(event{"Action": teardown}, object.InvalidInput, "declare `teardown:`")
	r.platform()
	r.task(apply, event{"PostHelm": true})
	r.file("broken.yaml", "{ teardown reads no manifest")
	r.has(r.task(teardown, event{"ClusterName": "gone"}), "{DeletedCount: 2, Deleted: [ConfigMap/$NS/route:already-absent, Gate/front:already-absent]}")
	r.mentions(r.log, "no such EKS cluster")
	r.hasConfigMaps("route")
	r.has(r.task(teardown), "{status: deleted, DeletedCount: 2, Deleted: [ConfigMap/$NS/route, Gate/front:already-absent]}")
	r.hasConfigMaps("")
}

func TestDeleteManifests(t *testing.T) {
	r := newRig(t)
	r.fails(event{"Action": deleteManifests}, object.InvalidInput, "no set to delete")
	r.platform()
	inline := event{"Manifest": configMap("inline", ""), "SetName": "$NS-inline"}
	r.task(apply)
	r.task(apply, inline)
	r.fails(event{"Action": deleteManifests, "Manifest": inline["Manifest"]}, object.InvalidInput, "SetName is missing")
	r.has(r.task(deleteManifests, event{"ClusterName": "gone"}), "DeletedCount: 0")
	r.has(r.task(deleteManifests, inline), "{status: deleted, DeletedCount: 1, Deleted: [ConfigMap/$NS/inline], Kept: []}")
	r.hasConfigMaps("base")
	r.has(r.task(deleteManifests), "Deleted: [ConfigMap/$NS/base]")
	r.mentions(r.task(deleteManifests)["Warnings"], "has no record")
}

func TestDryRunWritesNothing(t *testing.T) {
	r := newRig(t)
	r.platform()
	dry := event{"DryRun": "True"}
	r.has(r.task(apply, withCache, dry), "CreatedCount: 2")
	r.wroteNothing()
	r.equal(r.aws.Parameter(r.expand("/$NS/base-manifests")), "")

	r.task(apply, withCache)
	r.task(apply, withCache, event{"PostHelm": true})
	r.proxy.Reset()
	r.has(r.task(apply, dry), "Changes: [{name: cache, outcome: deleted}]")
	r.has(r.task(teardown, dry), "Deleted: [ConfigMap/$NS/route, Gate/front:already-absent]")
	r.has(r.task(deleteManifests, dry), "DeletedCount: 3")
	r.wroteNothing()
}

func TestMalformedEventsReachNoCluster(t *testing.T) {
	r := newRig(t)
	r.platform()
	for _, payload := range []string{"", "{}", "null", "[]", `"text"`, `{"Action":`, `{"Action": ""}`, `{"action": "apply_manifests"}`} {
		r.fails([]byte(payload), object.InvalidInput, "neither Action nor RequestType")
	}
	for want, fields := range map[string]event{
		`unknown Action "apply"`:              {"Action": "apply"},
		`unknown Action "7"`:                  {"Action": 7},
		"PostHelm must be true or false":      {"PostHelm": "yes"},
		"Adopt must be true or false":         {"Adopt": 1},
		"WaitSeconds must be a number":        {"WaitSeconds": "NaN"},
		"from 0 to":                           {"WaitSeconds": -1},
		"Namespace must be a string":          {"Namespace": 5},
		"ImageReplacements must be a mapping": {"ImageReplacements": nil},
		`"{{CACHE}}" that is not a string`:    {"ImageReplacements": event{"{{CACHE}}": 1}},
		"Manifest must be YAML":               {"Manifest": true},
		"both Manifest and Url":               {"Manifest": "a", "Url": "s3://a/b"},
		`unknown field "Path"`:                {"Outputs": event{"a": event{"Path": ".x"}}},
		"DeploymentToken is longer":           {"DeploymentToken": strings.Repeat("x", 3000)},
		"did you mean ImageReplacements?":     {"ImageReplacement": event{}},
		"did you mean DryRun?":                {"dry_run": true},
		`"Manifests" is unknown`:              {"Manifests": configMap("a", "")},
		"did you mean Manifest?":              {"manifest": configMap("a", "")},
		"did you mean Url?":                   {"URL": "s3://a/b"},
		"did you mean SetName?":               {"Action": deleteManifests, "Setname": "other"},
		"did you mean ClusterName?":           {"clusterName": "other"},
		`"Name" is unknown`:                   {"Action": deleteManifests, "Name": "other"},
		`"set" is unknown`:                    {"Action": deleteManifests, "set": "other"},
		"SetName is empty":                    {"Action": deleteManifests, "SetName": ""},
		"Manifest is empty":                   {"Manifest": ""},
		"Url is empty":                        {"Url": nil},
	} {
		r.fails(merged(event{"Action": apply}, fields), object.InvalidInput, want)
	}
	r.config.ClusterName = ""
	r.fails(event{"Action": apply}, object.InvalidInput, "ClusterName is missing")
	r.equal(len(r.proxy.Requests()), 0)
}

func TestUnknownAndEmptyFieldsAreIgnored(t *testing.T) {
	r := newRig(t)
	// Status and Name are fields of tenants, and of many a state machine's input.
	r.task(apply, event{"Manifest": configMap("a", ""), "Url": "", "RoleArn": "", "WaitSeconds": nil, "Status": event{}, "Name": 1, "Colour": "magenta"})
	r.mentions(r.log, `"fields":["Colour","Name","Status"]`)
	r.hides("magenta", r.log)
}

func TestErrorTypes(t *testing.T) {
	r := newLoneRig(t)
	e := event{"Action": apply, "Manifest": configMap("a", "")}
	r.fails(merged(e, event{"ClusterName": "gone"}), object.InvalidInput, "no such EKS cluster")
	r.fails(merged(e, event{"ClusterName": "gone", "Manifest": "a: b\n\tc: d"}), object.InvalidInput, "Manifest:2")
	r.fails(merged(e, event{"Action": validate}), object.NotReady, "does not exist")
	r.onWrites("configmaps", testbed.Fail(http.StatusForbidden))
	r.fails(e, object.ApplyFailed, "ConfigMap $NS/a")
	r.onWrites("configmaps", testbed.Fail(http.StatusServiceUnavailable))
	r.timeout = shortTimeout
	r.fails(e, object.Unavailable)
	r.config.Bundle = nil
	r.fails(event{"Action": apply}, object.InvalidInput, "no packaged bundle")
}

func TestOutputsOfATask(t *testing.T) {
	r := newRig(t)
	with := func(value string) event {
		return event{"Action": apply, "Manifest": configMap("a", "v: "+value), "Outputs": event{"V": event{"Kind": "ConfigMap", "JsonPath": ".data.v"}}}
	}
	r.has(r.task(apply, with("small")), "Outputs: {V: small}")
	r.fails(with(strings.Repeat("x", 110<<10)), object.InvalidInput, "Outputs do not fit a result's 100 KiB")
}

func TestResultsAreCutAndCountsStayExact(t *testing.T) {
	t.Parallel()
	r := &rig{T: t}
	report := func(outcome object.Outcome) *object.Report {
		report := &object.Report{Warnings: []string{strings.Repeat("é\x01", 100_000)}}
		for i := range 10_000 {
			ref := object.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "a", Name: fmt.Sprint(strings.Repeat("n", 200), i)}
			report.Objects = append(report.Objects, object.Entry{Ref: ref, Phase: object.Base, Outcome: outcome})
			report.Removals = append(report.Removals, object.Entry{Ref: ref, Outcome: object.Deleted})
		}
		return report
	}
	for want, result := range map[string]json.RawMessage{
		"{Truncated: true, AppliedCount: 10000, CreatedCount: 10000, PrunedCount: 10000}": handler.ApplyResult(report(object.Created), object.Base),
		"{Truncated: true, ExpectedCount: 10000, ValidatedCount: 10000}":                  handler.ValidateResult(report(object.Ready)),
		"{Truncated: true, DeletedCount: 10000}":                                          handler.DeleteResult(report(object.Ready)),
	} {
		r.has(result, want)
		if len(result) >= 100<<10 || len(result) < 95<<10 {
			t.Errorf("%s has %d bytes", want, len(result))
		}
	}
}
