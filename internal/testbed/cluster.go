// Package testbed runs a real Kubernetes control plane, stand-ins for AWS and the Lambda runtime
// emulator on loopback, for the tests, the demo and the benchmark.
package testbed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Options say what runs beside etcd and the API server.
type Options struct {
	// Nodes adds a scheduler and simulated nodes, on which pods become ready and Jobs complete.
	Nodes bool
	// NoControllers leaves out the controller manager.
	NoControllers bool
}

// A Cluster is a running control plane. Its methods are safe for concurrent use.
type Cluster struct {
	dir        string
	address    string
	cert, key  []byte // the serving certificate, followed by its CA
	adminToken string
	transport  *http.Transport // has no credentials
	http       *http.Client
	dynamic    *dynamic.DynamicClient

	users      sync.Map // bearer token -> user
	principals sync.Map // AWS access key id -> *principal
	resources  sync.Map // schema.GroupVersionKind -> metav1.APIResource
	namespaces atomic.Int64

	pids     []int
	cleanups []func()
	stop     sync.Once

	buildWorker sync.Once
	worker      string
	workerErr   error
}

// Main is the body of a TestMain: it runs the tests with *c set to a new cluster.
func Main(m *testing.M, c **Cluster, options Options) {
	cluster, err := Start(context.Background(), options)
	if err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		os.Exit(1)
	}
	*c = cluster
	code := cluster.RunTests(m)
	cluster.Stop()
	os.Exit(code)
}

// Start returns a cluster that is ready for use. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	dir, remove, err := TempDir()
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, adminToken: rand.Text()}
	webhook := httptest.NewServer(http.HandlerFunc(c.reviewToken))
	c.cleanups = []func(){remove, webhook.Close}

	err = c.startAPIServer(ctx, webhook.URL)
	if err == nil {
		err = c.startClients(ctx, options)
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Stop ends the cluster's processes and removes its files.
func (c *Cluster) Stop() {
	c.stop.Do(func() {
		for _, cleanup := range slices.Backward(c.cleanups) {
			cleanup()
		}
	})
}

// PIDs are the ids of the control plane's processes.
func (c *Cluster) PIDs() []int { return c.pids }

// Config reaches the API server as an administrator, with no client-side rate limit.
func (c *Cluster) Config() *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.address,
		BearerToken:     c.adminToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.cert},
		QPS:             -1,
	}
}

// As reaches the API server as a user who has no rights until a test binds some.
func (c *Cluster) As(name string, groups ...string) *rest.Config {
	config := c.Config()
	config.BearerToken = rand.Text()
	c.users.Store(config.BearerToken, user{Name: name, Groups: groups})
	return config
}

// Kubeconfig returns the path of a kubeconfig file for config.
func (c *Cluster) Kubeconfig(t T, config *rest.Config) string {
	t.Helper()
	path, err := c.WriteKubeconfig(config)
	check(t, err, "writing a kubeconfig")
	return path
}

// WriteKubeconfig is Kubeconfig for programs. The file lasts as long as the cluster.
func (c *Cluster) WriteKubeconfig(config *rest.Config) (string, error) {
	const name = "testbed"
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(c.dir, "kubeconfig-")
	if err != nil {
		return "", err
	}
	_, err = file.Write(text)
	return file.Name(), errors.Join(err, file.Close())
}
