package applier_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func TestHelmKeepsWhatHoldsDataAndSaysSo(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"upgrade", "prune", "delete"} {
		t.Run(way, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(with(released("db", "", greeting, claim("data"), s.widgetCRD(), claim("scratch"+annotated("eksapply.io/prune: 'true'")),
				configMap("policy"+annotated("helm.sh/resource-policy: keep"), ""), configMap("pinned"+annotated("eksapply.io/prune: 'false'"), "")), stays)...)
			kept := []string{"PersistentVolumeClaim/data", "CustomResourceDefinition/widgets.NS.example.com", "ConfigMap/policy", "ConfigMap/pinned"}
			untouched := s.keepsUID(kept...)
			var report *object.Report
			switch way {
			case "upgrade":
				report = s.apply(with(released("db", "", dice), stays)...)
			case "prune":
				report = s.apply(stays)
			default:
				report = s.must(s.delete(applier.DeleteOptions{}))
			}
			untouched()
			s.wantGone("ConfigMap/greeting", "PersistentVolumeClaim/scratch")
			var told []string
			for _, entry := range object.Having(report.Removals, object.Kept) {
				told = append(told, entry.Kind+"/"+entry.Name+": "+entry.Cause)
			}
			s.wantText(strings.Join(told, "\n"), append(kept, "data: it holds data")...)
		})
	}
}

func TestHelmDeleteDataTakesTheClaimButNotOneThatARollbackFound(t *testing.T) {
	s := newHelmScene(t)
	db := released("db", "", claim("data"))
	s.apply(db...)
	s.must(s.delete(applier.DeleteOptions{}))
	untouched := s.keepsUID("PersistentVolumeClaim/data")
	s.request("create").apply(db...)
	s.must(s.delete(applier.DeleteOptions{Owner: s.set, DeleteData: true}))
	s.wantHistory("db")
	untouched()

	s.apply(db...)
	s.must(s.delete(applier.DeleteOptions{DeleteData: true}))
	s.wantGone("PersistentVolumeClaim/data")
}

func TestHelmClaimThatIsAHookIsNotWipedWhenItRunsAgain(t *testing.T) {
	s := newHelmScene(t)
	hooks := []string{
		claim("data" + hookAnnotation("pre-install,pre-upgrade")),
		claim("scratch" + annotated("helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-delete-policy: before-hook-creation")),
	}
	s.apply(released("db", "", hooks...)...)
	untouched, scratch := s.keepsUID("PersistentVolumeClaim/data"), s.uid("PersistentVolumeClaim/scratch")
	s.apply(released("db", "values: {text: new},", hooks...)...)
	untouched()
	if s.uid("PersistentVolumeClaim/scratch") == scratch {
		t.Error("the hook's own policy was not followed")
	}
}

func TestHelmPruneFalseKeepsTheRelease(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", dice)...)
	s.wantOutcomes(s.apply(released("web"+annotated("eksapply.io/prune: 'false'"), "", dice)...), "unchanged HelmRelease/web")
	s.wantOutcomes(s.apply(stays), "created ConfigMap/stays", "kept HelmRelease/web")
	s.wantHistory("web", "deployed")
}

func TestHelmMaxPruneCountsReleasesAndDroppedMembers(t *testing.T) {
	s := newHelmScene(t)
	limit := file("applier.yaml", "maxPrune: 0")
	small, large := with(released("web", "", greeting), limit), with(released("web", "", greeting, dice), limit)
	s.request("1").apply(small...)
	s.request("2").apply(large...)
	s.proxy.Reset()
	_, err := s.try(stays, limit)
	s.wantError(err, object.InvalidInput, "MaxPrune is 0", "HelmRelease NS/web")
	_, err = s.try(small...)
	s.wantError(err, object.InvalidInput, "MaxPrune is 0", "ConfigMap NS/dice")
	s.wantNothingWritten()
	s.wantOutcomes(s.request("rollback").apply(small...), "updated HelmRelease/web", "deleted ConfigMap/dice")
}

func TestHelmReleaseOfOthersIsRefusedOrAdopted(t *testing.T) {
	s := newHelmScene(t)
	web := released("web", "", dice)
	s.apply(web...)
	s.disown("web")
	roll := s.field("ConfigMap/dice", ".data.roll")
	s.proxy.Reset()
	_, err := s.try(web...)
	s.wantError(err, object.InvalidInput, "HelmRelease NS/web", "turn adopt on")
	s.wantNothingWritten()

	s.wantOutcomes(s.adopting().apply(web...), "updated HelmRelease/web")
	s.wantField("ConfigMap/dice", ".data.roll", roll)
	s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{KeepAdopted: true})), "kept HelmRelease/web")
	s.apply(web...)
	s.wantHistory("web", "deployed")
	s.wantOutcomes(s.must(s.delete(applier.DeleteOptions{})), "deleted HelmRelease/web")
}

func TestHelmRenamedResourceKeepsItsRelease(t *testing.T) {
	s := newHelmScene(t)
	before, after := s.inSet("before").request("1"), s.inSet("after").request("2")
	web := released("web", "", dice)
	before.apply(web...)
	s.wantOutcomes(after.apply(web...), "unchanged HelmRelease/web")
	s.wantOutcomes(s.must(before.delete(applier.DeleteOptions{Owner: before.set, KeepAdopted: true})), "kept HelmRelease/web")
	s.wantHistory("web", "deployed")
	s.wantOutcomes(s.must(after.delete(applier.DeleteOptions{Owner: after.set, KeepAdopted: true})), "deleted HelmRelease/web")
	s.wantGone("ConfigMap/dice")
}

func TestHelmRollbackOfARenameBringsTheOldRevisionBack(t *testing.T) {
	s := newHelmScene(t)
	before, after := s.inSet("before").request("1"), s.inSet("after").request("2")
	before.apply(released("web", "values: {text: old},", greeting)...)
	after.apply(released("web", "values: {text: new},", greeting, dice)...)
	report := s.must(after.delete(applier.DeleteOptions{Owner: after.set, KeepAdopted: true}))
	s.wantText(report.Removals[0].Cause, "undone")
	s.wantField("ConfigMap/greeting", ".data.text", "old")
	s.wantGone("ConfigMap/dice")
	s.wantOutcomes(before.request("3").apply(released("web", "values: {text: old},", greeting)...), "unchanged HelmRelease/web")
}

func TestHelmRollbackOfAFailedUpdateRemovesWhatItInstalledAndRestoresWhatItAdopted(t *testing.T) {
	s := newHelmScene(t).adopting()
	s.apply(released("theirs", "values: {text: old},", greeting)...)
	s.disown("theirs")
	s.request("create").apply(stays)
	_, err := s.request("update").waiting(time.Second).try(slices.Concat(
		released("theirs", "values: {text: new},", greeting), released("added", "", stuckWorkload("server")), []string{stays})...)
	s.wantError(err, object.NotReady, "HelmRelease NS/added")
	s.wantField("ConfigMap/greeting", ".data.text", "new")

	s.wantOutcomes(s.request("rollback").apply(stays), "unchanged ConfigMap/stays", "kept HelmRelease/theirs", "deleted HelmRelease/added")
	s.wantField("ConfigMap/greeting", ".data.text", "old")
	s.wantGone("Deployment/server")
}

func TestHelmObjectMovesBetweenManifestsAndChartsAndIsNeverDeleted(t *testing.T) {
	s := newHelmScene(t)
	moving := func(data string) string { return configMap("moving", data) }
	s.apply(moving("k: plain, old: x"), stays)
	untouched := s.keepsUID("ConfigMap/moving")
	postHelm := append(chart("late", moving("k: late")), file("post-helm-late.yaml", helmRelease("late", "chart: ./late")))
	for _, step := range []struct {
		want   string
		bundle []string
	}{
		{`{"k":"a"}`, released("a", "", greeting, moving("k: a"))},
		{`{"k":"b"}`, slices.Concat(released("a", "", greeting), released("b", "", moving("k: b")))},
		{`{"k":"renamed"}`, released("c", "", moving("k: renamed"))},
		{`{"k":"plain"}`, with(released("c", "", dice), moving("k: plain"))},
		{`{"k":"late"}`, postHelm},
		{`{"k":"last"}`, []string{moving("k: last")}},
	} {
		s.apply(with(step.bundle, stays)...)
		s.postHelm().apply(with(step.bundle, stays)...)
		untouched()
		s.wantField("ConfigMap/moving", ".data", step.want)
	}
	s.apply(stays)
	s.wantGone("ConfigMap/moving")
}

func TestHelmChartMayNotTakeWhatIsSomeoneElses(t *testing.T) {
	s := newHelmScene(t)
	s.inSet("other").apply(with(released("theirs", "", configMap("charted", "")), configMap("listed", ""))...)
	s.given("controller", configMap("foreign", ""))
	for name, why := range map[string]string{"charted": "belongs to HelmRelease NS/theirs", "listed": "NS-other lists it", "foreign": "something else made it"} {
		s.proxy.Reset()
		_, err := s.adopting().try(with(released("web", "", configMap(name, "k: v")), stays)...)
		s.wantError(err, object.InvalidInput, "ConfigMap NS/"+name, why)
		s.wantNothingWritten()
	}
}

func TestHelmPatchOfAChartsObjectFollowsTheChart(t *testing.T) {
	s := newHelmScene(t)
	s.apply(with(released("web", "", greeting), configMap("greeting", "more: x"))...)
	s.wantField("ConfigMap/greeting", ".data", `{"more":"x","text":"hello"}`)
	s.must(s.delete(applier.DeleteOptions{}))
	s.wantGone("ConfigMap/greeting")
}

func TestHelmControllerOutlastsWhatItMustCleanUp(t *testing.T) {
	s := newHelmScene(t)
	ingress := func(name string) string {
		return manifest("Ingress/"+name+", finalizers: [example.com/balancer]", "spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}")
	}
	s.apply(slices.Concat(released("app", "", ingress("charted")), released("controller", "", server), []string{ingress("plain")})...)
	deleted := inBackground(func() (*object.Report, error) { return s.delete(applier.DeleteOptions{}) })
	for _, name := range []string{"Ingress/plain", "Ingress/charted"} {
		testbed.Eventually(s, name+" to be deleted", func() bool { return s.get(name).GetDeletionTimestamp() != nil })
		s.get("Deployment/server")
		s.patch("controller", name, `{"metadata": {"finalizers": null}}`)
	}
	s.must(deleted())
	s.wantGone("Deployment/server")
}

func TestHelmNamespaceStaysForAMemberThatStays(t *testing.T) {
	s := newHelmScene(t)
	web := released("web", "", configMap("away, namespace: NS-far", ""))
	s.apply(with(web, manifest("Namespace/NS-far"+annotated("eksapply.io/prune: 'true'")))...)
	s.wantOutcomes(s.apply(web...), "unchanged HelmRelease/web", "kept Namespace/NS-far")
}

func TestHelmReleaseIsListedForDeletionByName(t *testing.T) {
	s := newHelmScene(t)
	s.apply(released("web", "", greeting, claim("data"))...)
	s.disown("web")
	report := s.apply(stays, file("applier.yaml", "legacy: [{apiVersion: eksapply.io/v1, kind: HelmRelease, namespace: NS, name: web}]"))
	s.wantOutcomes(report, "created ConfigMap/stays", "deleted HelmRelease/web", "kept PersistentVolumeClaim/data")
	s.wantGone("ConfigMap/greeting")
}

// Helm's revision keeps no subchart, so only the rendered objects can tell whether a chart in the bundle is the same.
func TestAdoptingAChartWithASubchartAddsARevisionOnlyIfItsObjectsDiffer(t *testing.T) {
	t.Parallel()
	following := strings.Replace(server, "template: {metadata: {", "template: {metadata: {annotations: {checksum/secret: '{{ randAlpha 8 }}'}, ", 1)
	db := func(text string) []string {
		return released("db", "", following, manifest("Secret/password", "stringData: {password: '{{ randAlpha 12 }}'}"),
			file("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"), file("charts/sub/templates/all.yaml", configMap("sub", "text: "+text)))
	}
	for text, history := range map[string][]string{"same": {"deployed"}, "other": {"superseded", "deployed"}} {
		t.Run(text, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(db("same")...)
			s.disown("db")
			s.adopting().apply(db(text)...)
			s.wantHistory("db", history...)
			s.wantField("ConfigMap/sub", ".data.text", text)
			s.wantField("Deployment/server", ".metadata.generation", strconv.Itoa(len(history)))
		})
	}
}
