package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/eksapply/eksapply/internal/kube/workload"
)

// limit caps the sum of the resources that it covers.
type limit struct {
	key    string
	noun   string
	most   Quantity
	covers func(corev1.ResourceName) bool
}

func (p Policy) limits() []limit {
	limits := []limit{
		{"maxCPU", "CPU", p.MaxCPU, func(name corev1.ResourceName) bool { return name == corev1.ResourceCPU }},
		{"maxMemory", "memory", p.MaxMemory, func(name corev1.ResourceName) bool { return name == corev1.ResourceMemory }},
		{"maxGPU", "GPU", p.MaxGPU, isGPU},
	}
	for _, pattern := range slices.Sorted(maps.Keys(p.MaxResources)) {
		start, open := strings.CutSuffix(pattern, "*")
		limits = append(limits, limit{"maxResources", pattern, p.MaxResources[pattern], func(name corev1.ResourceName) bool {
			return string(name) == pattern || open && strings.HasPrefix(string(name), start)
		}})
	}
	return limits
}

// validateResource refuses a name that no container can ask for: its limit would never apply.
func validateResource(pattern string) error {
	if !matches(`^(cpu|memory|ephemeral-storage|hugepages-(\*|\w+)|[a-z0-9.-]+/([\w.-]+\*?|\*))$`, pattern) {
		return fmt.Errorf("%q is not a resource such as aws.amazon.com/neuron, or the start of one such as hugepages-*", pattern)
	}
	return nil
}

// nvidiaGPU matches the names that NVIDIA's plugins give a slice or a model, such as A100 or
// tesla-t4. Under the same vendor are network devices and amounts of memory, which it must not.
var nvidiaGPU = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(mig-|[A-Z]|[vp]gpu$|tesla|quadro|geforce|rtx|g?[abhlptv]\d)`)
})

// isGPU covers any vendor's GPUs, and counts a shared one or a MIG slice as a whole.
func isGPU(name corev1.ResourceName) bool {
	vendor, device, _ := strings.Cut(string(name), "/")
	return device == "gpu" || strings.HasPrefix(device, "gpu.") || vendor == "gpu.intel.com" ||
		vendor == "nvidia.com" && nvidiaGPU().MatchString(device)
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
		violations = append(violations, limit.check(totals[i])...)
	}
	return violations
}

func (l limit) check(total resource.Quantity) []string {
	most, _ := l.most.parse() // Validate reports a bad limit.
	if total.Cmp(most) <= 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s total %s exceeds the policy's %s of %s", l.noun, &total, l.key, l.most)}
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
