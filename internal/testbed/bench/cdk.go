package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
)

const firstApp = "shop-0000"

// A cdkScenario is a resource of ten objects. properties returns those of one of its versions.
type cdkScenario struct {
	name, resourceType string
	properties         func(dir, version string) map[string]any
}

// cdkSuite sends CDK's kubectl handler and the function the same Create and Update, each to a cold start.
func cdkSuite(p *programs, _ []string) {
	if _, err := testbed.Program("cdk-kubectl-handler"); err != nil {
		fmt.Println("\nCDK's handler is not timed: `make cdk-handler` installs it, on Linux x86_64")
		return
	}
	r := newRig(p, testbed.Options{NoControllers: !*controllers})
	defer r.close()

	repository := testbed.NewChartRepository(testbed.ChartServerOptions{})
	defer repository.Close()
	repository.Add(testbed.WorkloadChart("shop", "1.0.0"))
	repository.Add(testbed.WorkloadChart("shop", "1.1.0"))
	distant := r.delay(repository.URL)
	chartProperties := func(dir, version string) map[string]any {
		return map[string]any{"Release": firstApp, "Chart": "shop", "Repository": distant, "Version": version, "Namespace": filepath.Base(dir), "CreateNamespace": "true"}
	}

	handlers := map[string]func(*rig, map[string]any) sample{"function": functionServes, "CDK": cdkServes}
	for range r.rounds() {
		for _, scenario := range []cdkScenario{{"manifest", "KubernetesResource", manifestProperties}, {"chart", "HelmChart", chartProperties}} {
			for _, name := range []string{"function", "CDK"} {
				namespace := r.cluster.Namespace(testbed.Standalone{})
				dir, resource := r.folder(namespace), &testbed.CDKResource{Type: scenario.resourceType, Stack: namespace, LogicalID: "Shop"}
				for _, step := range [][2]string{{"Create", "1.0.0"}, {"Update", "1.1.0"}} {
					testbed.ExitOn(testbed.Workload(dir, namespace, 1, step[1]))
					r.measure(scenario.name+", "+step[0], name, func(r *rig, via route, _ task) sample {
						properties := scenario.properties(dir, step[1])
						properties["ClusterName"] = via.cluster
						return handlers[name](r, resource.Next(step[0], properties))
					}, task{})
					r.verify(objectsIn(dir))
				}
			}
		}
	}
	r.print("One resource of ten objects, under CDK's Provider", "CDK")
}

func manifestProperties(dir, _ string) map[string]any {
	label := "aws.cdk.eks/prune-" + filepath.Base(dir)
	text, err := os.ReadFile(filepath.Join(dir, firstApp+".yaml"))
	testbed.ExitOn(err)
	objects := testbed.Parse(testbed.Standalone{}, string(text))
	for _, obj := range objects {
		testbed.ExitOn(unstructured.SetNestedField(obj.Object, "", "metadata", "labels", label))
	}
	manifest, err := json.Marshal(objects)
	testbed.ExitOn(err)
	return map[string]any{"Manifest": string(manifest), "PruneLabel": label}
}

// cdkServes keeps the layers read-only, as Lambda does. The AWS CLI's comes compiled for an earlier Python, and so is compiled by every call.
func cdkServes(r *rig, event map[string]any) sample {
	env := r.env
	if !*cdkCaches {
		env = append([]string{"PYTHONDONTWRITEBYTECODE=1"}, env...)
	}
	start := time.Now()
	_, process, err := testbed.CDKHandler("aws-eks-v2", env, event)
	testbed.ExitOn(err)
	return sample{elapsed: time.Since(start), own: process.UserTime() + process.SystemTime()}
}

func functionServes(r *rig, event map[string]any) sample { return r.coldStart(r.env, event) }
