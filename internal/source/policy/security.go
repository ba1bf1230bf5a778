package policy

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// check returns the blocked powers that a pod asks for.
func (b Block) check(spec *corev1.PodSpec) []string {
	var violations []string
	refuse := func(asked bool, who, what string) {
		if asked {
			violations = append(violations, fmt.Sprintf("%s: %s is not allowed", who, what))
		}
	}

	refuse(b.HostNetwork && spec.HostNetwork, "pod", "hostNetwork")
	refuse(b.HostPID && spec.HostPID, "pod", "hostPID")
	refuse(b.HostIPC && spec.HostIPC, "pod", "hostIPC")
	if context := spec.SecurityContext; context != nil {
		refuse(b.Privileged && isHostProcess(context.WindowsOptions), "pod", "hostProcess")
		refuse(b.RunAsRoot && isRoot(context.RunAsUser), "pod", "runAsUser 0 (root)")
	}
	for _, volume := range spec.Volumes {
		refuse(b.HostPath && volume.HostPath != nil, fmt.Sprintf("volume %q", volume.Name), "hostPath")
	}
	for _, container := range workload.Containers(spec) {
		who, context := describe(container), container.SecurityContext
		// On the host's network the server fills in every hostPort, and hostNetwork alone decides.
		refuse(b.HostPort && !spec.HostNetwork && slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 }), who, "hostPort")
		if context == nil {
			continue
		}
		refuse(b.Privileged && isTrue(context.Privileged), who, "privileged")
		refuse(b.Privileged && isHostProcess(context.WindowsOptions), who, "hostProcess")
		refuse(b.PrivilegeEscalation && isTrue(context.AllowPrivilegeEscalation), who, "allowPrivilegeEscalation")
		refuse(b.AddedCapabilities && context.Capabilities != nil && len(context.Capabilities.Add) > 0, who, "capabilities.add")
		refuse(b.RunAsRoot && isRoot(context.RunAsUser), who, "runAsUser 0 (root)")
	}
	return violations
}

// checkService returns the blocked ways in which a Service takes traffic from outside the cluster.
func (b Block) checkService(obj *unstructured.Unstructured) (violations []string) {
	if obj.GroupVersionKind().GroupKind() != kinds.Service {
		return nil
	}
	spec, _ := obj.Object["spec"].(map[string]any) // the server refuses other shapes
	if addresses, _ := spec["externalIPs"].([]any); b.ExternalIPs && len(addresses) > 0 {
		violations = append(violations, "externalIPs is not allowed")
	}
	if kind, _ := spec["type"].(string); b.PublicServices && (kind == "LoadBalancer" || kind == "NodePort") {
		violations = append(violations, "the type "+kind+" is not allowed")
	}
	return violations
}

func isTrue(flag *bool) bool { return flag != nil && *flag }
func isRoot(uid *int64) bool { return uid != nil && *uid == 0 }

// isHostProcess detects what stands for a privileged container on Windows.
func isHostProcess(options *corev1.WindowsSecurityContextOptions) bool {
	return options != nil && isTrue(options.HostProcess)
}
