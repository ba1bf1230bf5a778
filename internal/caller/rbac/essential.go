package rbac

import (
	"context"
	"encoding/json"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file tells the rights without which a run fails from the others that `eksapply rbac` prints.

// aids are the verbs, by resource, that only make a wait faster or better explained. So does every watch.
var aids = map[string]string{"events": "list", "pods": "list", "storageclasses": "get"}

// A handout is a role that the plan makes or binds. Its verb, escalate or bind, is needed only by a client that lacks some of the role's rights.
type handout struct {
	verb string
	// role has the namespace in which it counts, also if it is a ClusterRole.
	role object.Ref
	// manifest is the role's, if the plan makes it.
	manifest []byte
}

// KeepEssential drops the rights that this client can do without.
func (r *Rights) KeepEssential(ctx context.Context, client *kube.Client) {
	for t, verbs := range r.verbs {
		verbs.Delete("watch", "escalate", "bind", aids[t.resource])
	}
	for _, o := range r.plan.Objects {
		if o.Release != nil && o.Release.CreateNamespace {
			r.spareNamespace(ctx, client, kube.Namespaces.At("", o.Namespace))
		}
	}
	// An access review would count EKS's access policies too, which the server's check against escalation does not.
	held := map[string][]authorizationv1.ResourceRule{}
	for _, h := range r.handouts {
		if _, known := held[h.role.Namespace]; !known {
			held[h.role.Namespace] = client.Rules(ctx, h.role.Namespace)
		}
		if !covers(held[h.role.Namespace], r.manifestOf(ctx, client, h)) {
			r.grant(h.role, h.verb)
		}
	}
}

// spareNamespace is for createNamespace, which only makes one that is missing, unless a manifest has it too.
func (r *Rights) spareNamespace(ctx context.Context, client *kube.Client, at kube.Address) {
	if o := r.plan.Find(at.Ref().ID()); o != nil && o.Owner.Claim != marks.Shared {
		return
	}
	verbs := r.verbs[target{resource: at.Plural, name: at.Name}].Delete("update", "delete")
	if live, _ := client.GetMetadata(ctx, at); live != nil {
		verbs.Delete("create", "patch")
	}
}

// manifestOf returns nil for a role that can be neither found in the plan nor read.
func (r *Rights) manifestOf(ctx context.Context, client *kube.Client, h handout) []byte {
	if h.manifest != nil {
		return h.manifest
	}
	if h.role.GroupKind() == kinds.ClusterRole {
		h.role.Namespace = ""
	}
	for _, made := range r.handouts {
		var role rbacv1.Role // a chart's has no name in its handout
		if made.role.Kind == h.role.Kind && made.role.Namespace == h.role.Namespace && json.Unmarshal(made.manifest, &role) == nil && role.Name == h.role.Name {
			return made.manifest
		}
	}
	if at, err := client.Locate(ctx, h.role); err == nil {
		if live, _ := client.Get(ctx, at); live != nil {
			manifest, _ := json.Marshal(live.Object()) // it was JSON
			return manifest
		}
	}
	return nil
}

// covers reports whether the held rules allow all that a role does. Where that is hard to tell, they do not.
func covers(held []authorizationv1.ResourceRule, manifest []byte) bool {
	var role rbacv1.ClusterRole
	if json.Unmarshal(manifest, &role) != nil || role.AggregationRule != nil {
		return false
	}
	has := func(list []string, item string) bool {
		return slices.Contains(list, item) || slices.Contains(list, "*")
	}
	for _, wanted := range role.Rules {
		for _, verb := range wanted.Verbs {
			for _, group := range wanted.APIGroups {
				for _, resource := range wanted.Resources {
					if !slices.ContainsFunc(held, func(rule authorizationv1.ResourceRule) bool {
						hasNames := len(wanted.ResourceNames) > 0 && sets.New(rule.ResourceNames...).HasAll(wanted.ResourceNames...)
						return has(rule.Verbs, verb) && has(rule.APIGroups, group) && has(rule.Resources, resource) && (len(rule.ResourceNames) == 0 || hasNames)
					}) {
						return false
					}
				}
			}
		}
	}
	return !slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.NonResourceURLs) > 0 })
}
