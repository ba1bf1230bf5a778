package handler_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestCDKFirstUpdateRestartsNoPod(t *testing.T) {
	r := newRig(t)
	c := r.addManifest("A")
	service := manifest("v1", "Service", "web", "spec: {type: NodePort, ports: [{port: 80}]}")
	c.byKubectl("Create", webApp("livenessProbe: {httpGet: {port: 80}}"), service, job("once", ""), mapA, mapB)
	r.kubectl("", "rollout", "restart", "deployment/web", "-n", r.name)
	r.kubectl("", "scale", "--replicas=2", "deployment/web", "-n", r.name)
	specs := func() []any {
		return []any{r.field("Deployment", "web", "spec"), r.field("Service", "web", "spec"), r.field("Job", "once", "spec"), r.get("Job", "once").GetUID()}
	}
	before := specs()
	c.update(webApp("livenessProbe: {httpGet: {port: 80}}"), service, job("once", ""), mapA)
	r.equal(specs(), before)
	r.hasConfigMaps("a")
}

// Whichever handler wrote a field, either drops it, and neither drops what others added.
func TestCDKHandlersDropEachOthersFields(t *testing.T) {
	t.Parallel()
	full := []string{
		webApp("env: [{name: A, value: a}, {name: B, value: b}], imagePullPolicy: Always, ports: [{containerPort: 80}], livenessProbe: {httpGet: {port: 80}}"),
		configMap("a", "stays: v, goes: v"), mapB,
	}
	lean := []string{webApp("env: [{name: B, value: b}], livenessProbe: {exec: {command: [ok]}}"), configMap("a", "stays: v")}
	ours, theirs := (*cdkResource).update, func(c *cdkResource, documents ...string) { c.byKubectl("Update", documents...) }
	for name, create := range origins {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c := r.addManifest("A")
			create(c, full...)
			cluster.Patch(t, "operator", r.get("ConfigMap", "a"), `{"data": {"added": "v"}}`)
			for _, handlers := range [][2]func(*cdkResource, ...string){{ours, ours}, {theirs, theirs}, {ours, ours}} {
				handlers[0](c, lean...)
				r.hasConfigMaps("a")
				r.equal(r.field("ConfigMap", "a", "data"), event{"stays": "v", "added": "v"})
				container := r.field("Deployment", "web", "spec", "template", "spec", "containers").([]any)[0].(event)
				r.has(container, "{env: [{name: B}], imagePullPolicy: IfNotPresent, livenessProbe: {exec: {command: [ok]}}}")
				r.equal(container["ports"], nil)
				handlers[1](c, full...)
			}
			theirs(c, append(full, mapC)...)
			c.delete()
			r.hasConfigMaps("")
		})
	}
}

func TestCDKDropsASecretsKey(t *testing.T) {
	r := newRig(t)
	c := r.addManifest("A")
	c.byKubectl("Create", manifest("v1", "Secret", "s", "stringData: {stays: v, goes: v}"))
	c.update(manifest("v1", "Secret", "s", "stringData: {stays: v}"))
	r.equal(r.field("Secret", "s", "data"), event{"stays": "dg=="})
}

func TestCDKFirstDelete(t *testing.T) {
	r := newRig(t)
	labelled, plain, patching := r.addManifest("A"), r.addManifest("B", noPruning), r.addManifest("C", overwrite)
	labelled.byKubectl("Create", mapA, configMap("moved", ""), webApp(""))
	plain.byKubectl("Create", mapB)
	cluster.Create(t, "addon", r.expand(deployment("addon", "")))
	patching.byKubectl("Create", configMap("moved", ""), deployment("addon", ""))
	labelled.delete()
	plain.delete()
	r.hasConfigMaps("moved")
	patching.delete()
	r.hasConfigMaps("")
	r.equal(r.names("apps/v1", "Deployment"), "addon")
}

func TestCDKRollsBackAFirstUpdate(t *testing.T) {
	t.Parallel()
	for name, failing := range map[string][]string{
		"refused by the server": {mapA, mapC, invalidService},
		"refused by planning":   {mapA, mapC, "{apiVersion: v1, kind: Pod}"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.kubectl(mapC, "apply", "-f", "-")
			c := r.addManifest("A")
			c.byKubectl("Create", mapA, mapB)
			c.refuses("Update", object.InvalidInput, "Manifest:3", failing...)
			c.update(mapA, mapB)
			r.hasConfigMaps("a b c")
			c.delete()
			r.hasConfigMaps("c")
		})
	}
}

func TestCDKFirstUpdateFailsMidway(t *testing.T) {
	r := newRig(t)
	c := r.addManifest("A")
	c.byKubectl("Create", mapA)
	r.onWrites("/configmaps/a", testbed.Fail(http.StatusBadRequest))
	c.refuses("Update", object.InvalidInput, "ConfigMap $NS/a", configMap("a", "k: new"))
	r.onWrites("/configmaps/a", testbed.Fault{})
	c.update(mapA)
	c.delete()
	r.hasConfigMaps("")
}

func TestCDKRenameLosesNothing(t *testing.T) {
	t.Parallel()
	documents := func(data string) []string {
		return []string{webApp(""), configMap("a", data), manifest("v1", "ServiceAccount", "web", "")}
	}
	for name, create := range origins {
		for _, ending := range []string{"rolled back", "deleted", "updated", "renamed again", "second rename rolled back"} {
			t.Run(name+", "+ending, func(t *testing.T) {
				r := newRig(t)
				old, renamed := r.addManifest("Old"), r.addManifest("New")
				if name == "made by kubectl" { // whose objects name no stack, so other content needs leave
					renamed = r.addManifest("New", overwrite)
				}
				create(old, append(documents("k: old, goes: v"), mapB)...)
				identities := func() []any {
					return []any{r.field("Deployment", "web", "metadata", "uid"), r.field("Deployment", "web", "spec"), r.field("ServiceAccount", "web", "metadata", "uid")}
				}
				before, labels := identities(), r.get("ConfigMap", "a").GetLabels()
				renamed.create(documents("k: new")...)

				last, want := renamed, event{"k": "new"}
				if ending == "rolled back" {
					renamed.delete()
					last, want = old, event{"k": "old", "goes": "v"}
					r.equal(r.get("ConfigMap", "a").GetLabels(), labels)
				} else {
					old.delete()
					r.hasConfigMaps("a")
				}
				switch ending {
				case "updated":
					renamed.update(documents("other: key")...)
					want = event{"other": "key"}
				case "renamed again":
					last = r.addManifest("Third")
					last.create(documents("k: new")...)
					renamed.delete()
				case "second rename rolled back":
					third := r.addManifest("Third")
					third.create(documents("k: third")...)
					third.delete()
				}
				r.equal(identities(), before)
				r.equal(r.field("ConfigMap", "a", "data"), want)

				last.delete()
				r.hasConfigMaps("")
				r.equal(r.names("apps/v1", "Deployment")+r.names("v1", "ServiceAccount"), "default")
			})
		}
	}
}

func TestCDKRenameThatDiesAtAnyWriteIsRolledBackWhole(t *testing.T) {
	t.Parallel()
	for _, isDeliveredAgain := range []bool{false, true} {
		t.Run(fmt.Sprint("delivered again: ", isDeliveredAgain), func(t *testing.T) {
			r := newRig(t)
			old := r.addManifest("Old")
			old.create(configMap("a", "k: old, goes: v"))
			before := r.get("ConfigMap", "a")
			for write, died := 1, true; died; write++ {
				renamed := r.addManifest(fmt.Sprint("New", write))
				create := renamed.next("Create", renamed.of(configMap("a", "k: new")))
				died = r.proxy.Kill(write, testbed.Fault{Cut: true}, func() { _, _ = r.invoke(create) })
				record := inventory.Set{Name: r.expand(fmt.Sprint(create["StackId"], "/", renamed.LogicalID)), Namespace: "kube-system"}.Address()
				if cluster.ExpireLock(t, record.Namespace, record.Name); isDeliveredAgain {
					renamed.serves(create)
				}
				renamed.delete()
				after := r.get("ConfigMap", "a")
				r.equal([]any{write, after.GetLabels(), after.Object["data"]}, []any{write, before.GetLabels(), before.Object["data"]})
			}
		})
	}
}

func TestCDKObjectMovesBetweenResources(t *testing.T) {
	t.Parallel()
	for name, create := range origins {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			from, to := r.addManifest("From"), r.addManifest("To")
			create(from, mapA, mapB)
			create(to, mapC)
			uid := r.get("ConfigMap", "b").GetUID()
			to.update(mapB, mapC)
			from.update(mapA)
			from.delete()
			r.equal(r.field("ConfigMap", "b", "metadata", "uid"), string(uid))
			to.update(configMap("c", "k: new"))
			r.hasConfigMaps("c")
		})
	}
}

func TestCDKRollbackOfAMoveKeepsTheObjectWhicheverResourceGoesFirst(t *testing.T) {
	r := newRig(t)
	from, to := r.addManifest("From"), r.addManifest("To")
	from.create(mapA, mapB)
	to.create(mapC)
	uid := r.get("ConfigMap", "b").GetUID()
	to.update(mapB, mapC)
	from.update(mapA)
	to.update(mapC)
	from.update(mapA, mapB)
	r.equal(r.field("ConfigMap", "b", "metadata", "uid"), string(uid))
}

func TestCDKLeavesWhatAnotherResourceTookMeanwhile(t *testing.T) {
	r := newRig(t)
	from, to := r.addManifest("From"), r.addManifest("To", overwrite)
	from.create(mapA, mapB, mapC)
	to.byKubectl("Create", mapB, mapC)
	from.update(mapA, mapC)
	r.hasConfigMaps("a b c")
	to.byKubectl("Update", mapB, mapC)
	from.delete()
	r.hasConfigMaps("b c")
}

func TestCDKDefaultsOfKubectlsObjectsAreNoDrift(t *testing.T) {
	t.Parallel()
	for name, always := range map[string]event{"pruning": nil, "no pruning": noPruning, "overwriting": overwrite} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			c, check := r.addManifest("A", always), event{"SetName": "$NS/A"}
			service := manifest("v1", "Service", "web", "spec: {ports: [{port: 80}]}")
			c.byKubectl("Create", webApp("livenessProbe: {httpGet: {port: 80}}"), service)
			c.refuses("Update", object.InvalidInput, "Service $NS/bad", webApp(""), invalidService)
			r.has(r.task("check_drift", check), "{Drifted: []}")
			c.update(webApp("livenessProbe: {httpGet: {port: 80}}, args: [new]"), service)
			r.has(r.task("check_drift", check), "{Drifted: [], Unchecked: []}")

			r.kubectl("", "set", "env", "deployment/web", "BY=hand", "-n", r.name)
			r.has(r.task("check_drift", check, event{"Mend": true}), `{Drifted: [{mended: true, fields: [{path: 'spec.template.spec.containers[name="main"].env[name="BY"]'}]}]}`)
			r.has(r.task("check_drift", check), "{Drifted: []}")
		})
	}
}
