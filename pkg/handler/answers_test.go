package handler_test

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func (r *rig) forbidRecords() {
	r.proxy.Intercept(func(request testbed.Request) testbed.Fault {
		if strings.Contains(request.Path, "/secrets") {
			return testbed.Fail(http.StatusForbidden)
		}
		return testbed.Fault{}
	})
}

func TestTheDeleteAfterACreateThatWroteNothingSucceeds(t *testing.T) {
	r := newRig(t)
	r.forbidRecords()
	for _, properties := range []event{holding("a"), {"Manifest": "{"}, merged(holding("a"), event{"WaitSeconds": "soon"})} {
		id := r.answers(request("Create", "A", properties), failed).PhysicalResourceID
		r.answers(request("Delete", "A", properties, withID(id)), success)
	}
}

func TestAFailedCreateBehindAProviderIsUndone(t *testing.T) {
	r := newRig(t)
	r.config.BehindProvider = true
	r.onWrites("configmaps/b", testbed.Fail(http.StatusForbidden))
	r.fails(request("Create", "A", holding("a", "b")), object.ApplyFailed)
	r.hasConfigMaps("")

	// What fails then is only the repeat of a Create that has succeeded.
	create := request("Create", "B", merged(holding("a"), event{"Outputs": event{"V": event{"Kind": "ConfigMap", "JsonPath": ".data.a"}}}))
	_, failure := r.invoke(create)
	r.equal(failure.Message, "")
	cluster.Patch(t, "someone", r.get("ConfigMap", "a"), `{"data": null}`)
	r.fails(create, object.NotReady)
	r.hasConfigMaps("a")
}

func TestAChangeOfTheDefaultClusterIsAMove(t *testing.T) {
	r := newRig(t)
	other := cluster.Proxy(t)
	r.aws.AddCluster(testbed.Region, r.name+"-new", other.Config())
	// One API server plays both clusters, and keeps a record for each in a namespace of its own.
	r.file("applier.yaml", "recordNamespace: $NS")
	first := r.answers(request("Create", "A", holding("a")), success).PhysicalResourceID

	r.config.ClusterName = r.name + "-new"
	r.file("applier.yaml", "recordNamespace: "+cluster.Namespace(t))
	if r.answers(request("Update", "A", holding("b"), withID(first), after(holding("a"))), success).PhysicalResourceID == first {
		t.Fatal("CloudFormation would leave the old cluster's objects behind")
	}
	other.Reset()
	r.file("applier.yaml", "recordNamespace: $NS")
	r.answers(request("Delete", "A", holding("a"), withID(first)), success)
	r.hasConfigMaps("b")
	r.equal(len(other.Requests()), 0)
}

func TestEachClusterHasItsOwnStatus(t *testing.T) {
	r := newRig(t)
	r.aws.AddCluster("eu-west-1", r.name, cluster.Config())
	r.task(apply, holding("a"))
	r.task(apply, holding("a", "b"), event{"Region": "eu-west-1"})
	r.mentions(r.status("base-manifests", "applied"), "applied=1")
	r.mentions(r.aws.Parameter(r.expand("/$NS/clusters/eu-west-1/$NS/base-manifests")), "applied=2")

	// A function without a default cluster may still serve only one.
	r.config.ClusterName = ""
	r.task(apply, holding("a", "b", "c"), event{"ClusterName": "$NS"})
	r.mentions(r.status("base-manifests", "applied"), "applied=3")
	r.mentions(r.aws.Parameter(r.expand("/$NS/clusters/"+testbed.Region+"/$NS/base-manifests")), "applied=3")
}

func TestNoLogLevelDropsTheMetrics(t *testing.T) {
	r := newRig(t)
	r.task(apply, holding("a"), event{"SetName": "$NS"})
	for _, level := range []slog.Level{slog.LevelWarn, slog.LevelError, slog.LevelError + 4} {
		log := &transcript{}
		r.config.Logger = slog.New(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: level}))
		r.task("check_drift", event{"SetName": "$NS"})
		r.mentions(log, `"DriftedObjects":0`)
	}
}

func TestAStackAndATaskThatShareObjectsBothSaySo(t *testing.T) {
	r := newRig(t)
	r.answers(request("Create", "A", holding("a", "b")), success)
	r.mentions(r.task(apply, holding("a", "b"), event{"SetName": "$NS-copy"})["Warnings"], "$NS/A", "ConfigMap $NS/a", "--keep-objects")
	r.answers(request("Update", "A", holding("a"), after(holding("a", "b"))), success, "ConfigMap $NS/b", "$NS-copy", "--keep-objects")
}

func TestUndoingACreateSparesWhatAnEarlierResourceWasRetainedWith(t *testing.T) {
	t.Parallel()
	unanswerable := event{"Outputs": event{"V": event{"Kind": "ConfigMap", "Name": "never", "JsonPath": ".data.v"}}}
	for name, c := range map[string]struct {
		again  event
		status string
	}{
		"it is refused":           {event{"Manifest": "{"}, failed},
		"it fails":                {merged(holding("live", "new"), unanswerable), failed},
		"another resource fails":  {holding("live", "new"), success},
		"it lacks what was there": {holding("new"), success},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.answers(request("Create", "A", holding("live")), success)
			id := r.answers(request("Create", "A", c.again), c.status).PhysicalResourceID
			r.answers(request("Delete", "A", c.again, withID(id)), success)
			r.hasConfigMaps("live")
		})
	}
}

func TestADeleteWithAMalformedSwitchFailsIfItsSetExists(t *testing.T) {
	r := newRig(t)
	id := withID(r.answers(request("Create", "A", holding("a")), success).PhysicalResourceID)
	r.answers(request("Delete", "A", event{"DeleteData": "yes"}, id), failed, "DeleteData must be")
	r.hasConfigMaps("a")
}

func TestAFailedMoveToANewDefaultClusterIsUndone(t *testing.T) {
	r := newRig(t)
	r.aws.AddCluster(testbed.Region, r.name+"-new", r.proxy.Config())
	r.file("applier.yaml", "recordNamespace: $NS")
	id := withID(r.answers(request("Create", "A", holding("a")), success).PhysicalResourceID)

	r.config.ClusterName = r.name + "-new"
	r.file("applier.yaml", "recordNamespace: "+cluster.Namespace(t))
	r.onWrites("configmaps/c", testbed.Fail(http.StatusForbidden))
	r.answers(request("Update", "A", holding("b", "c"), id, after(holding("a"))), failed)
	r.hasConfigMaps("a")
}
