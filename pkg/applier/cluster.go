package applier

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/pkg/object"
)

// Options tune a connection. The callbacks are never called at the same time.
type Options struct {
	// Grace is how long the cluster may refuse or ignore us at first, as it
	// does while an EKS access entry is new. With none, that fails at once.
	Grace time.Duration
	// OnEntry hears of each object as soon as its outcome is known.
	OnEntry func(object.Entry)
	// OnWait hears what the work is waiting for.
	OnWait func(what string)

	// Cloud, if set, gives charts from S3 and logins for ECR. A *cloud.Account is one.
	Cloud Cloud
	// HelmWorker is the path of eksapply-helm. By default it is looked for beside the running program, and then on PATH.
	HelmWorker string
}

// Cloud is what charts need of AWS.
type Cloud interface {
	// OpenObject begins to read an s3:// URL.
	OpenObject(ctx context.Context, address string) (io.ReadCloser, error)
	// RegistryLogin returns the credentials for a registry, or none if the host is not the cloud's.
	RegistryLogin(ctx context.Context, host string) (username, password string, err error)
}

// Cluster is a connection to an API server. It is meant for one job: it keeps
// what it learns of the server's kinds, load and faults.
type Cluster struct {
	client  *kube.Client
	runner  run.Cluster
	options Options
	telling sync.Mutex
}

// Connect opens a connection, and makes sure that the server answers. Close it after use.
func Connect(ctx context.Context, config *rest.Config, options Options) (*Cluster, error) {
	c := &Cluster{options: options}
	var err error
	if c.client, err = kube.New(config, kube.Options{Grace: options.Grace, OnWait: c.waiting}); err != nil {
		return nil, err
	}
	source := &rendering.Source{Client: c.client, Workers: helm.NewWorkers(c.client, options.HelmWorker), Charts: &chart.Fetcher{Cloud: options.Cloud}}
	c.runner = run.Cluster{Client: c.client, Source: source, Grace: options.Grace, Tell: c.tell}
	// One request goes first, so that all the others share its HTTP/2
	// connection instead of each starting a TLS handshake.
	if _, err := c.client.Lookup(ctx, kube.Secrets.Kind); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close closes the connection.
func (c *Cluster) Close() {
	c.client.Close()
	c.runner.Source.Charts.Close()
}

func (c *Cluster) waiting(what string) {
	if c.options.OnWait != nil {
		c.telling.Lock()
		defer c.telling.Unlock()
		c.options.OnWait(what)
	}
}

func (c *Cluster) tell(entry object.Entry) {
	if c.options.OnEntry != nil {
		c.telling.Lock()
		defer c.telling.Unlock()
		c.options.OnEntry(entry)
	}
}

// FirstDefaulted returns an object of the plan that lands in the default namespace because it names none, or nil.
func (c *Cluster) FirstDefaulted(ctx context.Context, plan *Plan) (*object.Ref, error) {
	for _, o := range plan.plan.Defaulted() {
		if resource, err := c.client.Lookup(ctx, o.GroupVersionKind()); resource.Namespaced || errors.Is(err, kube.ErrNotServed) {
			return &o.Ref, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}
