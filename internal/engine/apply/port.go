package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
)

// namePortHolder adds to a refusal the Service that has the node port or address, which the server does not name.
func (a *attempt) namePortHolder(ctx context.Context, refusal error) error {
	if !kube.Fault(refusal).Allocated {
		return refusal
	}
	services, err := a.Client.List(ctx, kube.Services.At("", ""), kube.Query{})
	if err != nil {
		services, _ = a.Client.List(ctx, a.At.Collection(), kube.Query{}) // the refusal stands without it
	}
	wanted := allocationsOf(a.Body())
	for _, service := range services {
		holder := kube.Services.At(service.Namespace, service.Name).Ref()
		if holder.ID() != a.ID() && slices.ContainsFunc(allocationsOf(service.Object()), func(held string) bool { return slices.Contains(wanted, held) }) {
			return fmt.Errorf("%w; %s has it: choose another, or have that Service deleted first, by a run without either or by the legacy list of applier.yaml", refusal, holder)
		}
	}
	return refusal
}

func allocationsOf(service *unstructured.Unstructured) (held []string) {
	var fields struct {
		Spec struct {
			ClusterIP           string
			HealthCheckNodePort int
			Ports               []struct{ NodePort int }
		}
	}
	text, _ := service.MarshalJSON()  // it came from JSON
	_ = json.Unmarshal(text, &fields) // the server has judged it
	held = []string{fields.Spec.ClusterIP, fmt.Sprint(fields.Spec.HealthCheckNodePort)}
	for _, port := range fields.Spec.Ports {
		held = append(held, fmt.Sprint(port.NodePort))
	}
	return slices.DeleteFunc(held, func(value string) bool { return value == "" || value == "0" || value == "None" })
}
