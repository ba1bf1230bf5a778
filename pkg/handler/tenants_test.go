package handler_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	submit         = "submit_manifests"
	listJobs       = "list_jobs"
	resourceStatus = "get_resource_status"
	deleteResource = "delete_resource"
)

// newTenancy is a rig whose policy allows its namespace, and has these further keys.
func newTenancy(t *testing.T, policy string) *rig {
	r := newRig(t)
	r.file("applier.yaml", "policy: {allowedNamespaces: [$NS], "+policy+"}")
	return r
}

func (r *rig) submit(manifests ...string) event {
	r.Helper()
	return r.task(submit, event{"Manifests": stream(manifests...)})
}

func resourceOf(result event, i int) event { return result["resources"].([]any)[i].(event) }

func subject(apiVersion, kind, name string) event {
	return event{"ApiVersion": apiVersion, "Kind": kind, "Name": name, "Namespace": "$NS"}
}

func pod(name, spec string) string { return manifest("v1", "Pod", name, "spec: {"+spec+"}") }

func (r *rig) awaitJob(name, condition string) {
	r.Helper()
	testbed.Eventually(r, name+" to show "+condition, func() bool { return strings.Contains(asJSON(r.get("Job", name).Object["status"]), condition) })
}

const (
	complete = `"type":"Complete"`
	active   = `"active":1`
)

func TestEachManifestHasItsOwnStatus(t *testing.T) {
	r := newTenancy(t, "")
	r.has(r.task(submit, event{"Manifests": testbed.Parse(t, r.expand(stream(configMap("a", "v: x"), configMap("b", "v: x"))))}), `
success: true
cluster_id: $NS
region: us-east-1
errors: null
resources: [{api_version: v1, kind: ConfigMap, name: a, namespace: $NS, status: created}, {name: b, status: created}]`)

	result := r.submit(configMap("a", "v: x"), configMap("b", "w: z"), configMap("b", ""), configMap("Bad_Name", ""), "just text", configMap("c", ""))
	r.has(result, "{success: false, resources: [{status: unchanged}, {status: updated}, {status: failed}, {status: failed}, {status: failed}, {status: created}]}")
	r.mentions(result["errors"], "manifest 3 (ConfigMap $NS/b)", "same name", "manifest 4", "RFC 1123", "manifest 5")
	r.equal(r.get("ConfigMap", "b").Object["data"], event{"w": "z"})
}

func TestRefusedManifestsWriteNothing(t *testing.T) {
	r := newTenancy(t, "allowedKinds: [Pod, ConfigMap, Job, Fleet.$NS.example.com, Ghost.$NS.example.com]")
	cluster.Apply(t, "test", testbed.CRD(r.name+".example.com", "Fleet", false))
	cluster.Resource(t, r.name+".example.com/v1", "Fleet", "")
	for refused, violations := range map[string][]string{
		pod("a", "hostPID: true, containers: [{name: c, image: docker.io/x/y, securityContext: {privileged: true}, resources: {limits: {cpu: '1e3'}}}]"): {
			"hostPID", "privileged", "Docker Hub", "maxCPU",
		},
		pod("a", "containers: text"):                                   {"not a valid pod spec"},
		configMap("a", "x: &anchor v, z: *anchor"):                     {"alias"},
		manifest("v1", "Secret", "a", ""):                              {`kind "Secret"`},
		manifest("other.example.com/v1", "Job", "a", ""):               {`kind "Job.other.example.com"`},
		manifest("$NS.example.com/v1", "Fleet", "a", ""):               {"cluster-scoped"},
		manifest("$NS.example.com/v1", "Ghost", "a", ""):               {"no such kind"},
		"{apiVersion: v1, kind: ConfigMap}":                            {"metadata.name", `namespace "default"`},
		"{apiVersion: v1, kind: ConfigMap, metadata: 7}":               {"metadata.name"},
		configMap("a, annotations: {eksapply.io/origin: created}", ""): {"reserved"},
	} {
		result := r.submit(refused)
		r.has(result, "{success: false, resources: [{status: failed}]}")
		r.mentions(resourceOf(result, 0)["message"], violations...)
	}
	for _, request := range r.proxy.Requests() {
		if request.IsWrite() {
			t.Errorf("sent %s", request)
		}
	}
}

func TestTheNamespaceCheckedIsTheOneUsed(t *testing.T) {
	r := newTenancy(t, "allowAliases: true")
	other := cluster.Namespace(t)
	in := func(namespace, metadata string) event {
		return r.task(submit, event{"Namespace": namespace, "Manifests": "{data: {x: &other " + other + "}, apiVersion: v1, kind: ConfigMap, metadata: {" + metadata + "}}"})
	}
	r.has(in("$NS", "name: a"), "resources: [{status: created, namespace: $NS}]")
	r.has(in(other, "name: b, namespace: $NS"), "resources: [{status: created, namespace: $NS}]")
	for _, result := range []event{
		in(other, "name: c"), in(other, "name: c, namespace: ''"), in("$NS", "name: c, namespace: *other"), in("$NS", "name: c, <<: {namespace: *other}"),
	} {
		r.has(result, "resources: [{status: failed, namespace: "+other+"}]")
	}
	r.hasConfigMaps("a b")
	r.equal(cluster.Get(t, "v1", "ConfigMap", other, "c") == nil, true)
}

func TestPodDefaultsReachTheCluster(t *testing.T) {
	r := newTenancy(t, "podDefaults: {nodeSelector: {pool: tenants}, securityContext: {runAsUser: 1000, runAsNonRoot: true}}")
	r.submit(pod("a", "securityContext: {runAsUser: 7}, containers: [{name: c, image: busybox}]"))
	r.has(r.get("Pod", "a"), `
metadata: {labels: {eksapply.io/submitted: "true"}}
spec: {automountServiceAccountToken: false, nodeSelector: {pool: tenants}, securityContext: {runAsUser: 7, runAsNonRoot: true}}`)
}

func TestAnUpdateIsJudgedByItsResult(t *testing.T) {
	r := newTenancy(t, "")
	withCPU := func(amount string) string {
		return strings.Replace(deployment("web", ""), "image: busybox", "image: busybox, resources: {limits: {cpu: "+amount+"}}", 1)
	}
	r.submit(withCPU("1"))
	cluster.Apply(t, "operator", r.expand(manifest("apps/v1", "Deployment", "web",
		"spec: {template: {spec: {containers: [{name: sidecar, image: busybox, resources: {limits: {cpu: 6}}}]}}}")))
	r.proxy.Reset()
	r.mentions(resourceOf(r.submit(withCPU("6")), 0)["message"], "CPU total 12")
	r.wroteNothing()
	r.has(r.submit(withCPU("2")), "resources: [{status: updated}]")
	r.has(r.submit(withCPU("2")), "resources: [{status: unchanged}]")
}

func TestJobsOfTheSameName(t *testing.T) {
	r := newTenancy(t, "")
	long := strings.Repeat("x", 63)
	jobs := []string{job("done", ""), job(long, "testbed/job: run")}
	r.submit(jobs...)
	r.awaitJob("done", complete)
	done, running := r.get("Job", "done").GetUID(), r.get("Job", long).GetUID()

	r.proxy.Reset()
	dry := r.task(submit, event{"Manifests": stream(append(jobs, configMap("a", ""))...), "DryRun": true})
	r.has(dry, "{success: true, resources: [{status: unchanged}, {status: unchanged}, {status: unchanged, message: 'dry run: it would be created'}]}")
	r.has(r.submit(strings.Replace(jobs[0], "Never", "Always", 1)), "resources: [{status: failed}]")
	r.wroteNothing()

	result := r.submit(jobs...)
	r.has(result, "resources: [{name: done, status: created}, {status: created}]")
	r.equal([]bool{r.get("Job", "done").GetUID() == done, r.get("Job", long).GetUID() == running}, []bool{false, true})
	r.equal(r.names("batch/v1", "Job"), fmt.Sprint("done ", resourceOf(result, 1)["name"], " ", long))
}

func TestALostAnswerRunsNoJobTwice(t *testing.T) {
	r := newTenancy(t, "")
	r.submit(job("done", ""), job("running", "testbed/job: run"))
	r.awaitJob("done", complete)
	var cut sync.Map
	r.proxy.Intercept(func(request testbed.Request) testbed.Fault {
		_, again := cut.LoadOrStore(request.Method+request.Path, true)
		return testbed.Fault{Cut: request.IsWrite() && !again}
	})
	result := r.submit(job("done", "testbed/job: run"), job("new", "testbed/job: run"), job("running", "testbed/job: run"))
	r.has(result, "{success: true, resources: [{name: done}, {name: new}, {status: created}]}")
	r.equal(r.names("batch/v1", "Job"), fmt.Sprint("done new running ", resourceOf(result, 2)["name"]))
}

func TestListGetAndDeleteJobs(t *testing.T) {
	r := newTenancy(t, "")
	cluster.Apply(t, "platform", r.expand(job("platform", "")))
	r.submit(job("a, labels: {team: red}", ""), job("b", "testbed/job: fail"), job("c", "testbed/job: run"),
		strings.Replace(job("d", ""), "backoffLimit: 0", "suspend: true", 1))
	r.awaitJob("a", complete)
	r.awaitJob("b", `"type":"Failed"`)
	r.awaitJob("c", active)

	r.has(r.task(listJobs), `
jobs:
  - metadata: {name: a, namespace: $NS, labels: {team: red}}
    spec: {parallelism: 1, completions: 1, backoffLimit: 0}
    status: {active: 0, succeeded: 1, failed: 0}
  - status: {failed: 1}
  - status: {active: 1, completionTime: null, conditions: []}
  - metadata: {name: d}`)
	for status, name := range map[string]string{"completed": "a", "Failed": "b", "running": "c", "pending": "d"} {
		r.has(r.task(listJobs, event{"Status": status, "Namespace": "$NS"}), "jobs: [{metadata: {name: "+name+"}}]")
	}
	r.has(r.task(listJobs, event{"LabelSelector": "team in (red, blue)"}), "jobs: [{metadata: {name: a}}]")
	r.has(r.task(listJobs, event{"LabelSelector": "!eksapply.io/submitted"}), "jobs: []")

	c := subject("batch/v1", "Job", "c")
	r.has(r.task(resourceStatus, c), "{api_version: batch/v1, kind: Job, name: c, namespace: $NS, exists: true, status: {active: 1}, metadata: {name: c}, spec: {backoffLimit: 0}}")
	r.has(r.task(deleteResource, c, event{"DryRun": true}), "status: unchanged")
	r.has(r.task(deleteResource, c), "{api_version: batch/v1, kind: Job, name: c, namespace: $NS, status: deleted}")
	testbed.Eventually(t, "the Job's pod to go", func() bool { return !strings.Contains(" "+r.names("v1", "Pod"), " c-") })
	r.has(r.task(deleteResource, c), "status: unchanged")
	r.equal(keysOf(r.task(resourceStatus, c)), "api_version exists kind name namespace")
}

func TestListJobsIsPagedAndBounded(t *testing.T) {
	r := newTenancy(t, "")
	jobs := make([]string, 610)
	for i := range jobs {
		// A Job that another controller manages costs the test's cluster nothing.
		jobs[i] = strings.Replace(job(fmt.Sprintf("j%03d", i), ""), "backoffLimit: 0", "managedBy: example.com/nobody", 1)
	}
	r.has(r.submit(jobs...), "success: true")
	r.proxy.Reset()
	r.has(r.task(listJobs), "Truncated: true")
	pages := func() (count int) {
		for _, request := range r.proxy.Requests() {
			if request.Query.Get("limit") == "200" {
				count++
			}
		}
		r.proxy.Reset()
		return count
	}
	r.equal(pages(), 3)
	r.equal(r.task(listJobs, event{"Status": "failed"}), event{"jobs": []any{}})
	r.equal(pages(), 4)
}

func TestTenantsCannotReachThePlatform(t *testing.T) {
	r := newRig(t)
	r.file("applier.yaml", "{name: $NS, recordNamespace: $NS, policy: {allowedNamespaces: [$NS], allowedKinds: [ConfigMap, Secret, Job]}}")
	r.file("a.yaml", configMap("ours, labels: {eksapply.io/submitted: 'true'}", ""), configMap("squatted", "a: b"))
	r.submit(configMap("squatted", ""))
	r.fails(event{"Action": apply}, object.ApplyFailed, "a tenant submitted", "ConfigMap $NS/squatted")
	r.task(deleteResource, subject("v1", "ConfigMap", "squatted"))
	r.task(apply)
	cluster.Apply(t, "helm", r.expand(stream(configMap("foreign", ""), job("foreign", ""))))
	record := r.names("v1", "Secret")

	r.proxy.Reset()
	for _, target := range [][3]string{
		{"v1", "ConfigMap", "ours"}, {"v1", "ConfigMap", "squatted"}, {"v1", "ConfigMap", "foreign"}, {"batch/v1", "Job", "foreign"}, {"v1", "Secret", record},
	} {
		r.equal(keysOf(r.task(resourceStatus, subject(target[0], target[1], target[2]))), "api_version exists kind name namespace")
		r.has(r.task(deleteResource, subject(target[0], target[1], target[2])), "status: unchanged")
		r.mentions(resourceOf(r.submit(manifest(target[0], target[1], target[2], "")), 0)["message"], "refused")
	}
	for _, outside := range []event{{"Namespace": "kube-system"}, {"Kind": "ServiceAccount"}, {"Kind": "Namespace"}, {"Kind": strings.Repeat("K", 200_000)}} {
		r.has(r.task(deleteResource, subject("v1", "ConfigMap", "a"), outside), "status: failed")
		r.mentions(r.task(resourceStatus, subject("v1", "ConfigMap", "a"), outside)["errors"], "refused")
	}
	for _, namespace := range []string{"kube-system", strings.Repeat("n", 200_000)} {
		r.mentions(r.task(listJobs, event{"Namespace": namespace})["errors"], "refused")
	}
	r.wroteNothing()

	// Nor can a tenant write the record before the platform does.
	r.task(deleteManifests)
	r.mentions(resourceOf(r.submit(manifest("v1", "Secret", record, "")), 0)["message"], "reserved")
}

func TestTenantsGetNoSecretsData(t *testing.T) {
	r := newTenancy(t, "allowedKinds: [Secret]")
	r.submit(manifest("v1", "Secret", "a", "stringData: {v: swordfish}"))
	result := r.task(resourceStatus, subject("v1", "Secret", "a"))
	r.has(result, "exists: true")
	r.hides("swordfish", result, r.log)
}

func TestMalformedRequestsOfTenants(t *testing.T) {
	r := newTenancy(t, "")
	for _, action := range []string{submit, listJobs, resourceStatus, deleteResource} {
		for field, value := range map[string]any{
			"RoleArn": "arn:aws:iam::111122223333:role/admin", "Url": "s3://a/b", "SecretReplacements": event{"a": "ssm:b"},
			"Manifest": "a", "ImageReplacements": event{}, "SetName": "a", "Adopt": true, "Outputs": event{}, "WaitSeconds": 1,
		} {
			r.fails(event{"Action": action, field: value}, object.InvalidInput, field+" is not allowed")
		}
		r.fails(event{"Action": action, "ClusterName": "other"}, object.InvalidInput, "ClusterName must be $NS")
	}
	r.equal(len(r.proxy.Requests()), 0)

	for want, e := range map[string]event{
		"no manifest to submit":      {"Action": submit},
		"Manifests must be":          {"Action": submit, "Manifests": 1},
		"Manifests:2":                {"Action": submit, "Manifests": "a: b\n\tc: d"},
		"at most 1000":               {"Action": submit, "Manifests": strings.Repeat(configMap("a", "")+"\n---\n", 1001)},
		"must be pending":            {"Action": listJobs, "Status": "done"},
		"LabelSelector is malformed": {"Action": listJobs, "LabelSelector": "a in b"},
		"name is missing":            merged(subject("v1", "Pod", ""), event{"Action": deleteResource}),
		"may not be":                 merged(subject("v1", "Pod", "a/log"), event{"Action": resourceStatus}),
		"must look like":             merged(subject("../v1", "Pod", "a"), event{"Action": resourceStatus}),
	} {
		r.fails(e, object.InvalidInput, want)
	}
	r.wroteNothing()

	r.config.Bundle = nil
	r.fails(event{"Action": listJobs}, object.InvalidInput, "no policy")
}

func TestATenantOpensNoPortToTheOutside(t *testing.T) {
	t.Parallel()
	service := func(spec string) string {
		return manifest("v1", "Service", "a", "spec: {ports: [{port: 80}], "+spec+"}")
	}
	for name, c := range map[string]struct{ manifest, key string }{
		"hostPort":     {manifest("v1", "Pod", "a", "spec: {containers: [{name: a, image: busybox, ports: [{containerPort: 80, hostPort: 8080}]}]}"), "hostPort"},
		"externalIPs":  {service("externalIPs: [192.0.2.1]"), "externalIPs"},
		"LoadBalancer": {service("type: LoadBalancer"), "publicServices"},
		"NodePort":     {service("type: NodePort"), "publicServices"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			submission := event{"Namespace": "$NS", "Manifests": "---\n" + c.manifest}
			r.file("applier.yaml", "policy: {allowedNamespaces: [$NS]}")
			r.mentions(r.task("submit_manifests", submission)["errors"], name+" is not allowed")
			r.file("applier.yaml", "policy: {allowedNamespaces: [$NS], block: {"+c.key+": false}}")
			r.has(r.task("submit_manifests", submission), "success: true")
		})
	}
}
