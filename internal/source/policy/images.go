package policy

import (
	_ "crypto/sha256" // An image's digest parses only if its algorithm is linked in.
	_ "crypto/sha512"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksapply/eksapply/internal/kube/workload"
)

const (
	dockerHub = "docker.io"
	// officialImages is the organisation behind short names such as busybox.
	officialImages = "library"
)

func (p Policy) checkImages(spec *corev1.PodSpec) []string {
	var violations []string
	check := func(who, image string) {
		if image == "" {
			return
		}
		if err := p.checkImage(image); err != nil {
			violations = append(violations, fmt.Sprintf("%s: image %q %v", who, image, err))
		}
	}
	for _, container := range workload.Containers(spec) {
		check(describe(container), container.Image)
	}
	for _, volume := range spec.Volumes {
		if volume.Image != nil {
			check(fmt.Sprintf("volume %q", volume.Name), volume.Image.Reference)
		}
	}
	return violations
}

func (p Policy) checkImage(image string) error {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return fmt.Errorf("is malformed: %w", err)
	}
	host, path := canonicalHost(reference.Domain(named)), reference.Path(named)
	for _, entry := range p.TrustedRegistries {
		trustedHost, prefix, hasPrefix := strings.Cut(entry, "/")
		if canonicalHost(trustedHost) != host {
			continue
		}
		if hasPrefix && strings.HasPrefix(path+"/", prefix+"/") || !hasPrefix && host != dockerHub {
			return nil
		}
	}
	if host != dockerHub {
		return fmt.Errorf("is not from a trusted registry (trusted: %s)", listed(p.TrustedRegistries))
	}
	organisation, _, hasOrganisation := strings.Cut(path, "/")
	if !hasOrganisation || organisation == officialImages || slices.Contains(p.TrustedDockerHubOrgs, organisation) {
		return nil
	}
	return fmt.Errorf("is not from a trusted Docker Hub organisation (trusted: %s)", listed(p.TrustedDockerHubOrgs))
}

func canonicalHost(host string) string {
	host = strings.ToLower(host)
	switch host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		return dockerHub
	}
	return host
}

func validateRegistry(entry string) error {
	if _, err := reference.ParseNormalizedNamed(entry + "/image"); err != nil {
		return fmt.Errorf("%q is not a host with an optional port and path, such as registry.example.com/team", entry)
	}
	if host, _, _ := strings.Cut(entry, "/"); !strings.ContainsAny(host, ".:") && host != "localhost" {
		return fmt.Errorf("%q names no host; a Docker Hub organisation belongs in trustedDockerHubOrgs", entry)
	}
	return nil
}

func validateOrganisation(entry string) error {
	if !matches(`^[a-z0-9]+([_-]+[a-z0-9]+)*$`, entry) {
		return fmt.Errorf("%q is not a Docker Hub organisation; a host or a path belongs in trustedRegistries", entry)
	}
	return nil
}
