//go:build policies

package policies_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/eksapply/eksapply/internal/testbed"
)

const (
	privateRegistry = accountID + ".dkr.ecr." + testbed.Region + ".amazonaws.com"
	publicRegistry  = "public.ecr.aws"
	repositoryARN   = "arn:aws:ecr:" + testbed.Region + ":" + accountID + ":repository/"
)

// ecr is a registry on loopback, which answers for ECR's hosts through a proxy.
type ecr struct {
	*testbed.Registry
	proxyURL, caFile string

	mu       sync.Mutex
	accesses []testbed.Access
}

func startECR(t *testing.T) *ecr {
	e := &ecr{Registry: testbed.StartRegistry(t, testbed.ChartServerOptions{}), caFile: filepath.Join(t.TempDir(), "ca.pem")}
	chain, key, err := cert.GenerateSelfSignedCertKey(privateRegistry, nil, []string{publicRegistry})
	must(t, err)
	must(t, os.WriteFile(e.caFile, chain, 0o600))
	certificate, err := tls.X509KeyPair(chain, key)
	must(t, err)

	front := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		e.record(r.In)
		r.SetURL(&url.URL{Scheme: "http", Host: e.Host})
	}})
	front.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	front.StartTLS()
	t.Cleanup(front.Close)

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", front.Listener.Addr().String())
		if err != nil {
			panic(err)
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	e.proxyURL = proxy.URL
	return e
}

var registryPath = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|tags)/[^/]+$`)

// record takes a repository under cache/ for one that a pull-through cache has yet to make.
func (e *ecr) record(r *http.Request) {
	match := registryPath.FindStringSubmatch(r.URL.Path)
	if match == nil || r.Host != privateRegistry {
		return
	}
	actions := []string{map[string]string{"manifests": "BatchGetImage", "blobs": "GetDownloadUrlForLayer", "tags": "ListImages"}[match[2]]}
	if strings.HasPrefix(match[1], "cache/") {
		actions = append(actions, "BatchImportUpstreamImage", "CreateRepository")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, action := range actions {
		e.accesses = append(e.accesses, testbed.Access{Action: "ecr:" + action, Resource: repositoryARN + match[1]})
	}
}

func (e *ecr) takeAccesses() (accesses []testbed.Access) {
	e.mu.Lock()
	defer e.mu.Unlock()
	accesses, e.accesses = e.accesses, nil
	return accesses
}
