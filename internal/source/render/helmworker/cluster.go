package helmworker

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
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
	// coming are the API versions that count as served, and ownKinds those of their kinds that the chart defines.
	coming   []string
	ownKinds map[schema.GroupVersionKind]metav1.APIResource
	read     map[string]bool
	secrets  *secretReader

	isOffline   bool
	kubeVersion string
}

func newCluster(transport http.RoundTripper, job helm.Job, ownKinds map[schema.GroupVersionKind]metav1.APIResource) (_ *cluster, err error) {
	c := &cluster{coming: slices.Clone(job.APIVersions), ownKinds: ownKinds, read: map[string]bool{}, secrets: &secretReader{next: transport, decoys: job.Decoys}}
	c.isOffline, c.kubeVersion = job.Offline, job.KubeVersion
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

func (c *cluster) capabilities() (*common.Capabilities, error) {
	version, served, err := c.describe()
	if err == nil && c.kubeVersion != "" {
		version, err = common.ParseKubeVersion(c.kubeVersion)
	}
	if err != nil {
		return nil, err
	}
	return &common.Capabilities{
		KubeVersion: *version,
		APIVersions: slices.Compact(slices.Sorted(slices.Values(slices.Concat(served, c.coming)))),
		HelmVersion: common.DefaultCapabilities.HelmVersion,
	}, nil
}

// describe leaves out a group that does not answer, as Helm does.
func (c *cluster) describe() (_ *common.KubeVersion, served []string, _ error) {
	if c.isOffline {
		return &common.DefaultCapabilities.KubeVersion, stableKinds(), nil
	}
	version, err := c.discovery.ServerVersion()
	if err != nil {
		return nil, nil, err
	}
	served, err = action.GetVersionSet(c.discovery)
	return &common.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor}, served, err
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
	served, err := c.discovery.ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if apierrors.IsNotFound(err) && (c.isOffline || slices.Contains(c.coming, apiVersion)) {
		served, err = &metav1.APIResourceList{}, nil
	}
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

func (c *cluster) lookups() []string { return slices.Sorted(maps.Keys(c.read)) }

type pathRecorder struct {
	next  http.RoundTripper
	paths map[string]bool
}

func (p pathRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	p.paths[request.URL.Path] = true
	return p.next.RoundTrip(request)
}
