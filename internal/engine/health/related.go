package health

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file reads the other objects on which a verdict, or its reason, depends.

func needsEndpoints(c *Check) bool {
	if c.GroupKind() != kinds.Service || c.needOnlyExist() || c.manifest.Annotations.On(marks.AllowEmptyEndpoints) {
		return false
	}
	_, selectsPods := ready.Selector(c.manifest.Body())
	return selectsPods
}

// endpointSlices are those of one namespace.
type endpointSlices struct {
	items []*unstructured.Unstructured
	err   error
}

func (h Checker) readEndpoints(ctx context.Context, services Checks) map[string]endpointSlices {
	names := map[string][]string{}
	for _, service := range services {
		names[service.Namespace] = append(names[service.Namespace], service.Name)
	}
	var mutex sync.Mutex
	found := map[string]endpointSlices{}
	_ = parallel.Each(slices.Collect(maps.Keys(names)), func(namespace string) error {
		const mostInAURL = 100
		var query kube.Query
		if ours, err := labels.NewRequirement("kubernetes.io/service-name", selection.In, names[namespace]); err == nil && len(names[namespace]) <= mostInAURL {
			query.Labels = ours.String()
		}
		items, err := h.list(ctx, kube.EndpointSlices.At(namespace, ""), query)
		mutex.Lock()
		defer mutex.Unlock()
		found[namespace] = endpointSlices{items, err}
		return nil
	})
	return found
}

func (h Checker) judgeEndpoints(ctx context.Context, c *Check, endpoints endpointSlices) {
	if endpoints.err != nil {
		c.cannotRead(ctx, endpoints.err)
		return
	}
	h.judge(c, ready.Endpoints(c.Name, endpoints.items), kube.EndpointSlices.At(c.Namespace, ""))
}

func (h Checker) judgeCertificates(ctx context.Context, cs Checks) {
	var certificates Checks
	var secrets []kube.Address
	for _, check := range cs {
		if check.Outcome != object.Ready || !check.isJudged() || kinds.BuiltIn(check.GroupKind()) {
			continue
		}
		if name, isCertificate := ready.CertificateSecretName(check.live.Object()); isCertificate && name != "" {
			certificates, secrets = append(certificates, check), append(secrets, kube.Secrets.At(check.Namespace, name))
		}
	}
	for i, reading := range h.Client.Read(ctx, secrets, anyKind) {
		var secret *unstructured.Unstructured
		if reading.Live != nil {
			secret = reading.Live.Object()
		}
		h.judge(certificates[i], ready.CertificateSecret(secrets[i].Name, secret), secrets[i])
		if reading.Err != nil {
			certificates[i].cannotRead(ctx, reading.Err)
		}
	}
}

// explain puts the cause from pods and events ahead of the counts. It is a
// courtesy, so whatever cannot be read is passed over.
func (h Checker) explain(ctx context.Context, unready Checks) {
	const mostExplained = 20
	ctx, stop := context.WithTimeout(ctx, graceperiod.Time)
	defer stop()
	unready = unready.where(func(c *Check) bool { return c.live != nil && c.Namespace != "" && c.Class == object.NotReady })
	events := map[string]func() []*unstructured.Unstructured{}
	for _, check := range unready {
		events[check.Namespace] = sync.OnceValue(func() []*unstructured.Unstructured {
			items, _ := h.list(ctx, kube.Events.At(check.Namespace, ""), kube.Query{Fields: "type=Warning"})
			return items
		})
	}
	_ = parallel.Each(unready[:min(len(unready), mostExplained)], func(check *Check) error {
		subject := check.subject()
		var pods []*unstructured.Unstructured
		if selector, hasPods := ready.Selector(subject); hasPods {
			pods, _ = h.list(ctx, kube.Pods.At(check.Namespace, ""), kube.Query{Labels: selector})
		}
		if cause := ready.Explain(subject, pods, events[check.Namespace]()); cause != "" {
			check.Cause = h.shown(cause) + "; " + check.Cause
		}
		return nil
	})
}

func anyKind(schema.GroupKind) bool { return true }

func (h Checker) list(ctx context.Context, of kube.Address, query kube.Query) ([]*unstructured.Unstructured, error) {
	items, err := h.Client.List(ctx, of, query)
	objects := make([]*unstructured.Unstructured, len(items))
	for i, item := range items {
		objects[i] = item.Object()
	}
	return objects, err
}
