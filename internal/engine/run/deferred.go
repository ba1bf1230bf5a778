package run

import (
	"encoding/json"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// A remedy is a kind of object whose change may lift an obstacle. Built-in kinds go by name alone.
type remedy struct {
	kinds []string
	// local means that it counts only in the refused object's namespace, or as that namespace.
	local bool
}

var (
	webhooks = remedy{kinds: []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"}}
	policies = remedy{kinds: []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"}}
	mutators = remedy{kinds: []string{"MutatingWebhookConfiguration", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"}}
	home     = remedy{kinds: []string{"Namespace"}, local: true}
	limits   = remedy{kinds: []string{"LimitRange"}, local: true}
	rights   = remedy{kinds: []string{"Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"}}
)

var remedies = map[kube.Obstacle][]remedy{
	kube.ByWebhook: {webhooks, policies, home},
	kube.ByPolicy:  {policies, mutators, home},
	kube.ByQuota:   {{kinds: []string{"ResourceQuota"}, local: true}, limits, mutators},
	kube.ByRights:  {rights},
	kube.ByAbsence: {home, rights},
	kube.ByAdmission: {
		home, limits, mutators, {kinds: []string{"ServiceAccount"}, local: true}, {kinds: []string{"PriorityClass", "RuntimeClass", "StorageClass"}},
	},
}

func (l remedy) has(ref object.Ref, refused *step) bool {
	return kinds.BuiltIn(ref.GroupKind()) && slices.Contains(l.kinds, ref.Kind) && (!l.local || homeOf(ref) == refused.Namespace)
}

// deferral says what in the run could lift the refusal of a step's dry run, or returns "". In doubt the
// error is deferred: to stop a run that would pass blocks the bundle for good, while the other mistake costs one run.
func (r *Run) deferral(s *step, refusal error) string {
	fault := kube.Fault(refusal)
	if fault.DroppedVersion {
		return "its managers must first be moved to this version"
	}
	if kube.NamesMissingRight(refusal) && !r.mayChangeItsOwnRights() {
		return ""
	}
	if errors.Is(refusal, apply.ErrMissing) || fault.Obstacle != "" {
		if awaited := slices.Concat(r.desired.After(s.manifest), r.desired.After(s.outermost().manifest)); len(awaited) > 0 && (fault.Obstacle == "" || fault.Obstacle == kube.ByAbsence || fault.Obstacle == kube.ByWebhook) {
			return "it follows " + awaited[0].String()
		}
	}
	if _, isRefused := errors.AsType[apply.Refusal](refusal); isRefused {
		return ""
	}
	if s.patched != nil && s.target.Live == nil {
		return "it patches what " + s.patched.manifest.Owner.Release.String() + " is to create"
	}
	// A hook may well make what the object needs, or delete the one whose change the server would refuse.
	if release := r.releaseAround(s); release != nil && release.hasPreHooks() && (fault.Obstacle != "" || s.unserved || s.target.Live != nil && kube.IsInvalid(refusal)) {
		return "the hooks of " + release.String() + " come first"
	}
	if s.target.At.Plural == "" {
		return "its kind is to come from what its release waits for"
	}
	lifts := r.liftsFor(s, refusal)
	namespace, _ := r.homeSteps(s) // the likeliest, so it is named first
	for _, other := range slices.Concat([]*step{namespace}, r.all) {
		if other != nil && other != s && other != s.within && other.isChanging() && lifts(other.Ref, other.target.Live == nil) {
			return "it may need the change to " + other.String()
		}
	}
	for _, o := range slices.Concat(r.Earlier.containers(), r.Earlier) { // the likeliest first
		if lifts(o.Ref, true) || o.ID() == s.ID() && errors.Is(refusal, apply.ErrMissing) {
			return "it may need " + o.String() + " of the same deployment"
		}
	}
	// A dry run of the post-Helm phase may come before the base phase.
	if r.DryRun && r.Phase == object.PostHelm && (fault.Obstacle == kube.ByAbsence || fault.UnknownField || errors.Is(refusal, errUnserved)) {
		for _, id := range r.needs(s) {
			if o := r.desired.Find(id); o != nil && r.stepOf[id] == nil && lifts(o.Ref, true) {
				return "it may need " + o.String() + " of the base phase"
			}
		}
	}
	for _, removal := range r.declared {
		if (removal.Outcome == object.Planned || removal.Outcome == object.Deleted) && (fault.Obstacle == kube.ByQuota || lifts(removal.Ref, false)) {
			return "it may need the deletion of " + removal.String()
		}
	}
	return ""
}

// liftsFor returns whether a change to another object, or its creation, could lift a refusal.
func (r *Run) liftsFor(s *step, refusal error) func(other object.Ref, created bool) bool {
	fault := kube.Fault(refusal)
	definition, _ := r.desired.Definition(s.GroupKind())
	candidates := remedies[fault.Obstacle]
	switch {
	case errors.Is(refusal, apply.ErrMissing): // a new namespace gets its account and its CA
		candidates = []remedy{home}
	case fault.Obstacle == "" && kube.IsInvalid(refusal) && s.GroupKind() != kinds.CRD: // the server validates an object once admission has added to it
		candidates = []remedy{mutators}
		if s.GroupKind() == kinds.Pod {
			candidates = append(candidates, limits)
		}
	}
	// A gatekeeper that the bundle holds may read its rules, or run its server, from any other of its objects.
	denied := fault.Obstacle == kube.ByWebhook || fault.Obstacle == kube.ByPolicy
	ownGatekeeper := denied && slices.ContainsFunc(r.desired.Objects, func(o *bundle.Object) bool { return webhooks.has(o.Ref, s) || policies.has(o.Ref, s) })
	return func(other object.Ref, created bool) bool {
		switch {
		case other.ID() == definition.CRD, ownGatekeeper, slices.ContainsFunc(candidates, func(l remedy) bool { return l.has(other, s) }):
			return true
		case release.Is(other): // its hooks and its controllers may bring anything
			return fault.Obstacle != "" || fault.Allocated || errors.Is(refusal, apply.ErrMissing)
		case denied: // policy engines take their rules from custom resources, and webhooks check that what is named exists
			return !kinds.BuiltIn(other.GroupKind()) || created && fault.Obstacle == kube.ByWebhook
		case fault.Allocated:
			return other.GroupKind() == kinds.Service && !created
		default: // another may take less of the quota than it did
			return fault.Obstacle == kube.ByQuota && !created && other.GroupKind() == s.GroupKind() && other.Namespace == s.Namespace
		}
	}
}

func (r *Run) mayChangeItsOwnRights() bool {
	return slices.ContainsFunc(r.objects, (*step).mayGrantTheCaller) && slices.ContainsFunc(r.objects, func(s *step) bool { return rights.has(s.Ref, s) && s.isChanging() })
}

// mayGrantTheCaller leaves out a chart's roles for its own accounts.
func (s *step) mayGrantTheCaller() bool {
	var binding rbacv1.RoleBinding
	isPerson := func(subject rbacv1.Subject) bool { return subject.Kind != rbacv1.ServiceAccountKind }
	return rights.has(s.Ref, s) && (s.manifest.Owner.IsSet() || json.Unmarshal(s.manifest.JSON, &binding) == nil && slices.ContainsFunc(binding.Subjects, isPerson))
}

func (s *step) isChanging() bool {
	// Without a record every object is planned. Only the dry run tells which of them change.
	foreseenSame := s.tried.refusal == nil && s.tried.Outcome == object.Unchanged
	return s.Outcome == object.Planned && !foreseenSame || s.Outcome.IsChange()
}
