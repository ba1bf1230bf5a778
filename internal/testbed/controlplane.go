package testbed

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"
)

//go:embed stages.yaml
var kwokStages []byte

// Calls to Services, pods and nodes (a webhook's, say) go to a socket that does not exist. They fail
// at once, and never reach whatever has the same private address on the user's network.
const noEgress = `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: no-cluster-network}}}
`

const nodeCount = 3

const nodeManifest = `
apiVersion: v1
kind: Node
metadata:
  name: node-%[1]d
  labels: {kubernetes.io/hostname: node-%[1]d, kubernetes.io/os: linux, kubernetes.io/arch: amd64}
status:
  capacity: {cpu: "1000", memory: 4Ti, ephemeral-storage: 4Ti, pods: "10000"}
`

func (c *Cluster) startAPIServer(ctx context.Context, webhookURL string) error {
	addresses, err := freeAddresses(3)
	if err != nil {
		return err
	}
	c.address = addresses[0]
	etcdURL, peerURL := "http://"+addresses[1], "http://"+addresses[2]

	etcd, err := c.run("etcd",
		"--data-dir=etcd", "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
		"--heartbeat-interval=20", "--election-timeout=200")
	if err != nil {
		return err
	}
	if err := c.writeFiles(); err != nil {
		return err
	}
	webhookConfig, err := c.WriteKubeconfig(&rest.Config{Host: webhookURL})
	if err != nil {
		return err
	}
	if err := c.connect(); err != nil {
		return err
	}
	if err := etcd.await(ctx, accepting(addresses[1])); err != nil {
		return err
	}

	host, port, _ := net.SplitHostPort(c.address)
	server, err := c.run("kube-apiserver",
		"--etcd-servers="+etcdURL,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--endpoint-reconciler-type=none", // it refuses a loopback address
		"--egress-selector-config-file=egress.yaml",
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--token-auth-file=tokens.csv",
		"--authentication-token-webhook-config-file="+webhookConfig,
		"--authentication-token-webhook-version=v1", "--authentication-token-webhook-cache-ttl=0",
		"--authorization-mode=RBAC",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged",
		"--disable-admission-plugins=TaintNodesByCondition") // no controller would lift the taint
	if err != nil {
		return err
	}
	return server.await(ctx, c.serves("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"))
}

// connect makes the test bed's own clients. They speak HTTP/1.1, which costs both ends less than HTTP/2.
func (c *Cluster) connect() error {
	trust, err := rest.TLSConfigFor(c.Config())
	if err != nil {
		return err
	}
	// A write would fail on a connection that the server is just closing, as it does after 90 idle seconds.
	c.transport = &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true}
	c.cleanups = append(c.cleanups, c.transport.CloseIdleConnections)
	c.http = &http.Client{Transport: transport.NewBearerAuthRoundTripper(c.adminToken, c.transport)}
	c.dynamic, err = dynamic.NewForConfigAndClient(c.Config(), c.http)
	return err
}

func (c *Cluster) writeFiles() (err error) {
	if c.cert, c.key, err = loopbackCertificate(); err != nil {
		return err
	}
	accountsKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"tls.crt":      c.cert,
		"tls.key":      c.key,
		"accounts.key": accountsKey,
		"tokens.csv":   []byte(c.adminToken + ",admin,admin,system:masters\n"),
		"egress.yaml":  []byte(noEgress),
		"stages.yaml":  kwokStages,
	} {
		if err := os.WriteFile(filepath.Join(c.dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// startClients starts the programs that act on the API server's objects. None of them listens.
func (c *Cluster) startClients(ctx context.Context, options Options) error {
	kubeconfig, err := c.WriteKubeconfig(c.Config())
	if err != nil {
		return err
	}
	flags := []string{
		"--kubeconfig=" + kubeconfig, "--bind-address=127.0.0.1", "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=1000", "--kube-api-burst=2000",
	}
	if options.Nodes {
		if err := c.createNodes(ctx); err != nil {
			return err
		}
		if _, err := c.run("kube-scheduler", flags...); err != nil {
			return err
		}
		_, err := c.run("kwok", "--kubeconfig="+kubeconfig, "--config=stages.yaml", "--manage-all-nodes",
			"--node-lease-duration-seconds=0", "--cidr=10.244.0.1/16")
		if err != nil {
			return err
		}
	}
	if options.NoControllers {
		return nil
	}
	manager, err := c.run("kube-controller-manager", append(flags,
		"--controllers=*,-node-lifecycle-controller", // the nodes send no heartbeats
		"--service-account-private-key-file=accounts.key", "--root-ca-file=tls.crt",
		"--flex-volume-plugin-dir=volume-plugins",
		"--pvclaimbinder-sync-period=1s", "--horizontal-pod-autoscaler-sync-period=3s")...)
	if err != nil {
		return err
	}
	return manager.await(ctx, c.serves("/api/v1/namespaces/default/serviceaccounts/default"))
}

func (c *Cluster) createNodes(ctx context.Context) error {
	nodes := c.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "nodes"})
	for i := range nodeCount {
		var node unstructured.Unstructured
		if err := yaml.Unmarshal(fmt.Appendf(nil, nodeManifest, i), &node); err != nil {
			return err
		}
		if _, err := nodes.Create(ctx, &node, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// run starts a program that Stop kills outright, since nothing it holds is worth a graceful end.
func (c *Cluster) run(name string, args ...string) (*process, error) {
	var env []string
	if testing.Testing() {
		env, args = economize(name, args)
	}
	p, err := startProcess(c.dir, name, syscall.SIGKILL, env, args...)
	if err == nil {
		c.pids, c.cleanups = append(c.pids, p.cmd.Process.Pid), append(c.cleanups, p.stop)
	}
	return p, err
}

// economize saves the tests CPU time. The benchmark wants servers that behave as they do elsewhere.
func economize(name string, args []string) (env, _ []string) {
	env = []string{"GOGC=400", "GOMEMLIMIT=1500MiB"}
	if name == "kube-apiserver" {
		return env, append(args, "--enable-priority-and-fairness=false") // no test comes near its limits
	}
	return append(env, "GOMAXPROCS=1"), args // these wake often and do little, and a second thread mostly looks for work
}

// serves is a readiness check: the API server answers 200 for every path.
func (c *Cluster) serves(paths ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, path := range paths {
			if _, err := c.Read(ctx, path); err != nil {
				return err
			}
		}
		return nil
	}
}

// Read returns the API server's answer to a GET of path, such as /metrics.
func (c *Cluster) Read(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+c.address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}
