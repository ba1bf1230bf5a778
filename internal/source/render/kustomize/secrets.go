package kustomize

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/hasher"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// settleSecrets mends what generators made of stand-ins: base64, in which they
// could not be found again, and the hashes in names, which must follow the
// real values. Both may have been copied to any field of any object.
func settleSecrets(manifests []*resource.Resource, job Job) (encoded map[string]string, err error) {
	if len(job.Secrets) == 0 {
		return nil, nil
	}
	var valuePairs, mendPairs []string
	for standIn, value := range job.Secrets {
		valuePairs = append(valuePairs, standIn, value)
	}
	toValues := strings.NewReplacer(valuePairs...)
	encoded = map[string]string{}

	for _, manifest := range manifests {
		filled := manifest.Copy()
		rewrite(filled.YNode(), func(text string) string {
			decoded, err := base64.StdEncoding.DecodeString(text)
			if err != nil || !strings.Contains(string(decoded), job.StandInPrefix) {
				return toValues.Replace(text)
			}
			standIn := fmt.Sprintf("%se%dx", job.StandInPrefix, len(encoded))
			encoded[standIn], mendPairs = string(decoded), append(mendPairs, text, standIn)
			return Encode(toValues.Replace(string(decoded)))
		})
		if kind := manifest.GetKind(); kind != "Secret" && kind != "ConfigMap" {
			continue
		}
		given, err := new(hasher.Hasher).Hash(&manifest.RNode)
		if err != nil || !strings.HasSuffix(manifest.GetName(), "-"+given) { // then no generator has hashed it
			continue
		}
		due, err := new(hasher.Hasher).Hash(filled)
		if err != nil {
			return nil, err
		}
		mendPairs = append(mendPairs, "-"+given, "-"+due)
	}

	// One text's base64 may begin with another's.
	pairs := slices.Collect(slices.Chunk(mendPairs, 2))
	slices.SortStableFunc(pairs, func(a, b []string) int { return len(b[0]) - len(a[0]) })
	mend := strings.NewReplacer(slices.Concat(pairs...)...)
	for _, manifest := range manifests {
		rewrite(manifest.YNode(), mend.Replace)
	}
	return encoded, nil
}

func rewrite(node *yaml.Node, replace func(string) string) {
	if node.Kind == yaml.ScalarNode {
		node.Value = replace(node.Value)
	}
	for _, below := range node.Content {
		rewrite(below, replace)
	}
}

// Encode returns base64 as a generator writes it. The library does it, since its line breaks count for the hash.
func Encode(text string) string {
	secret := yaml.NewMapRNode(nil)
	_ = secret.LoadMapIntoSecretData(map[string]string{"key": text}) // it is a mapping
	return secret.GetDataMap()["key"]
}
