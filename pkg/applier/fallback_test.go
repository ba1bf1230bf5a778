package applier_test

import (
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	mayRecreate = "eksapply.io/recreate: 'true'"
	mayLoseData = "eksapply.io/recreate: 'true', eksapply.io/prune: 'true'"
)

func nameIn(manifest string) string {
	_, rest, _ := strings.Cut(manifest, "kind: ")
	kind, rest, _ := strings.Cut(rest, "\nmetadata: {name: ")
	return kind + "/" + rest[:strings.IndexAny(rest, ",}")]
}

func TestClashesAreReplacedInPlace(t *testing.T) {
	t.Parallel()
	web := func(spec, container string) string {
		return workload("Deployment/web", "replicas: 0,"+spec, "", container)
	}
	budget := func(limit string) string { return manifest("PodDisruptionBudget/web", "spec: {"+limit+"}") }
	for name, c := range map[string]struct{ before, after, path, want string }{
		"a probe's handler": {
			web("", "livenessProbe: {httpGet: {port: 80}},"), web("", "livenessProbe: {exec: {command: [ok]}},"), "..livenessProbe.httpGet", ""},
		"minAvailable to maxUnavailable": {budget("minAvailable: 1"), budget("maxUnavailable: 1"), ".spec", `{"maxUnavailable":1}`},
		"a port's number": {
			web("", "ports: [{name: http, containerPort: 80}],"), web("", "ports: [{name: http, containerPort: 81}],"), "..containerPort", "81"},
		"a defaulted strategy to Recreate": {web("", ""), web("strategy: {type: Recreate},", ""), ".spec.strategy", `{"type":"Recreate"}`},
	} {
		for _, maker := range []string{"eksapply", "helm"} {
			t.Run(name+" made by "+maker, func(t *testing.T) {
				s, name := newScene(t), nameIn(c.before)
				if maker == "eksapply" {
					s.apply(c.before)
				} else {
					s.given(maker, c.before)
				}
				s.patch("other", name, `{"metadata": {"labels": {"l": "1"}, "annotations": {"a": "1"}, "finalizers": ["example.com/f"]}}`)
				defer s.keepsUID(name)()

				foreseen, outcome := s.dry().apply(c.after).Objects[0].Outcome, s.apply(c.after).Objects[0].Outcome
				if foreseen != outcome || outcome != object.Replaced && (maker != "eksapply" || outcome != object.Updated) {
					t.Errorf("%s, and the dry run said %s", outcome, foreseen)
				}
				s.wantField(name, c.path, c.want)
				s.wantField(name, ".metadata.labels.l}{.metadata.annotations.a}{.metadata.finalizers[0]", "11example.com/f")
			})
		}
	}
}

func TestReplacingKeepsScaleAndRestartAndLeavesFieldsOurs(t *testing.T) {
	s := newScene(t)
	web := "Deployment/web" + annotated("eksapply.io/autoscaled: 'true'")
	s.apply(workload(web+", labels: {dropped: x}", "replicas: 1,", "", ""))
	s.patch("autoscaler", "Deployment/web", `{"spec": {"replicas": 3}}`, "scale")
	s.patch("kubectl-rollout", "Deployment/web", `{"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "then"}}}}}`)

	s.wantOutcomes(s.apply(workload(web, "replicas: 1, strategy: {type: Recreate},", "", "env: [{name: ADDED}],")), "replaced Deployment/web")
	s.wantField("Deployment/web", ".spec.replicas}{.spec.template.metadata.annotations.*}{.metadata.labels.dropped", "3then")

	s.apply(workload(web, "replicas: 1, strategy: {type: Recreate},", "", ""))
	s.wantField("Deployment/web", ".spec.replicas}{.spec.template.spec.containers[0].env", "3")
}

func TestImmutableChanges(t *testing.T) {
	t.Parallel()
	binding := func(role, annotations string) string {
		return manifest("RoleBinding/b"+annotated(annotations), "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}")
	}
	class := func(id string) string {
		return manifest("StorageClass/NS", "provisioner: p", "parameters: {id: "+id+"}")
	}
	frozen := func(data string) string { return configMap("c", data) + "\nimmutable: true" }
	secret := func(kind, annotations string) string {
		return manifest("Secret/s"+annotated(annotations), "type: "+kind)
	}
	service := func(spec, annotations string) string {
		return manifest("Service/s"+annotated(annotations), "spec: {"+spec+" ports: [{port: 80}]}")
	}
	const generated = "eksapply.io/generate-keys: password,"
	// A node port is the whole cluster's, so each run of this test has its own.
	ports := map[bool]string{false: "ports: [{port: 80, nodePort: 30123}]", true: "ports: [{port: 80, nodePort: 30124}]"}[isInAChart(t)]

	for name, c := range map[string]struct {
		before, after string
		borrowed      bool
		want          object.Outcome
		says          []string
	}{
		"a roleRef":               {before: binding("view", ""), after: binding("edit", ""), want: object.Recreated},
		"a class's parameters":    {before: class("a"), after: class("b"), want: object.Recreated},
		"an immutable ConfigMap":  {before: frozen("k: a"), after: frozen("k: b"), want: object.Recreated},
		"a Secret's type, asked":  {before: secret("a", ""), after: secret("b", mayRecreate), want: object.Recreated},
		"a selector, asked":       {before: selecting("a", ""), after: selecting("b", mayRecreate), want: object.Recreated},
		"to headless, asked":      {before: service("", ""), after: service("clusterIP: None,", mayRecreate), want: object.Recreated},
		"from headless, asked":    {before: service("clusterIP: None,", ""), after: service("", mayRecreate), want: object.Recreated},
		"from headless":           {before: service("clusterIP: None,", ""), after: service("", ""), want: object.Unchanged, says: []string{"clusterIP stays None", "eksapply.io/recreate"}},
		"a borrowed class":        {before: class("a"), after: class("b"), borrowed: true, want: object.Unchanged, says: []string{"parameters", "left as it is"}},
		"a selector":              {before: selecting("a", ""), after: selecting("b", ""), want: object.Failed, says: []string{"spec.selector", `eksapply.io/recreate: "true"`, "main.yaml:4"}},
		"a Secret's type":         {before: secret("a", ""), after: secret("b", ""), want: object.Failed, says: []string{"at type", "field is immutable", "eksapply.io/recreate"}},
		"a roleRef, forbidden":    {before: binding("view", ""), after: binding("edit", "eksapply.io/recreate: 'false'"), want: object.Failed, says: []string{"roleRef", "forbids"}},
		"a borrowed roleRef":      {before: binding("view", ""), after: binding("edit", mayRecreate), borrowed: true, want: object.Failed, says: []string{"did not create"}},
		"data, asked only once":   {before: secret("a", generated), after: secret("b", generated+mayRecreate), want: object.Failed, says: []string{"holds data", "eksapply.io/prune"}},
		"an invalid successor":    {before: frozen("k: a"), after: frozen("'not a key': b"), want: object.Failed, says: []string{"not a key"}},
		"a plainly invalid class": {before: class("a"), after: class("b") + "\nreclaimPolicy: Never", want: object.Failed, says: []string{"reclaimPolicy"}},
		"a fixed nodePort": {
			before: manifest("Service/s", "spec: {type: LoadBalancer, loadBalancerClass: a.io/a, "+ports+"}"),
			after:  manifest("Service/s"+annotated(mayRecreate), "spec: {type: LoadBalancer, loadBalancerClass: a.io/b, "+ports+"}"),
			want:   object.Failed, says: []string{"nothing was deleted", "already allocated"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, name := newScene(t), nameIn(c.before)
			if c.borrowed {
				s.given("helm", c.before)
			} else {
				s.apply(c.before)
			}
			uid := s.uid(name)
			for _, s := range []scene{s.dry(), s} {
				report, err := s.try(c.after)
				s.wantOutcomes(report, string(c.want)+" "+name)
				if recreated := s.uid(name) != uid; recreated != (c.want == object.Recreated && !s.options.DryRun) {
					t.Errorf("recreated: %t, in a dry run: %t", recreated, s.options.DryRun)
				}
				if c.want == object.Failed {
					s.wantError(err, object.InvalidInput, c.says...)
				} else {
					s.wantText(strings.Join(s.must(report, err).Warnings, "\n"), c.says...)
				}
			}
		})
	}
}

func TestARecreatedSecretKeepsItsGeneratedKeys(t *testing.T) {
	s := newScene(t)
	name := "Secret/s" + annotated("eksapply.io/generate-keys: password,"+mayLoseData)
	s.apply(manifest(name, "type: a"))
	password := s.field("Secret/s", ".data.password")
	s.wantOutcomes(s.apply(manifest(name, "type: b")), "recreated Secret/s")
	s.apply(manifest(name, "type: b", "stringData: {more: x}"))
	s.wantField("Secret/s", ".data.password", password)
}

func TestAFinishedJobIsRecreatedAndItsPodsGo(t *testing.T) {
	s := newScene(t)
	s.waiting(time.Minute).apply(job("migrate", "", "one"))
	old := "Pod/" + cluster.List(s, "v1", "Pod", s.ns)[0].GetName()
	s.wantOutcomes(s.apply(job("migrate", "", "two")), "recreated Job/migrate")
	testbed.Eventually(s, "the old pod to go", func() bool { return s.find(old) == nil })
}

func TestARunningJobIsLeftAlone(t *testing.T) {
	s := newScene(t)
	s.apply(job("migrate", "testbed/job: run", "one"))
	defer s.keepsUID("Job/migrate")()
	_, err := s.try(job("migrate", "testbed/job: run", "two"))
	s.wantError(err, object.InvalidInput, "spec.template", "still running")
}

func TestARecreatedStatefulSetKeepsItsPods(t *testing.T) {
	s := newScene(t)
	db := "StatefulSet/db" + annotated(mayRecreate)
	s.waiting(time.Minute).apply(workload(db, "serviceName: a,", "", ""))
	defer s.keepsUID("Pod/db-0")()
	claims := "volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],"
	s.wantOutcomes(s.apply(workload(db, "serviceName: a, updateStrategy: {type: OnDelete},"+claims, "", "")), "recreated StatefulSet/db")
	s.wantField("Pod/db-0", ".metadata.deletionTimestamp", "")
}

func TestNothingIsDeletedUnderAFullQuota(t *testing.T) {
	s := newScene(t)
	quota := manifest("ResourceQuota/q", "spec: {hard: {count/rolebindings.rbac.authorization.k8s.io: '1'}}")
	binding := manifest("RoleBinding/b", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}")
	s.apply(binding)
	s.apply(quota, binding)
	s.awaitField("ResourceQuota/q", ".status.used.*", "1")
	defer s.keepsUID("RoleBinding/b")()
	_, err := s.try(quota, strings.Replace(binding, "view", "edit", 1))
	s.wantError(err, object.InvalidInput, "nothing was deleted", "exceeded quota")
}

// deny has an admission policy refuse some operations on the scene's ConfigMaps.
func (s scene) deny(operations, message string) {
	s.given("security",
		manifest("ValidatingAdmissionPolicy/NS", "spec: {validations: [{expression: 'false', messageExpression: \""+message+"\"}],",
			"  matchConstraints: {resourceRules: [{scope: Namespaced, apiGroups: [''], apiVersions: [v1], operations: ["+operations+"], resources: [configmaps]}]}}"),
		manifest("ValidatingAdmissionPolicyBinding/NS",
			"spec: {policyName: NS, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}}}"))
	testbed.Eventually(s, "the policy to take effect", func() bool {
		_, err := s.asManifests().dry().try(configMap("kube-root-ca.crt", "probe: x"))
		return err != nil
	})
}

func TestAPolicyThatDeniesUpdatesCausesNoDeletion(t *testing.T) {
	s := newScene(t)
	s.apply(configMap("c"+annotated(mayRecreate), "k: a"))
	defer s.keepsUID("ConfigMap/c")()
	s.deny("UPDATE", "'frozen for the audit'")
	_, err := s.try(configMap("c"+annotated(mayRecreate), "k: b"))
	s.wantError(err, object.ApplyFailed, "frozen for the audit")
}
