package handler_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func patchOf(name, patchType, apply, restore string) event {
	return event{"ResourceName": name, "ResourceNamespace": "$NS", "PatchType": patchType, "ApplyPatchJson": apply, "RestorePatchJson": restore}
}

func valueAt(objectType, name, path, seconds string) event {
	return event{"ObjectType": objectType, "ObjectName": name, "ObjectNamespace": "$NS", "JsonPath": path, "TimeoutSeconds": seconds}
}

func (c *cdkResource) valueOf(objectType, name, path string) any {
	c.Helper()
	return c.serves(c.next("Create", valueAt(objectType, name, path, "60")))
}

func TestCDKPatchIsARealPatch(t *testing.T) {
	t.Parallel()
	env := func(list string) string {
		return `{"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "busybox:1", "env": ` + list + `}]}}}}`
	}
	const path = `"path": "/spec/template/spec/containers/0/env/1"`
	for patchType, c := range map[string]struct{ apply, restore, patched string }{
		"strategic": {env(`[{"name": "B"}]`), env(`[{"name": "B", "$patch": "delete"}]`), "[{name: B}, {name: A}]"},
		"merge":     {env(`[{"name": "B", "unknown": 1}]`), env(`[{"name": "A"}]`), "[{name: B}]"},
		"json":      {`[{"op": "add", ` + path + `, "value": {"name": "B"}}]`, `[{"op": "remove", ` + path + `}]`, "[{name: A}, {name: B}]"},
	} {
		t.Run(patchType, func(t *testing.T) {
			r := newRig(t)
			cluster.Create(t, "addon", r.expand(webApp("env: [{name: A}]")))
			patch := r.cdkResource("KubernetesPatch", "P")
			patch.serves(patch.next("Create", patchOf("deployment/web", patchType, c.apply, c.restore)))
			r.has(r.field("Deployment", "web", "spec", "template", "spec", "containers"), "[{env: "+c.patched+"}]")
			patch.delete()
			r.has(r.field("Deployment", "web", "spec", "template", "spec", "containers"), "[{env: [{name: A}]}]")
		})
	}
}

func TestCDKRenamedPatchStays(t *testing.T) {
	r := newRig(t)
	owner := r.addManifest("A")
	owner.create(mapA, mapB)
	properties := patchOf("cm/a", "merge", `{"data": {"k": "patched"}}`, `{"data": {"k": "restored"}}`)
	old, renamed := r.cdkResource("KubernetesPatch", "Old"), r.cdkResource("KubernetesPatch", "New")
	old.next("Create", properties) // served by CDK's handler
	renamed.serves(renamed.next("Create", properties))
	old.delete()
	r.equal(r.field("ConfigMap", "a", "data", "k"), "patched")
	renamed.delete()
	r.equal(r.field("ConfigMap", "a", "data", "k"), "restored")

	// A patch keeps nobody from deleting its object, and then has nothing to restore.
	renamed.serves(renamed.next("Create", properties))
	owner.update(mapB)
	r.hasConfigMaps("b")
	renamed.delete()
}

func TestCDKPatchFailures(t *testing.T) {
	r := newRig(t)
	group := r.name + ".example.com"
	cluster.Create(t, "addon", r.expand(stream(mapA, testbed.CRD(group, "Rule", true), manifest(group+"/v1", "Rule", "r", ""))))
	patch := r.cdkResource("KubernetesPatch", "P")
	r.fails(patch.next("Create", patchOf("cm/none", "merge", "{}", "{}")), object.ApplyFailed, "check resourceName", "ConfigMap $NS/none")
	r.fails(patch.next("Create", patchOf("deploymint/web", "merge", "{}", "{}")), object.InvalidInput, "no such kind: deploymint")
	r.fails(patch.next("Create", patchOf("rules."+group+"/r", "strategic", "{}", "{}")), object.InvalidInput, "set patchType to MERGE")
	patch.serves(patch.next("Create", patchOf("cm/a", "merge", "{}", `{"data": {"bad key": ""}}`)))
	r.fails(patch.next("Delete"), object.InvalidInput, "bad key")
}

func TestCDKKindsAreSpeltAsForKubectl(t *testing.T) {
	r := newRig(t)
	group := r.name + ".example.com"
	cluster.Create(t, "addon", r.expand(stream(
		webApp(""), configMap("web", ""), testbed.CRD(group, "Deployment", false), manifest(group+"/v1", "Deployment", "web", ""))))
	r.proxy.Intercept(func(request testbed.Request) (fault testbed.Fault) {
		if request.Path == "/apis/policy/v1" { // as a metrics server without pods
			fault = testbed.Fail(http.StatusServiceUnavailable)
		}
		return fault
	})
	value := r.cdkResource("KubernetesObjectValue", "V")
	for apiVersion, spellings := range map[string]string{
		"v1":          "cm configmap configmaps ConfigMap configmaps.v1.",
		"apps/v1":     "deploy deployment Deployments deployment.apps deploy.app deployments.v1.apps Deployment.v1.apps",
		group + "/v1": "deployments." + group + " Deployment.v1." + group,
	} {
		for spelling := range strings.FieldsSeq(spellings) {
			r.equal([]any{spelling, value.valueOf(spelling, "web", ".apiVersion")}, []any{spelling, event{"Value": apiVersion}})
		}
	}
}

func TestCDKValueIsAwaited(t *testing.T) {
	r := newRig(t)
	value := r.cdkResource("KubernetesObjectValue", "V")
	group := r.name + ".example.com"
	kind, rule := sync.OnceFunc(func() { cluster.Create(t, "addon", testbed.CRD(group, "Rule", true)) }),
		sync.OnceFunc(func() {
			cluster.Create(t, "addon", r.expand(manifest(group+"/v1", "Rule", "r", "hosts: [{name: web}]")))
		})
	r.log.onLine = func(line string) {
		if strings.Contains(line, "to be served") {
			kind()
		} else if strings.Contains(line, "to have a value") {
			rule()
		}
	}
	r.equal(value.valueOf("rule."+group, "r", ".hosts[0].name"), event{"Value": "web"})

	cluster.Create(t, "addon", r.expand(configMap("a", "large: "+strings.Repeat("x", 4000))))
	r.fails(value.next("Update", valueAt("cm", "a", ".data.none", "0")), object.NotReady, "check the path", "ConfigMap $NS/a")
	r.fails(value.next("Update", valueAt("cm", "none", ".data", "1")), object.NotReady, "does not exist")
	r.fails(value.next("Update", valueAt("cm", "a", ".data.large", "1")), object.InvalidInput, "does not fit")
	r.proxy.Reset()
	value.delete()
	r.equal(len(r.proxy.Requests()), 0)
}

func TestCDKPatchOfAChartsObjectIsNoDrift(t *testing.T) {
	r := newRig(t)
	chart, patch := r.addHelmChart("Chart"), r.cdkResource("KubernetesPatch", "P")
	chart.serves(chart.next("Create", values(event{"changed": "old", "removed": "old", "other": "old"})))
	patch.serves(patch.next("Create", patchOf("cm/web", "merge", `{"data": {"changed": "new", "removed": null, "added": "new"}}`, `{}`)))
	set := event{"SetName": "$NS/Chart"}
	r.has(r.task("check_drift", set), "{DriftedCount: 0, CheckedCount: 1}")

	cluster.Patch(t, "kubectl-edit", r.get("ConfigMap", "web"), `{"data": {"other": "edited"}}`)
	r.has(r.task("check_drift", set, event{"Mend": true}), "{DriftedCount: 1, MendedCount: 1}")
	r.equal(r.field("ConfigMap", "web", "data"), event{"changed": "new", "added": "new", "other": "old"})
}

func TestCDKPatchIgnoresARequestThatComesAgain(t *testing.T) {
	r := newRig(t)
	cluster.Create(t, "addon", r.expand(mapA))
	patch := r.cdkResource("KubernetesPatch", "P")
	to := func(value string) event {
		return patchOf("cm/a", "merge", `{"data": {"k": "`+value+`"}}`, `{"data": {"k": "restored"}}`)
	}
	create := patch.next("Create", to("first"))
	patch.serves(create)

	failing := patch.next("Update", to("failed"))
	r.onWrites("configmaps", testbed.Fail(http.StatusForbidden))
	r.fails(failing, object.ApplyFailed)
	r.proxy.Intercept(nil)
	patch.serves(patch.next("Update", to("second")))
	patch.serves(create)
	r.fails(failing, object.InvalidInput, "has gone on since")
	r.equal(r.field("ConfigMap", "a", "data", "k"), "second")

	deletion := patch.next("Delete")
	patch.serves(deletion)
	patch.serves(create)
	r.equal(r.field("ConfigMap", "a", "data", "k"), "restored")
	patch.serves(patch.next("Create", to("anew")))
	patch.serves(deletion)
	r.equal(r.field("ConfigMap", "a", "data", "k"), "anew")
}
