package ownership

import (
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
)

// EarlierTools are the managers of the Python client and of kubectl's client-side commands.
var EarlierTools = []string{"OpenAPI-Generator", "kubectl-client-side-apply", "kubectl-create", "before-first-apply"}

// IsAdoptable reports an object that kubectl or the Python client made, and that did not come with the cluster.
func IsAdoptable(live *kube.Live) bool { return !IsStock(live) && isMadeByEarlierTool(live) }

// isMadeByEarlierTool tells an object that such a tool made from one that it
// only patched, like an add-on's Deployment. The server does not record who
// created an object, so another manager counts as its maker if it owns the
// selector, or if it alone dates from the creation.
func isMadeByEarlierTool(live *kube.Live) bool {
	var touched, toolSinceCreation, otherSinceCreation bool
	for _, owner := range fieldset.Parse(live.ManagedFields) {
		sinceCreation := owner.Time != nil && !owner.Time.After(live.CreationTimestamp.Time)
		switch {
		case owner.Subresource != "", owner.Name == "kube-controller-manager", strings.HasPrefix(owner.Name, marks.OwnerManager):
		case slices.Contains(EarlierTools, owner.Name):
			touched, toolSinceCreation = true, toolSinceCreation || sinceCreation
		case owner.Fields.Has(fieldset.Path("spec", "selector")):
			return false
		default:
			otherSinceCreation = otherSinceCreation || sinceCreation
		}
	}
	return touched && (toolSinceCreation || !otherSinceCreation)
}

// stockNames are the objects that a new EKS cluster has, by kind and as NAMESPACE/NAME or NAME.
// EKS installs many of them with kubectl, so their managers do not tell them from a user's.
var stockNames = map[string][]string{
	"Namespace":           {"default", "kube-system", "kube-public", "kube-node-lease"},
	"DaemonSet":           {"kube-system/aws-node", "kube-system/kube-proxy"},
	"Deployment":          {"kube-system/coredns"},
	"PodDisruptionBudget": {"kube-system/coredns"},
	"Service":             {"default/kubernetes", "kube-system/kube-dns", "kube-system/eks-extension-metrics-api"},
	"ServiceAccount":      {"kube-system/aws-node", "kube-system/coredns", "kube-system/kube-proxy"},
	"ConfigMap": {
		"kube-system/aws-auth", "kube-system/amazon-vpc-cni", "kube-system/coredns", "kube-system/kube-proxy", "kube-system/kube-proxy-config",
	},
	"ClusterRole":                    {"aws-node", "system:coredns", "vpc-resource-controller-role"},
	"ClusterRoleBinding":             {"aws-node", "system:coredns", "vpc-resource-controller-rolebinding"},
	"StorageClass":                   {"gp2"},
	"MutatingWebhookConfiguration":   {"pod-identity-webhook", "vpc-resource-mutating-webhook"},
	"ValidatingWebhookConfiguration": {"vpc-resource-validating-webhook"},
	"CustomResourceDefinition": {
		"eniconfigs.crd.k8s.amazonaws.com", "policyendpoints.networking.k8s.aws",
		"cninodes.vpcresources.k8s.aws", "securitygrouppolicies.vpcresources.k8s.aws",
	},
}

var stockLabels = []string{"eks.amazonaws.com/component", "kubernetes.io/bootstrapping"}

// IsStock reports an object that came with the cluster.
func IsStock(live *kube.Live) bool {
	name := strings.TrimPrefix(live.Namespace+"/"+live.Name, "/")
	return slices.Contains(stockNames[live.GroupKind().Kind], name) || strings.HasPrefix(live.Name, "eks:") ||
		slices.ContainsFunc(stockLabels, func(label string) bool { return live.Labels[label] != "" })
}
