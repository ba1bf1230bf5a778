package main

import (
	"fmt"

	"github.com/eksapply/eksapply/internal/testbed"
)

// searchTemplates are a server and its index. No storage driver runs here, so nothing waits for the claim.
const searchTemplates = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: search}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      containers: [{name: search, image: "search:{{ .Chart.Version }}"}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: search-index
  annotations: {eksapply.io/wait: "false"}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
`

// addOns is a set with the search chart in this version or, with none, without it.
func (d *demo) addOns(version string) event {
	manifest := "{apiVersion: v1, kind: ConfigMap, metadata: {name: add-ons}}"
	if version != "" {
		manifest += fmt.Sprintf(`
---
apiVersion: eksapply.io/v1
kind: HelmRelease
metadata: {name: search}
spec: {chart: search, repository: %q, version: %s, values: {replicas: 2}}
`, d.charts.URL, version)
	}
	return event{Action: "apply_manifests", SetName: "add-ons", Namespace: "shop", Manifest: "---\n" + manifest, WaitSeconds: 120}
}

func (d *demo) installChart() {
	for _, version := range []string{"1.0.0", "1.1.0"} {
		d.charts.Add(testbed.NewChart("search", version, map[string]string{"templates/search.yaml": searchTemplates}))
	}
	d.succeeds("Install a Helm chart between the phases", d.addOns("1.0.0"))
	d.showImage("search", "search:1.0.0")
}

func (d *demo) upgradeAndPruneChart() {
	d.succeeds("Apply the chart again, which neither downloads nor renders it", d.addOns("1.0.0"))
	if downloads := d.charts.Downloads(); downloads != 1 {
		d.Fatalf("the chart was downloaded %d times", downloads)
	}
	d.succeeds("Upgrade the chart", d.addOns("1.1.0"))
	d.showImage("search", "search:1.1.0")
	d.succeeds("Take the chart out of its set", d.addOns(""))
	if d.cluster.Get(d, "apps/v1", "Deployment", "shop", "search") != nil || d.cluster.Get(d, "v1", "PersistentVolumeClaim", "shop", "search-index") == nil {
		d.Fatalf("the chart's Deployment should be gone, and its claim kept")
	}
}
