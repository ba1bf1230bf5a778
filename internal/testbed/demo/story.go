package main

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
)

// event is a task for the function.
type event struct {
	Action            string
	ImageReplacements map[string]string `json:",omitempty"`
	PostHelm          bool              `json:",omitempty"`
	WaitSeconds       int               `json:",omitempty"`
	RollbackOnFailure bool              `json:",omitempty"`
	Mend              bool              `json:",omitempty"`

	SetName, Namespace, Manifest string `json:",omitempty"`
	URL                          string `json:"Url,omitempty"`
}

func (d *demo) play() {
	allOn := map[string]string{"{{CACHE_ENDPOINT}}": "cache.example.com", "{{REPORT_SCHEDULE}}": "0 6 * * *"}
	cacheOff := map[string]string{"{{REPORT_SCHEDULE}}": "0 6 * * *"}

	d.succeeds("Apply the base phase", event{Action: "apply_manifests", ImageReplacements: allOn})
	d.installChart()
	d.succeeds("Apply the post-Helm phase", event{Action: "apply_manifests", ImageReplacements: allOn, PostHelm: true})
	d.succeeds("Apply the base phase again", event{Action: "apply_manifests", ImageReplacements: allOn})
	d.succeeds("Turn the cache off, by leaving out its replacement", event{Action: "apply_manifests", ImageReplacements: cacheOff})
	d.succeeds("Validate both phases", event{Action: "validate_manifests", ImageReplacements: cacheOff, WaitSeconds: 120})

	d.upgradeAndPruneChart()
	d.deployOffline()
	d.migrate()
	d.rollBack()
	d.findHandEdit()

	d.breakRollout()
	d.fails("Validate after someone has rolled out an image that cannot be pulled", event{Action: "validate_manifests", ImageReplacements: cacheOff})

	d.tearDownPastFinalizer()
	d.succeeds("Delete the set", event{Action: "delete_manifests"})

	fmt.Println("\nStatus in SSM")
	for _, phase := range []string{"base-manifests", "post-helm-manifests", "gateway-teardown"} {
		fmt.Println("  " + d.aws.Parameter("/shop/addons/"+testbed.Region+"/"+phase))
	}
}

func (d *demo) breakRollout() {
	web := d.cluster.Get(d, "apps/v1", "Deployment", "shop", "web")
	d.cluster.Patch(d, "someone", web, `{"spec": {"template": {"metadata": {"labels": {"testbed/stuck": "image-pull"}}}}}`)
	testbed.Eventually(d, "a pod to be stuck", func() bool {
		d.check(d.ctx.Err())
		return strings.Contains(fmt.Sprint(d.cluster.List(d, "v1", "Pod", "shop")), "ImagePullBackOff")
	})
}

// tearDownPastFinalizer plays a controller that takes two seconds to remove its load balancer.
func (d *demo) tearDownPastFinalizer() {
	entrance := func() *unstructured.Unstructured {
		return d.cluster.Get(d, "sample.eksapply.io/v1", "Entrance", "shop", "public")
	}
	d.cluster.Patch(d, "controller", entrance(), `{"metadata": {"finalizers": ["sample.eksapply.io/load-balancer"]}}`)

	pending := d.start("Tear the gateway down, while a controller holds a finalizer", event{Action: "delete_gateway_resources"})
	testbed.Eventually(d, "the entrance to be deleted", func() bool {
		d.check(d.ctx.Err())
		return entrance().GetDeletionTimestamp() != nil
	})
	fmt.Println("  waiting    Entrance shop/public is held by sample.eksapply.io/load-balancer")
	time.Sleep(2 * time.Second)
	if d.cluster.Get(d, "v1", "Service", "shop", "web") == nil {
		d.Fatalf("the teardown did not wait for the finalizer")
	}
	fmt.Println("  waiting    Service shop/web is untouched; now the controller lets go")
	d.cluster.Patch(d, "controller", entrance(), `{"metadata": {"finalizers": null}}`)
	d.show(<-pending)
}
