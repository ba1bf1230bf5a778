package handler_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

var (
	mapA, mapB, mapC = configMap("a", "k: v"), configMap("b", "k: v"), configMap("c", "k: v")
	invalidService   = manifest("v1", "Service", "bad", "spec: {ports: [{port: 70000}]}")
)

func TestCDKTextStaysText(t *testing.T) {
	r := newRig(t)
	texts := event{"token": "{{TEXT}} {{{X}}} \\{{Y}}", "odd": "a\u00a0b \u2028 \ufeff \u007f \u0085 <&> 😀\r\n---\n"}
	c := r.addManifest("A", noPruning)
	c.serves(c.next("Create", event{"Manifest": asJSON([]event{{"apiVersion": "v1", "kind": "ConfigMap", "metadata": event{"name": "a", "namespace": "$NS"}, "data": texts}})}))
	r.equal(r.field("ConfigMap", "a", "data"), texts)
}

func TestCDKTakesWhatKubectlTakes(t *testing.T) {
	r := newRig(t)
	c := r.addManifest("A", noPruning, overwrite)
	large := configMap("large", "k: "+strings.Repeat("x", 300<<10))
	tokenless := stream(
		manifest("v1", "ServiceAccount", "web", "automountServiceAccountToken: false"),
		manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "web",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: web}]"),
		strings.Replace(webApp(""), "containers:", "serviceAccountName: web, containers:", 1))
	c.create("{apiVersion: v1, kind: List, items: ["+mapA+", "+mapB+"]}", configMap("a", "last: wins"), large, tokenless)
	r.hasConfigMaps("a b large")
	r.equal(r.field("ConfigMap", "a", "data"), event{"last": "wins"})
	c.delete()
	r.hasConfigMaps("")
}

func TestCDKPrunesOnlyWithALabel(t *testing.T) {
	t.Parallel()
	for name, create := range origins {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			labelled, plain := r.addManifest("A"), r.addManifest("B", noPruning)
			create(labelled, mapA, mapB)
			create(plain, mapC, configMap("d", ""))
			labelled.update(mapA)
			plain.update(mapC)
			r.hasConfigMaps("a c d")
			labelled.delete()
			plain.delete()
			r.hasConfigMaps("d")
		})
	}
}

func TestCDKCreateLeavesAStrangersObject(t *testing.T) {
	r := newRig(t)
	r.kubectl(configMap("a", "k: theirs, own: key"), "apply", "-f", "-")
	otherStack := r.addManifest("B")
	otherStack.Stack = "$NS-other"
	otherStack.create(mapB)

	for _, taken := range []string{mapA, mapB} {
		r.proxy.Reset()
		r.addManifest("A").refuses("Create", object.InvalidInput, "already exists", mapC, taken)
		r.wroteNothing()
	}

	// A Delete that follows the Create may be its rollback.
	c := r.addManifest("A", overwrite)
	c.create(mapA)
	r.equal(r.field("ConfigMap", "a", "data"), event{"k": "v"})
	c.delete()
	r.equal(r.field("ConfigMap", "a", "data"), event{"k": "theirs", "own": "key"})

	c.create(mapA)
	c.update(mapA, mapC)
	c.delete()
	r.hasConfigMaps("b")
}

func TestCDKCustomResourcesKeepTheirPlace(t *testing.T) {
	r := newRig(t)
	group := r.name + ".example.com"
	custom := func(kind, name string) string { return manifest(group+"/v1", kind, name, "spec: {}") }
	r.addManifest("A").create(custom("Rule", "first"), custom("Route", "second"), custom("Rule", "third"), webApp(""), mapA, custom("Rule", "last"),
		testbed.CRD(group, "Rule", true), testbed.CRD(group, "Route", true))
	var written []string
	for _, request := range r.proxy.Requests() {
		if _, path, inside := strings.Cut(request.Path, "/namespaces/"+r.name+"/"); inside && request.Status == http.StatusCreated {
			written = append(written, path)
		}
	}
	r.equal(written, []string{"rules/first", "routes/second", "rules/third", "configmaps/a", "deployments/web", "rules/last"})
}

func TestCDKSkipValidation(t *testing.T) {
	r := newRig(t)
	group := r.name + ".example.com"
	strictKind := strings.Replace(testbed.CRD(group, "Rule", true), "x-kubernetes-preserve-unknown-fields: true", "properties: {size: {type: integer}}", 1)
	r.addManifest("Kind").create(strictKind)
	odd := []string{
		webApp("colour: red, ports: [{containerPort: 80, speed: 1}], livenessProbe: {exec: {command: [x], shell: sh}}"),
		manifest("v1", "Secret", "s", "stringData: {k: v}, comment: none"),
		manifest(group+"/v1", "Rule", "r", "size: 1, weight: 2"),
	}
	r.addManifest("A").refuses("Create", object.InvalidInput, "field not declared", odd...)
	lenient := r.addManifest("A", event{"SkipValidation": "true"})
	lenient.create(odd...)
	lenient.update(append(odd, mapA)...)
	r.has(r.field("Deployment", "web", "spec", "template", "spec", "containers"), "[{ports: [{containerPort: 80}], livenessProbe: {exec: {command: [x]}}}]")
	r.has(cluster.Get(t, group+"/v1", "Rule", r.name, "r"), "size: 1")
	r.has(r.get("Secret", "s"), "data: {k: dg==}")
}

func TestCDKUndoesAFailedCreate(t *testing.T) {
	r := newRig(t)
	cluster.Create(t, "someone", r.expand(configMap("b", "k: theirs")))
	c, space := r.addManifest("A", overwrite), "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-new}}"
	r.onWrites("/deployments", testbed.Fail(http.StatusBadRequest))
	c.refuses("Create", object.InvalidInput, "Deployment $NS/web", space, mapA, webApp(""))
	r.hasConfigMaps("b")

	// Here the pre-flight passes, and the stranger's object is written before the failure.
	r.proxy.Intercept(func(request testbed.Request) (fault testbed.Fault) {
		if request.IsWrite() && strings.Contains(request.Path, "/deployments") && !request.Query.Has("dryRun") {
			r.equal(r.field("ConfigMap", "b", "data"), event{"k": "v"})
			fault = testbed.Fail(http.StatusBadRequest)
		}
		return fault
	})
	c.refuses("Create", object.InvalidInput, "Deployment $NS/web", mapA, mapB, webApp(""))
	r.hasConfigMaps("b")
	r.equal(r.field("ConfigMap", "b", "data"), event{"k": "theirs"})

	// The namespace was kept, and does not stand in the way of the next try.
	r.addManifest("A").create(space, mapA)
}

func TestCDKUndoesACreateThatRunsOutOfTime(t *testing.T) {
	r := newRig(t)
	r.timeout = 20 * time.Second
	r.onWrites("/deployments", testbed.Fault{Hang: true})
	r.addManifest("A").refuses("Create", object.Unavailable, "time ran out", mapA, webApp(""))
	r.mentions(r.log.String(), `"msg":"deleted"`)
	r.hasConfigMaps("")
}

func TestCDKRepeatedEventsUndoNothing(t *testing.T) {
	r := newRig(t)
	c := r.addManifest("A")
	create, update := c.next("Create", c.of(mapA, mapB)), c.next("Update", c.of(mapA))
	c.serves(create)
	c.serves(create)
	r.proxy.Intercept(func(request testbed.Request) (fault testbed.Fault) {
		if request.Path == "/apis/none.example.com/v1" {
			fault = testbed.Fail(http.StatusForbidden)
		}
		return fault
	})
	r.fails(merged(create, event{"ResourceProperties": merged(c.always, c.of(manifest("none.example.com/v1", "Rule", "r", "")))}), object.ApplyFailed)
	r.hasConfigMaps("a b")

	c.serves(update)
	c.update(mapA, mapB)
	c.serves(update)
	r.hasConfigMaps("a b")

	deletion := c.next("Delete")
	c.serves(deletion)
	c.create(mapA, mapB)
	c.serves(deletion)
	r.hasConfigMaps("a b")
}

func TestCDKFailedCreateSparesWhatWasRetained(t *testing.T) {
	r := newRig(t)
	r.addManifest("A").create(mapA)
	r.onWrites("/configmaps/b", testbed.Fail(http.StatusGone))
	r.addManifest("A").refuses("Create", object.ApplyFailed, "ConfigMap $NS/b", mapA, mapB)
	r.hasConfigMaps("a")
}

func TestCDKKeepsData(t *testing.T) {
	t.Parallel()
	for name, create := range origins {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			claim := func(name string) string {
				return manifest("v1", "PersistentVolumeClaim", name, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
			}
			first, second, third := r.addManifest("A"), r.addManifest("B", noPruning), r.addManifest("C")
			create(first, claim("pruned"), mapA)
			create(second, claim("deleted"), mapB)
			create(third, claim("unwanted"))
			first.update(mapA)
			second.delete()
			r.equal(r.names("v1", "PersistentVolumeClaim"), "deleted pruned unwanted")
			r.mentions(r.log.String(), "it holds data")
			second.create(claim("deleted"))

			r.config.DeleteData = true
			third.delete()
			r.equal(r.names("v1", "PersistentVolumeClaim"), "deleted pruned")
		})
	}
}

// There is only one aws-auth, so its cases take turns.
func TestCDKStockObjectsOutliveTheirResource(t *testing.T) {
	r := newRig(t)
	r.config.DeleteData = true
	awsAuth := func(data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: aws-auth, namespace: kube-system}, data: {" + data + "}}"
	}
	for name, create := range origins {
		for _, madeByEKS := range []bool{false, true} {
			if madeByEKS {
				cluster.Create(t, "vpcLambda", awsAuth("mapRoles: nodes"))
			}
			c := r.addManifest("AwsAuth", overwrite)
			create(c, awsAuth("mapRoles: one, mapUsers: one"))
			c.update(awsAuth("mapRoles: two, mapUsers: two"))
			c.update(awsAuth("mapRoles: three"))
			c.delete()
			live := cluster.Get(t, "v1", "ConfigMap", "kube-system", "aws-auth")
			if live == nil {
				t.Fatalf("%s, made by EKS %v: aws-auth is gone", name, madeByEKS)
			}
			r.equal(live.Object["data"], event{"mapRoles": "three"})
			cluster.Delete(t, live)
		}
	}
}

func TestCDKUndoesACreateThatBroughtAKind(t *testing.T) {
	r := newRig(t)
	group := r.name + ".example.com"
	r.addManifest("A").refuses("Create", object.InvalidInput, "Service $NS/bad", testbed.CRD(group, "Rule", true), manifest(group+"/v1", "Rule", "r", ""), invalidService)
	r.mentions(r.log.String(), `"msg":"created","requestType":"Create","resource":"A","apiVersion":"`+group)
	r.equal(r.names(group+"/v1", "Rule"), "")
}

func TestCDKAppliesHooksAndPassesOverNulls(t *testing.T) {
	r := newRig(t)
	hook := strings.Replace(mapA, "metadata: {", "metadata: {annotations: {helm.sh/hook: test}, ", 1)
	c := r.addManifest("A", noPruning)
	c.create(hook)
	r.hasConfigMaps("a")
	c.serves(c.next("Update", event{"Manifest": `[{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "b", "namespace": "$NS"}}]}, null]`}))
	r.hasConfigMaps("a b")
	c.delete()
	r.hasConfigMaps("a")
}

func TestCDKCreateTakesOnlyTheSameContentFromCDKsHandler(t *testing.T) {
	r := newRig(t)
	account := func(role string) string {
		return "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: $NS, annotations: {eks.amazonaws.com/role-arn: " + role + "}}}"
	}
	space := "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own}}"
	old, other := r.addManifest("Old"), r.addManifest("Other")
	other.Stack = "$NS-other"
	old.byKubectl("Create", space, account("ours"), mapA)
	for _, documents := range [][]string{{space, account("theirs")}, {account("ours"), configMap("a", "k: theirs")}} {
		other.refuses("Create", object.InvalidInput, "already exists", documents...)
		r.wroteNothing()
	}
	r.addManifest("New").create(space, account("ours"), mapB)
	old.delete()
	r.has(r.get("ServiceAccount", "web"), "metadata: {annotations: {eks.amazonaws.com/role-arn: ours}}")
	r.hasConfigMaps("b")
}
