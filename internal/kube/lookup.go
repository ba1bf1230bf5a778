package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// Resource is how the server serves a kind.
type Resource struct {
	Kind       schema.GroupVersionKind
	Plural     string
	Namespaced bool
}

// Resources that every cluster serves, and eksapply reads for itself.
var (
	Secrets        = coreResource("Secret", "secrets", true)
	Namespaces     = coreResource("Namespace", "namespaces", false)
	Services       = coreResource("Service", "services", true)
	Pods           = coreResource("Pod", "pods", true)
	Events         = coreResource("Event", "events", true)
	Accounts       = coreResource("ServiceAccount", "serviceaccounts", true)
	Claims         = coreResource("PersistentVolumeClaim", "persistentvolumeclaims", true)
	Volumes        = coreResource("PersistentVolume", "persistentvolumes", false)
	Deployments    = Resource{schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}, "deployments", true}
	StatefulSets   = Resource{schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}, "statefulsets", true}
	CronJobs       = Resource{schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "CronJob"}, "cronjobs", true}
	StorageClasses = Resource{schema.GroupVersionKind{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass"}, "storageclasses", false}
	Jobs           = Resource{schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}, "jobs", true}
	CRDs           = Resource{kinds.CRD.WithVersion("v1"), "customresourcedefinitions", false}
	Autoscalers    = Resource{schema.GroupVersionKind{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}, "horizontalpodautoscalers", true}
	EndpointSlices = Resource{schema.GroupVersionKind{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"}, "endpointslices", true}
)

func coreResource(kind, plural string, namespaced bool) Resource {
	return Resource{schema.GroupVersionKind{Version: "v1", Kind: kind}, plural, namespaced}
}

// ErrNotServed is a kind that the cluster does not have.
var ErrNotServed = errors.New("the cluster serves no such kind")

// groupLookup caches one group and version. Asking for just those in use
// keeps an unrelated group's outage from mattering, and a related one's from
// looking like a missing kind.
type groupLookup struct {
	mutex     sync.Mutex
	known     bool
	resources []metav1.APIResource
}

func (c *Client) resourcesOf(ctx context.Context, version schema.GroupVersion) ([]metav1.APIResource, error) {
	cached, _ := c.groups.LoadOrStore(version, &groupLookup{})
	group := cached.(*groupLookup)
	group.mutex.Lock()
	defer group.mutex.Unlock()
	if !group.known {
		var list metav1.APIResourceList
		if err := c.discover(ctx, version, &list); err != nil {
			return nil, err
		}
		group.known, group.resources = true, list.APIResources
	}
	return group.resources, nil
}

// HasStatus reports whether a resource is known to have the status subresource. After Lookup it takes no request.
func (c *Client) HasStatus(ctx context.Context, of Resource) bool {
	resources, _ := c.resourcesOf(ctx, of.Kind.GroupVersion())
	return slices.ContainsFunc(resources, func(resource metav1.APIResource) bool { return resource.Name == of.Plural+"/status" })
}

// Lookup returns the resource of a kind, or ErrNotServed.
func (c *Client) Lookup(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resources, err := c.resourcesOf(ctx, kind.GroupVersion())
	if err != nil {
		return Resource{}, err
	}
	for _, resource := range resources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return Resource{Kind: kind, Plural: resource.Name, Namespaced: resource.Namespaced}, nil
		}
	}
	return Resource{}, fmt.Errorf("%w: %s of %s", ErrNotServed, kind.Kind, kind.GroupVersion())
}

// LookupAll looks kinds up side by side, each once, and leaves out those that are not served.
func (c *Client) LookupAll(ctx context.Context, kinds []schema.GroupVersionKind) (map[schema.GroupVersionKind]Resource, error) {
	return LookupEach(kinds, func(kind schema.GroupVersionKind) (Resource, error) { return c.Lookup(ctx, kind) })
}

// LookupEach is LookupAll for a caller with its own way to look a kind up.
func LookupEach(kinds []schema.GroupVersionKind, lookup func(schema.GroupVersionKind) (Resource, error)) (map[schema.GroupVersionKind]Resource, error) {
	var mutex sync.Mutex
	resources := map[schema.GroupVersionKind]Resource{}
	err := parallel.Each(sets.New(kinds...).UnsortedList(), func(kind schema.GroupVersionKind) error {
		resource, err := lookup(kind)
		if errors.Is(err, ErrNotServed) {
			return nil
		}
		mutex.Lock()
		defer mutex.Unlock()
		resources[kind] = resource
		return err
	})
	return resources, err
}

// Forget makes the next Lookup in this group and version ask the server again.
func (c *Client) Forget(version schema.GroupVersion) { c.groups.Delete(version) }

// ForgetGroupOf is Forget for every version of the group in which a CRD, named PLURAL.GROUP, defines its kind.
func (c *Client) ForgetGroupOf(crd string) {
	_, group, _ := strings.Cut(crd, ".")
	for version := range c.groups.Range {
		if version.(schema.GroupVersion).Group == group {
			c.groups.Delete(version)
		}
	}
}

// Locate returns the address of an object under whichever version of its kind
// is served: one that was recorded long ago may be gone while the object lives on.
func (c *Client) Locate(ctx context.Context, ref object.Ref) (Address, error) {
	kind := ref.GroupVersionKind()
	resource, err := c.Lookup(ctx, kind)
	if errors.Is(err, ErrNotServed) && kind.Group != "" {
		var group metav1.APIGroup
		if err := c.discover(ctx, schema.GroupVersion{Group: kind.Group}, &group); err != nil {
			return Address{}, err
		}
		for _, version := range group.Versions {
			if errors.Is(err, ErrNotServed) {
				resource, err = c.Lookup(ctx, kind.GroupKind().WithVersion(version.Version))
			}
		}
	}
	if err == nil && resource.Namespaced && ref.Namespace == "" {
		err = object.InvalidInput.Errorf("%s is a namespaced kind: name the namespace", ref.Kind)
	}
	return resource.At(ref.Namespace, ref.Name), err
}

// discover reads the description of a version or, without one, of a group. One that is not served reads as empty.
func (c *Client) discover(ctx context.Context, version schema.GroupVersion, into any) error {
	got, err := c.do(ctx, call{method: http.MethodGet, to: Address{Resource: Resource{Kind: version.WithKind("")}}})
	if IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return decode(got.body, into)
}

func decode(body []byte, into any) error {
	if json.Unmarshal(body, into) != nil {
		return object.Unavailable.Errorf("the endpoint's answer is not a Kubernetes object: check that it is an API server")
	}
	return nil
}

// NewKindTimeout covers a CRD that a chart or another stack has only just made.
const NewKindTimeout = 10 * time.Second

// AwaitKind is Lookup that gives a custom kind some time to be served.
func (c *Client) AwaitKind(ctx context.Context, kind schema.GroupVersionKind, limit time.Duration) (Resource, error) {
	if deadline, limited := ctx.Deadline(); limited {
		limit = min(limit, time.Until(deadline)/2)
	}
	for pauses, giveUp := NewBackoff(), time.Now().Add(limit); ; c.Forget(kind.GroupVersion()) {
		resource, err := c.Lookup(ctx, kind)
		if !errors.Is(err, ErrNotServed) || kinds.BuiltIn(kind.GroupKind()) || !time.Now().Before(giveUp) {
			return resource, err
		}
		c.Waiting("the kind " + kind.Kind + " to be served")
		if err := Sleep(ctx, min(pauses.Step(), time.Until(giveUp))); err != nil {
			return resource, err
		}
	}
}
