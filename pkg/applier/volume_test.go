package applier_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func volume(handle, policy, more string) string {
	return manifest("PersistentVolume/NS", "spec: {"+more+" capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], storageClassName: NS,",
		"  persistentVolumeReclaimPolicy: "+policy+", csi: {driver: fs.example.com, volumeHandle: "+handle+"}}")
}

const (
	reserved  = "claimRef: {namespace: NS, name: data},"
	dataClaim = "PersistentVolumeClaim/data"
)

var claimUser = manifest("Pod/user", "spec: {nodeSelector: {pool: none}, containers: [{name: app, image: 'pause:1'}], volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]}")

// boundScene has a volume with the handle "old", bound to a claim.
func boundScene(t *testing.T, policy, more string) scene {
	s := newScene(t)
	s.apply(volume("old", policy, more), claim("data"))
	s.awaitField(dataClaim, ".status.phase", "Bound")
	return s
}

// useClaim has a running Pod hold the claim.
func (s scene) useClaim() {
	s.given("someone", strings.Replace(claimUser, "nodeSelector: {pool: none},", "", 1))
	s.awaitField("Pod/user", ".status.phase", "Running")
}

func (s scene) loseVolume() {
	cluster.Delete(s, s.get("PersistentVolume/NS"))
	s.patch("someone", "PersistentVolume/NS", `{"metadata": {"finalizers": null}}`)
	s.awaitField(dataClaim, ".status.phase", "Lost")
}

func TestAVolumeWithANewHandleIsSwappedUnderItsClaim(t *testing.T) {
	t.Parallel()
	for name, more := range map[string]string{"reserved in the manifest": reserved, "bound by the controller": ""} {
		t.Run(name, func(t *testing.T) {
			s := boundScene(t, "Retain", more)
			s.useClaim()
			defer s.keepsUID(dataClaim)()
			report := s.apply(volume("new", "Retain", more), claim("data"))
			s.wantOutcomes(report, "recreated PersistentVolume/NS", "unchanged "+dataClaim)
			s.wantField("PersistentVolume/NS", ".spec.csi.volumeHandle}{.status.phase", "newBound")
			s.wantField(dataClaim, ".status.phase", "Bound")

			s.apply(volume("new", "Retain", more+"mountOptions: [flock],"), claim("data"))
			s.wantField("PersistentVolume/NS", ".spec.claimRef.uid", s.uid(dataClaim))
		})
	}
}

func TestASwapThatWasCutShortIsFinished(t *testing.T) {
	t.Parallel()
	for name, contentType := range map[string]string{"before the finalizer is removed": "merge-patch", "before the new volume": "apply-patch"} {
		t.Run(name, func(t *testing.T) {
			s := boundScene(t, "Retain", reserved)
			defer s.keepsUID(dataClaim)()
			var deleted atomic.Bool
			s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
				if deleted.Load() && strings.Contains(r.Path, "persistentvolumes/") && strings.Contains(r.Header.Get("Content-Type"), contentType) {
					return testbed.Fail(http.StatusForbidden)
				}
				deleted.CompareAndSwap(false, r.Method == http.MethodDelete)
				return testbed.Fault{}
			})
			_, err := s.try(volume("new", "Retain", reserved), claim("data"))
			s.wantError(err, object.ApplyFailed, "PersistentVolume NS")

			s.proxy.Intercept(nil)
			if contentType == "apply-patch" {
				s.awaitField(dataClaim, ".status.phase", "Lost")
			}
			s.apply(volume("new", "Retain", reserved), claim("data"))
			s.wantField("PersistentVolume/NS", ".spec.csi.volumeHandle", "new")
			s.wantField(dataClaim, ".status.phase", "Bound")
		})
	}
}

func TestAVolumeWhoseDataWouldBeDestroyedIsNotSwapped(t *testing.T) {
	s := boundScene(t, "Delete", reserved)
	defer s.keepsUID("PersistentVolume/NS", dataClaim)()
	asked := strings.Replace(volume("new", "Retain", reserved), "name: NS}", "name: NS"+annotated(mayLoseData)+"}", 1)
	_, err := s.try(asked, claim("data"))
	s.wantError(err, object.InvalidInput, "destroy its data", "Retain")
	s.wantField("PersistentVolume/NS", ".metadata.deletionTimestamp", "")
}

func TestAVolumeWithTheSameHandleOnlyWarns(t *testing.T) {
	s := boundScene(t, "Retain", reserved)
	defer s.keepsUID("PersistentVolume/NS")()
	for range 2 {
		report := s.apply(volume("old, volumeAttributes: {dns: other}", "Retain", reserved), claim("data"))
		s.wantText(strings.Join(report.Warnings, "\n"), "PersistentVolume NS", "handle is the same")
	}
}

func TestALostClaimIsBoundAgain(t *testing.T) {
	s := boundScene(t, "Retain", reserved)
	defer s.keepsUID(dataClaim)()
	s.loseVolume()
	s.wantOutcomes(s.apply(volume("old", "Retain", reserved), claim("data")), "created PersistentVolume/NS", "updated "+dataClaim)
	s.wantField(dataClaim, ".status.phase", "Bound")
}

func TestALostClaimWithNoVolumeIsRecreatedUnlessAPodUsesIt(t *testing.T) {
	s := boundScene(t, "Retain", reserved)
	s.given("someone", claimUser)
	s.loseVolume()
	unchanged := s.keepsUID(dataClaim)
	_, err := s.try(claim("data"))
	s.wantError(err, object.ApplyFailed, "Pod user uses it")
	unchanged()

	cluster.Delete(s, s.get("Pod/user"))
	testbed.Eventually(s, "the pod to go", func() bool { return s.find("Pod/user") == nil })
	s.wantOutcomes(s.apply(claim("data")), "recreated "+dataClaim, "absent PersistentVolume/NS")
}

// bind gives a claim a volume, after which it holds data.
func (s scene) bind(claim string) {
	s.Helper()
	cluster.Create(s, "provisioner", strings.NewReplacer("name: NS", "name: "+s.uid(claim), "Name: NS", "Name: "+s.field(claim, ".spec.storageClassName")).
		Replace(volume("h", "Retain", "claimRef: {namespace: "+s.ns+", name: "+s.get(claim).GetName()+"},")))
	s.awaitField(claim, ".status.phase", "Bound")
}
