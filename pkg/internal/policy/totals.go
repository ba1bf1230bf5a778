package policy

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/eksapply/eksapply/pkg/internal/workload"
)

// limit caps the sum of the resources that it covers.
type limit struct {
	key    string
	noun   string
	most   Quantity
	covers func(corev1.ResourceName) bool
}

func (p Policy) limits() []limit {
	return []limit{
		{"maxCPU", "CPU", p.MaxCPU, func(name corev1.ResourceName) bool { return name == corev1.ResourceCPU }},
		{"maxMemory", "memory", p.MaxMemory, func(name corev1.ResourceName) bool { return name == corev1.ResourceMemory }},
		{"maxGPU", "GPU", p.MaxGPU, isGPU},
	}
}

// isGPU covers any vendor's GPUs, and counts a shared one or a MIG slice as a whole.
func isGPU(name corev1.ResourceName) bool {
	vendor, device, _ := strings.Cut(string(name), "/")
	return device == "gpu" || strings.HasPrefix(device, "gpu.") || vendor == "gpu.intel.com" ||
		vendor == "nvidia.com" && strings.HasPrefix(device, "mig-")
}

func (p Policy) checkTotals(specs []*corev1.PodSpec) []string {
	limits := p.limits()
	totals := make([]resource.Quantity, len(limits))
	var violations []string
	for _, spec := range specs {
		containers := workload.Containers(spec)
		for _, container := range containers {
			violations = append(violations, negativeAmounts(describe(container), container.Resources)...)
		}
		for i, limit := range limits {
			totals[i].Add(limit.ofPod(spec, containers))
		}
	}
	for i, limit := range limits {
		most, _ := limit.most.parse() // Validate reports a bad limit.
		if totals[i].Cmp(most) > 0 {
			violations = append(violations,
				fmt.Sprintf("%s total %s exceeds the policy's %s of %s", limit.noun, &totals[i], limit.key, limit.most))
		}
	}
	return violations
}

// ofPod is the sum over the containers, or the pod's own resources if those are larger.
func (l limit) ofPod(spec *corev1.PodSpec, containers []workload.Container) resource.Quantity {
	var sum resource.Quantity
	for _, container := range containers {
		sum.Add(l.of(container.Resources))
	}
	if spec.Resources != nil {
		return larger(sum, l.of(*spec.Resources))
	}
	return sum
}

// of takes the larger of limit and request for each resource, and never less than nothing.
func (l limit) of(resources corev1.ResourceRequirements) resource.Quantity {
	amounts := corev1.ResourceList{}
	for _, list := range []corev1.ResourceList{resources.Limits, resources.Requests} {
		for name, amount := range list {
			if l.covers(name) {
				amounts[name] = larger(amounts[name], amount)
			}
		}
	}
	var sum resource.Quantity
	for _, amount := range amounts {
		sum.Add(amount)
	}
	return sum
}

func larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) < 0 {
		return b
	}
	return a
}

func negativeAmounts(who string, resources corev1.ResourceRequirements) []string {
	var violations []string
	for field, list := range map[string]corev1.ResourceList{"limits": resources.Limits, "requests": resources.Requests} {
		for name, amount := range list {
			if amount.Sign() < 0 {
				violations = append(violations, fmt.Sprintf("%s: %s.%s is negative", who, field, name))
			}
		}
	}
	slices.Sort(violations)
	return violations
}
