package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A package's tests share a cluster. For each kind that acts on other objects, this says how one would reach
// beyond its own test, or "" if it does not.
var reaches = map[schema.GroupVersionResource]func(object map[string]any) string{
	admission("validatingwebhookconfigurations"): webhooksReach,
	admission("mutatingwebhookconfigurations"):   webhooksReach,
	admission("validatingadmissionpolicies"): func(policy map[string]any) string {
		return rulesReach(objectsAt(policy, "spec", "matchConstraints", "resourceRules"))
	},
	admission("validatingadmissionpolicybindings"): func(binding map[string]any) string {
		return selectorReach(binding, "spec", "matchResources", "namespaceSelector")
	},
	{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}: func(service map[string]any) string {
		if name, _, _ := unstructured.NestedString(service, "spec", "service", "name"); name != "" {
			return "nothing can serve it, which stops discovery and the deletion of namespaces"
		}
		return ""
	},
	{Group: "storage.k8s.io", Version: "v1", Resource: "storageclasses"}:     defaultReach,
	{Group: "networking.k8s.io", Version: "v1", Resource: "ingressclasses"}:  defaultReach,
	{Group: "scheduling.k8s.io", Version: "v1", Resource: "priorityclasses"}: defaultReach,
}

func admission(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: resource}
}

func objectsAt(object map[string]any, path ...string) (found []map[string]any) {
	items, _, _ := unstructured.NestedSlice(object, path...)
	for _, item := range items {
		found = append(found, item.(map[string]any))
	}
	return found
}

func webhooksReach(configuration map[string]any) string {
	for _, webhook := range objectsAt(configuration, "webhooks") {
		if rules := objectsAt(webhook, "rules"); len(rules) > 0 {
			if reach := rulesReach(rules) + selectorReach(webhook, "namespaceSelector"); reach != "" {
				return reach
			}
		}
	}
	return ""
}

func rulesReach(rules []map[string]any) string {
	if slices.ContainsFunc(rules, func(rule map[string]any) bool { return rule["scope"] != "Namespaced" }) {
		return "give each rule `scope: Namespaced`, since a namespace selector spares no cluster-scoped object. "
	}
	return ""
}

func selectorReach(object map[string]any, path ...string) string {
	if name, _, _ := unstructured.NestedString(object, append(path, "matchLabels", "kubernetes.io/metadata.name")...); !strings.HasPrefix(name, "test-") {
		return "select the test's own namespace by kubernetes.io/metadata.name"
	}
	return ""
}

func defaultReach(class map[string]any) string {
	annotations, _, _ := unstructured.NestedStringMap(class, "metadata", "annotations")
	isDefault := class["globalDefault"] == true
	for key, value := range annotations {
		isDefault = isDefault || strings.HasSuffix(key, "/is-default-class") && value == "true"
	}
	if isDefault {
		return "a default class is given to every test's objects"
	}
	return ""
}

// RunTests is m.Run for tests that share the cluster. They fail if one makes a cluster-wide object that can reach another.
func (c *Cluster) RunTests(m *testing.M) (code int) {
	debug.SetGCPercent(400) // the heap is small, and every request passes through it twice
	verdict, err := c.guardIsolation()
	if err == nil {
		code = m.Run()
		err = verdict()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		return 1
	}
	return code
}

// guardIsolation watches, since an object may be gone again when its test ends. The function that it returns
// stops that, and names each object that could reach another test.
func (c *Cluster) guardIsolation() (verdict func() error, err error) {
	ctx, stop := context.WithCancel(context.Background())
	var watchers sync.WaitGroup
	var found sync.Map
	for resource, reach := range reaches {
		watch, err := c.dynamic.Resource(resource).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			stop()
			return nil, fmt.Errorf("watching %s: %w", resource.Resource, err)
		}
		watchers.Go(func() {
			for event := range watch.ResultChan() {
				if object, ok := event.Object.(*unstructured.Unstructured); ok && reach(object.Object) != "" {
					found.Store(describe(object), reach(object.Object))
				}
			}
		})
	}
	return func() (err error) {
		stop()
		watchers.Wait()
		for name, reach := range found.Range {
			err = errors.Join(err, fmt.Errorf("%s can reach other tests: %s", name, reach))
		}
		return err
	}, nil
}
