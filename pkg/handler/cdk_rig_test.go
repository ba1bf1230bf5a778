package handler_test

import (
	"fmt"
	"os/exec"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// A cdkResource is one of CDK's custom resources in the rig's stack.
type cdkResource struct {
	*rig
	testbed.CDKResource
	// always are the properties of every event.
	always event
}

func (r *rig) cdkResource(kind, logicalID string, always ...event) *cdkResource {
	return &cdkResource{r, testbed.CDKResource{Type: kind, Stack: "$NS", LogicalID: logicalID}, merged(event{"ClusterName": "$NS", "ServiceToken": "arn"}, merged(always...))}
}

// addManifest has a prune label, as by default.
func (r *rig) addManifest(logicalID string, always ...event) *cdkResource {
	return r.cdkResource("KubernetesResource", logicalID, event{"PruneLabel": "aws.cdk.eks/prune-$NS" + logicalID}, merged(always...))
}

var (
	overwrite = event{"Overwrite": "true"}
	noPruning = event{"PruneLabel": nil}
)

// of returns the Manifest property, with the prune label on each object.
func (c *cdkResource) of(documents ...string) event {
	objects := testbed.Parse(c, c.expand(stream(documents...)))
	for _, obj := range objects {
		if label, prunes := c.always["PruneLabel"].(string); prunes {
			_ = unstructured.SetNestedField(obj.Object, "", "metadata", "labels", c.expand(label))
		}
	}
	return event{"Manifest": asJSON(objects)}
}

func (c *cdkResource) next(requestType string, properties ...event) event {
	return c.Next(requestType, merged(c.always, merged(properties...)))
}

// serves returns the Data of an event that must succeed.
func (c *cdkResource) serves(e event) any {
	c.Helper()
	result, failure := c.invoke(e)
	if failure.Type != "" {
		c.Fatalf("the %s of %s failed: %s", e["RequestType"], c.LogicalID, failure.Message)
	}
	if id, has := result["PhysicalResourceId"]; has {
		c.Errorf("the physical id %v would have the resource replaced", id)
	}
	return result["Data"]
}

func (c *cdkResource) create(documents ...string) {
	c.Helper()
	c.serves(c.next("Create", c.of(documents...)))
}

func (c *cdkResource) update(documents ...string) {
	c.Helper()
	c.serves(c.next("Update", c.of(documents...)))
}

func (c *cdkResource) delete() {
	c.Helper()
	c.serves(c.next("Delete"))
}

func (c *cdkResource) refuses(requestType string, class object.Class, phrase string, documents ...string) {
	c.Helper()
	c.fails(c.next(requestType, c.of(documents...)), class, phrase)
}

// byKubectl serves a Create or Update with the command that CDK's handler runs. `make test-cdk-handler` has the handler itself.
func (c *cdkResource) byKubectl(requestType string, documents ...string) {
	c.Helper()
	c.next(requestType, c.of(documents...))
	args := []string{"apply"}
	if label, prunes := c.always["PruneLabel"].(string); prunes && requestType == "Update" {
		args = append(args, "--prune", "-l", c.expand(label))
	} else if requestType == "Create" && c.always["Overwrite"] == nil {
		args = []string{"create", "--save-config"}
	}
	c.kubectl(fmt.Sprintf(`{"apiVersion": "v1", "kind": "List", "items": %s}`, c.Properties["Manifest"]), append(args, "-f", "-")...)
}

func (r *rig) kubectl(input string, args ...string) {
	r.Helper()
	program, err := testbed.Program("kubectl")
	if err != nil {
		r.Fatal(err)
	}
	cmd := exec.Command(program, append(args, "--kubeconfig", cluster.Kubeconfig(r, cluster.Config()))...)
	// Without the marker, kubectl 1.30 takes YAML that starts with a brace for JSON.
	cmd.Env, cmd.Stdin = []string{"HOME=" + r.TempDir()}, strings.NewReader("---\n"+r.expand(input))
	if output, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
}

// field returns a field of an object in the rig's namespace, which must exist.
func (r *rig) field(kind, name string, path ...string) any {
	r.Helper()
	obj := r.get(kind, name)
	if obj == nil {
		r.Fatalf("%s %s does not exist", kind, name)
	}
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	return value
}

// origins are the two handlers that may have served a resource's Create.
var origins = map[string]func(c *cdkResource, documents ...string){
	"made by eksapply": (*cdkResource).create,
	"made by kubectl":  func(c *cdkResource, documents ...string) { c.byKubectl("Create", documents...) },
}

// webApp is a Deployment with these further fields in its container.
func webApp(container string) string {
	return manifest("apps/v1", "Deployment", "web",
		"spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: 'busybox:1', "+container+"}]}}}")
}
