package ready

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

const gatewayGroup = "gateway.networking.k8s.io"

var (
	controllerKind  = schema.GroupKind{Kind: "ReplicationController"}
	replicaSetKind  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	podTemplateKind = schema.GroupKind{Kind: "PodTemplate"}
	cronJobKind     = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	scaledJobKind   = schema.GroupKind{Group: "keda.sh", Kind: "ScaledJob"}
	certificateKind = schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}
)

type rule func(obj fields) Verdict

var rules = map[schema.GroupKind]rule{
	kinds.Deployment:       deployment,
	replicaSetKind:         replicaSet,
	controllerKind:         replicaSet,
	kinds.StatefulSet:      statefulSet,
	kinds.DaemonSet:        daemonSet,
	kinds.Job:              job,
	kinds.DisruptionBudget: disruptionBudget,

	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}: autoscaler,

	kinds.Claim:                claim,
	{Kind: "PersistentVolume"}: inPhase("Bound", "Available"),

	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: hasTrue("Established"),
	{Group: "apiregistration.k8s.io", Kind: "APIService"}:             hasTrue("Available"),

	{Group: gatewayGroup, Kind: "GatewayClass"}: hasCurrent("Accepted"),
	{Group: gatewayGroup, Kind: "Gateway"}:      gateway,
	{Group: gatewayGroup, Kind: "HTTPRoute"}:    route,
	{Group: gatewayGroup, Kind: "GRPCRoute"}:    route,

	certificateKind: hasCurrent("Ready"),

	{Group: "cert-manager.io", Kind: "Issuer"}:        hasCurrent("Ready"),
	{Group: "cert-manager.io", Kind: "ClusterIssuer"}: hasCurrent("Ready"),
	{Group: "trust.cert-manager.io", Kind: "Bundle"}:  hasCurrent("Synced"),

	{Group: "karpenter.sh", Kind: "NodePool"}:          saysReady,
	{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass"}: saysReady,
	scaledJobKind:                            scaler,
	{Group: "keda.sh", Kind: "ScaledObject"}: scaler,

	// Configuration for other controllers. How their work goes, such as syncing a tenant's
	// repository or pulling a package, is theirs to report and must not hold up a deployment.
	{Group: "argoproj.io", Kind: "Application"}:                     exists,
	{Group: "argoproj.io", Kind: "AppProject"}:                      exists,
	{Group: "pkg.crossplane.io", Kind: "Function"}:                  exists,
	{Group: "gateway.k8s.aws", Kind: "LoadBalancerConfiguration"}:   exists,
	{Group: "gateway.k8s.aws", Kind: "TargetGroupConfiguration"}:    exists,
	{Group: "kueue.x-k8s.io", Kind: "ClusterQueue"}:                 exists,
	{Group: "kueue.x-k8s.io", Kind: "LocalQueue"}:                   exists,
	{Group: "kueue.x-k8s.io", Kind: "ResourceFlavor"}:               exists,
	{Group: "monitoring.coreos.com", Kind: "PodMonitor"}:            exists,
	{Group: "monitoring.coreos.com", Kind: "PrometheusRule"}:        exists,
	{Group: "monitoring.coreos.com", Kind: "ServiceMonitor"}:        exists,
	{Group: "slinky.slurm.net", Kind: "Token"}:                      exists,
	{Group: "trainer.kubeflow.org", Kind: "ClusterTrainingRuntime"}: exists,
}

func exists(fields) Verdict { return passed }

// readyByExisting holds the built-in kinds whose status, if they have one, is not waited for.
var readyByExisting = kindSet(map[string][]string{
	"": {
		"ConfigMap", "Endpoints", "LimitRange", "Namespace", "PodTemplate", "ResourceQuota",
		"Secret", "Service", "ServiceAccount",
	},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"batch":                        {"CronJob"},
	"coordination.k8s.io":          {"Lease"},
	"discovery.k8s.io":             {"EndpointSlice"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"networking.k8s.io":            {"Ingress", "IngressClass", "NetworkPolicy"},
	"node.k8s.io":                  {"RuntimeClass"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "ResourceClaimTemplate"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "StorageClass", "VolumeAttributesClass"},
})

func kindSet(byGroup map[string][]string) map[schema.GroupKind]bool {
	set := map[schema.GroupKind]bool{}
	for group, kinds := range byGroup {
		for _, kind := range kinds {
			set[schema.GroupKind{Group: group, Kind: kind}] = true
		}
	}
	return set
}
