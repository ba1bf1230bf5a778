package run

import (
	"errors"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// A lifter is a kind of object whose change may lift an obstacle. Built-in kinds go by name alone.
type lifter struct {
	kinds []string
	// local means that it counts only in the refused object's namespace, or as that namespace.
	local bool
}

var (
	webhooks = lifter{kinds: []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"}}
	policies = lifter{kinds: []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"}}
	mutators = lifter{kinds: []string{"MutatingWebhookConfiguration", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"}}
	home     = lifter{kinds: []string{"Namespace"}, local: true}
	limits   = lifter{kinds: []string{"LimitRange"}, local: true}
	rights   = lifter{kinds: []string{"Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"}}
)

var lifters = map[kube.Obstacle][]lifter{
	kube.ByWebhook: {webhooks, policies, home},
	kube.ByPolicy:  {policies, mutators, home},
	kube.ByQuota:   {{kinds: []string{"ResourceQuota"}, local: true}, limits, mutators},
	kube.ByRights:  {rights},
	kube.ByAbsence: {home, rights},
	kube.ByAdmission: {
		home, limits, mutators, {kinds: []string{"ServiceAccount"}, local: true}, {kinds: []string{"PriorityClass", "RuntimeClass", "StorageClass"}},
	},
}

func (l lifter) has(ref object.Ref, refused *step) bool {
	return kinds.BuiltIn(ref.GroupKind()) && slices.Contains(l.kinds, ref.Kind) && (!l.local || homeOf(ref) == refused.Namespace)
}

// cure says what in the run could lift the refusal of a step's trial, or returns "". In doubt there
// is a cure: to stop a run that would pass blocks the bundle for good, while the other mistake costs one run.
func (p Pass) cure(c *Changes, s *step, refusal error) string {
	fault := kube.Fault(refusal)
	if fault.DroppedVersion {
		return "its managers must first be moved to this version"
	}
	if errors.Is(refusal, apply.ErrMissing) || fault.Obstacle != "" {
		if awaited := c.plan.After(s.target.Object); len(awaited) > 0 && (fault.Obstacle == "" || fault.Obstacle == kube.ByAbsence || fault.Obstacle == kube.ByWebhook) {
			return "it follows " + awaited[0].String()
		}
	}
	lifts := c.liftsFor(s, refusal)
	namespace, _ := c.homeSteps(s) // the likeliest, so it is named first
	for _, other := range slices.Concat([]*step{namespace}, c.steps) {
		if other != nil && other != s && other.isChanging() && lifts(other.Ref, other.target.Live == nil) {
			return "it may need the change to " + other.String()
		}
	}
	// A dry run of the post-Helm phase may come before the base phase.
	if p.DryRun && p.Phase == object.PostHelm && (fault.Obstacle == kube.ByAbsence || fault.UnknownField || errors.Is(refusal, errUnserved)) {
		for _, id := range c.needs(s) {
			if o := c.plan.Find(id); o != nil && c.stepOf[id] == nil && lifts(o.Ref, true) {
				return "it may need " + o.String() + " of the base phase"
			}
		}
	}
	for _, r := range c.declared {
		if (r.Outcome == object.Planned || r.Outcome == object.Deleted) && (fault.Obstacle == kube.ByQuota || lifts(r.Ref, false)) {
			return "it may need the deletion of " + r.String()
		}
	}
	return ""
}

// liftsFor returns whether a change to another object, or its creation, could lift a refusal.
func (c *Changes) liftsFor(s *step, refusal error) func(other object.Ref, created bool) bool {
	fault := kube.Fault(refusal)
	definition, _ := c.plan.Definition(s.GroupKind())
	candidates := lifters[fault.Obstacle]
	switch {
	case errors.Is(refusal, apply.ErrMissing): // a new namespace gets its account and its CA
		candidates = []lifter{home}
	case fault.Obstacle == "" && kube.IsInvalid(refusal): // the server validates an object once admission has added to it
		candidates = []lifter{mutators}
		if s.GroupKind() == kinds.Pod {
			candidates = append(candidates, limits)
		}
	}
	// A gatekeeper that the bundle holds may read its rules, or run its server, from any other of its objects.
	denied := fault.Obstacle == kube.ByWebhook || fault.Obstacle == kube.ByPolicy
	ownGatekeeper := denied && slices.ContainsFunc(c.plan.Objects, func(o *bundle.Object) bool { return webhooks.has(o.Ref, s) || policies.has(o.Ref, s) })
	return func(other object.Ref, created bool) bool {
		switch {
		case other.ID() == definition.CRD, ownGatekeeper, slices.ContainsFunc(candidates, func(l lifter) bool { return l.has(other, s) }):
			return true
		case release.Is(other): // a chart may bring anything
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

func (s *step) isChanging() bool {
	// Without a record every object is planned. Only the trial tells which of them change.
	foreseenSame := s.trial.refusal == nil && s.trial.Outcome == object.Unchanged
	return s.Outcome == object.Planned && !foreseenSame || s.Outcome.IsChange()
}
