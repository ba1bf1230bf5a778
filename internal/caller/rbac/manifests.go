package rbac

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

const rbacGroup = "rbac.authorization.k8s.io"

type manifest struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Metadata   metadata  `json:"metadata"`
	Rules      []rule    `json:"rules,omitempty"`
	RoleRef    *subject  `json:"roleRef,omitempty"`
	Subjects   []subject `json:"subjects,omitempty"`
}

type metadata struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

type rule struct {
	APIGroups     []string `json:"apiGroups"`
	Resources     []string `json:"resources"`
	ResourceNames []string `json:"resourceNames,omitempty"`
	Verbs         []string `json:"verbs"`
}

type subject struct {
	APIGroup string `json:"apiGroup"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
}

// Manifests returns a role for the cluster and one for each namespace, bound to a group.
func (r *Rights) Manifests(group string) []byte {
	name := inventory.Set{Name: cmp.Or(r.plan.Settings.Name, group)}.Address().Name
	rules := r.rules()
	var documents [][]byte
	add := func(m manifest) {
		text, _ := yaml.Marshal(m) // plain strings
		documents = append(documents, text)
	}
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		role := "Role"
		if namespace == "" {
			role = "ClusterRole"
		}
		meta := metadata{Name: name, Namespace: namespace}
		add(manifest{APIVersion: rbacGroup + "/v1", Kind: role, Metadata: meta, Rules: rules[namespace]})
		add(manifest{
			APIVersion: rbacGroup + "/v1", Kind: role + "Binding", Metadata: meta,
			RoleRef: &subject{rbacGroup, role, name}, Subjects: []subject{{rbacGroup, "Group", group}},
		})
	}
	return bytes.Join(documents, []byte("---\n"))
}

// NewNamespaces returns those that have a Role, and that the bundle itself makes. A Role cannot wait for that.
func (r *Rights) NewNamespaces() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.rules())), func(namespace string) bool {
		return slices.Contains([]string{"default", "kube-system", "kube-public"}, namespace) || r.plan.Find(kinds.NamespaceID(namespace)) == nil
	})
}

// rules returns, by namespace, one rule for all the names of a resource that need the same verbs.
func (r *Rights) rules() map[string][]rule {
	byNamespace := map[string][]rule{}
	for _, t := range slices.SortedFunc(maps.Keys(r.verbs), func(a, b target) int {
		return cmp.Or(strings.Compare(a.group, b.group), strings.Compare(a.resource, b.resource), strings.Compare(a.name, b.name))
	}) {
		rules, verbs := byNamespace[t.namespace], sets.List(r.verbs[t])
		i := slices.IndexFunc(rules, func(other rule) bool {
			return other.APIGroups[0] == t.group && other.Resources[0] == t.resource && other.ResourceNames != nil && slices.Equal(other.Verbs, verbs)
		})
		if i < 0 {
			i, rules = len(rules), append(rules, rule{APIGroups: []string{t.group}, Resources: []string{t.resource}, Verbs: verbs})
		}
		if t.name != "" {
			rules[i].ResourceNames = append(rules[i].ResourceNames, t.name)
		}
		byNamespace[t.namespace] = rules
	}
	return byNamespace
}
