package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// builtInGroups gives the group that a bare name in allowedKinds stands for.
var builtInGroups = map[string]string{
	"ConfigMap":               "",
	"Endpoints":               "",
	"LimitRange":              "",
	"PersistentVolumeClaim":   "",
	"Pod":                     "",
	"PodTemplate":             "",
	"ReplicationController":   "",
	"ResourceQuota":           "",
	"Secret":                  "",
	"Service":                 "",
	"ServiceAccount":          "",
	"DaemonSet":               "apps",
	"Deployment":              "apps",
	"ReplicaSet":              "apps",
	"StatefulSet":             "apps",
	"HorizontalPodAutoscaler": "autoscaling",
	"CronJob":                 "batch",
	"Job":                     "batch",
	"Lease":                   "coordination.k8s.io",
	"EndpointSlice":           "discovery.k8s.io",
	"Ingress":                 "networking.k8s.io",
	"NetworkPolicy":           "networking.k8s.io",
	"PodDisruptionBudget":     "policy",
	"Role":                    "rbac.authorization.k8s.io",
	"RoleBinding":             "rbac.authorization.k8s.io",
	"ResourceClaim":           "resource.k8s.io",
	"ResourceClaimTemplate":   "resource.k8s.io",
}

// Admit returns the reasons why tenants may not touch a kind in a namespace, if there are any.
// The caller must still ask the API server whether a custom kind is namespaced.
func (p Policy) Admit(namespace string, kind schema.GroupKind) []string {
	return append(p.admitNamespace(namespace), p.admitKind(kind)...)
}

func (p Policy) admitNamespace(namespace string) []string {
	if slices.Contains(p.AllowedNamespaces, namespace) {
		return nil
	}
	return []string{fmt.Sprintf("namespace %q is not allowed (allowed: %s)", namespace, listed(p.AllowedNamespaces))}
}

func (p Policy) admitKind(kind schema.GroupKind) []string {
	if kinds.ClusterScoped(kind) {
		return []string{fmt.Sprintf("kind %q is not allowed: it is cluster-scoped", kind)}
	}
	if kind == kinds.HelmRelease {
		return []string{fmt.Sprintf("kind %q is never allowed: no policy can check what a chart makes", kind)}
	}
	names := make([]string, len(p.AllowedKinds))
	for i, entry := range p.AllowedKinds {
		allowed := parseKind(entry)
		if allowed == kind {
			return nil
		}
		names[i] = allowed.String()
	}
	return []string{fmt.Sprintf("kind %q is not allowed (allowed: %s)", kind, listed(names))}
}

func parseKind(entry string) schema.GroupKind {
	kind := schema.ParseGroupKind(entry)
	if clusterScoped, found := kinds.ClusterScopedNamed(entry); found {
		return clusterScoped
	}
	kind.Group = cmp.Or(kind.Group, builtInGroups[kind.Kind])
	return kind
}

func validateKind(entry string) error {
	kind := parseKind(entry)
	_, builtIn := builtInGroups[entry]
	switch {
	case builtIn:
		return nil
	case kinds.ClusterScoped(kind):
		return fmt.Errorf("%q is cluster-scoped, which tenants never get", entry)
	case !matches(`^[A-Z][A-Za-z0-9]*$`, kind.Kind), len(validation.IsDNS1123Subdomain(kind.Group)) > 0:
		return fmt.Errorf("%q is neither a built-in kind nor of the form Kind.group, such as ScaledJob.keda.sh", entry)
	}
	return nil
}

// matches compiles its pattern on each use, to keep that out of every cold start.
func matches(pattern, text string) bool {
	return regexp.MustCompile(pattern).MatchString(text)
}

func listed(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}
