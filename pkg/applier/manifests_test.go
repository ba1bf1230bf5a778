package applier_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	podSpecOf   = ".spec.template.spec"
	containerOf = podSpecOf + ".containers[0]"
)

func TestNullReplicasKeepTheLiveCount(t *testing.T) {
	s := newScene(t)
	s.apply(workload("Deployment/d", "replicas: null,", "", ""))
	s.patch("someone", "Deployment/d", `{"spec": {"replicas": 3}}`, "scale")
	s.apply(workload("Deployment/d", "replicas: null, minReadySeconds: 1,", "", ""))
	s.wantField("Deployment/d", ".spec.replicas", "3")
}

func TestANullIsAbsent(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ pod, container, path, want string }{
		"a limit":         {"", "resources: {limits: {cpu: , memory: 1Gi}},", containerOf + ".resources.limits", `{"memory":"1Gi"}`},
		"a node selector": {"nodeSelector: {a: , b: c},", "", podSpecOf + ".nodeSelector", `{"b":"c"}`},
		"a variable":      {"", "env: [null, {name: A}],", containerOf + ".env", `[{"name":"A"}]`},
		"a toleration":    {"tolerations: [null],", "", podSpecOf + ".tolerations", ""},
		"a newer field":   {"notYetKnown: ,", "", containerOf + ".name", "app"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(workload("Deployment/d", "replicas: 0,", c.pod, c.container))
			s.wantField("Deployment/d", c.path, c.want)
		})
	}
}

func TestANullLeavesWhatOthersSet(t *testing.T) {
	s := newScene(t)
	s.apply(workload("Deployment/d", "replicas: 0, revisionHistoryLimit: ,", "priorityClassName: ,", ""))
	s.patch("someone", "Deployment/d", `{"spec": {"revisionHistoryLimit": 2, "template": {"spec": {"priorityClassName": "high"}}}}`)
	s.apply(workload("Deployment/d", "replicas: 0, revisionHistoryLimit: , minReadySeconds: 1,", "priorityClassName: ,", ""))
	s.wantField("Deployment/d", ".spec.revisionHistoryLimit}{"+podSpecOf+".priorityClassName", "2high")
}

func TestRepeatsAreAppliedWithAWarning(t *testing.T) {
	t.Parallel()
	deployment := func(pod, container string) string { return workload("Deployment/a", "replicas: 0,", pod, container) }
	for name, c := range map[string]struct{ manifest, object, path, want string }{
		"variables": {deployment("", "env: [{name: A, value: a}, {name: B}, {name: A, value: b}],"),
			"Deployment/a", containerOf + ".env", `[{"name":"B"},{"name":"A","value":"b"}]`},
		"ports": {deployment("", "ports: [{containerPort: 1}, {containerPort: 1, protocol: UDP}, {containerPort: 1, protocol: TCP, name: web}],"),
			"Deployment/a", containerOf + ".ports", `[{"containerPort":1,"name":"web","protocol":"TCP"},{"containerPort":1,"protocol":"UDP"}]`},
		"pull secrets": {deployment("imagePullSecrets: [{name: a}, {name: b}, {name: a}],", ""),
			"Deployment/a", podSpecOf + ".imagePullSecrets[*].name", "a b"},
		"host aliases": {deployment("hostAliases: [{ip: 10.0.0.1, hostnames: [a]}, {ip: 10.0.0.1, hostnames: [b]}],", ""),
			"Deployment/a", podSpecOf + ".hostAliases", `[{"hostnames":["a","b"],"ip":"10.0.0.1"}]`},
		"volumes and mounts": {deployment("volumes: [&v {name: v, emptyDir: {}}, *v],", "volumeMounts: [&m {name: v, mountPath: /v}, *m],"),
			"Deployment/a", containerOf + ".volumeMounts[*].mountPath", "/v"},
		"service ports":   {manifest("Service/a", "spec: {ports: [{port: 80}, {port: 80, protocol: TCP}]}"), "Service/a", ".spec.ports[*].port", "80"},
		"account secrets": {manifest("ServiceAccount/a", "secrets: [{name: a}, {name: a}]"), "ServiceAccount/a", ".secrets[*].name", "a"},
		"finalizers":      {configMap("a, finalizers: [a.example/b, a.example/b]", ""), "ConfigMap/a", ".metadata.finalizers[*]", "a.example/b"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			report := s.apply(c.manifest)
			s.wantField(c.object, c.path, c.want)
			s.wantText(strings.Join(report.Warnings, "\n"), "repeats", "NS/a, main.yaml:")
		})
	}
}

// The lists of a custom resource are keyed only where its CRD says so, and then kubectl fails too.
func TestRepeatsInACustomResourceArrive(t *testing.T) {
	s := newScene(t)
	s.apply(s.widgetCRD(), manifest("Widget/w", "spec: {template: {spec: {containers: [{name: a, env: [{name: A}, {name: A}]}]}}}"))
	s.wantField("Widget/w", containerOf+".env[*].name", "A A")
}

func TestAPlaceholderNeverReplacesAnInjectedCA(t *testing.T) {
	t.Parallel()
	const service = "service: {namespace: NS, name: hook}"
	for kind, c := range map[string]struct{ apiVersion, name, rest, path string }{
		"CustomResourceDefinition": {"apiextensions.k8s.io/v1", "hooks.NS.example.com",
			"spec: {group: NS.example.com, scope: Namespaced, names: {kind: Hook, plural: hooks}, " +
				"versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}], " +
				"conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: %q, " + service + "}}}}",
			"/spec/conversion/webhook/clientConfig"},
		"ValidatingWebhookConfiguration": {"admissionregistration.k8s.io/v1", "NS",
			"webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: %q, " + service + "}}]",
			"/webhooks/0/clientConfig"},
	} {
		t.Run(kind, func(t *testing.T) {
			s := newScene(t).within(30 * time.Second)
			name, field := kind+"/"+c.name, strings.NewReplacer("/0", "[0]", "/", ".").Replace(c.path)+".caBundle"
			with := func(ca, annotations string) string {
				return manifest(name+annotated(annotations), fmt.Sprintf(c.rest, ca))
			}
			s.apply(with("Cg==", ""))
			if kind != "CustomResourceDefinition" { // no release could establish a CRD with a placeholder
				marks, _ := yaml.Marshal(s.get(name).GetAnnotations())
				cluster.Apply(s, "eksapply", s.here(with("Cg==", strings.ReplaceAll(string(marks), "\n", ", "))))
			}
			injected := base64.StdEncoding.EncodeToString(cluster.Config().CAData)
			cluster.Apply(s, "injector", s.here(with(injected, "")))
			for i, placeholder := range []string{"Cg==", "", "cGxhY2Vob2xkZXI="} {
				s.apply(with(placeholder, fmt.Sprint("round: r", i)))
				s.wantField(name, field, injected)
			}
		})
	}
}

// export returns an object as `kubectl get -o yaml` shows it, for another namespace.
func (s scene) export(name string, to scene) string {
	s.Helper()
	live := s.get(name)
	live.SetManagedFields(nil)
	text, err := yaml.Marshal(live.Object)
	if err != nil {
		s.Fatal(err)
	}
	return strings.ReplaceAll(string(text), s.ns, to.ns)
}

func TestAnExportedVolumeIsBoundToItsClaim(t *testing.T) {
	from, to := newScene(t), newLoneScene(t)
	from.apply(claim("data"), manifest("PersistentVolume/NS", "spec: {accessModes: [ReadWriteMany], capacity: {storage: 1Gi}, storageClassName: NS, "+
		"persistentVolumeReclaimPolicy: Delete, csi: {driver: disks.example.com, volumeHandle: NS}}"))
	from.awaitField("PersistentVolumeClaim/data", ".status.phase", "Bound")

	exports := []string{from.export("PersistentVolume/NS", to), from.export("PersistentVolumeClaim/data", to)}
	to.wantText(exports[0], "uid: "+from.uid("PersistentVolumeClaim/data"))
	to.apply(exports...)
	to.awaitField("PersistentVolumeClaim/data", ".status.phase", "Bound")
	to.wantField("PersistentVolume/NS", ".status.phase}{.spec.claimRef.uid", "Bound"+to.uid("PersistentVolumeClaim/data"))
}

func TestExportsApplyBesideTheirOriginals(t *testing.T) {
	for name, c := range map[string]struct{ manifest, filledIn string }{
		"Service/a": {manifest("Service/a", "spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}"), ".spec.clusterIP"},
		"Job/a":     {job("a", "app: a", "run"), ".spec.selector"},
		"Pod/a":     {manifest("Pod/a", "spec: {serviceAccountName: robot, containers: [{name: a, image: pause}]}"), ".spec.volumes[0].name"},
		"Secret/a":  {manifest("Secret/a"+annotated("kubernetes.io/service-account.name: robot"), "type: kubernetes.io/service-account-token"), ".data.token"},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := newScene(t), newLoneScene(t)
			account := manifest("ServiceAccount/robot")
			filledIn := func(s scene) string {
				testbed.Eventually(s, c.filledIn, func() bool { return s.field(name, c.filledIn) != "" })
				return s.field(name, c.filledIn)
			}
			from.apply(account, c.manifest)
			original := filledIn(from)

			to.apply(account, from.export(name, to))
			if filledIn(to) == original {
				t.Errorf("%s is still that of the original", c.filledIn)
			}

			// Applied where it came from, an export changes nothing that the server chose.
			stays := from.keepsUID(name)
			if report := from.apply(account, from.export(name, from)); len(object.Having(report.Objects, object.Recreated)) > 0 {
				t.Errorf("recreated %v", report.Objects)
			}
			stays()
			from.wantField(name, c.filledIn, original)
		})
	}
}

func TestTheHolderOfANodePortIsNamed(t *testing.T) {
	s := newScene(t)
	service := func(name string) string {
		return manifest("Service/"+name, "spec: {type: NodePort, ports: [{port: 80, nodePort: 30007}]}")
	}
	s.apply(service("old"))
	_, err := s.try(service("new"))
	s.wantError(err, object.InvalidInput, "Service NS/old has it", "legacy")
	s.apply(service("new"), file("applier.yaml", "legacy: [{apiVersion: v1, kind: Service, namespace: NS, name: old}]"))
	s.wantField("Service/new", ".spec.ports[0].nodePort", "30007")
}

func TestWhatGovernsPodsPrecedesThem(t *testing.T) {
	s := newScene(t)
	policy := "{apiVersion: vpcresources.k8s.aws/v1, kind: SecurityGroupPolicy, metadata: {name: group}, spec: {podSelector: {}}}"
	bundle := []string{workload("Deployment/pods", "replicas: 0,", "", ""), policy}
	s.inSet("addon").apply(testbed.CRD("vpcresources.k8s.aws", "SecurityGroupPolicy", true))

	s.spoil(always, status(403, "not now"), writesTo("securitygrouppolicys"))
	_, err := s.try(bundle...)
	s.wantError(err, object.ApplyFailed, "it needs SecurityGroupPolicy NS/group")
	s.wantGone("Deployment/pods")
	s.proxy.Intercept(nil)
	s.proxy.Reset()
	s.apply(bundle...)
	if s.writtenNames("group", "pods") != "group pods" {
		t.Errorf("wrote %v", s.writes())
	}
}
