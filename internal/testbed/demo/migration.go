package main

import (
	"fmt"

	"github.com/eksapply/eksapply/internal/kube/workload"
)

// ordersRelease is a Deployment and the migration that it follows. fate has the test bed pass or fail the Job.
// Version 3 has an image that cannot be pulled.
func ordersRelease(version, fate string) event {
	labels := "app: orders"
	if version == "3" {
		labels += ", testbed/stuck: image-pull"
	}
	return event{Action: "apply_manifests", SetName: "orders", Namespace: "shop", Manifest: fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  backoffLimit: 0
  template:
    metadata: {labels: {testbed/job: %[2]s}}
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: "orders:%[1]s", args: [migrate]}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
  annotations: {eksapply.io/after: Job/migrate}
spec:
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {%[3]s}}
    spec:
      containers: [{name: orders, image: "orders:%[1]s"}]
`, version, fate, labels)}
}

func (d *demo) migrate() {
	d.succeeds("Release version 1 of a service, after its migration", ordersRelease("1", "pass"))
	d.fails("Release version 2, whose migration fails", ordersRelease("2", "fail"))
	d.showImage("orders", "orders:1")
	d.succeeds("Release it again, with the migration mended", ordersRelease("2", "pass"))
	d.showImage("orders", "orders:2")
}

func (d *demo) showImage(name, want string) {
	spec, err := workload.PodSpec(d.cluster.Get(d, "apps/v1", "Deployment", "shop", name))
	d.check(err)
	if image := spec.Containers[0].Image; image != want {
		d.Fatalf("the Deployment runs %s, and not %s", image, want)
	}
	fmt.Printf("  Deployment shop/%s runs %s\n", name, want)
}
