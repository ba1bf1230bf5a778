package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// This file words the failures that come before the API server has accepted a client.

// A Stage is how far a request came that got no answer.
type Stage int

// The stages, in the order of a request.
const (
	Signing Stage = iota + 1
	Resolving
	Connecting
	Verifying
	Waiting
)

// A Guide knows more of a cluster than its address. A transport of a rest.Config may be one.
type Guide interface {
	// HowToAdmit names the client's identity, and says how to let it in.
	HowToAdmit(context.Context) string
	// HowToReach names the cluster's network, and says what it takes to get there. The address is zero if the name gave none.
	HowToReach(netip.Addr) string
}

func guideIn(transport http.RoundTripper) Guide {
	switch t := transport.(type) {
	case Guide:
		return t
	case utilnet.RoundTripperWrapper:
		return guideIn(t.WrappedRoundTripper())
	default:
		return nil
	}
}

// contact follows the request itself. A probe of our own could take another way, and pass where a run fails.
type contact struct {
	sync.Mutex // a dial may outlive its request
	stage      Stage
	address    netip.Addr
}

func (t *contact) follow(ctx context.Context) context.Context {
	reach := func(stage Stage, address string) {
		t.Lock()
		defer t.Unlock()
		t.stage = max(t.stage, stage)
		if parsed, err := netip.ParseAddrPort(address); err == nil {
			t.address = parsed.Addr()
		}
	}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:      func(string) { reach(Resolving, "") },
		ConnectStart: func(_, address string) { reach(Connecting, address) },
		GotConn:      func(got httptrace.GotConnInfo) { reach(Waiting, got.Conn.RemoteAddr().String()) },
	})
}

// explain adds who and where to a 401, or to a request that got no answer.
func (c *Client) explain(ctx context.Context, fault *Error, err error, t *contact) {
	if fault.Code == http.StatusUnauthorized && c.guide != nil {
		fault.message = unknownIdentity + c.guide.HowToAdmit(ctx)
	}
	sent, wasSent := errors.AsType[*url.Error](err)
	if !wasSent {
		return
	}
	t.Lock()
	defer t.Unlock()
	fault.Stage = max(t.stage, Signing)
	cause, where := c.Mask(sent.Err.Error()), c.Host
	if errors.Is(err, context.DeadlineExceeded) {
		cause = "time ran out before an answer came"
	}
	if c.Proxy != "" {
		where += " through the proxy " + c.Proxy
	} else if t.address.IsValid() && t.address.String() != (&url.URL{Host: c.Host}).Hostname() {
		where += " (" + t.address.String() + ")"
	}
	remedy := "check the endpoint and the network path to it"
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case fault.Stage == Signing:
		fault.message = fmt.Sprintf("cannot get credentials for the API server at %s: %s; renew them", c.Host, cause)
		return
	case untrusted:
		fault.Stage = Verifying
		remedy = "only the cluster's own CA counts here, not AWS_CA_BUNDLE: take the host past any proxy that signs anew, with NO_PROXY, or renew a kubeconfig with `aws eks update-kubeconfig`"
	case c.Proxy != "":
		fault.Stage = max(fault.Stage, Connecting) // only the proxy looks the name up
		remedy = "check that proxy, or add the host to NO_PROXY"
		if c.guide != nil {
			remedy += "; " + c.guide.HowToReach(netip.Addr{})
		}
	case c.guide != nil:
		remedy = c.guide.HowToReach(t.address)
	}
	if fault.Stage == Waiting {
		cause = "it took the connection, but " + cause
	}
	fault.message = fmt.Sprintf("cannot reach the API server at %s: %s; %s", where, cause, remedy)
}
