package applier_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func (s scene) ownSet() applier.Set { return applier.Set{Name: s.set, Namespace: s.ns} }

func (s scene) secretSource(context.Context, map[string]string) (map[string]string, error) {
	return s.secrets, s.unreadSecrets()
}

// rollBack goes to a revision or, with 0, to the last good one.
func (s scene) rollBack(to int) (*object.Report, error) {
	return s.unwrapped(nil, func() (*object.Report, error) {
		return s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
			return c.Rollback(ctx, s.ownSet(), applier.RollbackOptions{Revision: to, DryRun: s.options.DryRun, Wait: s.options.Wait, Secrets: s.secretSource})
		})
	})
}

func (s scene) rollingBackOnFailure() scene { s.options.RollbackOnFailure = true; return s }

// wantRevisions compares a set's history with a list such as "3 succeeded, back to 1".
func (s scene) wantRevisions(want ...string) {
	s.Helper()
	var got []string
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		revisions, err := c.History(ctx, s.ownSet())
		for _, r := range revisions {
			line := fmt.Sprint(r.Number, " ", r.Outcome)
			if r.RollbackTo > 0 {
				line += fmt.Sprint(", back to ", r.RollbackTo)
			}
			if !r.Stored {
				line += ", not stored"
			}
			got = append(got, line)
		}
		return nil, err
	}))
	if !slices.Equal(got, want) {
		s.Errorf("revisions:\n got %q\nwant %q", got, want)
	}
}

func (s scene) storedPlans() []unstructured.Unstructured {
	return slices.DeleteFunc(cluster.List(s, "v1", "Secret", s.ns), func(secret unstructured.Unstructured) bool { return secret.Object["type"] != "eksapply.io/plan" })
}

func isPlanWrite(r testbed.Request) bool {
	return r.IsWrite() && strings.Contains(r.Path, "/secrets/eksapply.") && strings.HasPrefix(r.Path[strings.LastIndex(r.Path, "."):], ".r")
}

func version(number int) string { return configMap("a", fmt.Sprintf("k: v%d", number)) }

func TestARollbackBringsBackBothPhasesAndPrunesByTheUsualRules(t *testing.T) {
	s := newScene(t)
	deploy := func(manifests ...string) {
		s.apply(manifests...)
		s.postHelm().apply(manifests...)
	}
	deploy(version(1), configMap("dropped", ""), file("post-helm-late.yaml", configMap("late", "k: v1")))
	deploy(version(2), configMap("added", ""), claim("data"), file("post-helm-late.yaml", configMap("late", "k: v2")))
	s.wantRevisions("1 succeeded", "2 succeeded")

	s.proxy.Reset()
	s.must(s.dry().rollBack(0))
	s.wantNothingWritten()

	report := s.must(s.rollBack(0))
	s.wantOutcomes(report, "updated ConfigMap/a", "created ConfigMap/dropped", "updated ConfigMap/late", "deleted ConfigMap/added", "kept PersistentVolumeClaim/data")
	s.wantField("ConfigMap/a", ".data.k", "v1")
	s.wantField("ConfigMap/late", ".data.k", "v1")
	s.get("PersistentVolumeClaim/data")
	s.wantRevisions("1 succeeded", "2 succeeded", "3 succeeded, back to 1")
	if report.RolledBackTo != 1 || report.Revision != 3 || len(s.storedPlans()) != 2 {
		t.Errorf("went to %d as %d, with %d plans", report.RolledBackTo, report.Revision, len(s.storedPlans()))
	}

	_, err := s.rollBack(0)
	s.wantError(err, object.InvalidInput, "no good revision")
	_, err = s.rollBack(9)
	s.wantError(err, object.InvalidInput, "no revision 9", "it keeps 1, 2, 3")
	s.must(s.rollBack(2))
	s.wantField("ConfigMap/late", ".data.k", "v2")
}

func TestARevisionCostsOneWriteAndGoesWithItsSet(t *testing.T) {
	s := newScene(t)
	for number := 1; number <= 7; number++ {
		s.proxy.Reset()
		s.apply(version(number))
		if s.count(isPlanWrite) != 1 {
			t.Errorf("revision %d took %v", number, s.writes())
		}
	}
	s.proxy.Reset()
	s.apply(version(7))
	s.wantNothingWritten()
	s.wantRevisions("3 succeeded", "4 succeeded", "5 succeeded", "6 succeeded", "7 succeeded")

	for _, kept := range []int{2, 0, 1} {
		s.apply(version(8+kept), file("applier.yaml", fmt.Sprint("history: ", kept)))
		if len(s.storedPlans()) != kept {
			t.Errorf("a history of %d has %d plans", kept, len(s.storedPlans()))
		}
	}
	s.must(s.delete(applier.DeleteOptions{}))
	if len(s.storedPlans()) > 0 {
		t.Error("a plan outlived its set")
	}
}

func TestAnUnchangedApplyBeginsAHistoryOnlyIfAsked(t *testing.T) {
	s := newScene(t)
	s.apply(version(1), file("applier.yaml", "history: 0"))
	s.apply(version(1))
	s.wantRevisions()
	s.apply(version(1), file("applier.yaml", "history: 5"))
	s.wantRevisions("1 succeeded")
	s.proxy.Reset()
	s.apply(version(1), file("applier.yaml", "history: 5"))
	s.wantNothingWritten()
}

func TestRevisionsMoveWithTheirRecord(t *testing.T) {
	s := newScene(t)
	s.apply(version(1))
	moved := s
	moved.ns = cluster.Namespace(t)
	s.apply(version(2), file("applier.yaml", "recordNamespace: "+moved.ns))
	s.must(moved.rollBack(0))
	s.wantField("ConfigMap/a", ".data.k", "v1")
	if len(s.storedPlans()) > 0 {
		t.Error("a plan stayed behind")
	}
}

func TestARevisionHoldsNoSecretValue(t *testing.T) {
	s := newScene(t)
	login := func(user string) string {
		return manifest("Secret/login", "stringData: {user: "+user+", password: '{{PASSWORD}}'}")
	}
	s.secrets = map[string]string{"{{PASSWORD}}": "first-password"}
	s.apply(login("one"))
	s.apply(login("two"))
	for _, plan := range s.storedPlans() {
		packed, _ := base64.StdEncoding.DecodeString(s.pick(&plan, ".data.plan"))
		unzipper, err := gzip.NewReader(bytes.NewReader(packed))
		s.must(nil, err)
		text, _ := io.ReadAll(unzipper)
		s.wantText(string(text), "{{PASSWORD}}")
		if bytes.Contains(text, []byte("first-password")) || bytes.Contains(text, []byte("Zmlyc3QtcGFzc3dvcm")) {
			t.Errorf("the password is in %s", text)
		}
	}

	s.secrets = nil
	s.proxy.Reset()
	_, err := s.rollBack(0)
	s.wantError(err, object.InvalidInput, "{{PASSWORD}}")
	s.wantNothingWritten()

	s.secrets = map[string]string{"{{PASSWORD}}": "rotated"}
	s.must(s.rollBack(0))
	s.wantField("Secret/login", ".data", `{"password":"cm90YXRlZA==","user":"b25l"}`)
}

func TestAPlanThatCannotBeStoredCostsOnlyAWarning(t *testing.T) {
	t.Parallel()
	noise := func(name string) string {
		data := make([]byte, 600_000)
		_, _ = rand.Read(data)
		return configMap(name, "k: '"+base64.StdEncoding.EncodeToString(data)+"'")
	}
	for name, c := range map[string]struct {
		more  []string
		fault testbed.Fault
		want  string
	}{
		"too large": {more: []string{noise("b"), noise("c")}, want: "split the bundle"},
		"forbidden": {fault: testbed.Fail(http.StatusForbidden), want: "eksapply rbac"},
		"failing":   {fault: testbed.Fail(http.StatusInternalServerError), want: "500"},
		"hanging":   {fault: testbed.Fault{Hang: true}, want: "time ran out"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(version(1))
			s.spoil(1000, c.fault, isPlanWrite)
			report := s.apply(with(c.more, version(2))...)
			s.wantText(strings.Join(report.Warnings, "\n"), "revision 2 was not stored", c.want)
			s.wantField("ConfigMap/a", ".data.k", "v2")
			s.wantRevisions("1 succeeded", "2 succeeded, not stored")

			s.proxy.Reset()
			s.apply(with(c.more, version(2))...)
			s.wantNothingWritten()
			_, err := s.rollBack(2)
			s.wantError(err, object.InvalidInput, "was not stored")
			s.must(s.rollBack(0))
			s.wantField("ConfigMap/a", ".data.k", "v1")
		})
	}
}

func TestADamagedRevisionIsRefusedAndHoldsUpNoApply(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(s scene){
		"a plan is edited":  func(s scene) { s.patch("kubectl-edit", s.record()+".r1", `{"data": {"plan": "AAAA"}}`) },
		"a plan is deleted": func(s scene) { cluster.Delete(s, s.get(s.record()+".r1")) },
		"a plan is another's": func(s scene) {
			s.patch("kubectl-edit", s.record()+".r1", `{"data": {"plan": "`+s.field(s.record()+".r2", ".data.plan")+`"}}`)
		},
		"the list is edited": func(s scene) { s.patch("kubectl-edit", s.record(), `{"data": {"history": "AAAA"}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(version(1))
			s.apply(version(2))
			damage(s)
			s.proxy.Reset()
			_, err := s.rollBack(0)
			s.wantError(err, object.InvalidInput, "is damaged", "nothing was changed")
			s.wantNothingWritten()

			s.apply(version(1))
			s.apply(version(3))
			s.must(s.rollBack(0))
			s.wantField("ConfigMap/a", ".data.k", "v1")
		})
	}
}

func TestARollbackStartsNoJobAndRestartsOnlyForChangedConfig(t *testing.T) {
	s := newScene(t).waiting(time.Minute)
	s.given("other", workload("Deployment/agent", "", "", ""))
	bundle := func(config int, command string) []string {
		return []string{
			file("applier.yaml", "restart: [{apiVersion: apps/v1, kind: Deployment, namespace: NS, name: agent}]"), version(config),
			job("migrate", "", command), job("each"+running("always"), "", "x"), job("only-in-"+command, "", "x"),
			workload("Deployment/web"+after("Job/migrate"), "", "", "args: ["+command+"],"),
		}
	}
	s.apply(bundle(1, "one")...)
	s.apply(bundle(2, "two")...)
	s.apply(bundle(2, "three")...)
	sameJobs := s.keepsUID("Job/migrate", "Job/each")

	if restarts := s.must(s.rollBack(0)).Restarts; len(restarts) > 0 {
		t.Errorf("restarted %v", restarts)
	}
	s.wantField("Deployment/web", ".spec.template.spec.containers[0].args[0]", "two")
	if restarts := s.must(s.rollBack(0)).Restarts; len(restarts) != 1 {
		t.Errorf("with other config, restarted %v", restarts)
	}
	s.wantField("Deployment/web", ".spec.template.spec.containers[0].args[0]", "one")
	sameJobs()
	s.wantGone("Job/only-in-one", "Job/only-in-two", "Job/only-in-three")
	s.must(s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		return c.ValidateSet(ctx, s.ownSet(), time.Minute, nil)
	}))
}

func TestARollbackIsCheckedBeforeItsFirstWrite(t *testing.T) {
	s := newScene(t)
	limit := file("applier.yaml", "maxPrune: 1")
	s.apply(limit, version(1))
	s.apply(limit, version(2), configMap("b", ""), configMap("c", ""))
	s.proxy.Reset()
	_, err := s.rollBack(0)
	s.wantError(err, object.InvalidInput, "MaxPrune")
	s.wantNothingWritten()
}

func TestRollingBackAStacksSetWarns(t *testing.T) {
	s := newScene(t)
	s.set = "arn:aws:cloudformation:us-east-1:111122223333:stack/" + s.ns + "/1/Web"
	s.request("1").apply(version(1))
	s.request("2").apply(version(2))
	s.wantText(strings.Join(s.must(s.rollBack(0)).Warnings, "\n"), "the stack no longer matches", "NS/Web")
	s.wantOutcomes(s.request("3").apply(version(2)), "updated ConfigMap/a")
	s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{Owner: s.set})), "deleted ConfigMap/a")
}

func TestRollbackOnFailureGoesBackAndStillFails(t *testing.T) {
	s := newScene(t).rollingBackOnFailure().waiting(time.Minute)
	failing := job("check", "testbed/job: fail", "x")
	_, err := s.try(version(1), failing)
	s.wantError(err, object.NotReady, "nothing was rolled back", "no good revision")

	s.apply(version(2), configMap("dropped", ""))
	untouched := s.keepsUID("ConfigMap/dropped")
	_, err = s.try(version(3), configMap("added", ""), failing)
	s.wantError(err, object.NotReady, "Job NS/check", "rolled back to revision 2")
	s.wantField("ConfigMap/a", ".data.k", "v2")
	s.wantGone("ConfigMap/added", "Job/check")
	untouched()
	s.wantRevisions("1 failed", "2 succeeded", "3 failed", "4 succeeded, back to 2")

	s.proxy.Reset()
	_, err = s.try(version(4), configMap("invalid", "'not a key': v"))
	s.wantError(err, object.InvalidInput, "not a key")
	s.wantNothingWritten()
	_, err = s.unnamed().try(version(4))
	s.wantError(err, object.InvalidInput, "give the set a name")
}

func TestRollbackOnFailureFetchesOnlyTheSecretsWhoseReferenceChanged(t *testing.T) {
	s := newScene(t).rollingBackOnFailure().waiting(time.Minute)
	login := manifest("Secret/login", "stringData: {user: '{{USER}}', password: '{{PASSWORD}}'}")
	s.secrets = map[string]string{"{{USER}}": "shop-user", "{{PASSWORD}}": "old-password"}
	s.references = map[string]string{"{{USER}}": "ssm:/user", "{{PASSWORD}}": "ssm:/old"}
	s.apply(login)
	before := s.pick(s.get("Secret/login"), ".data")

	var asked map[string]string
	s.options.Secrets = func(_ context.Context, references map[string]string) (map[string]string, error) {
		asked = references
		return map[string]string{"{{PASSWORD}}": "old-password"}, nil
	}
	s.secrets["{{PASSWORD}}"], s.references["{{PASSWORD}}"] = "new-password", "ssm:/new"
	_, err := s.try(login, job("check", "testbed/job: fail", "x"))
	s.wantError(err, object.NotReady, "rolled back to revision 1")
	s.wantField("Secret/login", ".data", before)
	if len(asked) != 1 || asked["{{PASSWORD}}"] != "ssm:/old" {
		t.Errorf("the source was asked for %v, want only the old password", asked)
	}
}

// The failed run did not make the revision that is live, so the one before that is no place to go.
func TestRollbackOnFailureOfAnUnchangedPlanStaysWhereItIs(t *testing.T) {
	s := newScene(t)
	s.apply(version(1))
	s.apply(version(2), configMap("b", "k: v"))
	cluster.Delete(s, s.get("ConfigMap/b"))
	s.spoil(1000, testbed.Fail(http.StatusForbidden), func(r testbed.Request) bool {
		return r.IsWrite() && !r.Query.Has("dryRun") && strings.Contains(r.Path, "/configmaps")
	})
	_, err := s.rollingBackOnFailure().try(version(2), configMap("b", "k: v"))
	s.wantError(err, object.ApplyFailed, "ConfigMap NS/b")
	s.wantRevisions("1 succeeded", "2 succeeded")
}

func TestHelmARollbackNeedsNoRepositoryAndRunsNoUpgradeHook(t *testing.T) {
	s := newHelmScene(t).waiting(time.Minute)
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	publish := func(version string, templates ...string) {
		templates = append(templates, dice, job("migrate"+hookAnnotation("pre-install,pre-upgrade"), "", "x"))
		repository.Add(testbed.NewChart("web", version, map[string]string{"templates/all.yaml": s.here(strings.Join(templates, "\n---\n"))}))
	}
	release := helmRelease("web", "chart: web, version: '^1', repository: '"+repository.URL+"'")
	publish("1.0.0", version(1))
	s.apply(release)
	roll := s.field("ConfigMap/dice", ".data.roll")
	publish("1.1.0", version(2), configMap("added", ""), claim("data"+annotated("eksapply.io/wait: 'false'")))
	s.apply(release)
	s.wantRevisions("1 succeeded", "2 succeeded")

	repository.Close()
	sameHook := s.keepsUID("Job/migrate", "PersistentVolumeClaim/data")
	s.must(s.rollBack(0))
	s.wantField("ConfigMap/a", ".data.k", "v1")
	s.wantField("ConfigMap/dice", ".data.roll", roll)
	s.wantGone("ConfigMap/added")
	s.wantHistory("web", "superseded", "superseded", "deployed")
	sameHook()
	s.wantDrift()
}

func TestHelmARollbackBringsBackAReleaseThatWasPruned(t *testing.T) {
	s := newHelmScene(t)
	s.apply(with(released("web", "values: {text: one},", greeting), stays)...)
	s.apply(stays)
	s.wantGone("ConfigMap/greeting")
	s.must(s.rollBack(0))
	s.wantField("ConfigMap/greeting", ".data.text", "one")
}

func TestHelmRollbackOnFailureUndoesAFailedUpgrade(t *testing.T) {
	s := newHelmScene(t).rollingBackOnFailure()
	s.apply(released("web", "values: {text: one},", greeting)...)
	_, err := s.try(released("web", "values: {text: two},", greeting, configMap("added", ""), job("check"+hookAnnotation("post-upgrade"), "testbed/job: fail", "x"))...)
	s.wantError(err, object.NotReady, "rolled back to revision 1")
	s.wantField("ConfigMap/greeting", ".data.text", "one")
	s.wantGone("ConfigMap/added")
}
