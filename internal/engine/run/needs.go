package run

import (
	"cmp"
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

// neighbour returns the step of an object as s may look at it, or nil. To a scheduled step, a release stands for
// the objects inside it. To one of those, other releases are out of sight: they may be at work at the same time.
func (r *Run) neighbour(s *step, id object.ID) *step {
	switch other := r.stepOf[id]; {
	case other == nil:
		return nil
	case other.patched != nil && other.patched.within == s.within && s.within != nil:
		return other.patched
	case other.within == s.within, other.within == nil && other.manifest.Release == nil:
		return other
	case s.within == nil:
		return other.within
	default:
		return nil
	}
}

// homeSteps returns the steps of an object's namespace and CRD, each nil if there is none in sight.
func (r *Run) homeSteps(s *step) (namespace, crd *step) {
	own := func(id object.ID) *step {
		if other := r.neighbour(s, id); other != nil && other.ID() == id {
			return other
		}
		return nil
	}
	definition, _ := r.desired.Definition(s.GroupKind())
	return own(idOf(kinds.Namespace, "", s.Namespace)), own(definition.CRD)
}

// withObjects returns a step and, if it is a release's, those of its objects.
func (r *Run) withObjects(s *step) []*step {
	if i := slices.IndexFunc(r.releases, func(release *releaseStep) bool { return release.step == s }); i >= 0 {
		return append([]*step{s}, r.releases[i].objects...)
	}
	return []*step{s}
}

// needed returns the steps that must be done for s to do no harm.
func (r *Run) needed(s *step) (needed []*step) {
	for _, part := range r.withObjects(s) {
		for _, id := range append(r.needs(part), part.ID()) { // which adds what goes ahead of a release
			if other := r.neighbour(s, id); other != nil && other != s && other.patched.outermost() != s {
				needed = append(needed, other)
			}
		}
	}
	if s.patched != nil {
		needed = append(needed, s.patched.outermost())
	}
	return needed
}

// homes returns the steps that make the namespaces and CRDs of a step's objects.
func (r *Run) homes(s *step) (homes []*step) {
	for _, part := range r.withObjects(s) {
		definition, _ := r.desired.Definition(part.GroupKind())
		for _, id := range []object.ID{definition.CRD, idOf(kinds.Namespace, "", part.Namespace)} {
			if home := r.stepOf[id]; home != nil {
				homes = append(homes, cmp.Or(home.patched, home))
			}
		}
	}
	return homes
}

// homeProviders returns the releases that must be applied before a step, whatever its tier: it lives in or patches their objects.
// Two that need each other go side by side, where each has a moment for the other's CRDs.
func (r *Run) homeProviders(s *step) (providers []*step) {
	for _, home := range r.homes(s) {
		isMutual := func(other *step) bool { return other.within == s }
		if provider := home.within; provider != nil && provider != s && !slices.ContainsFunc(r.homes(provider), isMutual) && !slices.Contains(providers, provider) {
			providers = append(providers, provider)
		}
	}
	if s.patched != nil {
		providers = append(providers, s.patched.outermost())
	}
	return providers
}

// controllerProviders returns the releases from whose crds/ a step has a kind. Their webhooks may have to see its objects.
func (r *Run) controllerProviders(s *step) (providers []*step) {
	for _, home := range r.homes(s) {
		if provider := r.stepOf[home.manifest.Owner.Release.ID()]; home.within == nil && home.GroupKind() == kinds.CRD && provider != nil && provider != s {
			providers = append(providers, provider)
		}
	}
	return providers
}

// earlierOperators returns, for a release, those before it that bring new CRDs. Its hooks may use them.
func (r *Run) earlierOperators(s *step) (providers []*step) {
	for _, other := range r.releases {
		if other.step == s {
			return providers
		}
		if slices.ContainsFunc(other.objects, func(o *step) bool { return o.GroupKind() == kinds.CRD && o.target.Live == nil }) {
			providers = append(providers, other.step)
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
	_ = json.Unmarshal(s.manifest.JSON, &l) // a malformed manifest needs what could be read
	return l
}

// needs returns what must be in place for an object to be applied without harm.
func (r *Run) needs(s *step) []object.ID {
	definition, _ := r.desired.Definition(s.GroupKind())
	ids := []object.ID{idOf(kinds.Namespace, "", s.Namespace), definition.CRD}
	switch s.GroupKind() {
	case kinds.RoleBinding, kinds.ClusterRoleBinding:
		role := linksOf(s).RoleRef
		if role.Kind == kinds.Role.Kind {
			return append(ids, idOf(kinds.Role, s.Namespace, role.Name))
		}
		return append(ids, idOf(kinds.ClusterRole, "", role.Name))
	case kinds.Claim:
		return append(ids, r.claimNeeds(s)...)
	case kinds.MutatingWebhook, kinds.ValidatingWebhook, kinds.APIService:
		return append(ids, r.interceptorNeeds(linksOf(s))...)
	default:
		return slices.Concat(ids, podNeeds(s.Namespace, s.manifest.PodSpec()), r.governors(s))
	}
}

// claimNeeds includes a volume that is reserved for the claim: without it, the claim could get an empty one.
func (r *Run) claimNeeds(claim *step) []object.ID {
	spec := linksOf(claim).Spec
	ids := []object.ID{idOf(kinds.StorageClass, "", spec.StorageClassName), idOf(kinds.Volume, "", spec.VolumeName)}
	for _, s := range r.objects {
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
func (r *Run) interceptorNeeds(l links) (ids []object.ID) {
	services := []object.Ref{l.Spec.Service}
	for _, webhook := range l.Webhooks {
		services = append(services, webhook.ClientConfig.Service)
	}
	for _, service := range services {
		ids = append(ids, idOf(kinds.Service, service.Namespace, service.Name))
		for _, s := range r.objects {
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
	return append(ids, workload.ConfigOf(namespace, spec)...)
}

// governors returns the objects that must be in place before a workload's pods start.
func (r *Run) governors(s *step) (ids []object.ID) {
	if workload.PodSpecPath(s.GroupKind()) == nil {
		return nil
	}
	for _, other := range r.governing {
		if other.Namespace == s.Namespace || other.Namespace == "" {
			ids = append(ids, other.ID())
		}
	}
	return ids
}
