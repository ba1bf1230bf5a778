package handler_test

import (
	"cmp"
	"strings"
	"testing"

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
