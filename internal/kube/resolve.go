package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/parallel"
)

// ErrUnresolved is a name that no group has, of those that answered.
var ErrUnresolved = errors.New("no such kind was found")

// Resolve returns the resource that kubectl would take a name for, or ErrNotServed. The name is a plural,
// singular, short name or kind, with or without a group, as in deploy, deployments.apps and Deployment.v1.apps.
func (c *Client) Resolve(ctx context.Context, given string) (Resource, error) {
	name, qualifier, _ := strings.Cut(strings.ToLower(given), ".")
	versions := []schema.GroupVersion{{Version: "v1"}}
	if qualifier == "" || qualifier == "v1." {
		if resource, found, err := c.findNamed(ctx, name, versions); found || err != nil {
			return resource, err
		}
	}
	versions, err := c.versionsUnder(ctx, qualifier)
	if err != nil {
		return Resource{}, err
	}
	resource, found, err := c.findNamed(ctx, name, versions)
	switch {
	case found:
		return resource, nil
	case err != nil:
		return resource, fmt.Errorf("%w: %s, unless it is in a group that did not answer (%w)", ErrUnresolved, given, err)
	default:
		return resource, fmt.Errorf("%w: %s", ErrNotServed, given)
	}
}

// versionsUnder returns the versions that GROUP or VERSION.GROUP can mean, best first. The start of a group will do.
func (c *Client) versionsUnder(ctx context.Context, qualifier string) ([]schema.GroupVersion, error) {
	var list metav1.APIGroupList
	if err := c.discover(ctx, schema.GroupVersion{Group: "."}, &list); err != nil { // the folder of the groups
		return nil, err
	}
	var exact, near []schema.GroupVersion
	for _, group := range list.Groups {
		for _, served := range group.Versions {
			switch version := (schema.GroupVersion{Group: group.Name, Version: served.Version}); {
			case qualifier == group.Name, qualifier == served.Version+"."+group.Name:
				exact = append(exact, version)
			case strings.HasPrefix(group.Name, qualifier):
				near = append(near, version)
			}
		}
	}
	return append(exact, near...), nil
}

// findNamed asks each group once. One that does not answer, as that of a metrics
// server without pods, is waited for briefly, and only if no other has the name.
func (c *Client) findNamed(ctx context.Context, name string, versions []schema.GroupVersion) (_ Resource, found bool, silence error) {
	lists := make([]*servedVersion, len(versions))
	for i, version := range versions {
		lists[i] = &servedVersion{version: version}
	}
	_ = parallel.Each(lists, func(served *servedVersion) error {
		got, fault := c.send(ctx, call{method: http.MethodGet, to: Address{Resource: Resource{Kind: served.version.WithKind("")}}})
		served.known = fault == nil && decode(got.body, &served.list) == nil
		return nil
	})
	if resource, found := named(name, lists); found {
		return resource, true, nil
	}
	ctx, stop := context.WithTimeout(ctx, briefTimeout)
	defer stop()
	silence = parallel.Each(lists, func(served *servedVersion) error {
		if served.known {
			return nil
		}
		return c.discover(ctx, served.version, &served.list)
	})
	if resource, found := named(name, lists); found {
		return resource, true, nil
	}
	return Resource{}, false, silence
}

type servedVersion struct {
	version schema.GroupVersion
	known   bool
	list    metav1.APIResourceList
}

// named prefers any full name to a short one.
func named(name string, lists []*servedVersion) (_ Resource, found bool) {
	for _, short := range []bool{false, true} {
		for _, served := range lists {
			for _, r := range served.list.APIResources {
				full := r.Name == name || r.SingularName == name || strings.EqualFold(r.Kind, name)
				if (full || short && slices.Contains(r.ShortNames, name)) && !strings.Contains(r.Name, "/") {
					return Resource{Kind: served.version.WithKind(r.Kind), Plural: r.Name, Namespaced: r.Namespaced}, true
				}
			}
		}
	}
	return Resource{}, false
}
