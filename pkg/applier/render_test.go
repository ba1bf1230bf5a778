package applier_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// rendered returns what a verb prints, with the cluster or without.
func (s scene) rendered(hasCluster bool, verb func(context.Context, applier.RenderOptions) ([]byte, []string, error)) (text string) {
	s.Helper()
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		options := applier.RenderOptions{Options: s.connect, KubeVersion: "v1.31.0"}
		if hasCluster {
			options = applier.RenderOptions{Cluster: c}
		}
		manifests, _, err := verb(ctx, options)
		text = string(manifests)
		return nil, err
	}))
	return text
}

func TestATemplateHasEveryObjectAndNoSecret(t *testing.T) {
	s := newHelmScene(t).withoutPassword()
	s.given("someone", manifest("Secret/source"+annotated("kubectl.kubernetes.io/last-applied-configuration: live-hunter2"), "stringData: {password: live-hunter2}"), configMap("source", "k: found"))
	bundle := append(released("web", "values: {pw: '{{PW}}'},",
		file("crds/widget.yaml", testbed.CRD("NS.example.com", "Widget", false)), "{apiVersion: NS.example.com/v1, kind: Widget, metadata: {name: w}}",
		job("migrate"+hookAnnotation("pre-upgrade"), "", "a"), job("trial"+hookAnnotation("test"), "", "a"), generated("source", ""),
		manifest("Secret/own", "data: {url: '{{ printf \"db://%s@db\" .Values.pw | b64enc }}'}"),
		configMap("seen", `kube: '{{ .Capabilities.KubeVersion.Minor }}', budget: '{{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}', `+
			`looked: '{{ dig "data" "k" "nothing" (lookup "v1" "ConfigMap" "NS" "source") }}', `+
			`notes: '{{ dig "metadata" "annotations" "" (lookup "v1" "Secret" "NS" "source") }}', `+
			`copy: '{{ dig "data" "password" "" (lookup "v1" "Secret" "NS" "source") | b64dec | upper }}'`)),
		file("post-helm-late.yaml", configMap("late", "url: 'db://{{PW}}'")), manifest("Secret/encoded", "data: {k: '{{PW}}'}"))
	plan := s.plan(bundle...)

	offline := s.rendered(false, plan.Template)
	s.wantText(offline, "# Source: main.yaml:1, HelmRelease NS/web", `kube: "31"`, `budget: "true"`, "looked: nothing", "url: db://{{PW}}@db", "url: db://{{PW}}\n", "k: '{{PW}}'")
	var names []string
	for _, obj := range testbed.Parse(s, offline) {
		names = append(names, obj.GetKind()+" "+obj.GetNamespace()+"/"+obj.GetName())
	}
	s.wantText(strings.Join(names, ", "), "CustomResourceDefinition /widgets", "Widget /w", "Job NS/migrate", "ConfigMap NS/late")
	s.wantHidden(offline, "trial", "unread", "kind: HelmRelease")

	s.proxy.Reset()
	online := s.rendered(true, plan.Template)
	s.wantText(online, "looked: found", "copy: '***'", "password: '***'")
	s.wantHidden(strings.ToLower(online), "hunter2")
	s.wantNothingWritten()
}

// withRightsFor returns a caller who has just what `rbac` prints.
func (s scene) withRightsFor(hasCluster bool, bundle []string) scene {
	s.Helper()
	plan := s.plan(bundle...)
	group := s.ns + "-" + strings.ToLower(rand.Text())
	rights := s.rendered(hasCluster, func(ctx context.Context, options applier.RenderOptions) ([]byte, []string, error) {
		return plan.RBAC(ctx, group, options)
	})
	cluster.Apply(s, "kubectl", rights)
	s.config = s.proxy.As("deployer", group)
	testbed.Eventually(s, "the rights to take effect", func() bool { _, err := s.dry().try(bundle...); return err == nil })
	return s
}

// demanding is a chart with all that takes a right. Its second version renames objects, and drops a kind.
func (s scene) demanding(version string) []string {
	templates := []string{
		file("crds/widget.yaml", s.widgetCRD()), "{apiVersion: NS.example.com/v1, kind: Widget, metadata: {name: w}}",
		workload("Deployment/web", "", "", "envFrom: [{configMapRef: {name: config-"+version+"}}],"), configMap("config-"+version, `k: '{{ (lookup "v1" "Namespace" "" "NS").kind }}'`),
		manifest("Service/web", "spec: {selector: {app: web}, ports: [{port: 80}]}"), generated("password", ""), manifest("ServiceAccount/web"),
		manifest("ClusterRole/NS-"+version, "rules: [{apiGroups: [''], resources: [nodes], verbs: [get]}]"),
		manifest("ClusterRoleBinding/NS-"+version, "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NS-"+version+"}"),
		job("'migrate-{{ .Release.Revision }}'"+hookAnnotation("pre-install,post-upgrade,pre-rollback,pre-delete"), "", "a"),
		manifest("Role/hook"+hookAnnotation("pre-upgrade"), "rules: [{apiGroups: [''], resources: [events], verbs: [create]}]"),
	}
	if version == "one" {
		templates = append(templates, manifest("PodDisruptionBudget/web", "spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}"))
	}
	return released("web", "wait: true,", templates...)
}

func TestAChartLivesOnExactlyItsRights(t *testing.T) {
	admin := newHelmScene(t)
	one, two := admin.demanding("one"), admin.demanding("two")
	clean := func(report *object.Report, err error) {
		t.Helper()
		if admin.must(report, err); strings.Contains(fmt.Sprint(report.Warnings, report.Removals), "forbidden") {
			t.Errorf("%v %v", report.Warnings, report.Removals)
		}
	}
	s := admin.withRightsFor(false, one).waiting(time.Minute)
	clean(s.try(one...))
	s.patch("kubectl-edit", "ConfigMap/config-one", `{"data": {"k": "edited"}}`)
	s.wantDrift("ConfigMap/config-one changed data.k")
	s.checkDrift(s.ownSet(), true)
	s.wantDrift()

	s = admin.withRightsFor(true, two).waiting(time.Minute)
	clean(s.try(two...))
	s.wantGone("ConfigMap/config-one", "PodDisruptionBudget/web", "ClusterRole/NS-one")
	clean(s.rollBack(1))
	s.get("PodDisruptionBudget/web")
	clean(s.delete(applier.DeleteOptions{}))
	s.wantGone("Deployment/web", "Secret/password", "ClusterRoleBinding/NS-one")

	_, err := s.try(manifest("ClusterRole/NS-other"))
	s.wantError(err, object.ApplyFailed, "forbidden")
}

func TestARunNamesAllTheRightsThatItLacks(t *testing.T) {
	admin := newHelmScene(t)
	s := admin.withRightsFor(false, released("web", "", greeting))
	_, err := s.try(released("web", "", greeting, server, `{{ $_ := lookup "v1" "Node" "" "any" }}`, job("migrate"+hookAnnotation("post-install"), "", "a"), manifest("ClusterRole/NS"))...)
	s.wantError(err, object.ApplyFailed, "deployments.apps in NS: create, delete, get, patch", "jobs.batch in NS: create", "clusterroles.rbac.authorization.k8s.io cluster-wide: ")
	s.wantHidden(err.Error(), "configmaps", "secrets")
}

func TestAMissingRightStopsAnUpgradeBeforeItsHooks(t *testing.T) {
	admin, migrate := newHelmScene(t), job("migrate"+hookAnnotation("pre-upgrade"), "", "a")
	role := func(verb string) string {
		return manifest("Role/web", "rules: [{apiGroups: [''], resources: [pods], verbs: ["+verb+"]}]")
	}
	s := admin.withRightsFor(false, released("web", "", greeting, migrate, role("get")))
	s.apply(released("web", "", greeting, migrate, role("get"))...)
	_, err := s.try(released("web", "values: {text: new},", greeting, migrate, role("list"), server)...)
	s.wantError(err, object.ApplyFailed, "deployments", "nothing was changed")
	s.wantField("ConfigMap/greeting", ".data.text", "hello")
}

func TestRightsCoverWhatARollbackBringsBack(t *testing.T) {
	admin := newHelmScene(t)
	admin.apply(with(released("web", "", server), stays, manifest("ServiceAccount/old"))...)
	admin.apply(stays)
	_, err := admin.withRightsFor(false, []string{stays}).rollBack(1)
	admin.wantError(err, object.ApplyFailed, "the caller lacks", "serviceaccounts in NS")
	admin.must(admin.withRightsFor(true, []string{stays}).rollBack(1))
	admin.get("Deployment/server")
}
