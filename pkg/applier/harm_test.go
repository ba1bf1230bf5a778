package applier_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

const byKubectl = "kubectl-client-side-apply"

func TestAPatcherNeverDeletesWhatItsOwnerRetained(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ whole, patch string }{
		"an annotation":          {dns, manifest("Deployment/dns" + annotated("a: b"))},
		"one of two containers":  {dns, workload("Deployment/dns", "strategy: {},", "", "")},
		"a kind with no content": {manifest("ServiceAccount/a" + annotated("role: r")), manifest("ServiceAccount/a, labels: {a: b}")},
	} {
		t.Run(name, func(t *testing.T) {
			s, name := newScene(t), nameIn(c.whole)
			patcher := s.inSet("patcher")
			s.apply(c.whole)
			before := s.field(name, ".metadata.uid}{.metadata.labels}{.spec")
			patcher.apply(c.patch)
			s.must(s.delete(applier.DeleteOptions{KeepObjects: true}))
			patcher.apply(c.patch)
			s.wantOutcomes(s.must(patcher.delete(applier.DeleteOptions{})), "kept "+name)
			s.wantField(name, ".metadata.uid}{.metadata.labels}{.spec", before)
		})
	}
}

func TestAClashingPatchLosesNothingThatItOmits(t *testing.T) {
	t.Parallel()
	for _, maker := range []string{"eks", "another set"} {
		t.Run("made by "+maker, func(t *testing.T) {
			s := newScene(t)
			if maker == "eks" {
				s.given(maker, dns)
			} else {
				s.inSet("owner").apply(dns)
			}
			const omitted = "..containers[*].name}{..tolerations}{..env"
			before := s.field("Deployment/dns", omitted)
			s.wantOutcomes(s.apply(workload("Deployment/dns", "", "", "livenessProbe: {exec: {command: [ok]}},")), "replaced Deployment/dns")
			s.wantField("Deployment/dns", omitted+"}{..httpGet}{..exec.command[0]", before+"ok")

			// This clash is with a limit, which only dropping it could mend.
			s.patch("other", "Deployment/dns", `{"spec": {"minReadySeconds": 100}}`)
			_, err := s.try(workload("Deployment/dns", "progressDeadlineSeconds: 10,", "", ""))
			s.wantError(err, object.InvalidInput, "progressDeadlineSeconds")
			s.wantField("Deployment/dns", omitted+"}{.spec.minReadySeconds", before+"100")
		})
	}
}

func TestWhatCameWithTheClusterIsNeverAdopted(t *testing.T) {
	t.Parallel()
	const inSystem = ", namespace: kube-system"
	for _, whole := range []string{
		workload("DaemonSet/aws-node"+inSystem, "", "nodeSelector: {pool: none},", ""),
		workload("Deployment/coredns"+inSystem, "replicas: 0,", "", ""),
		manifest("StorageClass/gp2", "provisioner: kubernetes.io/aws-ebs", "parameters: {type: gp2}"),
		configMap("aws-auth"+inSystem, "mapRoles: r"),
	} {
		t.Run(nameIn(whole), func(t *testing.T) {
			s, name := newScene(t).adopting(), nameIn(whole)
			cluster.Create(s, byKubectl, whole)
			system := s
			system.ns = "kube-system"
			const state = ".metadata.uid}{.spec}{.parameters}{.data}{" + origin
			before := system.field(name, state)
			for _, manifest := range []string{manifest(name + inSystem + annotated("a: b")), whole} {
				s.apply(stays, manifest)
				s.apply(stays, manifest)
				s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "kept "+name)
				system.wantField(name, state, before)
			}
		})
	}
}

func TestAPatchAdoptsNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ given, patch string }{
		"only metadata":       {configMap("c", "k: v"), manifest("ConfigMap/c" + annotated("a: b"))},
		"a missing selector":  {dns, patches["a required field"]},
		"a missing image":     {dns, strings.Replace(workload("Deployment/dns", "", "", ""), ", image: 'pause:1'", "", 1)},
		"a class's parameter": {manifest("StorageClass/NS", "provisioner: p", "parameters: {a: b}"), manifest("StorageClass/NS", "allowVolumeExpansion: true")},
	} {
		t.Run(name, func(t *testing.T) {
			s, name := newScene(t).adopting(), nameIn(c.given)
			s.given(byKubectl, c.given)
			const state = ".metadata.uid}{..containers[*].name}{.parameters}{.data}{" + origin
			before := s.field(name, state)
			s.apply(c.patch)
			s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{})), "kept "+name)
			s.wantField(name, state, before)
		})
	}
}

func TestAFailedAdoptionLeavesNoTrace(t *testing.T) {
	s := newScene(t)
	s.given(byKubectl, manifest("Service/s", "spec: {selector: {app: a}, ports: [{port: 80}]}"))
	const state = ".metadata.annotations}{.metadata.managedFields[*].manager}{.metadata.managedFields[*].fieldsV1}{.spec"
	before, patch := s.field("Service/s", state), manifest("Service/s", "spec: {sessionAffinity: ClientIP}")
	_, err := s.adopting().try(patch)
	s.wantError(err, object.InvalidInput, "spec.ports")
	s.wantField("Service/s", state, before)
	s.apply(patch)
	s.wantField("Service/s", ".spec.sessionAffinity}{.spec.ports[0].port}{"+origin, "ClientIP80")
}

func TestCopiedMarksProveNothing(t *testing.T) {
	t.Parallel()
	for name, set := range map[string]string{"to another set": "other", "to the set that they name": "maker"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			original := configMap("original", "k: v")
			s.inSet("maker").apply(original)
			s.given("kubectl-create", configMap("copy, annotations: "+s.field("ConfigMap/original", ".metadata.annotations"), "k: v"))
			for range 2 {
				s.inSet(set).apply(original, configMap("copy", "added: x"))
			}
			s.wantOutcomes(s.inSet(set).apply(original), "unchanged ConfigMap/original", "kept ConfigMap/copy")
			s.wantField("ConfigMap/copy", ".data.k", "v")
		})
	}
}

func ownedBy(apiVersion, kind, name, uid string) string {
	return fmt.Sprintf(", ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]", apiVersion, kind, name, uid)
}

func TestAnOwnerInAnotherClusterIsLeftOut(t *testing.T) {
	t.Parallel()
	const elsewhere = "11111111-2222-3333-4444-555555555555"
	for name, owner := range map[string]string{
		"that is missing":           ownedBy("apps/v1", "StatefulSet", "db", elsewhere),
		"that has a namesake":       ownedBy("v1", "ConfigMap", "owner", elsewhere),
		"of a kind that is unknown": ownedBy("db.example.com/v1", "Database", "db", elsewhere),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.given("helm", claim("data"), configMap("owner", ""))
			here := ownedBy("v1", "ConfigMap", "owner", s.uid("ConfigMap/owner"))
			report := s.apply(claim("data"+owner), configMap("new"+owner, ""), configMap("meant"+here, ""))
			s.wantText(strings.Join(report.Warnings, "\n"), "PersistentVolumeClaim NS/data", "not in this cluster")
			s.wantField("PersistentVolumeClaim/data", ".metadata.ownerReferences}{.metadata.deletionTimestamp", "")
			s.wantField("ConfigMap/new", ".metadata.ownerReferences", "")
			s.wantField("ConfigMap/meant", ".metadata.ownerReferences[0].name", "owner")
		})
	}
}

func TestAnExportedClaimDoesNotWaitForAVolumeOfAnotherCluster(t *testing.T) {
	s := newScene(t)
	exported := strings.Replace(claim("data"+annotated("pv.kubernetes.io/bound-by-controller: 'yes'")), "spec: {", "spec: {volumeName: pvc-elsewhere, ", 1)
	s.wantText(strings.Join(s.apply(exported).Warnings, "\n"), "pvc-elsewhere")
	s.wantField("PersistentVolumeClaim/data", ".spec.volumeName", "")
}

func TestWhateverOwnsAClaimHoldsData(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		through string
		want    object.Outcome
	}{
		"directly":                   {"", object.Kept},
		"through another object":     {configMap("between", ""), object.Kept},
		"but not a pod's own volume": {manifest("Pod/between", "spec: {containers: [{name: app, image: 'pause:1'}]}"), object.Deleted},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.given("chart", s.widgetCRD())
			s.find("Widget/db")
			s.apply(stays, manifest("Widget/db"), manifest("Widget/stateless"))
			owner := ownedBy("NS.example.com/v1", "Widget", "db", s.uid("Widget/db"))
			if c.through != "" {
				s.given("operator", strings.Replace(c.through, "between", "between"+owner, 1))
				between := s.get(nameIn(c.through))
				owner = ownedBy("v1", between.GetKind(), "between", string(between.GetUID()))
			}
			s.given("operator", claim("data"+owner))
			report := s.apply(stays)
			s.wantOutcomes(report, "unchanged ConfigMap/stays", string(c.want)+" Widget/db", "deleted Widget/stateless")
			if c.want == object.Kept {
				s.wantText(report.Removals[0].Cause, "holds data", "the claim data")
			}
		})
	}
}

func TestABucketInAWSHoldsData(t *testing.T) {
	s := newScene(t)
	cluster.Apply(s, "chart", testbed.CRD("s3.services.k8s.aws", "Bucket", true))
	cluster.Resource(s, "s3.services.k8s.aws/v1", "Bucket", s.ns)
	s.apply(stays, "{apiVersion: s3.services.k8s.aws/v1, kind: Bucket, metadata: {name: b}}")
	s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "kept Bucket/b")
}

func TestABlankFilePrunesNothing(t *testing.T) {
	s := newScene(t)
	s.apply(stays, file("b.yaml", configMap("rendered", "")))
	report := s.apply(stays, file("b.yaml", ""))
	s.wantOutcomes(report, "unchanged ConfigMap/stays", "kept ConfigMap/rendered")
	s.wantText(strings.Join(report.Warnings, ""), "b.yaml is empty")
	s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "deleted ConfigMap/rendered")
}

func TestAdviceDoesNotLeadToLosingData(t *testing.T) {
	t.Parallel()
	crd := func(scope, versions string) string {
		return manifest("CustomResourceDefinition/widgets.NS.example.com",
			"spec: {group: NS.example.com, scope: "+scope+", names: {kind: Widget, plural: widgets}, versions: [{name: "+versions+", served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}")
	}
	for name, c := range map[string]struct {
		before, after, says string
		offersDeletion      bool
	}{
		"a stored version": {before: crd("Namespaced", "v1"), after: crd("Namespaced", "v2"), says: "keep it in spec.versions"},
		"a claim's class":  {before: claim("c"), after: strings.Replace(claim("c"), "NS", "other", 1), says: "a claim under another name"},
		"a claim's size":   {before: claim("c"), after: strings.Replace(claim("c"), "1Gi", "1Mi", 1), says: "cannot shrink: ask for at least 1Gi"},
		"a CRD's scope":    {before: crd("Namespaced", "v1"), after: crd("Cluster", "v1"), says: "would destroy every object of its kind", offersDeletion: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if s.apply(c.before); c.before == claim("c") {
				s.bind("PersistentVolumeClaim/c")
			}
			_, err := s.try(c.after)
			s.wantError(err, object.InvalidInput, c.says)
			if strings.Contains(err.Error(), "eksapply.io/prune") != c.offersDeletion {
				t.Errorf("the advice is: %v", err)
			}
		})
	}
}

func TestWhatNeedsAControllerGoesBeforeAnyWorkloadOrRole(t *testing.T) {
	t.Parallel()
	for _, needy := range []string{
		manifest("Ingress/x", "spec: {defaultBackend: {service: {name: x, port: {number: 80}}}}"),
		manifest("Service/x", "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}"),
		configMap("x", ""),
	} {
		t.Run(nameIn(needy), func(t *testing.T) {
			s := newScene(t)
			s.apply(needy, workload("Deployment/controller", "", "", ""), manifest("ServiceAccount/controller"), manifest("Role/controller"))
			release := s.hold(nameIn(needy))
			intact := func() {
				for _, name := range []string{"Deployment/controller", "ServiceAccount/controller", "Role/controller"} {
					s.get(name)
				}
			}
			remove := func(s scene) (*object.Report, error) { return s.delete(applier.DeleteOptions{}) }
			_, err := remove(s.timingOutAt("example.com/hold"))
			s.wantError(err, object.NotReady)
			intact()
			s.must(s.meanwhile("example.com/hold", remove, func() { intact(); release() }))
			s.wantGone("Deployment/controller", "Role/controller")
		})
	}
}

func TestAnObjectIsJudgedAgainBeforeItIsPruned(t *testing.T) {
	t.Parallel()
	meddlings := map[string]func(scene){
		"another set takes it": func(s scene) { s.config = cluster.Config(); s.inSet("other").apply(configMap("c", "")) },
		"it is protected": func(s scene) {
			s.patch("someone", "ConfigMap/c", `{"metadata": {"annotations": {"eksapply.io/prune": "false"}}}`)
		},
	}
	for what, meddle := range meddlings {
		for when, deleting := range map[string]string{"while an earlier tier goes": "deployments/d", "at the last moment": "configmaps/c"} {
			t.Run(what+" "+when, func(t *testing.T) {
				s := newScene(t)
				s.apply(stays, configMap("c", ""), workload("Deployment/d", "replicas: 0,", "", ""))
				once := sync.OnceFunc(func() { meddle(s) })
				s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
					if r.Method == http.MethodDelete && strings.HasSuffix(r.Path, deleting) {
						once()
					}
					return testbed.Fault{}
				})
				s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "kept ConfigMap/c", "deleted Deployment/d")
				s.get("ConfigMap/c")
			})
		}
	}
}

// dieAfter lets no request through once one has matched.
func (s scene) dieAfter(matches func(testbed.Request) bool) (revive func()) {
	s.proxy.Reset()
	s.proxy.Intercept(func(testbed.Request) testbed.Fault {
		if s.count(func(r testbed.Request) bool { return matches(r) && r.Status/100 == 2 }) > 0 {
			return testbed.Fail(http.StatusForbidden)
		}
		return testbed.Fault{}
	})
	return func() {
		s.proxy.Intercept(nil)
		s.expireLock()
	}
}

func isDelete(r testbed.Request) bool { return r.Method == http.MethodDelete }

func TestStateOutlivesARunThatDiesInARecreation(t *testing.T) {
	t.Parallel()
	secret := "Secret/x" + annotated("eksapply.io/generate-keys: password,"+mayLoseData)
	web := workload("Deployment/x"+annotated(mayRecreate), "", "nodeSelector: {pool: none},", "")
	for name, c := range map[string]struct{ before, after, state string }{
		"a password": {manifest(secret, "type: a"), manifest(secret, "type: b"), ".data.password"},
		"a scale":    {web, strings.ReplaceAll(web, "app: x", "app: other"), ".spec.replicas"},
	} {
		t.Run(name, func(t *testing.T) {
			s, name := newScene(t), nameIn(c.before)
			s.apply(c.before)
			if c.state == ".spec.replicas" {
				s.patch("autoscaler", name, `{"spec": {"replicas": 3}}`, "scale")
			}
			state, revive := s.field(name, c.state), s.dieAfter(isDelete)
			_, err := s.try(c.after)
			s.wantError(err, object.ApplyFailed)
			s.wantGone(name)
			revive()
			s.apply(c.after)
			s.apply(strings.Replace(c.after, "metadata: {name: x", "metadata: {labels: {a: b}, name: x", 1))
			s.wantField(name, c.state, state)
		})
	}
}
