package run

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/pkg/object"
)

func idOf(kind schema.GroupKind, namespace, name string) object.ID {
	return object.ID{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// homeOf returns the namespace that an object lives in, or is.
func homeOf(ref object.Ref) string {
	if ref.GroupKind() == kinds.Namespace {
		return ref.Name
	}
	return ref.Namespace
}

// homeSteps returns the steps of an object's namespace and CRD, each nil if this pass has none.
func (c *Changes) homeSteps(s *step) (namespace, crd *step) {
	definition, _ := c.plan.Definition(s.GroupKind())
	return c.stepOf[idOf(kinds.Namespace, "", s.Namespace)], c.stepOf[definition.CRD]
}

// needed returns the first step that s needs and that matches, or nil.
func (c *Changes) needed(s *step, matches func(*step) bool) *step {
	for _, id := range c.needs(s) {
		if other := c.stepOf[id]; other != nil && matches(other) {
			return other
		}
	}
	return nil
}

// links are the fields by which built-in kinds name other objects.
type links struct {
	RoleRef  struct{ Kind, Name string }
	Webhooks []struct{ ClientConfig struct{ Service object.Ref } }
	Spec     struct {
		Service                      object.Ref
		VolumeName, StorageClassName string
		ClaimRef                     object.Ref
	}
}

func linksOf(s *step) (l links) {
	_ = json.Unmarshal(s.target.JSON, &l) // a malformed manifest needs what could be read
	return l
}

// needs returns what must be in place for an object to be applied without harm.
func (c *Changes) needs(s *step) []object.ID {
	definition, _ := c.plan.Definition(s.GroupKind())
	ids := []object.ID{idOf(kinds.Namespace, "", s.Namespace), definition.CRD}
	switch s.GroupKind() {
	case kinds.RoleBinding, kinds.ClusterRoleBinding:
		role := linksOf(s).RoleRef
		if role.Kind == kinds.Role.Kind {
			return append(ids, idOf(kinds.Role, s.Namespace, role.Name))
		}
		return append(ids, idOf(kinds.ClusterRole, "", role.Name))
	case kinds.Claim:
		return append(ids, c.claimNeeds(s)...)
	case kinds.MutatingWebhook, kinds.ValidatingWebhook, kinds.APIService:
		return append(ids, c.interceptorNeeds(linksOf(s))...)
	default:
		return slices.Concat(ids, podNeeds(s.Namespace, s.target.PodSpec()), c.governors(s))
	}
}

// claimNeeds includes a volume that is reserved for the claim: without it, the claim could get an empty one.
func (c *Changes) claimNeeds(claim *step) []object.ID {
	spec := linksOf(claim).Spec
	ids := []object.ID{idOf(kinds.StorageClass, "", spec.StorageClassName), idOf(kinds.Volume, "", spec.VolumeName)}
	for _, s := range c.steps {
		if s.GroupKind() != kinds.Volume {
			continue
		}
		if ref := linksOf(s).Spec.ClaimRef; ref.Namespace == claim.Namespace && ref.Name == claim.Name {
			ids = append(ids, s.ID())
		}
	}
	return ids
}

// interceptorNeeds returns the Services that a webhook calls, and the workloads that may be behind them.
func (c *Changes) interceptorNeeds(l links) (ids []object.ID) {
	services := []object.Ref{l.Spec.Service}
	for _, webhook := range l.Webhooks {
		services = append(services, webhook.ClientConfig.Service)
	}
	for _, service := range services {
		ids = append(ids, idOf(kinds.Service, service.Namespace, service.Name))
		for _, s := range c.steps {
			if s.Namespace == service.Namespace && workload.PodSpecPath(s.GroupKind()) != nil {
				ids = append(ids, s.ID())
			}
		}
	}
	return ids
}

func podNeeds(namespace string, spec *corev1.PodSpec) (ids []object.ID) {
	if spec == nil {
		return nil
	}
	need := func(kind schema.GroupKind, name string) { ids = append(ids, idOf(kind, namespace, name)) }
	need(kinds.ServiceAccount, spec.ServiceAccountName)
	ids = append(ids, idOf(kinds.PriorityClass, "", spec.PriorityClassName))
	for _, secret := range spec.ImagePullSecrets {
		need(kinds.Secret, secret.Name)
	}
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			need(kinds.Claim, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return append(ids, configIDs(namespace, spec)...)
}

// governors returns the objects that must be in place before a workload's pods start.
func (c *Changes) governors(s *step) (ids []object.ID) {
	if workload.PodSpecPath(s.GroupKind()) == nil {
		return nil
	}
	for _, other := range c.governing {
		if other.Namespace == s.Namespace || other.Namespace == "" {
			ids = append(ids, other.ID())
		}
	}
	return ids
}
