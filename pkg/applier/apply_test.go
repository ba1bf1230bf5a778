package applier_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestWhatASetCreatesIsMarkedAsItsOwn(t *testing.T) {
	s := newScene(t)
	s.apply(configMap("a", "k: v"))
	s.wantField("ConfigMap/a", `.metadata.annotations.eksapply\.io/origin`, "created")
	s.wantField("ConfigMap/a", ".metadata.managedFields[*].manager", "eksapply")
}

func TestCreatesAndUpdates(t *testing.T) {
	s := newScene(t)
	s.wantOutcomes(s.apply(configMap("a", "k: '1', gone: x"), configMap("b", "k: '1'")), "created ConfigMap/a", "created ConfigMap/b")
	s.wantOutcomes(s.apply(configMap("a", "k: '2'"), configMap("b", "k: '1'")), "updated ConfigMap/a", "unchanged ConfigMap/b")
	s.wantField("ConfigMap/a", ".data", `{"k":"2"}`)
}

func TestWithoutASetKeepsNoRecordAndPrunesNothing(t *testing.T) {
	s := newScene(t)
	s.set = ""
	policy := manifest("NetworkPolicy/deny", "spec: {podSelector: {}, policyTypes: [Egress], egress: []}")
	s.apply(configMap("a", ""), configMap("b", ""), policy, workload("Deployment/web", "", "", ""))
	s.wantOutcomes(s.apply(configMap("a", ""), policy, workload("Deployment/web", "", "", "")),
		"unchanged ConfigMap/a", "unchanged NetworkPolicy/deny", "unchanged Deployment/web")
	s.get("ConfigMap/b")
	if secrets := cluster.List(s, "v1", "Secret", s.ns); len(secrets) > 0 {
		t.Errorf("there is a record: %s", secrets[0].GetName())
	}
}

func TestAnOperatorAppliesInOneRunWhateverItsOrder(t *testing.T) {
	s := newScene(t)
	in := ", namespace: NS-op"
	bundle := []string{
		manifest("ValidatingWebhookConfiguration/NS", `webhooks: [{name: guard.example.com, sideEffects: None, admissionReviewVersions: [v1], failurePolicy: Fail,
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS-op}}, clientConfig: {service: {namespace: NS-op, name: operator}},
  rules: [{operations: [CREATE], scope: Namespaced, apiGroups: ["*"], apiVersions: ["*"], resources: [deployments, secrets, services, widgets]}]}]`),
		manifest("Widget/first"+in, "spec: {size: 1}"),
		manifest("Pod/probe"+in, "spec: {serviceAccountName: operator, priorityClassName: NS, containers: [{name: app, image: 'pause:1'}]}"),
		workload("Deployment/operator"+in, "", "serviceAccountName: operator,", "envFrom: [{secretRef: {name: operator}}],"),
		manifest("Service/operator"+in, "spec: {selector: {app: operator}, ports: [{port: 443}]}"),
		manifest("Secret/token"+in+annotated("kubernetes.io/service-account.name: operator"), "type: kubernetes.io/service-account-token"),
		manifest("Secret/operator"+in, "stringData: {key: value}"),
		manifest("RoleBinding/operator"+in, "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}", "subjects: [{kind: ServiceAccount, name: operator}]"),
		manifest("Role/operator"+in, "rules: [{apiGroups: [NS.example.com], resources: [widgets], verbs: [get]}]"),
		manifest("ServiceAccount/operator" + in),
		manifest("LimitRange/defaults"+in, "spec: {limits: [{type: Container, default: {memory: 7Mi}}]}"),
		manifest("PriorityClass/NS", "value: 7"),
		s.widgetCRD(),
		manifest("Namespace/NS-op"),
	}
	if created := object.Having(s.apply(bundle...).Objects, object.Created); len(created) != len(bundle) {
		t.Errorf("created %d of %d", len(created), len(bundle))
	}
	position := func(resource string) int {
		return slices.IndexFunc(s.writes(), func(r testbed.Request) bool { return strings.HasSuffix(r.Path, s.here(resource)) })
	}
	for _, order := range [][]string{
		{"namespaces/NS-op", "serviceaccounts/operator", "secrets/token", "deployments/operator", "widgets/first", "validatingwebhookconfigurations/NS"},
		{"roles/operator", "rolebindings/operator"}, {"limitranges/defaults", "pods/probe"}, {"priorityclasses/NS", "pods/probe"},
	} {
		if position(order[0]) < 0 || !slices.IsSortedFunc(order, func(a, b string) int { return position(a) - position(b) }) {
			t.Errorf("want the order %v in %v", order, s.writes())
		}
	}
	testbed.Eventually(s, "the webhook to block what came before it", func() bool {
		_, err := s.asManifests().inSet("late").dry().within(2 * time.Second).try(manifest("Secret/late" + in))
		return err != nil && strings.Contains(err.Error(), "failed calling webhook")
	})
}

func TestALargeCRDIsCreatedAndUpdated(t *testing.T) {
	s := newScene(t)
	crd := func(fields string) string {
		return manifest("CustomResourceDefinition/widgets.NS.example.com", fmt.Sprintf(`spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {description: %s, type: object, properties: {spec: {type: object, properties: {%s}}}}}}]}`,
			strings.Repeat("x", 300_000), fields))
	}
	s.apply(crd("size: {type: integer}"), manifest("Widget/w", "spec: {size: 1}"))
	report := s.apply(crd("size: {type: integer}, colour: {type: string}"), manifest("Widget/w", "spec: {size: 1, colour: red}"))
	s.wantOutcomes(report, "updated CustomResourceDefinition/widgets.NS.example.com", "updated Widget/w")
	s.wantField("Widget/w", ".spec.colour", "red")
}

func TestAClusterScopedCustomKindLosesItsNamespace(t *testing.T) {
	s := newScene(t)
	cluster.Apply(s, "chart", testbed.CRD(s.ns+".example.com", "Widget", false))
	s.find("Widget/w")
	if got := s.apply(manifest("Widget/w")).Objects[0]; got.Namespace != "" {
		t.Errorf("reported as %s", got.Ref)
	}
	s.wantOutcomes(s.postHelm().apply(manifest("Widget/w")))
	s.wantOutcomes(s.apply(file("post-helm-w.yaml", manifest("Widget/w"))))
	s.get("Widget/w")

	_, err := s.try(manifest("Widget/w, namespace: a"), manifest("Widget/w, namespace: b"))
	s.wantError(err, object.InvalidInput, "duplicate")
}

func TestAListOfNamespacesIsAppliedAndRecorded(t *testing.T) {
	s := newScene(t)
	s.apply("{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Namespace, metadata: {name: NS-a}}, {apiVersion: v1, kind: Namespace, metadata: {name: NS-b}}]}")
	s.wantOutcomes(s.apply(configMap("c", "")), "created ConfigMap/c", "kept Namespace/NS-a", "kept Namespace/NS-b")
}

func TestAnAccountIDStaysText(t *testing.T) {
	s := newScene(t)
	s.values = map[string]string{"{{ACCOUNT}}": "012345670123"}
	s.apply("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  annotations:\n    account: {{ACCOUNT}}\n")
	s.wantField("ConfigMap/a", ".metadata.annotations.account", "012345670123")
}

func TestADroppedSecretKeyLeaves(t *testing.T) {
	s := newScene(t)
	s.apply(manifest("Secret/s", "stringData: {a: '1', b: '2'}"))
	s.apply(manifest("Secret/s", "stringData: {c: '3', b: '2'}"))
	s.wantField("Secret/s", ".data", `{"b":"Mg==","c":"Mw=="}`)
}

func TestGeneratedKeysAreMadeOnceAndKept(t *testing.T) {
	s := newScene(t)
	secret := func(keys, data string) string {
		return manifest("Secret/db"+annotated("gco.io/generate-keys: '"+keys+"'"), "type: kubernetes.io/basic-auth", "stringData: {"+data+"}")
	}
	s.apply(secret("password", "shipped: once"))
	password := s.field("Secret/db", ".data.password")
	if decoded, _ := base64.StdEncoding.DecodeString(password); len(decoded) != 43 {
		t.Errorf("the password has %d characters, not those of 32 random bytes", len(decoded))
	}
	s.wantOutcomes(s.apply(secret("password, second, shipped", "username: u")), "updated Secret/db")
	second := s.field("Secret/db", ".data.second")
	s.apply(manifest("Secret/db", "type: kubernetes.io/basic-auth"))
	s.wantField("Secret/db", ".data", fmt.Sprintf(`{"password":%q,"second":%q,"shipped":"b25jZQ=="}`, password, second))
	if len(second) != len(password) || second == password {
		t.Errorf("the second key is %q", second)
	}
}

func TestRacersAgreeOnAGeneratedKey(t *testing.T) {
	s := newScene(t)
	s.set = "" // so that no lock lines them up
	for _, keys := range []string{"first", "first,second"} {
		var racers sync.WaitGroup
		var seen sync.Map
		for range 16 {
			racers.Go(func() {
				if _, err := s.try(manifest("Secret/db" + annotated("eksapply.io/generate-keys: '"+keys+"'"))); err != nil {
					t.Error(err)
					return
				}
				seen.Store(s.field("Secret/db", ".data"), true)
			})
		}
		racers.Wait()
		for data := range seen.Range {
			s.wantField("Secret/db", ".data", data.(string))
		}
	}
}

func TestChangedRegistryCredentialsUpdateTheSecretInPlace(t *testing.T) {
	s := newScene(t)
	login := func(password string) string {
		return manifest("Secret/pull"+annotated("eksapply.io/registry-login: 'true'"), "stringData: {server: 'https://registry.example.com:5000/v2/', username: u, password: "+password+"}")
	}
	s.apply(login("old"))
	defer s.keepsUID("Secret/pull")()
	s.wantOutcomes(s.apply(login("new")), "updated Secret/pull")
	config, _ := base64.StdEncoding.DecodeString(s.field("Secret/pull", `.data.\.dockerconfigjson`))
	s.wantText(string(config), `"registry.example.com:5000"`, `"password":"new"`)
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	autoscaler := manifest("HorizontalPodAutoscaler/web", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9}")
	for name, c := range map[string]struct {
		annotations, next, extra string
		scaleTo                  int
		want                     string
	}{
		"annotated":                        {annotations: "gco.aws/hpa-controls-replicas: 'true'", next: "replicas: 2,", scaleTo: 5, want: "5"},
		"targeted by a planned autoscaler": {extra: autoscaler, next: "replicas: 2,", scaleTo: 5, want: "5"},
		"set on creation only":             {annotations: "eksapply.io/autoscaled: 'true'", next: "replicas: 7,", scaleTo: 2, want: "2"},
		"opted out":                        {annotations: "eksapply.io/autoscaled: 'false'", extra: autoscaler, next: "replicas: 2,", scaleTo: 5, want: "2"},
		"dropped while we alone own it":    {scaleTo: 2, want: "2"},
		"not autoscaled":                   {next: "replicas: 2,", scaleTo: 5, want: "2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			web := "Deployment/web" + annotated(c.annotations)
			s.apply(workload(web, "replicas: 2,", "", ""), c.extra)
			s.patch("autoscaler", "Deployment/web", fmt.Sprintf(`{"spec": {"replicas": %d}}`, c.scaleTo), "scale")
			for _, arg := range []string{"a", "b"} {
				s.apply(workload(web, c.next, "", "args: ["+arg+"],"), c.extra)
				s.wantField("Deployment/web", ".spec.replicas", c.want)
			}
		})
	}
}

func TestADroppedServiceAccountNameLeaves(t *testing.T) {
	s := newScene(t)
	s.apply(workload("Deployment/web", "replicas: 0,", "serviceAccountName: web,", ""))
	s.apply(workload("Deployment/web", "replicas: 0,", "", ""))
	s.wantField("Deployment/web", ".spec.template.spec.serviceAccountName", "")
}

func TestAnAggregatedRoleKeepsItsRules(t *testing.T) {
	s := newScene(t)
	part := manifest("ClusterRole/NS-part, labels: {part-of: NS}", "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]")
	whole := func(label string) string {
		return manifest("ClusterRole/NS, labels: {v: "+label+"}", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: NS}}]}", "rules: []")
	}
	s.apply(part, whole("a"))
	s.awaitField("ClusterRole/NS", ".rules[*].verbs[0]", "get")
	changed := s.apply(part, whole("b")).Objects[1]
	s.wantField("ClusterRole/NS", ".rules[*].verbs[0]", "get")
	s.wantField("ClusterRole/NS", ".metadata.resourceVersion", changed.ResourceVersion) // no controller had to put them back
}

func TestWarnsWhenAutomountIsTurnedOff(t *testing.T) {
	s := newScene(t)
	worker := file("post-helm-worker.yaml", workload("Deployment/worker", "", "serviceAccountName: app,", ""))
	off := manifest("ServiceAccount/app", "automountServiceAccountToken: false")
	s.apply(manifest("ServiceAccount/app"), worker)
	s.wantText(strings.Join(s.apply(off, worker).Warnings, "\n"), "ServiceAccount NS/app", "Deployment NS/worker", "post-helm-worker.yaml", "NO token")
	if warnings := s.apply(off+"\nsecrets: []", worker).Warnings; len(warnings) > 0 {
		t.Errorf("warned again: %v", warnings)
	}
}

func TestRestartsAndChecksCredentialsAfterTheBasePass(t *testing.T) {
	s := newScene(t)
	s.given("eks", workload("DaemonSet/agent", "", "", ""))
	settings := file("applier.yaml", `
restart:
  - {apiVersion: apps/v1, kind: DaemonSet, namespace: NS, name: agent}
  - {apiVersion: apps/v1, kind: Deployment, namespace: NS, name: missing}
credentials:
  deployments: [{namespace: NS, name: web, serviceAccount: web}, {namespace: NS, name: gated, serviceAccount: gated}]
  serviceAccounts: [{namespace: NS, name: jobs}, {namespace: NS, name: unplanned}]`)
	bundle := []string{settings, workload("Deployment/web", "replicas: 0,", "", "env: [{name: AWS_ROLE_ARN, value: x}],"), manifest("ServiceAccount/jobs")}

	report := s.apply(bundle...)
	if len(report.Restarts) != 1 || report.Restarts[0].Name != "agent" || len(report.Warnings) > 0 {
		t.Errorf("restarted %v, with warnings %v", report.Restarts, report.Warnings)
	}
	want := s.here(`NS/web: it runs as ServiceAccount "" and not as "web"
NS/web: no volume projects a token for sts.amazonaws.com
NS/web: its first container does not set AWS_WEB_IDENTITY_TOKEN_FILE
NS/web: ServiceAccount not found
NS/jobs: the account has no eks.amazonaws.com/role-arn annotation`)
	if got := strings.Join(report.CredentialWarnings, "\n"); got != want {
		t.Errorf("credential warnings:\n%s\nwant:\n%s", got, want)
	}
	s.wantField("DaemonSet/agent", ".metadata.generation", "2")
	s.postHelm().apply(bundle...)
	s.wantField("DaemonSet/agent", ".metadata.generation", "2")
	s.apply(bundle...)
	s.wantField("DaemonSet/agent", ".metadata.generation", "3")
}

func TestTextInThePostHelmPhaseWarnsThatNothingWasApplied(t *testing.T) {
	s := newScene(t)
	plan, err := applier.NewPlan(applier.Bundle{Text: []byte(stays), Namespace: s.ns})
	s.must(nil, err)
	report := s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		return c.Apply(ctx, plan, applier.ApplyOptions{Phase: object.PostHelm})
	}))
	s.wantText(strings.Join(report.Warnings, ""), "nothing was applied")
}
