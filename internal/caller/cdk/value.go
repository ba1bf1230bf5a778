package cdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/util/jsonpath"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// Target is an object as kubectl's command line names it.
type Target struct {
	// Resource is any spelling of a kind, such as svc, Service or deployments.v1.apps.
	Resource        string
	Namespace, Name string
}

// Check makes sure that the name and the namespace can each be one segment of a URL.
func (t Target) Check() error {
	return bundle.CheckRef(object.Ref{APIVersion: "v1", Kind: t.Resource, Namespace: t.Namespace, Name: t.Name}, "the object's ")
}

func (t Target) locate(ctx context.Context, client *kube.Client) (kube.Address, error) {
	resource, err := client.Resolve(ctx, t.Resource)
	if errors.Is(err, kube.ErrNotServed) {
		err = object.InvalidInput.Errorf("%w: check its spelling, or make the resource depend on what installs its CRD", err)
	}
	return resource.At(cmp.Or(t.Namespace, defaultNamespace), t.Name), err
}

// Value is a KubernetesObjectValue. It is the report's output of that name.
type Value struct {
	Target
	// JSONPath lacks its braces.
	JSONPath string
	Timeout  time.Duration
}

func (v Value) path() (*jsonpath.JSONPath, error) {
	path := jsonpath.New("value").AllowMissingKeys(true)
	if err := path.Parse("{" + v.JSONPath + "}"); err != nil {
		return nil, object.InvalidInput.Errorf("JsonPath is malformed: %v; give it without braces, as in .spec.clusterIP", err)
	}
	return path, nil
}

func (v Value) serve(ctx context.Context, j job) (*object.Report, error) {
	path, err := v.path()
	if err != nil {
		return nil, err
	}
	client, until := j.Client, time.Now().Add(v.Timeout)
	at, err := v.locate(ctx, client)
	for ; (errors.Is(err, kube.ErrNotServed) || errors.Is(err, kube.ErrUnresolved)) && time.Now().Before(until); at, err = v.locate(ctx, client) {
		client.Waiting("the kind " + v.Resource + " to be served")
		if kube.Sleep(ctx, min(2*time.Second, time.Until(until))) != nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}

	var value, lack string
	var fault error
	_ = client.Until(ctx, time.Until(until), func() ([]kube.Address, error) {
		live, err := client.Get(ctx, at)
		if err != nil {
			fault = err
			return nil, err
		}
		value, lack = valueAt(path, live)
		if value != "" {
			return nil, nil
		}
		client.Waiting(fmt.Sprintf("%s of %s to have a value", v.JSONPath, at.Ref()))
		return []kube.Address{at}, nil
	})
	switch {
	case value != "":
		return &object.Report{Outputs: map[string]string{"Value": value}}, nil
	case fault != nil && (ctx.Err() == nil || lack == ""):
		return nil, fmt.Errorf("%w [%s]", fault, at.Ref())
	default:
		return nil, object.NotReady.Errorf("%s has no value, since %s, or raise the timeout [%s]", v.JSONPath, lack, at.Ref())
	}
}

func valueAt(path *jsonpath.JSONPath, live *kube.Live) (value, lack string) {
	if live == nil {
		return "", "the object does not exist: check its name and namespace"
	}
	var text strings.Builder
	// To index a list that is still empty is an error, whose words may repeat a Secret.
	if err := path.Execute(&text, live.Object().Object); err != nil || text.Len() == 0 {
		return "", "the object has nothing there: check the path"
	}
	return text.String(), ""
}
