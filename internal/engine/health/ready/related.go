package ready

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Endpoints judges whether a Service has a backend, given the EndpointSlices of its namespace.
func Endpoints(service string, slices []*unstructured.Unstructured) Verdict {
	unready := 0
	for _, item := range slices {
		slice := fields(item.Object)
		if slice.terminating() || slice.at("metadata", "labels").text("kubernetes.io/service-name") != service {
			continue
		}
		for _, endpoint := range slice.list("endpoints") {
			// The API defines a missing "ready" as true, and a missing "terminating" as false.
			conditions := endpoint.at("conditions")
			if conditions["ready"] != false && conditions["terminating"] != true {
				return passed
			}
			unready++
		}
	}
	if unready > 0 {
		return pending("has no ready endpoint (%d not ready or terminating)", unready)
	}
	return Verdict{State: Pending, Reason: "has no ready endpoint", LacksPods: true}
}

// CertificateSecretName returns the Secret, in its own namespace, that a cert-manager
// Certificate is issued into.
func CertificateSecretName(live *unstructured.Unstructured) (name string, isCertificate bool) {
	if live.GroupVersionKind().GroupKind() != certificateKind {
		return "", false
	}
	return fields(live.Object).at("spec").text("secretName"), true
}

// CertificateSecret judges whether a Certificate's Secret, nil if absent, holds a key pair.
func CertificateSecret(name string, secret *unstructured.Unstructured) Verdict {
	if name == "" {
		return failed("spec.secretName is missing")
	}
	if secret == nil {
		return pending("its Secret %q does not exist", name)
	}
	var missing []string
	for _, key := range []string{"tls.crt", "tls.key"} {
		if fields(secret.Object).at("data").text(key) == "" {
			missing = append(missing, key)
		}
	}
	if len(missing) > 0 {
		return pending("its Secret %q has no %s", name, strings.Join(missing, " or "))
	}
	return passed
}
