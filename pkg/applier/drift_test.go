package applier_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func (s scene) checkDrift(set applier.Set, mend bool) (report *applier.DriftReport) {
	s.Helper()
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (_ *object.Report, err error) {
		report, err = c.Drift(ctx, set, applier.DriftOptions{Mend: mend, Secrets: s.secretSource})
		return nil, err
	}))
	return report
}

// wantDrift checks the set, which writes nothing, and compares with a list such as "ConfigMap/a changed data.k".
func (s scene) wantDrift(want ...string) {
	s.Helper()
	s.proxy.Reset()
	report := s.checkDrift(s.ownSet(), false)
	s.wantNothingWritten()
	var got []string
	for _, drift := range report.Drifted {
		name := drift.Kind + "/" + drift.Name + " "
		if drift.Deleted {
			got = append(got, name+"deleted")
		}
		if drift.Cause != "" {
			got = append(got, name+drift.Cause)
		}
		for _, field := range drift.Fields {
			got = append(got, fmt.Sprint(name, field.Change, " ", field.Path))
		}
	}
	if !slices.Equal(got, want) || report.Checked != 1 {
		s.Errorf("drift:\n got %q\nwant %q\nchecked %d, warnings %q", got, want, report.Checked, report.Warnings)
	}
}

// edit makes a strategic merge patch, as kubectl does.
func (s scene) edit(manager, name, patch string, subresource ...string) {
	s.Helper()
	live := s.get(name)
	_, err := cluster.Resource(s, live.GetAPIVersion(), live.GetKind(), s.ns).
		Patch(s.Context(), live.GetName(), types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresource...)
	s.must(nil, err)
}

func inPod(fields string) string { return `{"spec": {"template": {"spec": {` + fields + `}}}}` }
func inApp(fields string) string { return inPod(`"containers": [{"name": "app", ` + fields + `}]`) }

func TestHelmAndPlainObjectsDriftAlike(t *testing.T) {
	t.Parallel()
	const app = `spec.template.spec.containers[name="app"]`
	objects := []string{
		configMap("a", "k: v, other: v"), workload("Deployment/open", "", "", ""),
		workload("Deployment/web", "replicas: 1,", "", "env: [{name: MODE, value: live}], resources: {requests: {cpu: '0.5'}},"),
	}
	edit := func(manager, name, patch string, subresource ...string) func(scene) {
		return func(s scene) { s.edit(manager, name, patch, subresource...) }
	}
	for name, c := range map[string]struct {
		do   func(scene)
		want string
	}{
		"nothing":               {func(scene) {}, ""},
		"a changed value":       {edit("kubectl-edit", "ConfigMap/a", `{"data": {"k": "x"}}`), "ConfigMap/a changed data.k"},
		"a script's change":     {edit("my-script", "Deployment/web", inApp(`"image": "pause:2"`)), "Deployment/web changed " + app + ".image"},
		"a removed key":         {edit("kubectl-edit", "ConfigMap/a", `{"data": {"k": null}}`), "ConfigMap/a removed data.k"},
		"a removed variable":    {edit("kubectl-set", "Deployment/web", inApp(`"env": null`)), "Deployment/web removed " + app + `.env[name="MODE"]`},
		"a deletion":            {func(s scene) { cluster.Delete(s, s.get("ConfigMap/a")) }, "ConfigMap/a deleted"},
		"a scale by hand":       {edit("kubectl", "Deployment/web", `{"spec": {"replicas": 2}}`, "scale"), "Deployment/web changed spec.replicas"},
		"an added command":      {edit("kubectl-patch", "Deployment/web", inApp(`"command": ["sleep"]`)), "Deployment/web added " + app + ".command"},
		"an added variable":     {edit("kubectl-set", "Deployment/web", inApp(`"env": [{"name": "DEBUG", "value": "1"}]`)), "Deployment/web added " + app + `.env[name="DEBUG"]`},
		"an added container":    {edit("k9s", "Deployment/web", inPod(`"containers": [{"name": "spy", "image": "x"}]`)), `Deployment/web added spec.template.spec.containers[name="spy"]`},
		"a controller's label":  {edit("operator", "Deployment/web", `{"metadata": {"labels": {"seen": "yes"}}}`), ""},
		"a scale that is open":  {edit("kubectl", "Deployment/open", `{"spec": {"replicas": 2}}`, "scale"), ""},
		"a restart":             {edit("kubectl-rollout", "Deployment/web", `{"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}}}`), ""},
		"a protecting mark":     {edit("kubectl-annotate", "ConfigMap/a", `{"metadata": {"annotations": {"eksapply.io/prune": "false"}}}`), ""},
		"another set's new key": {func(s scene) { s.inSet("guest").apply(configMap("a", "more: v")) }, ""},
	} {
		for form, bundle := range map[string][]string{"plain": objects, "chart": released("web", "", objects...)} {
			t.Run(name+"/"+form, func(t *testing.T) {
				s := newHelmScene(t)
				s.apply(bundle...)
				c.do(s)
				if c.want == "" {
					s.wantDrift()
					return
				}
				s.wantDrift(c.want)
				report := s.checkDrift(s.ownSet(), true)
				if s.wantDrift(); len(report.Drifted) != 1 || !report.IsMended(report.Drifted[0]) {
					t.Errorf("the mend reported %+v", report)
				}
				s.wantRevisions("1 succeeded")
			})
		}
	}
}

func TestHelmAReleaseThatSomeoneRemovedOrUpgradedHasDrifted(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", greeting)...)
	s.connect.HelmWorker, s.options.Wait = "missing", time.Minute
	s.wantDrift()
	s.patch("helm", revision("web", 1), `{"metadata": {"labels": {"status": "failed"}}}`)
	s.wantDrift("HelmRelease/web its Helm revision 1 is failed")
	cluster.Delete(s, s.get(revision("web", 1)))
	s.wantDrift("HelmRelease/web deleted")
}

func TestARotatedSecretIsNoDriftButAnEditedOneIs(t *testing.T) {
	s := newScene(t)
	s.secrets = map[string]string{"{{PASSWORD}}": "first-password"}
	s.apply(manifest("Secret/login", "stringData: {password: '{{PASSWORD}}'}"))
	s.secrets["{{PASSWORD}}"] = "second-password"
	s.wantDrift()
	s.edit("kubectl-edit", "Secret/login", `{"stringData": {"password": "typed"}}`)
	s.wantDrift("Secret/login changed data.password")
}

func TestOnlyTheFieldsOfAPatchCanDrift(t *testing.T) {
	s := newScene(t)
	s.given("addon", configMap("theirs", "own: v"))
	s.apply(configMap("theirs", "ours: v"))
	s.edit("kubectl-edit", "ConfigMap/theirs", `{"data": {"own": "x", "new": "x"}}`)
	s.wantDrift()
	s.edit("kubectl-edit", "ConfigMap/theirs", `{"data": {"ours": "x"}}`)
	s.wantDrift("ConfigMap/theirs changed data.ours")
}

func TestAMendRunsNoJobAndLeavesAFailedRevisionAlone(t *testing.T) {
	s := newScene(t).waiting(time.Minute)
	s.apply(version(1), job("migrate", "", "x"))
	cluster.Delete(s, s.get("Job/migrate"))
	s.edit("kubectl-edit", "ConfigMap/a", `{"data": {"k": "x"}}`)
	s.wantDrift("ConfigMap/a changed data.k")
	s.checkDrift(s.ownSet(), true)
	s.wantField("ConfigMap/a", ".data.k", "v1")
	s.wantGone("Job/migrate")

	_, err := s.try(version(2), job("migrate", "testbed/job: fail", "x"))
	s.wantError(err, object.NotReady)
	s.edit("kubectl-edit", "ConfigMap/a", `{"data": {"k": "mended-by-hand"}}`)
	s.wantText(fmt.Sprint(s.checkDrift(s.ownSet(), true).Warnings), "has not succeeded")
	s.wantField("ConfigMap/a", ".data.k", "mended-by-hand")
}

func TestASetWithoutRevisionsIsCheckedByItsRecord(t *testing.T) {
	s := newScene(t)
	s.apply(file("applier.yaml", "history: 0"), version(1), configMap("b", ""))
	s.wantDrift()
	s.edit("kubectl-edit", "ConfigMap/a", `{"data": {"k": "x"}}`)
	cluster.Delete(s, s.get("ConfigMap/b"))
	s.wantDrift("ConfigMap/a changed data.k", "ConfigMap/b deleted")
	s.wantText(fmt.Sprint(s.checkDrift(s.ownSet(), true).Warnings), "has no stored revision", "apply its files again")
}

func TestASetThatIsBeingAppliedIsPassedOver(t *testing.T) {
	s := newScene(t)
	s.must(s.waiting(time.Minute).meanwhile("Job", func(s scene) (*object.Report, error) { return s.try(job("slow", "testbed/job: run", "x")) }, func() {
		if report := s.checkDrift(s.ownSet(), true); report.Checked > 0 || !strings.Contains(fmt.Sprint(report.Warnings), "a run is at work") {
			t.Errorf("got %+v", report)
		}
		s.finishJob("slow")
	}))
}

// Whoever may write Secrets in a namespace can make up a record there.
func TestACheckOfAllSetsMendsOnlyThoseOfTheTrustedNamespace(t *testing.T) {
	trusted, other := newLoneScene(t), newLoneScene(t)
	for _, s := range []scene{trusted, other} {
		s.apply(version(1))
		s.edit("kubectl-edit", "ConfigMap/a", `{"data": {"k": "x"}}`)
	}
	report := trusted.checkDrift(applier.Set{Namespace: trusted.ns}, true)
	trusted.wantField("ConfigMap/a", ".data.k", "v1")
	other.wantField("ConfigMap/a", ".data.k", "x")
	other.wantText(fmt.Sprint(report.Warnings), "set NS was not mended")
	if !slices.ContainsFunc(report.Remaining, func(drift object.Drift) bool { return drift.Set == other.set }) {
		t.Errorf("the other set's drift is not among %v", report.Remaining)
	}
}
