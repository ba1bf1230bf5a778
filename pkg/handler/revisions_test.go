package handler_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

// metrics returns the lines of the log that CloudWatch reads as metrics, each of which must have what it declares.
func (r *rig) metrics() (lines []event) {
	r.Helper()
	for text := range strings.Lines(r.log.String()) {
		var line event
		var declared struct {
			AWS struct {
				Timestamp         int64
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions [][]string
					Metrics    []struct{ Name string }
				}
			} `json:"_aws"`
		}
		if json.Unmarshal([]byte(text), &line) != nil || json.Unmarshal([]byte(text), &declared) != nil || declared.AWS.Timestamp == 0 {
			continue
		}
		directive, named := declared.AWS.CloudWatchMetrics[0], event{}
		r.equal(directive.Namespace, "eksapply")
		for _, dimension := range directive.Dimensions[0] {
			named[dimension] = line[dimension].(string)
		}
		for _, metric := range directive.Metrics {
			named[metric.Name] = line[metric.Name].(float64)
		}
		lines = append(lines, named)
	}
	return lines
}

func TestRollbackFetchesTheSecretsOfItsRevision(t *testing.T) {
	r := newRig(t)
	release := func(secret string) event {
		r.aws.SetSecret(r.name+secret, "value-of-"+secret)
		return event{"SetName": "$NS", "Manifest": configMap("a", "k: '{{KEY}}'"), "SecretReplacements": event{"{{KEY}}": "secretsmanager:$NS" + secret}}
	}
	r.has(r.task("apply_manifests", release("one")), "{Revision: 1}")
	r.has(r.task("apply_manifests", release("two")), "{Revision: 2}")
	r.aws.SetSecret(r.name+"one", "rotated-value")

	r.has(r.task("rollback_manifests", event{"SetName": "$NS", "DryRun": true}), "{UpdatedCount: 1, RolledBackTo: 1}")
	r.has(r.get("ConfigMap", "a"), "data: {k: value-of-two}")
	result := r.task("rollback_manifests", event{"SetName": "$NS", "Revision": "1", "WaitSeconds": 5})
	r.has(result, "{UpdatedCount: 1, RolledBackTo: 1, Revision: 3}")
	r.has(r.get("ConfigMap", "a"), "data: {k: rotated-value}")
	r.hides("rotated-value", result, r.log)
	r.mentions(r.aws.Parameter("/"+r.name+"/manifest-rollback"), "rolled-back", "revision=1")
}

func TestRollbackTakesNoGuess(t *testing.T) {
	r := newRig(t)
	r.file("applier.yaml", "name: $NS")
	for _, value := range []string{"one", "two"} {
		r.file("a.yaml", configMap("a", "k: "+value))
		r.task("apply_manifests")
	}
	r.proxy.Reset()
	for phrase, fields := range map[string]event{
		"SetName": {"SetName": ""}, "SetName?": {"Name": "other"}, "Revision?": {"revision": 1}, "1 or more": {"Revision": 0},
		"no revision 7": {"Revision": 7}, "Revision": {"Revision": "last"}, "other": {"SetName": "other"},
	} {
		r.fails(merged(fields, event{"Action": "rollback_manifests"}), object.InvalidInput, strings.TrimSuffix(phrase, "?"))
	}
	r.wroteNothing()
	r.task("rollback_manifests")
	r.has(r.get("ConfigMap", "a"), "data: {k: one}")
}

func TestValidateByName(t *testing.T) {
	r := newRig(t)
	r.file("packaged.yaml", configMap("packaged", ""))
	r.task("apply_manifests", holding("a", "b"), event{"SetName": "$NS"})
	r.has(r.task("validate_manifests", event{"SetName": "$NS"}), "{ValidatedCount: 2}")
	cluster.Delete(t, r.get("ConfigMap", "b"))
	r.fails(event{"Action": "validate_manifests", "SetName": "$NS"}, object.NotReady, "$NS/b")

	// A set of the packaged bundle is held against what is packaged now.
	r.task("apply_manifests", event{"SetName": "$NS-packaged"})
	r.file("new.yaml", configMap("new", ""))
	r.fails(event{"Action": "validate_manifests", "SetName": "$NS-packaged"}, object.NotReady, "$NS/new")
}

func TestDriftIsReportedMeasuredAndMended(t *testing.T) {
	r := newRig(t)
	r.task("apply_manifests", holding("a", "b"), event{"SetName": "$NS"})
	cluster.Patch(t, "kubectl-edit", r.get("ConfigMap", "a"), `{"data": {"a": "typed-by-hand"}}`)
	cluster.Delete(t, r.get("ConfigMap", "b"))

	r.proxy.Reset()
	result := r.task("check_drift", event{"SetName": "$NS"})
	r.wroteNothing()
	r.has(result, `{DriftedCount: 2, MendedCount: 0, CheckedCount: 1, Drifted: [
  {kind: ConfigMap, name: a, set: $NS, fields: [{path: data.a, change: changed, by: kubectl-edit}]}, {name: b, deleted: true}]}`)
	r.hides("typed-by-hand", result, r.log)
	r.has(r.task("check_drift", event{"SetName": "$NS", "Mend": true}), "{DriftedCount: 2, MendedCount: 2}")
	r.hasConfigMaps("a b")
	r.fails(event{"Action": "check_drift", "ClusterName": "gone"}, object.InvalidInput)

	r.has(r.metrics(), `[
  {ClusterName: $NS, Action: apply_manifests, Failed: 0, Changed: 2, Pruned: 0},
  {ClusterName: $NS, SetName: $NS, DriftedObjects: 2, UncheckedSets: 0}, {Action: check_drift, Failed: 0},
  {DriftedObjects: 0}, {Action: check_drift},
  {ClusterName: gone, UncheckedSets: 1}, {Action: check_drift, Failed: 1}]`)
}

func TestAStacksRequestsAreMeasured(t *testing.T) {
	r := newRig(t)
	r.answers(request("Create", "A", holding("a", "b")), success)
	r.answers(request("Update", "A", event{"Manifest": "{"}, after(event{})), failed)
	r.task("apply_manifests", holding("c"), event{"DryRun": true})
	r.answers(request("Delete", "A", nil), success)
	r.has(r.metrics(), "[{ClusterName: $NS, Action: Create, Changed: 2, Failed: 0}, {Action: Update, Failed: 1}, {Action: Delete, Pruned: 2}]")
}

func TestAnApplyOrAMendEndsDrift(t *testing.T) {
	t.Parallel()
	named := event{"SetName": "$NS"}
	for action, fields := range map[string]event{"apply_manifests": holding("a", "b"), "check_drift": {"Mend": true}} {
		t.Run(action, func(t *testing.T) {
			r := newRig(t)
			r.task("apply_manifests", named, holding("a", "b"))
			cluster.Patch(t, "kubectl-edit", r.get("ConfigMap", "a"), `{"data": {"a": "typed-by-hand"}}`)
			cluster.Delete(t, r.get("ConfigMap", "b"))
			r.has(r.task("check_drift", named), "{DriftedCount: 2, Drifted: [{name: a}, {name: b, deleted: true}]}")
			r.task(action, named, fields)
			r.has(r.task("check_drift", named), "DriftedCount: 0")
			r.has(r.get("ConfigMap", "a"), "data: {a: b}")
			r.hasConfigMaps("a b")
		})
	}
}
