//go:build upgrade

package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
)

// shopChart's pods restart if its password is made anew. Without the value extra it drops an object, keys and fields.
var shopChart = testbed.NewChart("shop", "1.0.0", map[string]string{
	"values.yaml": "{extra: true, fate: pass}",
	"templates/all.yaml": `
{{ $password := dig "data" "password" (randAlpha 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "login") }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {password: {{ $password }}}
stringData: {user: shop, {{ if .Values.extra }}extra: x{{ end }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {text: {{ .Values.text }}, {{ if .Values.extra }}extra: x{{ end }}}
---
{{ if .Values.extra }}{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  {{ if .Values.extra }}minReadySeconds: 1{{ end }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {checksum: "{{ sha256sum $password }}"}}
    spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 0.5}}, env: [{name: A}, {{ if .Values.extra }}{name: EXTRA}{{ end }}]}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: check, annotations: {helm.sh/hook: post-upgrade}}
spec:
  backoffLimit: 0
  template: {metadata: {labels: {testbed/job: {{ .Values.fate }}}}, spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}
`})

// A chartSet has one release of shopChart.
type chartSet struct {
	*upgrade
	// repository is nil if the chart is in the bundle.
	repository *testbed.ChartRepository
}

func releaseManifest(spec string) string {
	return "{apiVersion: eksapply.io/v1, kind: HelmRelease, metadata: {name: shop}, spec: {" + spec + "}}"
}

// bundled uploads a bundle with a chart. The same files get the same address, as an asset's do.
func bundled(chart testbed.Chart, values string) event {
	files := testbed.Chart{"shop.yaml": releaseManifest("chart: ./shop, values: {" + values + "}")}
	for name, text := range chart {
		files["shop/"+name] = text
	}
	key := fmt.Sprintf("%x.zip", sha256.Sum256(files.Zip()))
	account.PutObject("bundles", key, files.Zip())
	return event{"Url": "s3://bundles/" + key}
}

func (s chartSet) request(values string) event { return s.applyRequest("A", s.source(values)) }

func (s chartSet) source(values string) event {
	if s.repository == nil {
		return bundled(shopChart, values)
	}
	return inline(releaseManifest("chart: shop, version: 1.0.0, repository: '" + s.repository.URL + "', values: {" + values + "}"))
}

// hasStatus checks the release's last Helm revision. With "" there must be none.
func (s chartSet) hasStatus(want string) {
	s.Helper()
	var last string
	for _, secret := range cluster.List(s, "v1", "Secret", s.ns) {
		if secret.GetLabels()["owner"] == "helm" {
			last = secret.GetLabels()["status"]
		}
	}
	if last != want {
		s.Fatalf("the release is %q, want %q", last, want)
	}
}

// runs checks that the release is deployed with these values, its first objects and its first password, and has no drift.
func (s chartSet) runs(text string, extra bool) {
	s.Helper()
	s.hasStatus("deployed")
	names := []string{"Secret/login", "ConfigMap/settings", "Deployment/web"}
	if extra {
		names = append(names, "ConfigMap/extra")
	}
	s.leaves(names...)
	s.hasKeys("settings", event{"text": text})

	live := s.objects()
	password := func(objects map[string]*unstructured.Unstructured) any {
		return objects["Secret/login"].Object["data"].(event)["password"]
	}
	if password(live) != password(s.before) {
		s.Error("the password has changed")
	}
	for _, field := range [][2]string{{"Secret/login", "extra:"}, {"ConfigMap/settings", "extra:"}, {"Deployment/web", "minReadySeconds:"}, {"Deployment/web", "name:EXTRA"}} {
		if content := fmt.Sprint(live[field[0]].Object["data"], live[field[0]].Object["spec"]); strings.Contains(content, field[1]) != extra {
			s.Errorf("want %s in %s: %t; it has %s", field[1], field[0], extra, content)
		}
	}
	s.hasNoDrift("A")
}

func writesTheRecord(r testbed.Request) bool {
	return strings.Contains(r.Path, "/namespaces/kube-system/secrets")
}

func (s chartSet) goOn() {
	if s.unanswered != nil {
		s.send(s.unanswered)
	}
	s.send(s.request("text: two"))
	s.runs("two", true)
	s.untouched("Deployment/web", "Secret/login")
	if was, is := s.before["Deployment/web"].GetGeneration(), s.objects()["Deployment/web"].GetGeneration(); is != was {
		s.Errorf("the Deployment went from generation %d to %d", was, is)
	}
}

func (s chartSet) upgradeAndDrop() {
	s.send(s.request("text: three, extra: false"))
	s.runs("three", false)
	delete(s.before, "ConfigMap/extra") // a rollback may now make it anew
}

func (s chartSet) rollBack() {
	if s.repository != nil {
		s.repository.Remove(shopChart)
	}
	s.task("rollback_manifests", "A", event{"Revision": 1}, `"RolledBackTo":1`)
	s.runs("one", true)
}

func (s chartSet) remove() {
	s.delete("A")
	s.leaves()
	s.hasStatus("")
}

// carryOnWithShop has the released function install the release, and leave its upgrade in a status.
func carryOnWithShop(t *testing.T, status string, ways map[string][]func(chartSet)) {
	t.Parallel()
	for name, steps := range ways {
		for _, place := range []string{"bundle", "repository"} {
			forEachCaller(t, name+"/"+place, func(u *upgrade) {
				s := chartSet{upgrade: u}
				if place == "repository" {
					s.repository = testbed.StartChartRepository(u, testbed.ChartServerOptions{})
					s.repository.Add(shopChart)
				}
				s.deployRelease()
				s.send(s.request("text: one"))
				switch status {
				case "deployed":
					s.send(s.request("text: two"))
				case "failed":
					s.sendInVain(s.request("text: two, fate: fail"), "Job "+s.ns+"/check")
				default:
					s.applyUntilKilled("A", s.source("text: two"))
				}
				s.hasStatus(status)
				s.deployCheckout()
				for _, step := range steps {
					step(s)
				}
			})
		}
	}
}

func TestUpgradeOfADeployedRelease(t *testing.T) {
	unchanged := func(s chartSet) {
		s.hasNoDrift("A")
		s.wroteNothing()
		s.goOn()
		s.wroteOnly(writesTheRecord)
		if !s.asStack { // a resource's record takes each request's id
			s.proxy.Reset()
			s.goOn()
			s.wroteNothing()
		}
	}
	carryOnWithShop(t, "deployed", map[string][]func(chartSet){
		"its whole life": {unchanged, chartSet.upgradeAndDrop, chartSet.rollBack, chartSet.remove},
		"upgraded":       {chartSet.upgradeAndDrop},
		"rolled back":    {chartSet.rollBack, func(s chartSet) { s.untouched("Deployment/web") }},
		"deleted":        {chartSet.remove},
	})
}

func TestUpgradeOfAFailedRelease(t *testing.T) {
	// A stack sends the old properties, though the function that failed kept nothing to know them by.
	firstValues := func(s chartSet) {
		s.send(s.request("text: one"))
		s.runs("one", true)
		s.untouched("Deployment/web", "Secret/login")
	}
	carryOnWithShop(t, "failed", map[string][]func(chartSet){
		"its whole life": {chartSet.goOn, chartSet.upgradeAndDrop, chartSet.rollBack, chartSet.remove},
		"undone":         {firstValues},
		"rolled back":    {chartSet.rollBack},
		"deleted":        {chartSet.remove},
	})
}

func TestUpgradeOfAPendingRelease(t *testing.T) {
	carryOnWithShop(t, "pending-upgrade", map[string][]func(chartSet){
		"its whole life": {chartSet.goOn, chartSet.upgradeAndDrop, chartSet.rollBack, chartSet.remove},
		"deleted":        {chartSet.remove},
	})
}

func TestUpgradeOfAStackWhoseClaimKeptItsSize(t *testing.T) {
	t.Parallel()
	for form, source := range map[string]func(...string) event{
		"manifests": inline,
		"chart": func(manifests ...string) event {
			return bundled(testbed.NewChart("shop", "1.0.0", map[string]string{"templates/all.yaml": strings.Join(manifests, "\n---\n")}), "")
		},
	} {
		t.Run(form, func(t *testing.T) {
			u := newUpgrade(t, true)
			update := func(size, text string) {
				u.Helper()
				claim := strings.NewReplacer("1Gi", size, "spec: {", "spec: {storageClassName: "+u.ns+", ").Replace(claimManifest)
				u.send(u.applyRequest("A", source(claim, configMapManifest("settings", "text: "+text))))
			}
			claim := func() *unstructured.Unstructured { return u.objects()["PersistentVolumeClaim/data"] }
			cluster.Create(u, "eks", fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %[1]s}, provisioner: p, allowVolumeExpansion: true}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {storageClassName: %[1]s, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  csi: {driver: fs.example.com, volumeHandle: h}}}`, u.ns))
			u.deployRelease()
			update("1Gi", "one")
			testbed.Eventually(u, "the claim to be bound", func() bool { return claim().Object["status"].(event)["phase"] == "Bound" })
			update("2Gi", "two")
			cluster.Patch(u, "resizer", claim(), `{"status": {"capacity": {"storage": "2Gi"}}}`, "status")
			update("1Gi", "one")

			u.deployCheckout()
			// The release stored a chart's claim with the size that it kept, and so took no later chart with the old one.
			later := map[string]string{"manifests": "1Gi", "chart": "2Gi"}[form]
			for _, step := range [][2]string{{"1Gi", "one"}, {later, "three"}, {later, "four"}} {
				size, text := step[0], step[1]
				update(size, text)
				u.hasKeys("settings", event{"text": text})
				u.untouched("PersistentVolumeClaim/data")
			}
		})
	}
}
