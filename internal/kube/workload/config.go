package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// ConfigOf returns the ConfigMaps and Secrets whose content a pod reads.
func ConfigOf(namespace string, spec *corev1.PodSpec) (ids []object.ID) {
	if spec == nil {
		return nil
	}
	configMap := func(name string) {
		ids = append(ids, object.ID{Kind: kinds.ConfigMap.Kind, Namespace: namespace, Name: name})
	}
	secret := func(name string) {
		ids = append(ids, object.ID{Kind: kinds.Secret.Kind, Namespace: namespace, Name: name})
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			configMap(volume.ConfigMap.Name)
		case volume.Secret != nil:
			secret(volume.Secret.SecretName)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					configMap(source.ConfigMap.Name)
				} else if source.Secret != nil {
					secret(source.Secret.Name)
				}
			}
		}
	}
	for _, container := range Containers(spec) {
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				configMap(source.ConfigMapRef.Name)
			} else if source.SecretRef != nil {
				secret(source.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				configMap(from.ConfigMapKeyRef.Name)
			} else if from != nil && from.SecretKeyRef != nil {
				secret(from.SecretKeyRef.Name)
			}
		}
	}
	return ids
}

// Uses reports whether a pod needs a ConfigMap or Secret in order to start.
func Uses(spec *corev1.PodSpec, config object.ID) bool {
	isPullSecret := spec != nil && config.Kind == kinds.Secret.Kind && slices.Contains(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: config.Name})
	return isPullSecret || slices.Contains(ConfigOf(config.Namespace, spec), config)
}
