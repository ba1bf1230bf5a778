package document

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// anyItem stands in a path for the index of a list.
const anyItem = "[]"

// A pattern matches the end of a path, or the whole of it after a leading
// "$". A "*" matches any one key.
type pattern []string

func patterns(list ...string) []pattern {
	parsed := make([]pattern, len(list))
	for i, text := range list {
		parsed[i] = strings.Split(text, ".")
	}
	return parsed
}

func (p pattern) matches(path []string) bool {
	if p[0] == "$" {
		p = p[1:]
	} else if len(path) > len(p) {
		path = path[len(path)-len(p):]
	}
	return slices.EqualFunc(p, path, func(want, key string) bool { return want == "*" || want == key })
}

// The fields that take only text. A custom resource gets just those that it
// must share with Kubernetes' own types: its "args" or "name" could be anything.
var (
	ownMetadataText = patterns(
		"$.metadata.name", "$.metadata.generateName", "$.metadata.namespace",
		"$.metadata.labels.*", "$.metadata.annotations.*",
	)
	sharedText = slices.Concat(ownMetadataText, patterns(
		"metadata.labels.*", "metadata.annotations.*",
		"matchLabels.*", "matchExpressions.[].values.[]", "nodeSelector.*", "tolerations.[].value",
		"containers.[].env.[].value", "containers.[].command.[]", "containers.[].args.[]",
		"initContainers.[].env.[].value", "initContainers.[].command.[]", "initContainers.[].args.[]",
	))
	builtInText = slices.Concat(sharedText, patterns(
		"$.data.*", "$.stringData.*", "$.binaryData.*", "$.parameters.*", "$.spec.selector.*",
		"name", "namespace", "key", "image", "path", "subPath", "secretName", "serviceAccountName", "claimName",
		"env.[].value", "command.[]", "args.[]", "httpHeaders.[].value", "volumeAttributes.*", "resourceNames.[]",
		"dnsConfig.options.[].value", "sysctls.[].value",
	))
	// A release's values are typed as Helm types them.
	releaseText = slices.Concat(ownMetadataText, patterns(
		"$.spec.chart", "$.spec.repository", "$.spec.version", "$.spec.valuesFiles.[]", "$.spec.credentials.*", "$.spec.patches.[].target.*",
	))
	// Settings have no kind.
	settingsText = patterns("name", "namespace", "recordNamespace", "kustomize", "gate", "serviceAccount", "allowedNamespaces.[]", "nodeSelector.*", "tolerations.[].value")
)

// The server converts these without checking their range.
var fieldsOf32Bits = patterns(
	"replicas", "minReplicas", "maxReplicas", "parallelism", "completions", "backoffLimit", "partition",
	"port", "targetPort", "nodePort", "containerPort", "hostPort", "endPort", "port.number",
	"minAvailable", "maxUnavailable", "maxSurge", "averageUtilization", "weight", "defaultMode", "mode",
	"revisionHistoryLimit", "successfulJobsHistoryLimit", "failedJobsHistoryLimit",
	"ttlSecondsAfterFinished", "minReadySeconds", "progressDeadlineSeconds",
	"initialDelaySeconds", "periodSeconds", "timeoutSeconds", "successThreshold", "failureThreshold",
	"$.value", // of a PriorityClass; an autoscaler's is a quantity
)

// fieldRules is what is known of a kind's fields without its schema.
type fieldRules struct {
	text    []pattern
	builtIn bool
}

func rulesFor(apiVersion, kind string) fieldRules {
	switch groupKind := schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind(); {
	case kind == "":
		return fieldRules{text: settingsText}
	case groupKind == kinds.CRD: // its schema describes fields of every name
		return fieldRules{text: ownMetadataText}
	case groupKind == kinds.HelmRelease:
		return fieldRules{text: releaseText}
	case kinds.BuiltIn(groupKind):
		return fieldRules{text: builtInText, builtIn: true}
	default:
		return fieldRules{text: sharedText}
	}
}

func (r fieldRules) takesOnlyText(path []string) bool {
	return slices.ContainsFunc(r.text, func(p pattern) bool { return p.matches(path) })
}

func (r fieldRules) takes32Bits(path []string) bool {
	return r.builtIn && slices.ContainsFunc(fieldsOf32Bits, func(p pattern) bool { return p.matches(path) })
}
