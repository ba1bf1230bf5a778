package handler_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

func holding(names ...string) event {
	manifests := make([]string, len(names))
	for i, name := range names {
		manifests[i] = configMap(name, "a: b")
	}
	return event{"Manifest": stream(manifests...)}
}

func withID(id string) event { return event{"PhysicalResourceId": id} }

func after(old event) event { return event{"OldResourceProperties": old} }

func TestLifeOfAResource(t *testing.T) {
	r := newRig(t)
	id := r.answers(request("Create", "A", holding("a", "b")), success).PhysicalResourceID
	// Spelling out the defaults is no move.
	spelt := merged(holding("b", "c"), event{"ClusterName": "$NS", "Region": testbed.Region})
	r.equal(r.answers(request("Update", "A", spelt, withID(id), after(holding("a", "b"))), success).PhysicalResourceID, id)
	r.hasConfigMaps("b c")
	r.has(r.answers(request("Delete", "A", spelt, withID(id)), success), "{PhysicalResourceId: "+id+", Data: {Status: Deleted}}")
	r.hasConfigMaps("")
	r.answers(request("Delete", "A", spelt, withID(id)), success, "has no record")
}

func TestUpdateKeepsAnEarlierFunctionsID(t *testing.T) {
	r := newRig(t)
	for _, id := range []string{"kubectl-A", "made-by-another-provider"} {
		r.equal(r.answers(request("Update", "A", holding("a"), withID(id), after(event{})), success).PhysicalResourceID, id)
		r.equal(r.answers(request("Update", "A", event{"Manifest": "{"}, withID(id), after(event{})), failed).PhysicalResourceID, id)
		r.answers(request("Delete", "A", nil, withID(id)), success)
		r.hasConfigMaps("")
	}
}

func TestMovingToAnotherRegion(t *testing.T) {
	r := newRig(t)
	r.aws.AddCluster("eu-west-1", r.name, cluster.Config())
	here, there := holding("a"), merged(holding("b"), event{"Region": "eu-west-1"})

	// One API server plays both clusters, and keeps a record for each in a namespace of its own.
	r.file("applier.yaml", "recordNamespace: $NS")
	first := r.answers(request("Create", "A", here), success).PhysicalResourceID
	r.file("applier.yaml", "recordNamespace: kube-system")
	move := request("Update", "A", there, withID(first), after(here))
	second := r.answers(move, success).PhysicalResourceID
	if second == first {
		t.Fatal("CloudFormation would leave the old cluster's objects behind")
	}
	r.equal(r.answers(move, success).PhysicalResourceID, second)
	r.hasConfigMaps("a b")

	r.file("applier.yaml", "recordNamespace: $NS")
	r.answers(request("Delete", "A", here, withID(first)), success)
	r.hasConfigMaps("b")
}

func TestMovesDeleteNothingLive(t *testing.T) {
	r := newRig(t)
	here, nowhere, alias := holding("a"), merged(holding("a"), event{"ClusterName": "gone"}), merged(holding("a"), event{"ClusterName": "$NS-alias"})
	first := r.answers(request("Create", "A", here), success).PhysicalResourceID
	uid := r.get("ConfigMap", "a").GetUID()

	// The rollback of a failed move looks like a move too, and ends in a Delete of the first id.
	r.equal(r.answers(request("Update", "A", nowhere, withID(first), after(here)), failed).PhysicalResourceID, first)
	second := r.answers(request("Update", "A", here, withID(first), after(nowhere)), success).PhysicalResourceID
	r.answers(request("Delete", "A", nowhere, withID(first)), success)
	r.answers(request("Delete", "A", here, withID(first)), success, "now belongs to kubectl-A-")

	r.aws.AddCluster(testbed.Region, r.name+"-alias", cluster.Config())
	third := r.answers(request("Update", "A", alias, withID(second), after(here)), success).PhysicalResourceID
	r.answers(request("Delete", "A", here, withID(second)), success, "now belongs to "+third)
	r.has(r.get("ConfigMap", "a"), "metadata: {uid: "+string(uid)+"}")

	r.answers(request("Delete", "A", alias, withID(third)), success)
	r.hasConfigMaps("")
}

func TestRenameKeepsUIDs(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][2]string{"completed": {"A", "B"}, "rolled back": {"B", "A"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			uid := r.answers(request("Create", "A", holding("a")), success).Data["Uid"]
			r.equal(r.answers(request("Create", "B", holding("a")), success).Data["Uid"], uid)
			r.answers(request("Delete", order[0], nil), success, "Kept: ConfigMap $NS/a")
			r.has(r.get("ConfigMap", "a"), "{metadata: {uid: "+uid.(string)+"}, data: {a: b}}")
			r.answers(request("Delete", order[1], nil), success)
			r.hasConfigMaps("")
		})
	}
}

func TestDeleteAfterAFailedCreate(t *testing.T) {
	r := newRig(t)
	r.onWrites("configmaps/b", testbed.Fail(http.StatusForbidden))
	id := r.answers(request("Create", "A", holding("a", "b")), failed).PhysicalResourceID
	r.hasConfigMaps("a")
	r.answers(request("Delete", "A", holding("a", "b"), withID(id)), success)
	r.hasConfigMaps("")

	// Whatever failed the Create must not fail its rollback.
	for _, fault := range []event{
		{"Manifest": "{"}, {"Url": "s3://none/none"}, {"WaitSeconds": "soon"}, {"ClusterName": "gone"},
		{"ClusterName": []any{}}, {"SkipDeletionOnStackDelete": "yes"}, {"SecretReplacements": event{"a": "ssm:/none"}},
	} {
		properties := merged(holding("a"), fault, event{"FailOnDeleteError": "true"})
		r.answers(request("Create", "B", properties), failed)
		r.answers(request("Delete", "B", properties), success)
	}
}

func TestDeleteThatKeepsObjects(t *testing.T) {
	r := newRig(t)
	cluster.Create(t, "kubectl-create", r.expand(configMap("adopted", "k: v")))
	cluster.Apply(t, "addon", r.expand(configMap("borrowed", "own: key")))
	r.answers(request("Create", "A", merged(holding("adopted", "borrowed", "created"), event{"Adopt": "true"})), success)
	r.answers(request("Delete", "A", nil), success, "ConfigMap $NS/adopted", "ConfigMap $NS/borrowed")
	r.hasConfigMaps("adopted borrowed")
	r.has(r.get("ConfigMap", "borrowed"), "data: {own: key, a: b}")

	r.answers(request("Create", "B", holding("skipped")), success)
	r.answers(request("Delete", "B", event{"SkipDeletionOnStackDelete": "True"}), success)
	r.answers(request("Delete", "B", nil), success, "has no record")
	r.hasConfigMaps("adopted borrowed skipped")
}

func TestDeleteThatCannotFinish(t *testing.T) {
	r := newRig(t)
	id := withID(r.answers(request("Create", "A", holding("a")), success).PhysicalResourceID)
	r.onWrites("configmaps", testbed.Fail(http.StatusForbidden))
	r.answers(request("Delete", "A", nil, id), failed, "ConfigMap $NS/a", "SkipDeletionOnStackDelete")
	r.answers(request("Delete", "A", event{"FailOnDeleteError": " False"}, id), success, "may be left", "ConfigMap $NS/a")
	r.forbidRecords()
	r.answers(request("Delete", "A", nil, id), failed, "the record")

	r.aws.RemoveCluster(testbed.Region, r.name)
	r.proxy.Reset()
	r.answers(request("Delete", "A", event{"FailOnDeleteError": true}, id), success, "no such EKS cluster")
	r.equal(len(r.proxy.Requests()), 0)
}

func TestRepeatedRequestAppliesNothing(t *testing.T) {
	r := newRig(t)
	create := request("Create", "A", event{"Manifest": configMap("a", "v: old")})
	first := r.answers(create, success)
	r.answers(request("Update", "A", event{"Manifest": configMap("a", "v: new")}), success)
	r.proxy.Reset()
	repeat := r.answers(create, success)
	r.wroteNothing()
	r.equal([]any{repeat.PhysicalResourceID, repeat.Data["Uid"], repeat.Data["AppliedCount"]}, []any{first.PhysicalResourceID, first.Data["Uid"], 1.0})
	r.has(r.get("ConfigMap", "a"), "data: {v: new}")
}

func TestUpdatingClusterAndNewAccessEntry(t *testing.T) {
	r := ownAccount(t)
	r.aws.SetClusterStatus(testbed.Region, r.name, "UPDATING")
	r.aws.DenyAccess(true)
	r.log.onLine = func(line string) {
		if strings.Contains(line, "access entry") {
			r.aws.DenyAccess(false)
		}
	}
	r.answers(request("Create", "A", holding("a")), success)
	r.equal(r.proxy.Requests()[0].Status, http.StatusUnauthorized)
	r.hasConfigMaps("a")
}

func TestAStacksRollbackIsToldByItsProperties(t *testing.T) {
	t.Parallel()
	volume := func(policy string) event {
		return event{"Manifest": "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {persistentVolumeReclaimPolicy: " + policy +
			", capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], storageClassName: $NS, csi: {driver: fs.example.com, volumeHandle: h}}}"}
	}
	old := volume("Delete")
	unanswerable := event{"Outputs": event{"V": event{"ApiVersion": "v1", "Kind": "ConfigMap", "Namespace": "$NS", "Name": "never", "JsonPath": ".data.v"}}}
	for name, c := range map[string]struct {
		update, next event
		status, want string
	}{
		"of an Update that succeeded":  {volume("Retain"), old, success, "Retain"},
		"of an Update that failed":     {merged(volume("Retain"), unanswerable), old, failed, "Retain"},
		"none with another property":   {volume("Retain"), merged(old, event{"MaxPrune": "9"}), success, "Delete"},
		"none in a fix of the failure": {merged(volume("Retain"), unanswerable), merged(old, event{"MaxPrune": "9"}), failed, "Delete"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.answers(request("Create", "A", old), success)
			// CloudFormation's old properties have the ServiceToken too.
			update := request("Update", "A", c.update, after(request("Create", "A", old)["ResourceProperties"].(event)))
			r.answers(update, c.status)
			r.has(r.get("PersistentVolume", r.name), "spec: {persistentVolumeReclaimPolicy: Retain}")
			r.answers(request("Update", "A", c.next, after(update["ResourceProperties"].(event))), success)
			r.has(r.get("PersistentVolume", r.name), "spec: {persistentVolumeReclaimPolicy: "+c.want+"}")
		})
	}
}

func TestARenamedResourceKeepsItsObjects(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ leaves, stays, want string }{"completed": {"A", "B", "new"}, "rolled back": {"B", "A", "old"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.answers(request("Create", "A", event{"Manifest": configMap("a", "v: old")}), success)
			uid := r.get("ConfigMap", "a").GetUID()
			r.answers(request("Create", "B", event{"Manifest": configMap("a", "v: new")}), success)
			r.answers(request("Delete", c.leaves, nil), success)
			r.has(r.get("ConfigMap", "a"), "{metadata: {uid: "+string(uid)+"}, data: {v: "+c.want+"}}")
			r.answers(request("Delete", c.stays, nil), success)
			r.hasConfigMaps("")
		})
	}
}
