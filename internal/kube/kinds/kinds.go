// Package kinds names the built-in kinds that have rules of their own. The
// rules are tables beside their users.
package kinds

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/object"
)

// Each kind is keyed with its group, so that another project's kind of the
// same name is not mistaken for it.
var (
	ConfigMap      = schema.GroupKind{Kind: "ConfigMap"}
	Namespace      = schema.GroupKind{Kind: "Namespace"}
	Volume         = schema.GroupKind{Kind: "PersistentVolume"}
	Claim          = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	Pod            = schema.GroupKind{Kind: "Pod"}
	Secret         = schema.GroupKind{Kind: "Secret"}
	Service        = schema.GroupKind{Kind: "Service"}
	ServiceAccount = schema.GroupKind{Kind: "ServiceAccount"}

	DaemonSet   = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Deployment  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	StatefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	Job         = schema.GroupKind{Group: "batch", Kind: "Job"}

	ClusterRole        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	ClusterRoleBinding = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"}
	Role               = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "Role"}
	RoleBinding        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"}

	APIService        = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	CRD               = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	DisruptionBudget  = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}
	Lease             = schema.GroupKind{Group: "coordination.k8s.io", Kind: "Lease"}
	MutatingWebhook   = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}
	PriorityClass     = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	StorageClass      = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	ValidatingWebhook = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}
)

// HelmRelease is this program's own kind. No cluster serves it.
var HelmRelease = schema.GroupKind{Group: "eksapply.io", Kind: "HelmRelease"}

// HelmReleaseVersion is the apiVersion of a HelmRelease.
const HelmReleaseVersion = "eksapply.io/v1"

var dottedBuiltInGroups = map[string]bool{
	"admissionregistration.k8s.io": true,
	"apiextensions.k8s.io":         true,
	"apiregistration.k8s.io":       true,
	"certificates.k8s.io":          true,
	"coordination.k8s.io":          true,
	"discovery.k8s.io":             true,
	"events.k8s.io":                true,
	"flowcontrol.apiserver.k8s.io": true,
	"networking.k8s.io":            true,
	"node.k8s.io":                  true,
	"rbac.authorization.k8s.io":    true,
	"resource.k8s.io":              true,
	"scheduling.k8s.io":            true,
	"storage.k8s.io":               true,
}

// NamespaceID returns the identity of a Namespace object.
func NamespaceID(name string) object.ID { return object.ID{Kind: Namespace.Kind, Name: name} }

// BuiltIn reports whether Kubernetes itself defines the kind's group.
func BuiltIn(kind schema.GroupKind) bool {
	// A CRD's group must have a dot.
	return !strings.Contains(kind.Group, ".") || dottedBuiltInGroups[kind.Group]
}

// ClusterScoped reports a built-in kind that has no namespace.
func ClusterScoped(kind schema.GroupKind) bool {
	return slices.Contains(clusterScoped[kind.Group], kind.Kind)
}

// ClusterScopedNamed returns the built-in, cluster-scoped kind of this name, if there is one.
func ClusterScopedNamed(name string) (schema.GroupKind, bool) {
	for group, names := range clusterScoped {
		if slices.Contains(names, name) {
			return schema.GroupKind{Group: group, Kind: name}, true
		}
	}
	return schema.GroupKind{}, false
}

var clusterScoped = map[string][]string{
	"": {"Namespace", "Node", "PersistentVolume"},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"networking.k8s.io":            {"IngressClass", "IPAddress", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"policy":                       {"PodSecurityPolicy"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "DeviceTaintRule", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
}
