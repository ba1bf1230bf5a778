package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// T is what the helpers need of a test. Both *testing.T and *rapid.T have it.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func check(t T, err error, doing string) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}

// Eventually waits for done, long enough for controllers on a busy machine, or fails the test.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	const timeout = 2 * time.Minute
	deadline := time.Now().Add(timeout)
	for pause := 10 * time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain for: %s", timeout, what)
		}
		time.Sleep(pause)
	}
}

// Namespace creates a namespace, with its default ServiceAccount, and returns its name. It is not
// deleted afterwards, which would only keep the controllers busy.
func (c *Cluster) Namespace(t T) string {
	t.Helper()
	name := fmt.Sprintf("test-%04d", c.namespaces.Add(1))
	c.Create(t, "testbed", fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}", name))
	account := &unstructured.Unstructured{}
	account.SetName("default")
	_, err := c.Resource(t, "v1", "ServiceAccount", name).Create(context.Background(), account, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		check(t, err, "creating the default ServiceAccount")
	}
	return name
}

// Tidy deletes, in the namespace of a test that has ended, what would slow the later ones down. Some runs read every
// record of the cluster, for which the server decodes every Secret, and a pending claim gets an event each second.
func (c *Cluster) Tidy(t T, namespace string) {
	for _, kind := range []string{"Secret", "PersistentVolumeClaim"} {
		_ = c.Resource(t, "v1", kind, namespace).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{})
	}
}

// Resource returns a client for a kind, waiting until it is served. For a kind that has namespaces, an
// empty one means all of them; for any other, the namespace is ignored.
func (c *Cluster) Resource(t T, apiVersion, kind, namespace string) dynamic.ResourceInterface {
	t.Helper()
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	var resource metav1.APIResource
	Eventually(t, apiVersion+" to serve "+kind, func() (found bool) {
		resource, found = c.lookUp(gvk)
		return found
	})
	client := c.dynamic.Resource(gvk.GroupVersion().WithResource(resource.Name))
	if resource.Namespaced {
		return client.Namespace(namespace)
	}
	return client
}

// Serves reports whether a kind is served or ever was, without waiting for it.
func (c *Cluster) Serves(apiVersion, kind string) bool {
	_, found := c.lookUp(schema.FromAPIVersionAndKind(apiVersion, kind))
	return found
}

func (c *Cluster) lookUp(gvk schema.GroupVersionKind) (metav1.APIResource, bool) {
	if known, ok := c.resources.Load(gvk); ok {
		return known.(metav1.APIResource), true
	}
	path := "/apis/"
	if gvk.Group == "" {
		path = "/api/"
	}
	var list metav1.APIResourceList
	if body, err := c.Read(context.Background(), path+gvk.GroupVersion().String()); err != nil || json.Unmarshal(body, &list) != nil {
		return metav1.APIResource{}, false
	}
	for _, resource := range list.APIResources {
		if resource.Kind == gvk.Kind && !strings.Contains(resource.Name, "/") {
			c.resources.Store(gvk, resource)
			return resource, true
		}
	}
	return metav1.APIResource{}, false
}

func (c *Cluster) resourceOf(t T, obj *unstructured.Unstructured) dynamic.ResourceInterface {
	t.Helper()
	if obj == nil {
		t.Fatalf("the object does not exist")
	}
	return c.Resource(t, obj.GetAPIVersion(), obj.GetKind(), obj.GetNamespace())
}

// Apply applies each document server-side, forcing conflicts.
func (c *Cluster) Apply(t T, manager, manifests string) {
	t.Helper()
	for _, obj := range Parse(t, manifests) {
		options := metav1.ApplyOptions{FieldManager: manager, Force: true}
		_, err := c.resourceOf(t, obj).Apply(context.Background(), obj.GetName(), obj, options)
		check(t, err, "applying "+describe(obj))
	}
}

// Create posts each document, so that the manager gets an Update entry as older clients do.
func (c *Cluster) Create(t T, manager, manifests string) {
	t.Helper()
	for _, obj := range Parse(t, manifests) {
		options := metav1.CreateOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationStrict}
		_, err := c.resourceOf(t, obj).Create(context.Background(), obj, options)
		check(t, err, "creating "+describe(obj))
	}
}

// Get returns an object with its managed fields, or nil if there is none.
func (c *Cluster) Get(t T, apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	t.Helper()
	obj, err := c.Resource(t, apiVersion, kind, namespace).Get(context.Background(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	check(t, err, "reading "+kind+" "+name)
	return obj
}

// List returns the objects of a kind.
func (c *Cluster) List(t T, apiVersion, kind, namespace string) []unstructured.Unstructured {
	t.Helper()
	list, err := c.Resource(t, apiVersion, kind, namespace).List(context.Background(), metav1.ListOptions{})
	check(t, err, "listing "+kind)
	return list.Items
}

// Patch sends a JSON merge patch to an object or to one of its subresources.
func (c *Cluster) Patch(t T, manager string, obj *unstructured.Unstructured, patch string, subresource ...string) {
	t.Helper()
	options := metav1.PatchOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationStrict}
	_, err := c.resourceOf(t, obj).Patch(context.Background(), obj.GetName(), types.MergePatchType, []byte(patch), options, subresource...)
	check(t, err, "patching "+describe(obj))
}

// Delete deletes an object, and its dependents in the background. It does not wait for finalizers.
func (c *Cluster) Delete(t T, obj *unstructured.Unstructured) {
	t.Helper()
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	err := c.resourceOf(t, obj).Delete(context.Background(), obj.GetName(), options)
	check(t, err, "deleting "+describe(obj))
}

// CRD returns the manifest of a custom kind at version v1 that keeps any field and has a status
// subresource. Its plural is the kind in lower case with an "s".
func CRD(group, kind string, namespaced bool) string {
	scope := "Cluster"
	if namespaced {
		scope = "Namespaced"
	}
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[3]s.%[1]s
  annotations: {api-approved.kubernetes.io: "unapproved, but needed for groups under k8s.io"}
spec:
  group: %[1]s
  names: {kind: %[2]s, plural: %[3]s}
  scope: %[4]s
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`, group, kind, strings.ToLower(kind)+"s", scope)
}

// Parse returns the objects in YAML text.
func Parse(t T, manifests string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var obj *unstructured.Unstructured
		err := decoder.Decode(&obj)
		if errors.Is(err, io.EOF) {
			return objects
		}
		check(t, err, "parsing manifests")
		if obj != nil {
			objects = append(objects, obj)
		}
	}
}

func describe(obj *unstructured.Unstructured) string {
	return obj.GetKind() + " " + obj.GetName()
}
