package applier_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// apps returns so many small applications, of seven kinds each.
func apps(count int, image string) (bundle []string) {
	for i := range count {
		name := fmt.Sprint("app", i)
		bundle = append(bundle,
			manifest("ServiceAccount/"+name), configMap(name, "k: v"), manifest("Secret/"+name+annotated("eksapply.io/generate-keys: password")),
			manifest("Service/"+name, "spec: {clusterIP: None, selector: {app: "+name+"}}"),
			manifest("NetworkPolicy/"+name, "spec: {podSelector: {matchLabels: {app: "+name+"}}, egress: []}"),
			manifest("PodDisruptionBudget/"+name, "spec: {maxUnavailable: 1, selector: {matchLabels: {app: "+name+"}}}"),
			strings.Replace(workload("Deployment/"+name, "", "", ""), "pause:1", image, 1))
	}
	return bundle
}

func (s scene) wantNoWrites(mostRequests int) {
	s.Helper()
	if s.wrapping != nil {
		mostRequests += 4 // for Helm's record, and what a chart may ask of the cluster
	}
	if requests := s.proxy.Requests(); len(s.writes()) > 0 || len(requests) > mostRequests {
		s.Errorf("want no write and at most %d requests, got %d: %v", mostRequests, len(requests), requests)
	}
}

// writesARecord is true of the set's record, its revisions and Helm's.
func writesARecord(r testbed.Request) bool {
	return writesTo("secrets/eksapply.")(r) || writesTo("secrets")(r) && strings.Contains(r.Path+string(r.Body), "sh.helm.release.")
}

func TestAnUnchangedRunWritesNothingAndANewTagOnlyItsWorkloads(t *testing.T) {
	s := newScene(t)
	bundle := append(apps(8, "pause:1"), s.widgetCRD(), manifest("Widget/w, labels: {}"), manifest("Namespace/NS-more"))
	s.waiting(s.limit / 2).apply(bundle...)
	s.apply(bundle...) // controllers may have written since
	s.proxy.Reset()
	if unchanged := object.Having(s.apply(bundle...).Objects, object.Unchanged); len(unchanged) != len(bundle) {
		t.Errorf("%d of %d are unchanged", len(unchanged), len(bundle))
	}
	s.wantNoWrites(20)

	s.proxy.Reset()
	s.apply(append(apps(8, "pause:2"), bundle[len(bundle)-3:]...)...)
	if all, workloads := len(s.writes()), s.count(writesTo("deployments")); workloads != 16 || s.count(isDryRun) != 8 || all != workloads+s.count(writesARecord) {
		t.Errorf("want a dry run and a write for eight Deployments, and the record, got %v", s.writes())
	}
}

func TestDriftIsMended(t *testing.T) {
	t.Parallel()
	const d = "Deployment/d"
	bundle := []string{
		workload(d+", labels: {tier: web}", "replicas: 0, minReadySeconds: 3,", "", "env: [{name: A}, {name: B}],"),
		configMap("c", "k: v"), manifest("Secret/s", "stringData: {k: v}"),
	}
	container := func(fields string) string {
		return `{"spec": {"template": {"spec": {"containers": [{"name": "app", ` + fields + `}]}}}}`
	}
	for name, c := range map[string]struct{ object, manager, patch, subresource, path, want string }{
		"edited":            {d, "kubectl-edit", container(`"image": "other", "env": [{"name": "A"}, {"name": "B"}]`), "", "..image", "pause:1"},
		"scaled":            {d, "kubectl", `{"spec": {"replicas": 1}}`, "scale", ".spec.replicas", "0"},
		"relabelled":        {d, "kubectl-label", `{"metadata": {"labels": {"tier": "db"}}}`, "", ".metadata.labels.tier", "web"},
		"a field removed":   {d, "kubectl-edit", `{"spec": {"minReadySeconds": null}}`, "", ".spec.minReadySeconds", "3"},
		"edited as us":      {d, "eksapply", `{"spec": {"minReadySeconds": 9}}`, "", ".spec.minReadySeconds", "3"},
		"added to as us":    {d, "eksapply", `{"spec": {"paused": true}}`, "", ".spec.paused", ""},
		"its mark removed":  {d, "kubectl-edit", `{"metadata": {"annotations": {"eksapply.io/origin": null}}}`, "", `.metadata.annotations.eksapply\.io/origin`, "created"},
		"a ConfigMap's key": {"ConfigMap/c", "kubectl-edit", `{"data": {"k": "w"}}`, "", ".data.k", "v"},
		"a Secret's key":    {"Secret/s", "kubectl-edit", `{"data": {"k": null}}`, "", ".data.k", "dg=="},
		"deleted":           {"ConfigMap/c", "", "", "", ".data.k", "v"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(bundle...)
			if c.patch == "" {
				cluster.Delete(s, s.get(c.object))
			} else {
				s.patch(c.manager, c.object, c.patch, strings.Fields(c.subresource)...)
			}
			if mended := object.Having(s.apply(bundle...).Objects, object.Updated, object.Created); len(mended) != 1 {
				t.Errorf("reported as mended: %v", mended)
			}
			s.wantField(c.object, c.path, c.want)
			s.proxy.Reset()
			s.apply(bundle...)
			s.wantNoWrites(6)
		})
	}
}

func TestAnApplyUnderOurOwnNameIsMended(t *testing.T) {
	s := newScene(t)
	wanted := workload("Deployment/d, namespace: NS", "replicas: 0,", "", "env: [{name: A}, {name: B}],")
	s.apply(wanted)
	cluster.Apply(s, "eksapply", s.here(strings.Replace(wanted, "{name: A}, {name: B}", "{name: B}, {name: A}", 1)))
	s.wantOutcomes(s.apply(wanted), "updated Deployment/d")
	s.wantField("Deployment/d", "..env[*].name", "A B")
}

func TestOthersAdditionsAreNoDrift(t *testing.T) {
	s := newScene(t)
	wanted := workload("Deployment/d, labels: {tier: web}", "", "", "")
	s.apply(wanted)
	s.patch("someone", "Deployment/d", `{"metadata": {"labels": {"team": "a"}}, "spec": {"paused": true}}`)
	s.proxy.Reset()
	s.apply(wanted)
	s.wantNoWrites(4)
}

func TestACrowdedNamespaceIsNotRead(t *testing.T) {
	s := newScene(t)
	for i := range 200 {
		s.given("someone", configMap(fmt.Sprint("a", i), ""))
	}
	var bundle []string
	for i := range 5 {
		bundle = append(bundle, configMap(fmt.Sprint("z", i), ""))
	}
	lists := func(r testbed.Request) bool { return strings.HasSuffix(r.Path, "/configmaps") }
	s.apply(bundle[:3]...)
	if s.count(lists) > 0 {
		t.Errorf("listed the namespace for three objects: %v", s.proxy.Requests())
	}
	s.apply(bundle...)
	s.proxy.Reset()
	s.apply(bundle...)
	if s.count(lists) != 1 {
		t.Errorf("want one short page, and then single reads: %v", s.proxy.Requests())
	}
	s.wantNoWrites(8)
}

func TestRightsToItsOwnObjectsAndRecordAreEnough(t *testing.T) {
	s := newScene(t)
	verbs := "apiGroups: [''], verbs: [get, create, patch, delete]"
	s.given("admin",
		manifest("Role/r", "rules: [{resources: [configmaps], resourceNames: [a, b, c, d, e], "+verbs+"},",
			"  {resources: [secrets], resourceNames: ["+strings.TrimPrefix(s.record(), "Secret/")+"], "+verbs+"}]"),
		manifest("RoleBinding/r", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}", "subjects: [{kind: User, name: NS}]"))
	s.config, s.connect.Grace = s.proxy.As(s.ns), s.limit
	three := []string{configMap("a", ""), configMap("b", ""), configMap("c", "")}
	s.apply(three...)
	five := append(three, configMap("d", ""), configMap("e", "")) // enough to try a list first
	s.apply(five...)
	s.proxy.Reset()
	s.apply(five...)
	s.wantNoWrites(8)

	// Without a look at other sets' records, a deletion could take what one of them needs.
	_, err := s.delete(applier.DeleteOptions{})
	s.wantError(err, object.ApplyFailed, `grant "list" on "secrets" in namespace NS`)
	s.get("ConfigMap/a")
}

// Each of the three reads is held until all have come, so a run that made them in turn would never end.
func TestAFirstRunReadsDeletedSetsAndNamespacesBesideItsObjects(t *testing.T) {
	s := newScene(t).request("1").within(time.Minute)
	var together sync.WaitGroup
	arrivals := map[string]func(){}
	for _, suffix := range []string{"/eksapply-deleted-sets", "/namespaces/" + s.ns, "/configmaps/stays"} {
		together.Add(1)
		arrivals[suffix] = sync.OnceFunc(together.Done)
		s.Cleanup(arrivals[suffix])
	}
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		for suffix, arrive := range arrivals {
			if readsOf(suffix)(r) {
				arrive()
				together.Wait()
			}
		}
		return testbed.Fault{}
	})
	s.wantOutcomes(s.apply(stays), "created ConfigMap/stays")
	if reads := s.count(readsOf("/namespaces/" + s.ns)); reads != 1 {
		t.Errorf("the namespace was read %d times", reads)
	}
}

func TestARequestWhoseDeliveryCannotBeJudgedWritesNothing(t *testing.T) {
	s := newScene(t).request("1")
	s.spoil(always, testbed.Fail(http.StatusBadRequest), readsOf("/eksapply-deleted-sets"))
	if _, err := s.try(stays); err == nil {
		t.Error("it succeeded")
	}
	s.wantNothingWritten()
}

func TestALateCreateEndsAsBeforeThoughItsKindIsGone(t *testing.T) {
	s := newScene(t)
	s.request("1").apply(stays)
	s.must(s.delete(applier.DeleteOptions{}))
	s.proxy.Reset()
	report := s.request("1").apply(stays, manifest("Widget/w"))
	s.wantText(strings.Join(report.Warnings, "\n"), "its set has been deleted since")
	s.wantNothingWritten()
}
