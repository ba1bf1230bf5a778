//go:build upgrade

package e2e_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
)

// An upgrade is a function whose code is replaced while its sets stay. It has a
// namespace and an EKS cluster of its own, both called ns.
type upgrade struct {
	*testing.T
	ns      string
	proxy   *testbed.Proxy
	asStack bool // sets are CloudFormation resources, and otherwise tasks'
	adopt   bool

	function *testbed.Function
	// latest is each set's last apply, and unanswered the one that was interrupted, if any.
	latest     map[string]event
	unanswered event
	// before holds the objects as they were when the code was replaced, by KIND/NAME.
	before map[string]*unstructured.Unstructured
}

// forEachCaller runs a test once with tasks and once with CloudFormation resources.
func forEachCaller(t *testing.T, name string, test func(*upgrade)) {
	for caller, asStack := range map[string]bool{"task": false, "stack": true} {
		t.Run(name+"/"+caller, func(t *testing.T) { test(newUpgrade(t, asStack)) })
	}
}

func newUpgrade(t *testing.T, asStack bool) *upgrade {
	t.Parallel()
	u := &upgrade{T: t, ns: cluster.Namespace(t), proxy: cluster.Proxy(t), asStack: asStack, latest: map[string]event{}}
	account.AddCluster(testbed.Region, u.ns, u.proxy.Config())
	return u
}

func (u *upgrade) deployRelease() {
	u.Helper()
	binary, err := testbed.Program("released-function")
	if err != nil {
		u.Fatal("the released function is not built: run `make test-upgrade`")
	}
	u.deploy(binary)
}

var buildWorker = sync.OnceValues(func() (string, error) { return testbed.BuildHelmWorker(filepath.Dir(functionBinary)) })

func (u *upgrade) deployCheckout() {
	u.Helper()
	_, err := buildWorker()
	must(u.T, err)
	u.deploy(functionBinary)
}

func (u *upgrade) deploy(binary string) {
	u.Helper()
	if u.function != nil {
		u.function.Stop()
	}
	function, err := testbed.StartFunction(u.Context(), binary, append(account.Env(), "CLUSTER_NAME="+u.ns))
	must(u.T, err)
	u.Cleanup(function.Stop)
	u.function, u.before = function, u.objects()
	u.proxy.Reset()
}

func (u *upgrade) setName(set string) string {
	if u.asStack {
		return u.stackID() + "/" + set
	}
	return u.ns + "-" + set
}

func (u *upgrade) stackID() string {
	return "arn:aws:cloudformation:us-east-1:111122223333:stack/" + u.ns + "/1"
}

// applyRequest returns a set's next task, Create or Update. source says where its manifests are.
func (u *upgrade) applyRequest(set string, source event) event {
	fields := event{"Namespace": u.ns, "Adopt": u.adopt}
	maps.Copy(fields, source)
	if u.asStack {
		u.latest[set] = u.stackRequest(set, fields)
	} else {
		maps.Copy(fields, event{"Action": "apply_manifests", "SetName": u.setName(set)})
		u.latest[set] = fields
	}
	return u.latest[set]
}

func (u *upgrade) stackRequest(set string, properties any) event {
	request := event{"RequestType": "Create", "RequestId": rand.Text(), "StackId": u.stackID(), "LogicalResourceId": set, "ResourceProperties": properties}
	if earlier := u.latest[set]; earlier != nil {
		maps.Copy(request, event{"RequestType": "Update", "PhysicalResourceId": "kubectl-" + set, "OldResourceProperties": earlier["ResourceProperties"]})
	}
	return request
}

func (u *upgrade) apply(set string, manifests ...string) {
	u.Helper()
	u.send(u.applyRequest(set, inline(manifests...)))
}

func inline(manifests ...string) event { return event{"Manifest": strings.Join(manifests, "\n---\n")} }

// task sends one for a set, whatever drives that, and checks the result for phrases.
func (u *upgrade) task(action, set string, fields event, phrases ...string) {
	u.Helper()
	fields["Action"], fields["SetName"] = action, u.setName(set)
	result, err := u.function.Invoke(u.Context(), fields)
	must(u.T, err)
	contains(u.T, string(result), phrases...)
}

func (u *upgrade) hasNoDrift(set string) {
	u.Helper()
	u.task("check_drift", set, event{}, `"DriftedCount":0`, `"CheckedCount":1`)
}

// sendInVain fails the test unless the request fails, and names this.
func (u *upgrade) sendInVain(request event, phrase string) {
	u.Helper()
	url := account.ResponseURL()
	if u.asStack {
		request["ResponseURL"] = url.URL
	}
	_, err := u.function.Invoke(u.Context(), request)
	said := fmt.Sprint(err)
	if answers := url.Received(); len(answers) == 1 && answers[0].Status == "FAILED" {
		said = answers[0].Reason
	}
	contains(u.T, said, phrase)
}

// applyAllAgain gives each set its manifests again. An interrupted request comes as it was, as Lambda retries it.
func (u *upgrade) applyAllAgain() {
	u.Helper()
	if u.unanswered != nil {
		u.send(u.unanswered)
	}
	for _, set := range slices.Sorted(maps.Keys(u.latest)) {
		if u.asStack {
			u.latest[set] = u.stackRequest(set, u.latest[set]["ResourceProperties"])
		}
		u.send(u.latest[set])
	}
}

func (u *upgrade) delete(set string) {
	u.Helper()
	request := event{"Action": "delete_manifests", "SetName": u.setName(set)}
	if u.asStack {
		// Without FailOnDeleteError any Delete is a SUCCESS.
		request = u.stackRequest(set, event{"FailOnDeleteError": "true"})
		request["RequestType"] = "Delete"
		delete(request, "OldResourceProperties")
	}
	u.send(request)
	if u.record(set) != nil {
		u.Errorf("the record of %s outlived its deletion", set)
	}
}

// send fails the test unless the request succeeds, and a resource keeps its id.
func (u *upgrade) send(request event) {
	u.Helper()
	url := account.ResponseURL()
	if u.asStack {
		request["ResponseURL"] = url.URL
	}
	if _, err := u.function.Invoke(u.Context(), request); err != nil {
		u.Fatalf("%v\n%s", err, u.function.Logs())
	}
	answers := url.Received()
	if len(answers) == 1 && request["RequestType"] == "Create" { // which has no id to keep, and may get one that names the cluster
		answers[0].PhysicalResourceID, _, _ = strings.Cut(answers[0].PhysicalResourceID, "@")
	}
	if u.asStack && (len(answers) != 1 || answers[0].Status != "SUCCESS" || answers[0].PhysicalResourceID != "kubectl-"+answers[0].LogicalResourceID) {
		u.Fatalf("want one SUCCESS with the same id for the %s:\n%s", request["RequestType"], u.function.Logs())
	}
}

// applyUntilKilled kills the function at its first write of a Deployment, which never arrives.
// The tiers before it are then in the cluster, and their result is in no record.
func (u *upgrade) applyUntilKilled(set string, source event) {
	u.Helper()
	writesDeployment := func(r testbed.Request) bool {
		return r.IsWrite() && !r.Query.Has("dryRun") && strings.Contains(r.Path, "/deployments/")
	}
	u.proxy.Reset()
	u.proxy.Intercept(func(r testbed.Request) testbed.Fault { return testbed.Fault{Hang: writesDeployment(r)} })
	u.unanswered = u.applyRequest(set, source)
	if u.asStack {
		u.unanswered["ResponseURL"] = account.ResponseURL().URL
	}
	var invocation sync.WaitGroup
	invocation.Go(func() { _, _ = u.function.Invoke(u.Context(), u.unanswered) }) // it ends with the emulator
	testbed.Eventually(u, "the write of a Deployment", func() bool { return slices.ContainsFunc(u.proxy.Requests(), writesDeployment) })
	u.function.Stop()
	invocation.Wait()
	u.proxy.Intercept(nil)

	if record := u.record(set); record == nil || !record.locked {
		u.Fatalf("want a lease left behind, got %+v", record)
	}
}

// A storedRecord is read as docs/record.md describes it, and not by the code under test.
type storedRecord struct {
	Set     string
	Entries []struct{ Name, UID string }
	locked  bool
}

func (r *storedRecord) hasIntent() bool {
	return slices.ContainsFunc(r.Entries, func(e struct{ Name, UID string }) bool { return e.UID == "" })
}

// record returns nil for a set that has none.
func (u *upgrade) record(set string) *storedRecord {
	u.Helper()
	for _, secret := range cluster.List(u, "v1", "Secret", "kube-system") {
		if secret.GetLabels()["eksapply.io/record"] != "true" {
			continue
		}
		encoded, _, _ := unstructured.NestedString(secret.Object, "data", "record")
		packed, err := base64.StdEncoding.DecodeString(encoded)
		must(u.T, err)
		text, err := gzip.NewReader(bytes.NewReader(packed))
		must(u.T, err)
		record := &storedRecord{locked: secret.GetAnnotations()["eksapply.io/locked-by"] != ""}
		must(u.T, json.NewDecoder(text).Decode(record))
		if record.Set == u.setName(set) {
			return record
		}
	}
	return nil
}

// inNamespace puts a manifest into the test's namespace, for other tools to send.
func (u *upgrade) inNamespace(manifest string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {namespace: "+u.ns+", ", 1)
}

// objects returns what the namespace holds, less Helm's records and what is on its way out.
func (u *upgrade) objects() map[string]*unstructured.Unstructured {
	u.Helper()
	objects := map[string]*unstructured.Unstructured{}
	for kind, apiVersion := range map[string]string{"ConfigMap": "v1", "Secret": "v1", "PersistentVolumeClaim": "v1", "Deployment": "apps/v1"} {
		for _, item := range cluster.List(u, apiVersion, kind, u.ns) {
			if item.GetName() != "kube-root-ca.crt" && item.GetLabels()["owner"] != "helm" && item.GetDeletionTimestamp() == nil {
				objects[kind+"/"+item.GetName()] = &item
			}
		}
	}
	return objects
}

// leaves checks that the namespace holds these objects and no others, and that none was made anew.
func (u *upgrade) leaves(want ...string) {
	u.Helper()
	live := u.objects()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(maps.Keys(live))); diff != "" {
		u.Fatalf("the objects (-want +got):\n%s", diff)
	}
	for name, now := range live {
		if before := u.before[name]; before != nil && before.GetUID() != now.GetUID() {
			u.Errorf("%s was made anew", name)
		}
	}
}

// untouched checks that objects have the uid, data and spec that they had before the code was replaced.
func (u *upgrade) untouched(names ...string) {
	u.Helper()
	live := u.objects()
	content := func(o *unstructured.Unstructured) event {
		return event{"uid": o.GetUID(), "data": o.Object["data"], "spec": o.Object["spec"]}
	}
	for _, name := range names {
		if u.before[name] == nil || live[name] == nil {
			u.Errorf("%s existed before: %v, and exists now: %v", name, u.before[name] != nil, live[name] != nil)
		} else if diff := cmp.Diff(content(u.before[name]), content(live[name])); diff != "" {
			u.Errorf("%s (-before +now):\n%s", name, diff)
		}
	}
}

// hasKeys checks some keys of a ConfigMap. A key that must be absent is nil.
func (u *upgrade) hasKeys(configMap string, want event) {
	u.Helper()
	live := cluster.Get(u, "v1", "ConfigMap", u.ns, configMap)
	if live == nil {
		u.Fatalf("ConfigMap %s is gone", configMap)
	}
	data, _ := live.Object["data"].(event)
	for key, value := range want {
		if data[key] != value {
			u.Errorf("%s of ConfigMap %s is %v, want %v", key, configMap, data[key], value)
		}
	}
}

// wroteNothing checks the requests since the code was replaced.
func (u *upgrade) wroteNothing() {
	u.Helper()
	u.wroteOnly(func(testbed.Request) bool { return false })
}

func (u *upgrade) wroteOnly(isAllowed func(testbed.Request) bool) {
	u.Helper()
	requests := u.proxy.Requests()
	if len(requests) == 0 {
		u.Error("no request went through the proxy")
	}
	for _, request := range requests {
		if request.IsWrite() && !request.Query.Has("dryRun") && !isAllowed(request) {
			u.Errorf("wrote: %s", request)
		}
	}
}
