package applier_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestADryRunForetellsTheRealOneAndWritesNothing(t *testing.T) {
	s := newScene(t)
	binding := func(role string) string {
		return manifest("RoleBinding/b", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}")
	}
	s.given("helm", configMap("legacy", ""), workload("DaemonSet/agent", "", "nodeSelector: {pool: none},", ""))
	s.apply(configMap("same", ""), configMap("changed", "k: a"), configMap("dropped", ""), claim("data"), binding("view"), workload("Deployment/d", "replicas: 0,", "", ""))
	bundle := []string{
		file("applier.yaml", "legacy: [{apiVersion: v1, kind: ConfigMap, namespace: NS, name: legacy}]\nrestart: [{apiVersion: apps/v1, kind: DaemonSet, namespace: NS, name: agent}]"),
		configMap("same", ""), configMap("changed", "k: b"), binding("edit"), workload("Deployment/d", "replicas: 0, strategy: {type: Recreate},", "", ""),
		manifest("Namespace/NS-new"), configMap("inside, namespace: NS-new", ""), s.widgetCRD(), manifest("Widget/w"),
		file("post-helm-more.yaml", manifest("Widget/late"), configMap("late, namespace: NS-new", "")),
	}
	s.proxy.Reset()
	for _, s := range []scene{s.dry(), s} {
		s.wantOutcomes(s.apply(bundle...),
			"unchanged ConfigMap/same", "updated ConfigMap/changed", "recreated RoleBinding/b", "replaced Deployment/d",
			"created Namespace/NS-new", "created ConfigMap/inside", "created CustomResourceDefinition/widgets.NS.example.com", "created Widget/w",
			"deleted ConfigMap/legacy", "deleted ConfigMap/dropped", "kept PersistentVolumeClaim/data")
		s.wantOutcomes(s.postHelm().apply(bundle...), "created Widget/late", "created ConfigMap/late")
		for _, write := range s.writes() {
			if s.options.DryRun && write.Query.Get("dryRun") != "All" {
				t.Errorf("a dry run sent %s", write)
			}
		}
	}
}

func (s scene) diff(manifests ...string) string {
	s.Helper()
	plan := s.plan(manifests...)
	var shown strings.Builder
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		review, err := c.Review(ctx, plan, object.Base)
		for _, change := range review.Changes {
			fmt.Fprintf(&shown, "%s %s\n%s=>\n%s", change.Outcome, change.Name, change.Before, change.After)
		}
		return review.Report, err
	}))
	return shown.String()
}

func TestADiffShowsWhatChangesAndNoSecret(t *testing.T) {
	s := newScene(t)
	bundle := func(version string) []string {
		s.secrets = map[string]string{"{{TOKEN}}": "token-" + version}
		return []string{
			configMap("plain", "k: plain-"+version), configMap("steady", "k: v"), configMap("holder", "url: 'https://{{TOKEN}}@host'"),
			manifest("Secret/s", "stringData: {kept: password-kept, changed: password-"+version+"}"),
		}
	}
	first := bundle("1")
	shown := s.diff(first...)
	s.apply(first...)
	if again := s.diff(first...); again != "" {
		t.Errorf("a diff after the apply shows:\n%s", again)
	}
	second := bundle("2")
	shown += s.diff(second...)
	s.wantText(shown, "created steady", "k: plain-1", "k: plain-2", "kept: '***'", "changed: '*** (before)'", "changed: '*** (after)'", "url: '*** (after)'")
	for _, hidden := range []string{"updated steady", "token-", "password-", base64.StdEncoding.EncodeToString([]byte("password-"))} {
		if strings.Contains(shown, hidden) {
			t.Errorf("%q is in:\n%s", hidden, shown)
		}
	}
}

func TestADiffHidesASecretWhoseTokenHasLeft(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*scene){
		"known to the record": func(s *scene) { s.secrets = nil },
		"known to the plan":   func(s *scene) { s.set = "" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.secrets = map[string]string{"{{TOKEN}}": "hunter2"}
			s.apply(configMap("holder", "k: '{{TOKEN}}'"))
			forget(&s)
			if shown := s.diff(configMap("holder", "k: public")); strings.Contains(shown, "hunter2") || !strings.Contains(shown, "(before)") {
				t.Errorf("the diff is:\n%s", shown)
			}
		})
	}
}
