// Package kube is the API client: kind lookup, retries, reading in bulk and
// waiting on a watch. It keeps secrets out of its errors, warnings and waits.
package kube

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Options tune a Client.
type Options struct {
	// Grace is how long a cluster may refuse or ignore the client before its
	// first success, as it does while an access entry is new.
	Grace time.Duration
	// Once sends no request again.
	Once bool
	// OnWait, if set, hears what the client is waiting for.
	OnWait func(what string)
}

// Client talks to one API server. It is safe for concurrent use.
type Client struct {
	// Host is the server's, and Proxy that of the proxy on the way, if there is one.
	Host, Proxy string

	rest    *rest.RESTClient
	guide   Guide
	options Options
	since   time.Time
	slots   *throttle
	// reading bounds the answers that Read has in flight, and weighed is the weight of all that it has returned.
	reading memory.Gate
	weighed atomic.Int64

	groups sync.Map // schema.GroupVersion -> *groupLookup
	masks  masks

	// reached and authorized record the first answer, and the first one that needed a right.
	reached, authorized atomic.Bool
	// exhausted records that a request outlasted its timeout.
	exhausted atomic.Bool
}

// New returns a client with connections of its own. One from client-go's
// process-wide cache could have died while Lambda kept the process frozen.
func New(config *rest.Config, options Options) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	config.QPS, config.Timeout = -1, 0
	config.UserAgent = "eksapply"
	config.WarningHandlerWithContext = rest.NoWarnings{}
	if config.Proxy == nil {
		config.Proxy = http.ProxyFromEnvironment // any Proxy keeps the transport out of that cache
	}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, object.InvalidInput.Errorf("cannot use the cluster's address or credentials: %w", err)
	}
	server := client.Get().URL()
	c := &Client{Host: server.Host, rest: client, guide: guideIn(client.Client.Transport), options: options, since: time.Now(), slots: newThrottle(), reading: memory.NewGate()}
	if proxy, _ := config.Proxy(&http.Request{URL: server}); proxy != nil { // the first request reports a malformed one
		c.Proxy = proxy.Host
	}
	return c, nil
}

// Close closes the client's connections.
func (c *Client) Close() {
	if c.rest.Client != nil {
		utilnet.CloseIdleConnectionsFor(c.rest.Client.Transport)
	}
}

// Waiting tells the observer what the run is held up by.
func (c *Client) Waiting(what string) {
	if c.options.OnWait != nil {
		c.options.OnWait(c.Mask(what))
	}
}

// Address is where an object lives or, without a Name, a collection.
type Address struct {
	Resource
	Namespace, Name string
	// Sensitive keeps the server's words about the object out of errors and
	// warnings. A Secret is sensitive regardless.
	Sensitive bool
}

// At returns the address of an object of this resource.
func (r Resource) At(namespace, name string) Address {
	if !r.Namespaced {
		namespace = ""
	}
	return Address{Resource: r, Namespace: namespace, Name: name}
}

// Withheld returns the address with Sensitive set as given.
func (a Address) Withheld(sensitive bool) Address {
	a.Sensitive = sensitive
	return a
}

// Ref returns the name of the object at the address.
func (a Address) Ref() object.Ref {
	return object.Ref{APIVersion: a.Kind.GroupVersion().String(), Kind: a.Kind.Kind, Namespace: a.Namespace, Name: a.Name}
}

// Collection returns the address of the object's kind in its namespace.
func (a Address) Collection() Address { return a.At(a.Namespace, "") }

// IsReadBy reports whether a GET of a path returns the object, alone or in a list.
func (a Address) IsReadBy(path string) bool {
	inNamespace := a.Namespace == "" || strings.Contains(path, "/namespaces/"+a.Namespace+"/") || !strings.Contains(path, "/namespaces/")
	return a.Plural != "" && inNamespace && (strings.HasSuffix(path, "/"+a.Plural) || strings.HasSuffix(path, "/"+a.Plural+"/"+a.Name))
}

// call is one request, which may be sent several times.
type call struct {
	method string
	to     Address
	// path, if set, stands for the address.
	path        string
	query       url.Values
	accept      string
	contentType string
	body        []byte
	// plain asks for an answer without gzip.
	plain bool
	// optional means that the caller has another way if this one is forbidden.
	optional bool
	// urgent and impatient are those of a Writer.
	urgent, impatient bool
}

func (c *Client) request(call call) *rest.Request {
	prefix := "/apis"
	if call.to.Kind.Group == "" {
		prefix = "/api"
	}
	request := c.rest.Verb(call.method).MaxRetries(0).AbsPath(cmp.Or(call.path, path.Join(prefix, call.to.Kind.GroupVersion().String())))
	if call.to.Plural != "" {
		request.NamespaceIfScoped(call.to.Namespace, call.to.Namespace != "").Resource(call.to.Plural)
	}
	if call.to.Name != "" {
		request.Name(call.to.Name)
	}
	for key := range call.query {
		request.Param(key, call.query.Get(key))
	}
	if call.accept != "" {
		request.SetHeader("Accept", call.accept)
	}
	if call.plain {
		request.SetHeader("Accept-Encoding", "identity")
	}
	if call.body != nil {
		request.SetHeader("Content-Type", call.contentType).Body(call.body)
	}
	return request
}

type answer struct {
	body        []byte
	contentType string
	warnings    []string
}

// send makes one attempt.
func (c *Client) send(ctx context.Context, call call) (answer, *Error) {
	// A webhook may take 30 s, but a server that has never answered gets less.
	timeout := 35 * time.Second
	if !c.reached.Load() {
		timeout = 10 * time.Second
	}
	var code int
	if !call.urgent {
		if err := c.slots.acquire(ctx); err != nil {
			return answer{}, describe(call, err, c.Mask)
		}
		defer func() { c.slots.release(code == http.StatusTooManyRequests) }()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var way contact
	result := c.request(call).Do(way.follow(ctx)).StatusCode(&code)
	if code != 0 {
		c.reached.Store(true)
	}
	if call.to.Plural != "" && code != 0 && (code < http.StatusBadRequest || code == http.StatusNotFound) {
		c.authorized.Store(true)
	}
	if err := result.Error(); err != nil {
		fault := describe(call, err, c.Mask)
		c.explain(ctx, fault, err, &way)
		return answer{}, fault
	}
	body, _ := result.Raw()
	got := answer{body: body}
	result.ContentType(&got.contentType)
	if !call.to.sensitive() {
		for _, warning := range result.Warnings() {
			got.warnings = append(got.warnings, c.Mask(warning.Text))
		}
	}
	return got, nil
}
