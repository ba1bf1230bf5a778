package bundle

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// A listRule names a list from which null items are dropped. Elsewhere the
// server reads one as an empty item, and without it a Role's resourceNames or
// a NetworkPolicy's peers would allow everything.
type listRule struct {
	// in is the pattern of the mappings that hold the list.
	in, name string
	// repair, if set, resolves the repeats that server-side apply would refuse.
	repair func(*repairs, list) error
}

// list is one list of a manifest. A repair drops an item by making it nil.
type list struct {
	holder map[string]any
	path   string
	items  []any
}

var (
	metadataLists = []listRule{{"metadata.", "finalizers", dropCopies()}, {"metadata.", "ownerReferences", dropCopies("uid")}}

	containerLists = []listRule{
		{"", "env", (*repairs).repairEnv},
		{"", "envFrom", nil},
		{"", "ports", (*repairs).repairPorts},
		{"", "volumeMounts", dropCopies("mountPath")},
		{"", "volumeDevices", dropCopies("devicePath")},
		{"resources.", "claims", dropCopies("name")},
	}
	podLists = []listRule{
		{"", "containers", nil},
		{"", "initContainers", nil},
		{"", "tolerations", nil},
		{"", "hostAliases", (*repairs).repairHostAliases},
		{"", "imagePullSecrets", dropCopies("name")},
		{"", "volumes", dropCopies("name")},
		{"", "resourceClaims", dropCopies("name")},
		{"", "schedulingGates", dropCopies("name")},
		{"", "topologySpreadConstraints", dropCopies("topologyKey", "whenUnsatisfiable")},
	}
	// No custom kind is here: where its CRD keys a list, kubectl cannot repeat an item either.
	kindLists = map[schema.GroupKind][]listRule{
		kinds.Service:            {{"spec.", "ports", dropCopies("port", "protocol")}},
		kinds.ServiceAccount:     {{"", "secrets", dropCopies("name")}, {"", "imagePullSecrets", nil}},
		kinds.StatefulSet:        {{"spec.", "volumeClaimTemplates", nil}},
		kinds.Role:               {{"", "rules", nil}},
		kinds.ClusterRole:        {{"", "rules", nil}},
		kinds.RoleBinding:        {{"", "subjects", nil}},
		kinds.ClusterRoleBinding: {{"", "subjects", nil}},
		kinds.MutatingWebhook:    {{"", "webhooks", dropCopies("name")}},
		kinds.ValidatingWebhook:  {{"", "webhooks", dropCopies("name")}},

		{Group: "admissionregistration.k8s.io", Kind: "ValidatingAdmissionPolicy"}: {{"spec.", "variables", dropCopies("name")}},
		{Group: "discovery.k8s.io", Kind: "EndpointSlice"}:                         {{"endpoints[].", "addresses", dropCopies()}},
		{Group: "storage.k8s.io", Kind: "CSIDriver"}:                               {{"spec.", "volumeLifecycleModes", dropCopies()}},
		{Group: "flowcontrol.apiserver.k8s.io", Kind: "FlowSchema"}: {
			{"spec.rules[].resourceRules[].", "verbs", dropCopies()},
			{"spec.rules[].resourceRules[].", "apiGroups", dropCopies()},
			{"spec.rules[].resourceRules[].", "resources", dropCopies()},
			{"spec.rules[].resourceRules[].", "namespaces", dropCopies()},
			{"spec.rules[].nonResourceRules[].", "verbs", dropCopies()},
			{"spec.rules[].nonResourceRules[].", "nonResourceURLs", dropCopies()},
		},
	}
)

// repairLists returns the first repeat that cannot be repaired without losing something.
func (m *repairs) repairLists(body map[string]any, kind schema.GroupKind) (err error) {
	follow := func(rules []listRule) func(map[string]any, string) {
		return func(fields map[string]any, at string) {
			for _, rule := range rules {
				eachMapping(fields, at, rule.in, func(holder map[string]any, at string) {
					if items, _ := holder[rule.name].([]any); len(items) > 1 && rule.repair != nil && err == nil {
						err = rule.repair(m, list{holder, at + rule.name, items})
					}
					dropItems(holder, rule.name, func(item any) bool { return item == nil })
				})
			}
		}
	}
	follow(metadataLists)(body, "")
	follow(kindLists[kind])(body, "")
	if path := workload.PodSpecPath(kind); path != nil && kinds.BuiltIn(kind) {
		if template := path[:len(path)-1]; len(template) > 0 {
			eachMapping(body, "", strings.Join(template, "."), follow(metadataLists))
		}
		eachMapping(body, "", strings.Join(path, "."), func(spec map[string]any, at string) {
			eachMapping(spec, at, "initContainers[].", follow(containerLists))
			eachMapping(spec, at, "containers[].", follow(containerLists))
			follow(podLists)(spec, at)
		})
	}
	return err
}

// eachRepeat visits every item that has the key of an earlier one, and the first that has it.
// A list without key fields holds plain values.
func (l list) eachRepeat(keyFields []string, visit func(first, repeat int)) {
	firsts := make(map[[2]any]int, len(l.items))
	for i, item := range l.items {
		key, sound := keyOf(item, keyFields)
		if first, seen := firsts[key]; seen && sound {
			visit(first, i)
		} else if sound {
			firsts[key] = i
		}
	}
}

// keyOf finds a malformed item unsound, and so leaves it to the server.
func keyOf(item any, keyFields []string) (key [2]any, sound bool) {
	fields, isMapping := item.(map[string]any)
	if len(keyFields) == 0 {
		text, isText := item.(string)
		return [2]any{text}, isText
	}
	for i, name := range keyFields {
		switch value := fields[name].(type) {
		case string, int64, nil:
			key[i] = value
			if name == "protocol" && value == nil {
				key[i] = "TCP"
			}
		default:
			return [2]any{}, false
		}
	}
	return key, isMapping
}

// dropCopies repairs a list in which two different items with one key are a
// mistake, which the server names.
func dropCopies(keyFields ...string) func(*repairs, list) error {
	return func(m *repairs, l list) error {
		l.eachRepeat(keyFields, func(first, repeat int) {
			if equalBesides(keyFields, l.items[first], l.items[repeat]) {
				l.items[repeat] = nil
				m.warn(itemPath(l.path, repeat), "repeats item %d: it is applied once", first)
			}
		})
		return nil
	}
}

// equalBesides leaves the key out of a comparison, since one item may spell out its default.
func equalBesides(keyFields []string, a, b any) bool {
	within := func(a, b any) bool {
		these, _ := a.(map[string]any)
		those, _ := b.(map[string]any)
		for name, value := range these {
			if !slices.Contains(keyFields, name) && !reflect.DeepEqual(value, those[name]) {
				return false
			}
		}
		return true
	}
	return within(b, a) && within(a, b)
}

// repairHostAliases joins the lines of /etc/hosts that have one address.
func (m *repairs) repairHostAliases(l list) error {
	l.eachRepeat([]string{"ip"}, func(first, repeat int) {
		kept, again := l.items[first].(map[string]any), l.items[repeat].(map[string]any)
		names, keptIsList := kept["hostnames"].([]any)
		more, againIsList := again["hostnames"].([]any)
		if (keptIsList || kept["hostnames"] == nil) && (againIsList || again["hostnames"] == nil) {
			l.items[repeat] = nil
			if len(more) > 0 {
				kept["hostnames"] = append(names, more...)
			}
			m.warn(itemPath(l.path, repeat), "repeats the address of item %d: their hostnames are joined", first)
		}
	})
	return nil
}
