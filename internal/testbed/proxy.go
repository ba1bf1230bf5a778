package testbed

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// A Request is one that reached a Proxy.
type Request struct {
	Method string
	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
	From   string // the client's end of the connection
	Status int    // what the client was answered; 0 if it has had no answer
}

// IsWrite is true for anything but a read, so also for a dry run.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

// IsWatch is true for a request that starts a watch.
func (r Request) IsWatch() bool { return r.Query.Get("watch") == "true" || r.Query.Get("watch") == "1" }

func (r Request) String() string {
	target := url.URL{Path: r.Path, RawQuery: r.Query.Encode()}
	return r.Method + " " + target.String() + " " + strconv.Itoa(r.Status)
}

// A Fault is what goes wrong with a request. The zero Fault passes it on.
type Fault struct {
	// Status, Header and Body are the answer, if Status is set. The request is not forwarded.
	Status int
	Header http.Header
	Body   []byte
	// Drop aborts the request without forwarding it.
	Drop bool
	// Cut lets the request take effect, and aborts it before the answer.
	Cut bool
	// Hang neither forwards nor answers, until the client gives up.
	Hang bool
}

// Fail answers with an HTTP status code and the reason that the API server gives for it.
func Fail(code int) Fault {
	reason := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false).Status().Reason
	return FailWith(metav1.Status{Code: int32(code), Reason: reason, Message: "injected fault: " + http.StatusText(code)})
}

// FailWith answers with a Status object.
func FailWith(status metav1.Status) Fault {
	status.APIVersion, status.Kind, status.Status = "v1", "Status", metav1.StatusFailure
	body, _ := json.Marshal(status) // a Status always encodes
	return Fault{Status: int(status.Code), Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
}

// RetryAfter adds that header to the answer.
func (f Fault) RetryAfter(seconds int) Fault {
	header := http.Header{}
	maps.Copy(header, f.Header)
	header.Set("Retry-After", strconv.Itoa(seconds))
	f.Header = header
	return f
}

// serve carries out the fault. It calls forward for a request that is to take effect.
func (f Fault) serve(w http.ResponseWriter, r *http.Request, forward func(http.ResponseWriter)) {
	switch {
	case f.Status != 0:
		maps.Copy(w.Header(), f.Header)
		w.WriteHeader(f.Status)
		_, _ = w.Write(f.Body)
		return
	case f.Hang:
		<-r.Context().Done()
	case f.Cut:
		forward(severed{})
	case !f.Drop:
		forward(w)
		return
	}
	panic(http.ErrAbortHandler)
}

// severed aborts a request at the first sign of its answer.
type severed struct{}

func (severed) Header() http.Header       { return http.Header{} }
func (severed) WriteHeader(int)           { panic(http.ErrAbortHandler) }
func (severed) Write([]byte) (int, error) { panic(http.ErrAbortHandler) }

// A Proxy stands in front of the API server, records requests and makes them fail on demand. It speaks
// HTTP/2 over TLS with the cluster's certificate.
type Proxy struct {
	cluster *Cluster
	url     string
	server  *http.Server
	forward *httputil.ReverseProxy

	mu        sync.Mutex
	requests  []*Request
	intercept func(Request) Fault
}

// Proxy starts a proxy that is closed when the test ends.
func (c *Cluster) Proxy(t T) *Proxy {
	t.Helper()
	p, err := c.NewProxy()
	check(t, err, "starting a proxy")
	t.Cleanup(p.Close)
	return p
}

// NewProxy starts a proxy that the caller closes.
func (c *Cluster) NewProxy() (*Proxy, error) {
	certificate, err := tls.X509KeyPair(c.cert, c.key)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0) // clients that hang up are part of the job
	p := &Proxy{
		cluster: c,
		url:     "https://" + listener.Addr().String(),
	}
	p.forward = &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: c.address}) },
		Transport:  c.transport,
		ErrorLog:   quiet,
		BufferPool: copyBuffers{},
	}
	p.server = &http.Server{
		Handler:   http.HandlerFunc(p.serve),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}},
		ErrorLog:  quiet,
	}
	go func() { _ = p.server.ServeTLS(listener, "", "") }()
	return p, nil
}

// copyBuffers spares each answer a new buffer of 32 KiB.
type copyBuffers struct{}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (copyBuffers) Get() []byte       { return buffers.Get().(*[32 << 10]byte)[:] }
func (copyBuffers) Put(buffer []byte) { buffers.Put((*[32 << 10]byte)(buffer)) }

// Close ends the proxy and every request in flight.
func (p *Proxy) Close() { _ = p.server.Close() }

// Config is Cluster.Config through the proxy.
func (p *Proxy) Config() *rest.Config {
	config := p.cluster.Config()
	config.Host = p.url
	return config
}

// As is Cluster.As through the proxy.
func (p *Proxy) As(name string, groups ...string) *rest.Config {
	config := p.cluster.As(name, groups...)
	config.Host = p.url
	return config
}

// Requests returns the requests since the last Reset, in order of arrival.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := make([]Request, len(p.requests))
	for i, request := range p.requests {
		requests[i] = *request
	}
	return requests
}

// Reset forgets the requests so far. The interceptor stays.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

// Intercept has decide choose the fate of each later request; nil passes them all on. It is called
// concurrently, and may block.
func (p *Proxy) Intercept(decide func(Request) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = decide
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := &Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header.Clone(), Body: body, From: r.RemoteAddr}

	p.mu.Lock()
	p.requests = append(p.requests, request)
	decide := p.intercept
	p.mu.Unlock()

	var fault Fault
	if decide != nil {
		fault = decide(*request)
	}
	fault.serve(statusRecorder{w, p, request}, r, func(w http.ResponseWriter) { p.forward.ServeHTTP(w, r) })
}

type statusRecorder struct {
	http.ResponseWriter
	proxy   *Proxy
	request *Request
}

func (s statusRecorder) WriteHeader(code int) {
	s.proxy.mu.Lock()
	s.request.Status = code
	s.proxy.mu.Unlock()
	s.ResponseWriter.WriteHeader(code)
}

// Unwrap lets the reverse proxy flush each event of a watch.
func (s statusRecorder) Unwrap() http.ResponseWriter { return s.ResponseWriter }
