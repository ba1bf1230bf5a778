package main

import (
	"encoding/json"
	"fmt"

	"github.com/eksapply/eksapply/pkg/object"
)

func (d *demo) rollBack() {
	bad := ordersRelease("3", "pass")
	bad.WaitSeconds, bad.RollbackOnFailure = 8, true
	d.fails("Release version 3, whose image cannot be pulled, with RollbackOnFailure", bad)
	d.showImage("orders", "orders:2")
}

func (d *demo) findHandEdit() {
	orders := d.cluster.Get(d, "apps/v1", "Deployment", "shop", "orders")
	d.cluster.Patch(d, "kubectl-edit", orders, `{"spec": {"template": {"spec": {"containers": [{"name": "orders", "image": "orders:hotfix"}]}}}}`)
	d.showDrift("Check every set, after someone has edited the Deployment by hand", event{Action: "check_drift"})
	d.showDrift("Mend it", event{Action: "check_drift", Mend: true})
	d.showImage("orders", "orders:2")
}

type driftResult struct {
	CheckedCount, MendedCount int
	Drifted                   []struct {
		object.Ref
		Fields []struct{ Path, Change, By string }
	}
}

func (d *demo) showDrift(title string, e event) {
	got := <-d.start(title, e)
	d.check(got.err)
	var r driftResult
	d.check(json.Unmarshal(got.payload, &r))
	if len(r.Drifted) != 1 || r.Drifted[0].Name != "orders" {
		d.Fatalf("expected only the edited Deployment to have drifted, and got %s", got.payload)
	}
	for _, field := range r.Drifted[0].Fields {
		fmt.Printf("  %-9s  %s: %s, by %s\n", field.Change, r.Drifted[0].Ref, field.Path, field.By)
	}
	fmt.Printf("  %d sets checked, %d object drifted, %d mended, in %s\n", r.CheckedCount, len(r.Drifted), r.MendedCount, got.took)
}
