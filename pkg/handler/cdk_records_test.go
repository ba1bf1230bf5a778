package handler_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// swapped makes the function CDK's handler, and returns the property for a role with these rights in the rig's namespace alone.
func (r *rig) swapped(resources string) event {
	r.config.BehindProvider, r.config.ClusterName, r.config.Bundle = true, "", nil
	role := "arn:aws:iam::111122223333:role/" + r.name
	cluster.Create(r, "test", r.expand(stream(
		manifest("rbac.authorization.k8s.io/v1", "Role", "kubectl", "rules: [{apiGroups: ['*'], verbs: ['*'], resources: ["+resources+"]}]"),
		manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "kubectl",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl}, subjects: [{kind: User, name: '"+role+"'}]"))))
	return event{"RoleArn": role}
}

// recordsIn returns the namespace of each record of the rig's stack, whose logical ids must start with the rig's name.
func (r *rig) recordsIn() (namespaces []string) {
	for _, secret := range slices.Concat(cluster.List(r, "v1", "Secret", "kube-system"), cluster.List(r, "v1", "Secret", r.name)) {
		if secret.Object["type"] == "eksapply.io/record" && strings.HasPrefix(secret.GetName(), "eksapply."+r.name[len(r.name)-8:]) {
			namespaces = append(namespaces, secret.GetNamespace())
		}
	}
	return namespaces
}

func TestCDKRoleOfOneNamespace(t *testing.T) {
	t.Parallel()
	for name, create := range origins {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			role := r.swapped("'*'")
			r.config.RecordNamespace = r.name
			old, renamed := r.addManifest("Old", role), r.addManifest("New", role)
			create(old, mapA, mapB)
			old.refuses("Update", object.InvalidInput, "Service $NS/bad", mapA, invalidService)
			old.update(mapA, mapB)
			old.update(mapA, mapC)
			uid := r.get("ConfigMap", "a").GetUID()
			renamed.create(mapA)
			old.delete()
			r.hasConfigMaps("a")
			r.equal(r.get("ConfigMap", "a").GetUID(), uid)

			cluster.Patch(t, "kubectl-edit", r.get("ConfigMap", "a"), `{"data": {"k": "edited"}}`)
			r.has(r.task("check_drift", role, event{"ClusterName": "$NS"}), "{DriftedCount: 1, Unchecked: []}")
			r.mentions(r.log.String(), `"ClusterName":"$NS","DriftedObjects":1`)

			chart := r.addHelmChart("Chart", role)
			chart.serves(chart.next("Create", values(nil, mapB)))
			chart.serves(chart.next("Update", values(nil)))
			r.hasConfigMaps("a web")
			chart.delete()
			renamed.delete()
			r.hasConfigMaps("")
		})
	}
}

func TestCDKRoleWithoutAPlaceForRecords(t *testing.T) {
	t.Parallel()
	for name, namespace := range map[string]string{"no option": "", "a missing namespace": "missing"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			role := r.swapped("'*'")
			if namespace != "" {
				role = nil
			}
			c, chart := r.addManifest("A", role), r.addHelmChart("B")
			installers["installed by helm"](chart, values(nil))
			chart.always, chart.Properties = merged(chart.always, role), merged(chart.Properties, role)
			r.config.RecordNamespace = namespace
			c.refuses("Create", object.ApplyFailed, "recordNamespace", mapA)
			c.byKubectl("Create", mapA)
			for range 2 {
				c.refuses("Update", object.ApplyFailed, "recordNamespace", mapB)
				c.update(mapA)
			}
			r.fails(chart.next("Update", values(event{"k": "v"})), object.ApplyFailed, "recordNamespace")
			chart.serves(chart.next("Update", values(nil)))
			r.hasConfigMaps("a web")
			c.delete()
			chart.delete()
			r.hasConfigMaps("")
		})
	}
}

func TestCDKDeleteWithoutAnySecretsSaysSo(t *testing.T) {
	r := newRig(t)
	c := r.addManifest("A", r.swapped("configmaps"))
	c.byKubectl("Create", mapA)
	r.fails(c.next("Delete"), object.ApplyFailed, "recordNamespace")
	cluster.Delete(t, r.get("ConfigMap", "a"))
	c.delete()
}

func TestCDKRecordNamespaceChanges(t *testing.T) {
	t.Parallel()
	type setting struct{ option, limited bool }
	for name, change := range map[string][2]setting{
		"on":                    {{}, {option: true}},
		"off":                   {{option: true}, {}},
		"on, as the role loses": {{}, {option: true, limited: true}},
		"off, in a rollback":    {{option: true, limited: true}, {limited: true}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			role, id := r.swapped("'*'"), r.name[len(r.name)-8:]
			updated, deleted, old, renamed := r.addManifest(id+"A"), r.addManifest(id+"B"), r.addManifest(id+"Old"), r.addManifest(id+"New")
			chart, patch := r.addHelmChart(id+"Chart"), r.cdkResource("KubernetesPatch", id+"Patch")
			set := func(s setting) {
				r.config.RecordNamespace = map[bool]string{true: r.name}[s.option]
				for _, c := range []*cdkResource{updated, deleted, old, renamed, chart, patch} {
					if s.limited {
						c.always, c.Properties = merged(c.always, role), merged(c.Properties, role)
					}
				}
			}
			set(change[0])
			updated.create(mapA, configMap("pruned", ""))
			deleted.create(mapB)
			old.create(mapC)
			chart.serves(chart.next("Create", values(nil, configMap("dropped", ""))))
			patch.serves(patch.next("Create", patchOf("cm/a", "merge", `{"data": {"p": "v"}}`, `{"data": {"p": null}}`)))
			uid := r.get("ConfigMap", "c").GetUID()

			set(change[1])
			updated.update(mapA)
			deleted.delete()
			chart.serves(chart.next("Update", values(nil)))
			patch.delete()
			if !change[1].limited {
				renamed.create(mapC)
				old.delete()
				old = renamed
				home := map[bool]string{true: r.name, false: "kube-system"}[change[1].option]
				r.equal(r.recordsIn(), []string{home, home, home})
			}
			r.hasConfigMaps("a c web")
			r.equal([]any{r.get("ConfigMap", "c").GetUID(), r.field("ConfigMap", "a", "data")}, []any{uid, event{"k": "v"}})
			r.config.RecordNamespace = map[bool]string{true: r.name}[change[0].option]
			for _, c := range []*cdkResource{updated, old, chart} {
				if !change[0].limited {
					delete(c.Properties, "RoleArn")
				}
				c.delete()
			}
			r.hasConfigMaps("")
		})
	}
}

func TestCDKRollbackOfARenameKeepsTheObjectsThoughItsRecordIsOutOfReach(t *testing.T) {
	t.Parallel()
	for place, namespace := range map[string]string{"with another place": "$NS", "with none": "missing"} {
		t.Run(place, func(t *testing.T) {
			r := newRig(t)
			role := r.swapped("'*'")
			r.addManifest("Old").byKubectl("Create", mapA)
			installers["installed by helm"](r.addHelmChart("OldChart"), values(nil))
			renamed, chart := r.addManifest("New"), r.addHelmChart("NewChart")
			renamed.create(mapA)
			chart.serves(chart.next("Create", values(nil)))

			r.config.RecordNamespace = r.expand(namespace)
			for _, c := range []*cdkResource{renamed, chart} {
				c.Properties = merged(c.Properties, role)
				c.delete()
			}
			r.hasConfigMaps("a web")
		})
	}
}

func TestCDKResourcesOutliveTheirRecordNamespace(t *testing.T) {
	r := newRig(t)
	r.swapped("'*'")
	r.config.RecordNamespace = cluster.Namespace(t)
	const role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}"
	local, wide := r.addManifest("Local"), r.addManifest("Wide")
	local.create(mapA)
	wide.create(role)
	cluster.Delete(t, cluster.Get(t, "v1", "Namespace", "", r.config.RecordNamespace))
	testbed.Eventually(t, "the records to go", func() bool { return len(cluster.List(t, "v1", "Secret", r.config.RecordNamespace)) == 0 })

	wide.refuses("Update", object.ApplyFailed, "recordNamespace", role, mapB)
	wide.update(role)
	local.delete()
	wide.delete()
	r.hasConfigMaps("")
	r.equal(cluster.Get(t, "rbac.authorization.k8s.io/v1", "ClusterRole", "", r.name) == nil, true)
}
