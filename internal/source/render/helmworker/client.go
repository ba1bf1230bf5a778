package helmworker

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/pkg/object"
)

// ruledClient is Helm's client, less what eksapply's rules decide: which objects are deleted, and when they are ready.
type ruledClient struct {
	kube.Interface
	cluster *cluster
	parent  parent

	sparesJobs bool
	specs      []helm.Object
	// writesToSkip counts down the hooks, and the apply between them, that an earlier worker has sent.
	writesToSkip *int
	// strictManifest is about to be applied, although Helm does not say so.
	strictManifest *string
}

func (c ruledClient) skipsWrite() bool {
	*c.writesToSkip--
	return *c.writesToSkip >= 0
}

// IsReachable saves a round trip, which the parent has made.
func (c ruledClient) IsReachable() error { return nil }

// Build leaves validation to the server, and so saves the download of its schemas. Helm asks for validation of what it is about to apply.
func (c ruledClient) Build(manifest io.Reader, toApply bool) (kube.ResourceList, error) {
	text, err := io.ReadAll(manifest)
	if err != nil {
		return nil, err
	}
	// Discovery learns of a new CRD a moment after it is established.
	for giveUp := time.Now().Add(5 * time.Second); ; time.Sleep(200 * time.Millisecond) {
		resources, err := c.Interface.Build(bytes.NewReader(text), false)
		if !toApply && string(text) != *c.strictManifest { // an old revision whose API version is gone would block every upgrade
			return resources, utilerrors.FilterOut(err, isUnserved)
		}
		if err == nil || !isUnserved(err) || time.Now().After(giveUp) {
			return resources, err
		}
		c.cluster.mapper.Reset()
	}
}

func isUnserved(err error) bool { return strings.Contains(err.Error(), "no matches for kind") }

// Update deletes nothing: it is not told of what has left the chart.
func (c ruledClient) Update(before, after kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	if c.sparesJobs {
		after = after.Filter(func(info *resource.Info) bool { return info.Mapping.GroupVersionKind.GroupKind() != kinds.Job })
	}
	if c.skipsWrite() || len(after) == 0 {
		return &kube.Result{}, nil
	}
	for _, info := range after {
		c.replaceSpec(info)
	}
	// A rollback refuses an object that exists and was not there before. The parent has admitted those.
	return c.Interface.Update(append(before.Intersect(after), after.Difference(before)...), after, options...)
}

func (c ruledClient) replaceSpec(info *resource.Info) {
	for _, given := range c.specs {
		if given.ID() == refOf(info).ID() {
			var spec map[string]any
			_ = utiljson.Unmarshal(given.JSON, &spec) // the parent encoded it
			info.Object.(*unstructured.Unstructured).Object["spec"] = spec
		}
	}
}

func (c ruledClient) GetWaiter(kube.WaitStrategy) (kube.Waiter, error) { return c, nil }

func (c ruledClient) Wait(resources kube.ResourceList, _ time.Duration) error {
	return c.leaveToParent(helm.AppliedPath, resources)
}

func (c ruledClient) WaitWithJobs(resources kube.ResourceList, _ time.Duration) error {
	return c.leaveToParent(helm.AppliedPath, resources)
}

func (c ruledClient) WatchUntilReady(resources kube.ResourceList, _ time.Duration) error {
	return c.leaveToParent(helm.HookPath, resources)
}

func (c ruledClient) WaitForDelete(resources kube.ResourceList, _ time.Duration) error {
	return c.leaveToParent(helm.GonePath, withoutSpared(resources))
}

func refOf(info *resource.Info) object.Ref {
	kind := info.Mapping.GroupVersionKind
	ref := object.Ref{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: info.Name}
	if info.Namespaced() {
		ref.Namespace = info.Namespace
	}
	return ref
}

func (c ruledClient) leaveToParent(path string, resources kube.ResourceList) error {
	objects := make([]helm.Object, len(resources))
	for i, info := range resources {
		objects[i].Ref = refOf(info)
		objects[i].Annotations, _ = meta.NewAccessor().Annotations(info.Object) // Helm has set some
		objects[i].JSON = []byte("{}")
		if objects[i].GroupKind() != kinds.CRD { // a CRD is large, and judged by its status alone
			objects[i].JSON, _ = json.Marshal(info.Object) // it came from JSON
		}
	}
	var cause string
	if err := c.parent.ask(path, objects, &cause); err != nil || cause == "" {
		return err
	}
	return errors.New(cause)
}
