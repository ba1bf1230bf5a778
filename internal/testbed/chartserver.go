package testbed

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
)

// ChartServerOptions say how a repository or registry is reached.
type ChartServerOptions struct {
	TLS bool
	// Username and Password are required of every client, if they are set.
	Username, Password string
	// Tokens makes clients trade their credentials, or none, for a bearer token, as most registries do.
	Tokens bool
}

// A ChartServer is what repositories and registries have in common.
type ChartServer struct {
	// URL is http://HOST or https://HOST.
	URL, Host string
	options   ChartServerOptions
	server    *httptest.Server
	content   http.Handler
	token     string

	mu       sync.Mutex
	faults   []Fault
	requests []Request
}

func newChartServer(options ChartServerOptions, content http.Handler) *ChartServer {
	s := &ChartServer{options: options, content: content, token: rand.Text()}
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if options.TLS {
		s.server.StartTLS()
	} else {
		s.server.Start()
	}
	s.URL, s.Host = s.server.URL, s.server.Listener.Addr().String()
	return s
}

// Close ends the server and every request in flight.
func (s *ChartServer) Close() { _ = s.server.Config.Close() }

// CA returns the certificate of a server with TLS, for the file that SSL_CERT_FILE names. All servers have the same.
func (s *ChartServer) CA() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw})
}

// Transport trusts the chart servers. It takes a request for any host by name, such as one of ECR, to this one.
func (s *ChartServer) Transport() *http.Transport {
	transport := s.server.Client().Transport.(*http.Transport).Clone()
	if s.options.TLS {
		transport.TLSClientConfig.ServerName = s.server.Certificate().DNSNames[0]
	}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, _, _ := net.SplitHostPort(address); !net.ParseIP(host).IsLoopback() {
			address = s.Host
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return transport
}

// Break makes the next n requests meet a fault.
func (s *ChartServer) Break(n int, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, slices.Repeat([]Fault{fault}, n)...)
}

// Requests returns all that the server has had, without their bodies and statuses.
func (s *ChartServer) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *ChartServer) count(counts func(Request) bool) int {
	return len(slices.DeleteFunc(s.Requests(), func(r Request) bool { return !counts(r) }))
}

func (s *ChartServer) serve(w http.ResponseWriter, r *http.Request) {
	var fault Fault
	s.mu.Lock()
	s.requests = append(s.requests, Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header, From: r.RemoteAddr})
	if len(s.faults) > 0 {
		fault, s.faults = s.faults[0], s.faults[1:]
	}
	s.mu.Unlock()
	fault.serve(w, r, func(w http.ResponseWriter) { s.admit(w, r) })
}

func (s *ChartServer) admit(w http.ResponseWriter, r *http.Request) {
	username, password, _ := r.BasicAuth()
	admitted := s.options.Password == "" || username == s.options.Username && password == s.options.Password
	challenge := `Basic realm="charts"`
	if s.options.Tokens {
		if admitted && r.URL.Path == "/token" {
			writeJSON(w, http.StatusOK, map[string]string{"token": s.token})
			return
		}
		realm := url.URL{Scheme: "http", Host: r.Host, Path: "/token"}
		if s.options.TLS {
			realm.Scheme = "https"
		}
		admitted, challenge = r.Header.Get("Authorization") == "Bearer "+s.token, fmt.Sprintf(`Bearer realm="%s",service="charts"`, &realm)
	}
	if !admitted {
		w.Header().Set("WWW-Authenticate", challenge)
		// A careless server repeats what it was sent.
		writeJSON(w, http.StatusUnauthorized, map[string]any{"errors": []map[string]string{{"code": "UNAUTHORIZED", "message": "wrong password " + password}}})
		return
	}
	s.content.ServeHTTP(w, r)
}
