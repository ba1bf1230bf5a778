package helmworker

import (
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/chart/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/render/helm"
)

// cluster is the API server as templates see it: behind the parent, and with the kinds that are about to be made.
// Templates run one at a time, so it needs no lock.
type cluster struct {
	discovery *discovery.DiscoveryClient
	objects   *dynamic.DynamicClient
	// groups are those that a lookup has found.
	groups map[string]*metav1.APIResourceList
	// coming are the API versions that count as served, and ownKinds those of their kinds that the chart defines.
	coming   []string
	ownKinds map[schema.GroupVersionKind]metav1.APIResource
	read     map[string]bool
	secrets  *secretReader

	isOffline   bool
	kubeVersion string
}

// served is what a cluster says of itself.
type served struct {
	version     common.KubeVersion
	apiVersions []string
}

func newCluster(transport http.RoundTripper, job helm.Job, ownKinds map[schema.GroupVersionKind]metav1.APIResource) (_ *cluster, err error) {
	c := &cluster{coming: slices.Clone(job.APIVersions), ownKinds: ownKinds, read: map[string]bool{}, secrets: &secretReader{next: transport, decoys: job.Decoys}}
	c.isOffline, c.kubeVersion, c.groups = job.Offline, job.KubeVersion, map[string]*metav1.APIResourceList{}
	for kind := range ownKinds {
		c.coming = append(c.coming, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
	}
	config := &rest.Config{
		Host: host, Transport: transport, QPS: -1, WarningHandlerWithContext: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{ContentType: "application/json"}, // the parent reads no other refusal
	}
	if c.discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	config.Transport = pathRecorder{c.secrets, c.read}
	c.objects, err = dynamic.NewForConfig(config)
	return c, err
}

func (c *cluster) capabilities(served *served) (_ *common.Capabilities, err error) {
	version := &served.version
	if c.kubeVersion != "" {
		if version, err = common.ParseKubeVersion(c.kubeVersion); err != nil {
			return nil, err
		}
	}
	return &common.Capabilities{
		KubeVersion: *version,
		APIVersions: slices.Compact(slices.Sorted(slices.Values(slices.Concat(served.apiVersions, c.coming)))),
		HelmVersion: common.DefaultCapabilities.HelmVersion,
	}, nil
}

func (c *cluster) discover() (*served, error) {
	if c.isOffline {
		return &served{common.DefaultCapabilities.KubeVersion, stableKinds()}, nil
	}
	found := &served{}
	var both errgroup.Group
	both.Go(func() error {
		version, err := c.discovery.ServerVersion()
		if err == nil {
			found.version = common.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor}
		}
		return err
	})
	both.Go(func() (err error) {
		found.apiVersions, err = c.apiVersions()
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, err
	}
	return found, nil
}

// apiVersions lists each version alone and with each of its kinds. As under Helm, a group that does not answer has no kinds.
func (c *cluster) apiVersions() (names []string, _ error) {
	groups, lists, err := c.discovery.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("the cluster's API versions cannot be read: %w", err)
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			names = append(names, version.GroupVersion)
		}
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			names = append(names, path.Join(list.GroupVersion, resource.Kind))
		}
	}
	return names, nil
}

// stableKinds are what any cluster serves. Helm's own default has no kinds, and has betas that are long gone.
func stableKinds() []string {
	served := []string{"apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1/CustomResourceDefinition", "apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService"}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if kind.Version == "v1" || kind.Version == "v2" {
			served = append(served, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	return served
}

// GetClientFor serves `lookup`. Helm would have made the coming kinds by now, so a lookup of one finds nothing, and does not fail.
func (c *cluster) GetClientFor(apiVersion, kindName string) (_ dynamic.NamespaceableResourceInterface, namespaced bool, _ error) {
	kind := schema.FromAPIVersionAndKind(apiVersion, kindName)
	served, err := c.group(kind.GroupVersion().String())
	if err != nil {
		return nil, false, fmt.Errorf("the cluster does not serve %s of %s: %w", kindName, apiVersion, err)
	}
	resource, known := c.ownKinds[kind]
	for _, candidate := range served.APIResources {
		if candidate.Kind == kindName && !strings.Contains(candidate.Name, "/") {
			resource, known = candidate, true
		}
	}
	if !known {
		guess, _ := meta.UnsafeGuessKindToResource(kind)
		resource = metav1.APIResource{Name: guess.Resource, Namespaced: !kinds.ClusterScoped(kind.GroupKind())}
	}
	return c.objects.Resource(kind.GroupVersion().WithResource(resource.Name)), resource.Namespaced, nil
}

func (c *cluster) group(apiVersion string) (served *metav1.APIResourceList, err error) {
	if served = c.groups[apiVersion]; served != nil {
		return served, nil
	}
	served, err = c.discovery.ServerResourcesForGroupVersion(apiVersion)
	switch {
	case err == nil:
		c.groups[apiVersion] = served
	case !apierrors.IsNotFound(err):
	case c.isOffline || slices.Contains(c.coming, apiVersion):
		return &metav1.APIResourceList{}, nil
	default:
		missed = append(missed, apiVersion)
	}
	return served, err
}

func (c *cluster) lookups() []string { return slices.Sorted(maps.Keys(c.read)) }

type pathRecorder struct {
	next  http.RoundTripper
	paths map[string]bool
}

func (p pathRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	p.paths[request.URL.Path] = true
	return p.next.RoundTrip(request)
}
