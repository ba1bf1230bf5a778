package handler_test

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func shopChart(group string) testbed.Chart {
	return testbed.NewChart("shop", "1.0.0", map[string]string{
		"crds/rule.yaml":       testbed.CRD(group, "Rule", true),
		"templates/map.yaml":   `{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, data: {{ toJson (.Values.data | default dict) }} }`,
		"templates/extra.yaml": "{{ .Values.extra }}",
	})
}

// addHelmChart is a resource for the release "web", of a chart that has a ConfigMap of the value data, and the manifest in the value extra.
func (r *rig) addHelmChart(logicalID string, always ...event) *cdkResource {
	r.needsWorker()
	r.aws.PutObject("assets", r.name+".zip", shopChart(r.name+".example.com").Zip())
	return r.cdkResource("HelmChart", logicalID,
		event{"Release": "web", "Namespace": "$NS", "ChartAssetURL": "s3://assets/$NS.zip", "SkipCrds": "true"}, merged(always...))
}

func values(data event, extra ...string) event {
	return event{"Values": asJSON(event{"data": data, "extra": stream(extra...)})}
}

// installers are the two handlers that may have installed a release. Helm's has no record and no labels of ours.
var installers = map[string]func(c *cdkResource, properties event){
	"installed by eksapply": func(c *cdkResource, properties event) { c.serves(c.next("Create", properties)) },
	"installed by helm": func(c *cdkResource, properties event) {
		c.serves(c.next("Create", properties))
		holder := ""
		for _, revision := range cluster.List(c, "v1", "Secret", c.name) {
			labels := event{}
			for key := range revision.GetLabels() {
				if strings.Contains(key, "eksapply.io/") {
					labels[key] = nil
					_, name, _ := strings.Cut(key, ".set.eksapply.io/")
					holder = cmp.Or(name, holder)
				}
			}
			cluster.Patch(c, "test", &revision, asJSON(event{"metadata": event{"labels": labels}}))
		}
		cluster.Delete(c, cluster.Get(c, "v1", "Secret", "kube-system", holder))
	},
}

const dataClaim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"

func TestCDKChartGoesOn(t *testing.T) {
	t.Parallel()
	for name, install := range installers {
		for _, updated := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t)
				r.config.DeleteData = updated
				c := r.addHelmChart("A")
				install(c, values(event{"goes": "v"}, mapA, dataClaim))
				if updated {
					c.serves(c.next("Update", values(event{"k": "{{TEXT}}"}, dataClaim)))
					r.hasConfigMaps("web")
					r.equal(r.field("ConfigMap", "web", "data"), event{"k": "{{TEXT}}"})
				}
				c.delete()
				r.equal(r.names("v1", "ConfigMap")+r.names("v1", "Secret"), "")
				r.equal(r.get("PersistentVolumeClaim", "data") == nil, updated)
			})
		}
	}
}

func TestCDKRenamedChartStays(t *testing.T) {
	t.Parallel()
	for name, install := range installers {
		for _, rolledBack := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t)
				old, renamed := r.addHelmChart("Old"), r.addHelmChart("New")
				install(old, values(event{"k": "old"}))
				uid := r.field("ConfigMap", "web", "metadata", "uid")
				renamed.serves(renamed.next("Create", values(event{"k": "new"})))
				first, last, want := old, renamed, "new"
				if rolledBack {
					first, last, want = renamed, old, "old"
				}
				first.delete()
				r.equal([]any{r.field("ConfigMap", "web", "metadata", "uid"), r.field("ConfigMap", "web", "data", "k")}, []any{uid, want})
				last.delete()
				r.equal(r.names("v1", "ConfigMap")+r.names("v1", "Secret"), "")
			})
		}
	}
}

func TestCDKChartUnderANewReleaseLeavesTheOld(t *testing.T) {
	r := newRig(t)
	c := r.addHelmChart("A")
	c.serves(c.next("Create"))
	c.serves(c.next("Update", event{"Release": "other"}))
	r.hasConfigMaps("other web")
	c.delete()
	r.hasConfigMaps("web")
}

func TestCDKUndoesAFailedChart(t *testing.T) {
	r := newRig(t)
	const password = "hunter2-hunter2"
	c := r.addHelmChart("A", event{"Wait": "true", "Timeout": "1s"})
	neverReady := strings.Replace(webApp(""), "containers:", "nodeSelector: {no: such}, containers:", 1)
	secret := manifest("v1", "Secret", "s", "stringData: {k: "+password+"}")
	reason := r.fails(c.next("Create", values(nil, neverReady, secret)), object.NotReady, "Deployment $NS/web")
	r.equal(r.names("v1", "ConfigMap")+r.names("v1", "Secret")+r.names("apps/v1", "Deployment"), "")

	reason += r.fails(c.next("Create", values(nil, strings.Replace(secret, "stringData", "immutable", 1))), object.InvalidInput)
	if strings.Contains(reason+r.log.String(), password) {
		t.Errorf("the secret is in: %s\n%s", reason, r.log)
	}

	r.kubectl(configMap("web", "k: theirs"), "apply", "-f", "-")
	r.fails(c.next("Create"), object.InvalidInput, "ConfigMap $NS/web, which exists")
	r.equal(r.field("ConfigMap", "web", "data"), event{"k": "theirs"})
}

func TestCDKChartSources(t *testing.T) {
	r := newRig(t)
	group := r.name + ".example.com"
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	repository.Add(shopChart(group))
	address, _ := testbed.StartRegistry(t, testbed.ChartServerOptions{}).Push("charts", shopChart(group))
	hasCRD := func() bool {
		return cluster.Get(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "rules."+group) != nil
	}

	listed := r.addHelmChart("A", event{"ChartAssetURL": nil, "Repository": repository.URL, "Chart": "shop", "Namespace": "$NS-new"})
	r.fails(listed.next("Create"), object.InvalidInput, "$NS-new does not exist")
	listed.serves(listed.next("Create", event{"CreateNamespace": "true"}))
	r.equal([]bool{cluster.Get(t, "v1", "ConfigMap", r.name+"-new", "web") != nil, hasCRD()}, []bool{true, false})

	pushed := r.addHelmChart("B", event{"ChartAssetURL": nil, "Repository": address, "Chart": "unused", "Version": "1.0.0", "SkipCrds": nil})
	pushed.serves(pushed.next("Create"))
	r.hasConfigMaps("web")
	r.equal(hasCRD(), true)
}

func TestCDKChartNeverChangesACRDOfItsFolder(t *testing.T) {
	r := newRig(t)
	c := r.addHelmChart("A", event{"SkipCrds": nil})
	c.serves(c.next("Create", values(nil)))
	newer := shopChart(r.name + ".example.com")
	newer["crds/rule.yaml"] = strings.Replace(newer["crds/rule.yaml"], "metadata:\n", "metadata:\n  labels: {v: newer}\n", 1)
	r.aws.PutObject("assets", r.name+"-2.zip", newer.Zip())
	c.serves(c.next("Update", values(event{"k": "v"}), event{"ChartAssetURL": "s3://assets/$NS-2.zip"}))
	r.equal(r.field("ConfigMap", "web", "data", "k"), "v")
	r.equal(cluster.Get(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "rules."+r.name+".example.com").GetLabels()["v"], "")
}

func TestCDKChartTakesWhatAnotherReleaseLeft(t *testing.T) {
	t.Parallel()
	for name, install := range installers {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			group := r.name + ".example.com"
			kept := values(nil, testbed.CRD(group, "Route", true), dataClaim)
			old, next := r.addHelmChart("Old"), r.addHelmChart("New", event{"Release": "next"})
			install(old, kept)
			cluster.Resource(t, group+"/v1", "Route", r.name)
			cluster.Create(t, "user", r.expand(manifest(group+"/v1", "Route", "mine", "")))
			r.fails(next.next("Create", kept), object.InvalidInput, "it belongs to")
			old.delete()

			r.config.DeleteData = true
			next.serves(next.next("Create", kept))
			r.has(cluster.Get(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "routes."+group), "metadata: {annotations: {meta.helm.sh/release-name: next}}")
			next.delete() // which may be a rollback
			r.equal(r.names(group+"/v1", "Route")+" "+r.names("v1", "PersistentVolumeClaim"), "mine data")
		})
	}
}

func TestCDKRepositoryWithALogin(t *testing.T) {
	r := ownAccount(t)
	const token = "s3cr3t/t0ken-0123456789"
	repository := testbed.StartChartRepository(t, testbed.ChartServerOptions{TLS: true, Username: "robot", Password: token})
	elsewhere := testbed.StartChartRepository(t, testbed.ChartServerOptions{TLS: true})
	authority := filepath.Join(t.TempDir(), "ca.pem")
	r.equal(os.WriteFile(authority, repository.CA(), 0o600), nil)
	t.Setenv("AWS_CA_BUNDLE", authority)
	first, second := shopChart("example.com"), shopChart("example.com")
	second["Chart.yaml"] = strings.Replace(second["Chart.yaml"], "1.0.0", "2.0.0", 1)
	repository.Add(first)
	repository.List(second, elsewhere.Add(second))
	as := func(login string) event {
		return event{"Repository": strings.Replace(repository.URL, "//", "//"+login+"@", 1)}
	}

	login := "robot:" + url.QueryEscape(token)
	c := r.addHelmChart("A", as(login), event{"ChartAssetURL": nil, "Chart": "shop", "Version": "1.0.0"})
	c.serves(c.next("Create", values(event{"k": "first"})))
	var said string
	for _, bad := range []struct {
		properties event
		phrase     string
	}{
		{as(login + "x"), "401"},
		{as(url.QueryEscape(token)), "401"},
		{as("robot:" + token), "percent-encode"},
		{event{"Repository": "http://" + login + "@" + repository.Host}, "plain HTTP"},
		{event{"Version": "3.0.0"}, "has no version"},
		{values(nil, invalidService), "Service $NS/bad"},
	} {
		said += r.fails(c.next("Update", bad.properties), object.InvalidInput, bad.phrase)
		c.serves(c.next("Update", values(event{"k": "first"})))
	}
	c.serves(c.next("Update", values(event{"k": "second"}), event{"Version": "^2"}))
	r.has(r.task("check_drift", event{"SetName": "$NS/A"}), "{Drifted: [], Unchecked: []}")
	c.serves(c.next("Update", values(event{"k": "first"})))
	r.equal(r.field("ConfigMap", "web", "data", "k"), "first")

	said += r.log.String() + asJSON(elsewhere.Requests()) + asJSON(r.get("ConfigMap", "web"))
	for _, secret := range append(cluster.List(t, "v1", "Secret", "kube-system"), cluster.List(t, "v1", "Secret", r.name)...) {
		data, _, _ := unstructured.NestedStringMap(secret.Object, "data")
		for _, value := range data {
			said += asJSON(secret.Object["metadata"]) + unpacked(value)
		}
	}
	r.mentions(said, `"repository":"`+repository.URL, `"manifest":`, "shop-2.0.0.tgz")
	for _, spelling := range []string{"t0ken-0123456789", base64.StdEncoding.EncodeToString([]byte("robot:" + token))} {
		if at := strings.Index(said, spelling); at >= 0 {
			t.Errorf("the token is in: %.400s", said[max(0, at-200):])
		}
	}
}

// unpacked undoes every layer of base64 and gzip.
func unpacked(text string) string {
	if plain, err := base64.StdEncoding.DecodeString(text); err == nil && text != "" {
		return unpacked(string(plain))
	}
	if zipped, err := gzip.NewReader(strings.NewReader(text)); err == nil {
		plain, _ := io.ReadAll(zipped)
		return string(plain)
	}
	return text
}

func TestCDKChartTakesNothingOfAReleaseThatIsStoredElsewhere(t *testing.T) {
	r := newRig(t)
	theirs, mine := r.addHelmChart("Theirs"), r.addHelmChart("Mine", event{"Release": "mine"})
	installers["installed by helm"](theirs, values(nil, mapA, webApp("")))
	for _, revision := range cluster.List(t, "v1", "Secret", r.name) { // as with Flux, or another driver
		cluster.Delete(t, &revision)
	}
	for _, document := range []string{mapA, webApp("")} {
		r.fails(mine.next("Create", values(nil, document)), object.InvalidInput, "if that release is gone, delete it")
	}
}

func TestCDKChartIsStillItsResourcesAfterAnotherNameWasRolledBack(t *testing.T) {
	t.Parallel()
	for name, install := range installers {
		for ending, other := range map[string]event{"refused": values(nil, invalidService), "installed": values(nil)} {
			t.Run(name+", and the other "+ending, func(t *testing.T) {
				r := newRig(t)
				c := r.addHelmChart("A")
				install(c, values(nil, mapA))
				_, failure := r.invoke(c.next("Update", other, event{"Release": "other"}))
				r.equal(failure.Type != "", ending == "refused")
				c.serves(c.next("Update", values(nil, mapA)))
				c.delete()
				r.equal(r.get("ConfigMap", "a") == nil, true)
			})
		}
	}
}
