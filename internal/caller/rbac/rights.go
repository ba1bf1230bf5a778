// Package rbac works out the least RBAC that a plan needs, and which of it a caller lacks.
package rbac

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/health"
	"github.com/eksapply/eksapply/internal/engine/health/ready"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Rights is what one plan needs.
type Rights struct {
	plan      *bundle.Plan
	verbs     map[target]sets.Set[string]
	guesses   sets.Set[string]
	handouts  []handout
	workloads *health.Workloads
}

// target is an object or, without a name, a collection. Without a namespace it is cluster-wide.
type target struct {
	namespace, group, resource, name string
}

// For returns the rights that a plan and its record need. If the source has a cluster, they also cover what the set has
// there now, and its releases' revisions. The error names what they do not cover, and comes with the rest.
func For(ctx context.Context, plan *bundle.Plan, source *rendering.Source) (*Rights, error) {
	r, err := ForObjects(ctx, plan, source)
	if plan.Settings.Name != "" {
		r.Add(ForRecord(plan.Settings))
	}
	return r, err
}

// ForRecord returns the rights that a set's record needs. Without a name it is any set's.
func ForRecord(settings bundle.Settings) *Rights {
	r := &Rights{plan: &bundle.Plan{}, verbs: map[target]sets.Set[string]{}}
	set := inventory.Set{Name: settings.Name, Namespace: settings.RecordNamespace}
	record := set.Address()
	if settings.Name == "" {
		record = record.Collection()
	}
	r.grant(record.Ref(), "watch", "create", "patch", "delete")
	for slot := range inventory.SlotsFor(settings.KeptRevisions()) {
		r.grant(set.Slot(slot+1).Ref(), "create", "patch", "delete")
	}
	r.grant(inventory.DeletedSets(record.Namespace).Ref(), "create", "patch")
	r.grant(record.Collection().Ref(), "get", "list") // to see what other sets list
	return r
}

// ForObjects is For without the record.
func ForObjects(ctx context.Context, plan *bundle.Plan, source *rendering.Source) (*Rights, error) {
	source = new(*source)
	source.DropsBulk = true // each release is held in up to thirteen states
	charts, err := renderCharts(ctx, plan, source)
	r := &Rights{plan: withCharts(plan, charts), verbs: map[target]sets.Set[string]{}, guesses: sets.New[string]()}
	if source.Client != nil {
		r.plan = withServedKinds(ctx, r.plan, source.Client)
	}
	r.workloads = health.WorkloadsOf(r.plan)
	r.grantPlan(plan)
	for _, c := range charts {
		r.grantChart(c)
	}
	if source.Client != nil && plan.Settings.Name != "" {
		err = object.Join(err, r.grantRecorded(ctx, source))
	}
	return r, err
}

// withServedKinds takes the plural and the scope of a custom kind from the cluster, where the plan has no CRD for it.
func withServedKinds(ctx context.Context, plan *bundle.Plan, client *kube.Client) *bundle.Plan {
	var custom []schema.GroupVersionKind
	for _, o := range plan.Objects {
		if !kinds.BuiltIn(o.GroupKind()) && o.Release == nil {
			custom = append(custom, o.GroupVersionKind())
		}
	}
	served, _ := client.LookupAll(ctx, custom) // the others are guessed
	defined := map[schema.GroupKind]bundle.Definition{}
	for kind, resource := range served {
		if resource.Plural != "" {
			defined[kind.GroupKind()] = bundle.Definition{Plural: resource.Plural, Namespaced: resource.Namespaced}
		}
	}
	return plan.With(nil, defined)
}

// Add adds another's rights.
func (r *Rights) Add(other *Rights) {
	for t, verbs := range other.verbs {
		r.add(t, verbs.UnsortedList()...)
	}
}

func (r *Rights) grantPlan(plan *bundle.Plan) {
	settings := plan.Settings
	for _, o := range plan.Objects {
		if o.Release != nil {
			r.grantRelease(o)
			continue
		}
		r.grantApply(o)
		r.grantValidate(o)
	}
	declared := slices.Concat(settings.Legacy, settings.Teardown)
	for _, feature := range settings.Features {
		declared = append(declared, feature.Prune...)
	}
	for _, ref := range declared {
		if ref.GroupKind() == kinds.HelmRelease {
			r.grantRevisions(ref)
			if plan.Find(ref.ID()) == nil {
				r.guesses.Insert("applier.yaml deletes " + ref.String() + ", whose objects the roles cover only if the set has it and a cluster is named")
			}
			continue
		}
		r.grant(ref, "get", "watch", "delete")
	}
	for _, ref := range settings.Restart {
		r.grant(ref, "get", "patch")
	}
	for _, deployment := range settings.Credentials.Deployments {
		r.grant(kube.Accounts.At(deployment.Namespace, deployment.ServiceAccount).Ref(), "get")
	}
}

func (r *Rights) grantApply(o *bundle.Object) {
	ref, kind := o.Ref, o.GroupKind()
	if definition, defined := r.plan.Definition(kind); defined && !definition.Namespaced || !defined && !kinds.BuiltIn(kind) && !o.NamesNamespace {
		ref.Namespace = "" // the kind may be cluster-scoped
	}
	r.grant(ref, "get", "watch", "create", "patch", "update", "delete")
	if !kinds.BuiltIn(kind) {
		r.grant(kube.Claims.At(ref.Namespace, "").Ref(), "list") // one that owns a claim holds data
	}
	if apply.MayRecreate(o) {
		ref.Name = "" // trying a successor out is a POST, which RBAC cannot limit to a name
		r.grant(ref, "create")
	}
	switch kind {
	case kinds.Role, kinds.ClusterRole:
		r.handOut(handout{"escalate", o.Ref, o.JSON})
	case kinds.RoleBinding, kinds.ClusterRoleBinding:
		var binding struct{ RoleRef object.Ref }
		if json.Unmarshal(o.JSON, &binding) == nil && binding.RoleRef.Name != "" {
			r.handOut(handout{verb: "bind", role: object.Ref{APIVersion: o.APIVersion, Kind: binding.RoleRef.Kind, Namespace: o.Namespace, Name: binding.RoleRef.Name}})
		}
	case kinds.Claim:
		r.grant(kube.Pods.At(o.Namespace, "").Ref(), "list") // a claim is recreated only if no Pod uses it
	case kinds.ConfigMap, kinds.Secret: // which stay while a Pod uses them
		r.grant(kube.Pods.At(o.Namespace, "").Ref(), "list")
	case kinds.CRD: // which keeps the fields that its objects hold
		for defined := range bundle.Definitions([]*bundle.Object{o}) {
			r.grant(object.Ref{APIVersion: defined.Group + "/v1", Kind: defined.Kind}, "list")
		}
	}
}

func (r *Rights) grantValidate(o *bundle.Object) {
	if o.GroupKind() == kinds.Service {
		r.grant(kube.EndpointSlices.At(o.Namespace, "").Ref(), "list", "watch")
	}
	if o.GroupKind() == kinds.Claim {
		r.grant(kube.StorageClasses.At("", ready.ClassOf(o.Body())).Ref(), "get") // any, if the claim takes the default
	}
	if r.workloads.MaySearch(o) {
		for _, resource := range health.SearchedKinds {
			r.grant(resource.At(o.Namespace, "").Ref(), "get", "list", "watch")
		}
	}
	if workload.PodSpecPath(o.GroupKind()) != nil {
		r.grant(kube.Pods.At(o.Namespace, "").Ref(), "list")
		r.grant(kube.Events.At(o.Namespace, "").Ref(), "list")
	}
	if !kinds.BuiltIn(o.GroupKind()) {
		if name, _ := ready.CertificateSecretName(o.Body()); name != "" {
			r.grant(kube.Secrets.At(o.Namespace, name).Ref(), "get", "watch")
		}
	}
}

func (r *Rights) grant(ref object.Ref, verbs ...string) {
	r.add(target{namespace: ref.Namespace, group: ref.GroupKind().Group, resource: r.plural(ref.GroupKind()), name: ref.Name}, verbs...)
}

func (r *Rights) handOut(h handout) {
	r.grant(h.role, h.verb)
	r.handouts = append(r.handouts, h)
}

func (r *Rights) add(t target, verbs ...string) {
	r.verbs[t] = r.verbs[t].Union(sets.New(verbs...))
}

func (r *Rights) plural(kind schema.GroupKind) string {
	if definition, defined := r.plan.Definition(kind); defined {
		return definition.Plural
	}
	plural := strings.ToLower(kind.Kind)
	switch stem, endsInY := strings.CutSuffix(plural, "y"); {
	case plural == "endpoints":
	case endsInY && strings.TrimRight(stem, "aeiou") == stem:
		plural = stem + "ies"
	case strings.HasSuffix(plural, "s"):
		plural += "es"
	default:
		plural += "s"
	}
	if !kinds.BuiltIn(kind) {
		r.guesses.Insert(fmt.Sprintf("the bundle has no CRD for %s, so its resource is taken to be %q", kind, plural))
	}
	return plural
}

// Guesses names the resources that only a cluster could confirm.
func (r *Rights) Guesses() []string { return sets.List(r.guesses) }
