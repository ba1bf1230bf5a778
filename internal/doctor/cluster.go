package doctor

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

// A session is a connection that the cluster has accepted.
type session struct {
	*kube.Client
	// user is empty if the cluster does not tell.
	user authenticationv1.UserInfo
}

// connect returns nil unless the cluster accepts the token.
func (c *checkup) connect(ctx context.Context) (s *session) {
	if c.Config != nil {
		s, _ = c.contact(ctx, c.Config, true)
		return s
	}
	account, err := c.Account()
	if err != nil {
		c.note(identityCheck, "", err)
		return nil
	}
	if err := account.Check(c.Cluster); err != nil {
		c.note(describeCheck, "", err)
		return nil
	}
	var (
		caller            string
		unnamed, unplaced error
	)
	together(
		func() {
			caller, unnamed = account.Identity(ctx, c.Cluster.Region)
			c.mutex.Lock()
			defer c.mutex.Unlock()
			c.caller = caller
		},
		func() { s, unplaced = c.enter(ctx, account.WithoutRetries()) },
	)
	switch {
	case unnamed != nil && unplaced == nil:
		c.note(identityCheck, "EKS accepts the credentials; STS did not name them, which a run does not need", nil)
	case unnamed == nil:
		c.note(identityCheck, caller, nil)
	case object.ClassOf(unnamed) == object.InvalidInput: // they are missing or stale, and the next calls failed only for that
		c.note(identityCheck, "", unnamed)
		c.set(Finding{Check: roleCheck, Outcome: NotReached})
		c.set(Finding{Check: describeCheck, Outcome: NotReached})
	}
	return s
}

// enter returns an error if EKS has not described the cluster.
func (c *checkup) enter(ctx context.Context, account *cloud.Account) (*session, error) {
	locate := func(cluster cloud.Cluster) (*cloud.Endpoint, error) {
		ctx, stop := context.WithTimeout(ctx, callLimit)
		defer stop()
		return account.Locate(ctx, cluster)
	}
	endpoint, err := locate(c.Cluster)
	refusal, lacksRole := errors.AsType[cloud.RoleError](err)
	switch {
	case lacksRole && !c.Cluster.RoleOnlyForToken:
		c.note(roleCheck, "", refusal)
		return nil, err
	case lacksRole: // the way to the cluster can be tried without it
		c.note(roleCheck, "", refusal)
		endpoint, err = locate(cloud.Cluster{Name: c.Cluster.Name, Region: c.Cluster.Region})
	default:
		c.note(roleCheck, c.Cluster.RoleARN, nil)
	}
	if !c.note(describeCheck, c.Cluster.Name, err) {
		return nil, err
	}
	if endpoint.HasAccessEntries() {
		c.note(modeCheck, endpoint.AuthenticationMode, nil)
	}
	s, code := c.contact(ctx, endpoint.Config, !lacksRole)
	switch {
	case endpoint.HasAccessEntries():
	case s != nil:
		c.note(modeCheck, "CONFIG_MAP, and the cluster knows the role without an access entry", nil)
	case code == http.StatusUnauthorized:
		c.note(modeCheck, "", object.Unavailable.Errorf("it is CONFIG_MAP, so an access entry cannot let the role in: map it in aws-auth, or %s", endpoint.HowToEnableAccessEntries()))
	}
	return s, nil
}

// contact makes a run's first request, and sees how far it gets. It also returns the status with which the token was refused.
func (c *checkup) contact(ctx context.Context, config *rest.Config, judgesToken bool) (_ *session, code int) {
	client, err := kube.New(config, kube.Options{Once: true})
	if err != nil {
		c.note(tokenCheck, "", err)
		return nil, 0
	}
	_, err = client.Lookup(ctx, kube.Secrets.Kind)
	fault, route := kube.Fault(err), "direct"
	if client.Proxy != "" {
		route = "through the proxy " + client.Proxy
	}
	way := []struct{ check, detail string }{{nameCheck, client.Host}, {routeCheck, route}, {certificateCheck, ""}}
	passed, failed := len(way), tokenCheck
	switch {
	case fault.Stage == kube.Resolving:
		passed, failed = 0, nameCheck
	case fault.Stage == kube.Connecting && client.Proxy != "": // which alone looks the name up
		passed, failed = 0, routeCheck
	case fault.Stage == kube.Connecting:
		passed, failed = 1, routeCheck
	case fault.Stage == kube.Waiting:
		failed = routeCheck
	case fault.Stage == kube.Verifying:
		passed, failed = 2, certificateCheck
	case fault.Stage == kube.Signing:
		passed = 0
	}
	for _, step := range way[:passed] {
		c.note(step.check, step.detail, nil)
	}
	if err != nil || !judgesToken {
		if judgesToken || failed != tokenCheck {
			c.note(failed, "", err)
			code = fault.Code
		}
		client.Close()
		return nil, code
	}
	s := &session{client, client.User(ctx)}
	c.note(tokenCheck, "the cluster knows it as "+s.name(), nil)
	return s, 0
}

func (s *session) name() string { return cmp.Or(s.user.Username, "a user") }
