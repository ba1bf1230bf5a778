//go:build upgrade

// These tests hand sets from the released function, which `make test-upgrade`
// builds, to the checkout's.

package e2e_test

import (
	"maps"
	"slices"
	"testing"
)

const (
	passwordManifest = "{apiVersion: v1, kind: Secret, metadata: {name: password, annotations: {eksapply.io/generate-keys: password}}}"
	claimManifest    = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	pinnedManifest   = `{apiVersion: v1, kind: ConfigMap, metadata: {name: pinned, annotations: {eksapply.io/prune: "false"}}}`
)

func configMapManifest(name, data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {" + data + "}}"
}

func deploymentManifest(name, moreSpec string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name + "}, spec: {selector: {matchLabels: {app: " + name + "}}, " +
		"template: {metadata: {labels: {app: " + name + "}}, spec: {containers: [{name: main, image: busybox}]}}, " + moreSpec + "}}"
}

// sequels are the ways to carry on, by name. Each starts from sets of its own.
type sequels map[string]func(*upgrade)

// carryOn has the released function make sets, and the checkout's play each sequel.
func carryOn(t *testing.T, makeSets func(*upgrade), ways sequels) {
	t.Parallel()
	for name, sequel := range ways {
		forEachCaller(t, name, func(u *upgrade) {
			u.deployRelease()
			makeSets(u)
			u.deployCheckout()
			sequel(u)
		})
	}
}

func nothingChanges(u *upgrade) {
	u.applyAllAgain()
	all := slices.Collect(maps.Keys(u.before))
	u.leaves(all...)
	u.untouched(all...)
	if !u.asStack { // a resource's record takes each request's id
		u.wroteNothing()
	}
}

func TestUpgradeOfAnOwnedSet(t *testing.T) {
	web := deploymentManifest("web", "")
	carryOn(t, func(u *upgrade) {
		u.apply("A", configMapManifest("settings", "a: x, b: x"), configMapManifest("extra", ""), web, passwordManifest, claimManifest, pinnedManifest)
	}, sequels{
		"unchanged": nothingChanges,
		"pruned": func(u *upgrade) {
			u.apply("A", configMapManifest("settings", "a: x"), web)
			u.leaves("ConfigMap/settings", "Deployment/web", "Secret/password", "PersistentVolumeClaim/data", "ConfigMap/pinned")
			u.untouched("Deployment/web", "Secret/password", "PersistentVolumeClaim/data")
			u.hasKeys("settings", event{"a": "x", "b": nil})
		},
		"deleted": func(u *upgrade) {
			u.delete("A")
			u.leaves("Secret/password", "PersistentVolumeClaim/data", "ConfigMap/pinned")
			u.untouched("Secret/password", "PersistentVolumeClaim/data")
		},
	})
}

func TestUpgradeOfAnAdoptedSet(t *testing.T) {
	web := deploymentManifest("web", "")
	carryOn(t, func(u *upgrade) {
		for _, manifest := range []string{configMapManifest("settings", "a: x, foreign: x"), configMapManifest("extra", "a: x"), deploymentManifest("web", "replicas: 2")} {
			cluster.Create(u, "kubectl-create", u.inNamespace(manifest))
		}
		u.adopt = true
		u.apply("A", configMapManifest("settings", "a: x, b: x"), configMapManifest("extra", "a: x"), web, configMapManifest("created", ""))
	}, sequels{
		"unchanged": nothingChanges,
		"pruned": func(u *upgrade) {
			u.apply("A", configMapManifest("settings", "a: x"), web)
			u.leaves("ConfigMap/settings", "Deployment/web")
			u.untouched("Deployment/web")
			u.hasKeys("settings", event{"a": "x", "b": nil, "foreign": "x"})
		},
		"deleted": func(u *upgrade) {
			u.delete("A")
			if !u.asStack {
				u.leaves()
				return
			}
			u.leaves("ConfigMap/settings", "ConfigMap/extra", "Deployment/web")
			u.untouched("ConfigMap/extra", "Deployment/web")
			u.hasKeys("settings", event{"a": "x", "foreign": "x"})
		},
	})
}

func TestUpgradeOfASetThatBorrows(t *testing.T) {
	const agentPatch = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: agent, annotations: {team: shop}}}"
	carryOn(t, func(u *upgrade) {
		cluster.Apply(u, "addon", u.inNamespace(configMapManifest("auth", "mapRoles: theirs")))
		cluster.Apply(u, "addon", u.inNamespace(deploymentManifest("agent", "replicas: 2")))
		u.apply("A", configMapManifest("auth", "mapUsers: ours, mapAccounts: ours"), agentPatch, configMapManifest("created", ""))
	}, sequels{
		"unchanged": nothingChanges,
		"pruned": func(u *upgrade) {
			u.apply("A", configMapManifest("auth", "mapUsers: ours"))
			u.leaves("ConfigMap/auth", "Deployment/agent")
			u.untouched("Deployment/agent")
			u.hasKeys("auth", event{"mapRoles": "theirs", "mapUsers": "ours", "mapAccounts": nil})
		},
		"deleted": func(u *upgrade) {
			u.delete("A")
			u.leaves("ConfigMap/auth", "Deployment/agent")
			u.untouched("Deployment/agent")
			u.hasKeys("auth", event{"mapRoles": "theirs"})
		},
	})
}

// catchUp lets tasks record the versions that another set's write gave their objects,
// as the released function too would on its next run.
func catchUp(u *upgrade) {
	if !u.asStack {
		u.applyAllAgain()
	}
}

func TestUpgradeInTheMiddleOfARename(t *testing.T) {
	settings, web := configMapManifest("settings", "a: x"), deploymentManifest("web", "")
	deleteBoth := func(first, last string) func(*upgrade) {
		return func(u *upgrade) {
			u.delete(first)
			u.leaves("ConfigMap/settings", "Deployment/web", "Secret/password")
			u.untouched("ConfigMap/settings", "Deployment/web", "Secret/password")
			u.delete(last)
			u.leaves("Secret/password")
			u.untouched("Secret/password")
		}
	}
	carryOn(t, func(u *upgrade) {
		u.apply("Old", settings, web, passwordManifest)
		u.apply("New", settings, web, passwordManifest)
		catchUp(u)
	}, sequels{
		"unchanged": nothingChanges,
		"pruned": func(u *upgrade) {
			u.apply("Old", passwordManifest)
			u.untouched("ConfigMap/settings", "Deployment/web", "Secret/password")
			u.apply("New", web, passwordManifest)
			u.leaves("Deployment/web", "Secret/password")
			u.untouched("Deployment/web", "Secret/password")
		},
		"deleted":     deleteBoth("Old", "New"),
		"rolled back": deleteBoth("New", "Old"),
	})
}

func TestUpgradeOfASetThatAddsToAnothers(t *testing.T) {
	carryOn(t, func(u *upgrade) {
		u.apply("Owner", configMapManifest("settings", "a: owner"))
		u.apply("Adder", configMapManifest("settings", "b: adder, c: adder"), configMapManifest("extra", ""))
		catchUp(u)
	}, sequels{
		"unchanged": nothingChanges,
		"pruned": func(u *upgrade) {
			u.apply("Adder", configMapManifest("settings", "b: adder"))
			u.leaves("ConfigMap/settings")
			u.hasKeys("settings", event{"a": "owner", "b": "adder", "c": nil})

			u.apply("Adder", configMapManifest("other", ""))
			u.leaves("ConfigMap/settings", "ConfigMap/other")
			u.hasKeys("settings", event{"a": "owner"})
		},
		"deleted": func(u *upgrade) {
			u.delete("Adder")
			u.leaves("ConfigMap/settings")
			u.hasKeys("settings", event{"a": "owner"})
			u.delete("Owner")
			u.leaves()
		},
	})
}

func TestUpgradeAfterAKilledFirstRun(t *testing.T) { carryOnAfterAKill(t) }

func TestUpgradeAfterAKilledLaterRun(t *testing.T) {
	carryOnAfterAKill(t, configMapManifest("settings", "a: earlier"), configMapManifest("dropped", ""))
}

// The killed run has written all but its Deployment, and pruned nothing of the earlier one.
func carryOnAfterAKill(t *testing.T, earlier ...string) {
	settings := configMapManifest("settings", "a: x")
	keptData := func(u *upgrade) {
		u.Helper()
		u.untouched("Secret/password", "PersistentVolumeClaim/data")
		u.hasKeys("auth", event{"mapRoles": "theirs"})
	}
	carryOn(t, func(u *upgrade) {
		cluster.Apply(u, "addon", u.inNamespace(configMapManifest("auth", "mapRoles: theirs")))
		if len(earlier) > 0 {
			u.apply("A", earlier...)
		}
		u.applyUntilKilled("A", inline(settings, configMapManifest("extra", "a: x"), configMapManifest("auth", "mapUsers: ours"),
			passwordManifest, claimManifest, deploymentManifest("web", "")))
		if !u.record("A").hasIntent() {
			u.Fatal("want an intent left behind")
		}
		u.hasKeys("extra", event{"a": "x"})
	}, sequels{
		"unchanged": func(u *upgrade) {
			u.applyAllAgain()
			u.leaves("ConfigMap/settings", "ConfigMap/extra", "ConfigMap/auth", "Secret/password", "PersistentVolumeClaim/data", "Deployment/web")
			u.untouched("ConfigMap/settings", "ConfigMap/auth")
			keptData(u)
			if record := u.record("A"); record == nil || record.locked || record.hasIntent() {
				u.Errorf("want the lease and the intents gone, got %+v", record)
			}
		},
		"pruned": func(u *upgrade) {
			u.apply("A", settings)
			u.leaves("ConfigMap/settings", "ConfigMap/auth", "Secret/password", "PersistentVolumeClaim/data")
			keptData(u)
		},
		"deleted": func(u *upgrade) {
			u.delete("A")
			u.leaves("ConfigMap/auth", "Secret/password", "PersistentVolumeClaim/data")
			keptData(u)
		},
	})
}

func TestUpgradeOfAPatchThatSavedValues(t *testing.T) {
	patch := func(data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: auth, annotations: {eksapply.io/restore: 'true'}}, data: {" + data + "}}"
	}
	theirs := event{"mapRoles": "theirs", "removed": "theirs", "mapUsers": nil}
	carryOn(t, func(u *upgrade) {
		cluster.Apply(u, "addon", u.inNamespace(configMapManifest("auth", "mapRoles: theirs, removed: theirs")))
		u.apply("A", patch("mapRoles: ours, mapUsers: ours, removed: null"))
		u.hasKeys("auth", event{"mapRoles": "ours", "removed": nil})
	}, sequels{
		"unchanged": nothingChanges,
		"narrowed": func(u *upgrade) {
			u.apply("A", patch("mapUsers: ours"))
			u.hasKeys("auth", event{"mapRoles": "theirs", "removed": "theirs", "mapUsers": "ours"})
		},
		"pruned":  func(u *upgrade) { u.apply("A", configMapManifest("other", "")); u.hasKeys("auth", theirs) },
		"deleted": func(u *upgrade) { u.delete("A"); u.hasKeys("auth", theirs) },
	})
}

func TestUpgradeOfASetWithRevisions(t *testing.T) {
	carryOn(t, func(u *upgrade) {
		u.apply("A", configMapManifest("settings", "a: first"))
		u.apply("A", configMapManifest("settings", "a: second"), configMapManifest("added", ""))
	}, sequels{
		"rolled back": func(u *upgrade) {
			u.task("rollback_manifests", "A", event{}, `"RolledBackTo":1`)
			u.hasKeys("settings", event{"a": "first"})
			u.leaves("ConfigMap/settings")
		},
		"mended": func(u *upgrade) {
			u.hasNoDrift("A")
			cluster.Delete(u, u.before["ConfigMap/settings"])
			u.task("check_drift", "A", event{"Mend": true}, `"MendedCount":1`)
			u.hasKeys("settings", event{"a": "second"})
		},
	})
}
