// Package policy decides whether a tenant may submit an object. It makes no requests.
package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksapply/eksapply/internal/kube/workload"
)

// Policy is the `policy` of applier.yaml. Decode it on top of Default, then call Validate.
type Policy struct {
	AllowedNamespaces []string `json:"allowedNamespaces"`
	// AllowedKinds holds "Kind" for a built-in kind, or "Kind.group" for any.
	AllowedKinds []string `json:"allowedKinds"`

	// The limits are on the sum over a manifest's containers, whatever its number of replicas.
	MaxCPU    Quantity `json:"maxCPU"`
	MaxMemory Quantity `json:"maxMemory"`
	MaxGPU    Quantity `json:"maxGPU"`
	// MaxResources limits others, by their name or by the start of it and a *.
	MaxResources map[string]Quantity `json:"maxResources"`
	// MaxStorage, if set, limits the sum of the claims that a manifest makes.
	MaxStorage Quantity `json:"maxStorage"`

	// TrustedRegistries holds hosts, each with an optional path. Docker Hub as a whole cannot be
	// trusted: its images are official ones, or judged by their organisation.
	TrustedRegistries    []string `json:"trustedRegistries"`
	TrustedDockerHubOrgs []string `json:"trustedDockerHubOrgs"`

	MaxDepth int `json:"maxDepth"`
	// AllowAliases is for whoever parses a tenant's YAML: an object has no trace of them.
	AllowAliases bool  `json:"allowAliases"`
	Block        Block `json:"block"`
	// PodDefaults is a partial pod spec that Prepare merges under each submitted one.
	PodDefaults map[string]any `json:"podDefaults"`
}

// Block says which powers a pod or a Service may not ask for.
type Block struct {
	Privileged          bool `json:"privileged"`
	PrivilegeEscalation bool `json:"privilegeEscalation"`
	HostNetwork         bool `json:"hostNetwork"`
	HostPID             bool `json:"hostPID"`
	HostIPC             bool `json:"hostIPC"`
	HostPath            bool `json:"hostPath"`
	AddedCapabilities   bool `json:"addedCapabilities"`
	RunAsRoot           bool `json:"runAsRoot"`
	HostPort            bool `json:"hostPort"`
	ExternalIPs         bool `json:"externalIPs"`
	// PublicServices are those of the types LoadBalancer and NodePort.
	PublicServices bool `json:"publicServices"`
}

// Quantity is a Kubernetes quantity, written as a number or a string.
type Quantity string

// UnmarshalJSON takes any value as text, so that Validate can name the key of a bad one.
func (q *Quantity) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(q)) != nil {
		*q = Quantity(data)
	}
	return nil
}

func (q Quantity) parse() (resource.Quantity, error) {
	parsed, err := workload.ParseQuantity(string(q))
	if err == nil && parsed.Sign() < 0 {
		err = fmt.Errorf("%s is negative", q)
	}
	return parsed, err
}

// Default returns the policy of a bundle that declares none.
func Default() Policy {
	return Policy{
		AllowedNamespaces: []string{"default"},
		AllowedKinds:      []string{"Job", "CronJob", "Deployment", "StatefulSet", "DaemonSet", "Service", "ConfigMap", "Pod"},
		MaxCPU:            "10",
		MaxMemory:         "32Gi",
		MaxGPU:            "4",
		TrustedRegistries: []string{
			"docker.io", "gcr.io", "quay.io", "registry.k8s.io", "k8s.gcr.io", "public.ecr.aws", "nvcr.io",
		},
		TrustedDockerHubOrgs: []string{"nvidia", "pytorch", "rayproject", "tensorflow", "huggingface", "amazon", "bitnami"},
		MaxDepth:             50,
		Block: Block{
			Privileged:          true,
			PrivilegeEscalation: true,
			HostNetwork:         true,
			HostPID:             true,
			HostIPC:             true,
			HostPath:            true,
			AddedCapabilities:   true,
			HostPort:            true,
			ExternalIPs:         true,
			PublicServices:      true,
		},
	}
}

// Validate reports every mistake in the policy itself, each under its key.
func (p Policy) Validate() error {
	var mistakes []string
	note := func(key string, err error) {
		if err != nil {
			mistakes = append(mistakes, key+": "+err.Error())
		}
	}
	for _, namespace := range p.AllowedNamespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			note("allowedNamespaces", fmt.Errorf("%q is not the name of a namespace", namespace))
		}
	}
	for _, entry := range p.AllowedKinds {
		note("allowedKinds", validateKind(entry))
	}
	for _, limit := range p.limits() {
		_, err := limit.most.parse()
		note(limit.key, err)
	}
	for _, pattern := range slices.Sorted(maps.Keys(p.MaxResources)) {
		note("maxResources", validateResource(pattern))
	}
	if p.MaxStorage != "" {
		_, err := p.MaxStorage.parse()
		note("maxStorage", err)
	}
	for _, entry := range p.TrustedRegistries {
		note("trustedRegistries", validateRegistry(entry))
	}
	for _, entry := range p.TrustedDockerHubOrgs {
		note("trustedDockerHubOrgs", validateOrganisation(entry))
	}
	if p.MaxDepth < 1 {
		note("maxDepth", fmt.Errorf("%d is less than 1", p.MaxDepth))
	}
	for _, mistake := range p.podDefaultsMistakes() {
		note("podDefaults", errors.New(mistake))
	}
	if len(mistakes) > 0 {
		return errors.New(strings.Join(mistakes, "; "))
	}
	return nil
}

// podDefaultsMistakes includes what the policy itself forbids: every submission would be refused for it.
func (p Policy) podDefaultsMistakes() []string {
	if len(p.PodDefaults) == 0 {
		return nil
	}
	spec, unknown, err := workload.DecodePodSpec(p.PodDefaults)
	if err != nil {
		return []string{err.Error()}
	}
	var mistakes []string
	for _, err := range unknown {
		mistakes = append(mistakes, err.Error())
	}
	if len(spec.Containers) > 0 {
		mistakes = append(mistakes, "containers would have no effect, since a manifest's own list replaces a default one")
	}
	specs := []*corev1.PodSpec{spec}
	return slices.Concat(mistakes, p.checkPods(specs), p.checkStorage(nil, specs))
}
