package applier_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"
	"time"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func ExampleNewPlan() {
	plan, err := applier.NewPlan(applier.Bundle{
		Files: fstest.MapFS{
			"applier.yaml": {Data: []byte("features: [{gate: CACHE}]")},
			"web.yaml":     {Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {image: '{{IMAGE}}'}}")},
			"cache.yaml":   {Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: cache}, data: {host: '{{CACHE}}'}}")},
		},
		Replacements: map[string]string{"{{IMAGE}}": "web:1.2"},
		Namespace:    "shop",
	})
	if err != nil {
		log.Fatal(err)
	}
	report := plan.Report()
	fmt.Println("apply", report.Objects[0].Ref, "from", report.Objects[0].Location())
	fmt.Println("skip", report.Skipped[0].File, "for want of", report.Skipped[0].Tokens)
	// Output:
	// apply ConfigMap shop/web from web.yaml:1
	// skip cache.yaml for want of [{{CACHE}}]
}

func ExampleCluster_Apply() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	plan, err := applier.NewPlan(applier.Bundle{
		Text:    []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: hello}}"),
		SetName: "greetings",
	})
	if err != nil {
		log.Fatal(err)
	}
	config := cluster.Config() // any rest.Config, such as one from a kubeconfig or from package cloud
	connection, err := applier.Connect(ctx, config, applier.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	for range 2 {
		report, err := connection.Apply(ctx, plan, applier.ApplyOptions{})
		if err != nil {
			log.Fatalf("%s: %v", object.ClassOf(err), err)
		}
		fmt.Println(report.Objects[0].Outcome, report.Objects[0].Ref)
	}
	// Output:
	// created ConfigMap default/greeting
	// unchanged ConfigMap default/greeting
}
