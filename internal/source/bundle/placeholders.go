package bundle

import (
	"encoding/base64"
	"encoding/pem"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// caHolders are the mappings that have a caBundle.
var caHolders = map[schema.GroupKind]string{
	kinds.CRD:               "spec.conversion.webhook.clientConfig.",
	kinds.MutatingWebhook:   "webhooks[].clientConfig.",
	kinds.ValidatingWebhook: "webhooks[].clientConfig.",
	kinds.APIService:        "spec.",
}

// dropPlaceholderCAs leaves caBundle to whoever injects it. Applied, a
// placeholder would replace the real one, and keep a CRD from being established.
func dropPlaceholderCAs(body map[string]any, kind schema.GroupKind, exported bool) {
	holders, hasCA := caHolders[kind]
	if !hasCA {
		return
	}
	injectedElsewhere := exported && asksForInjection(mappingAt(body, "metadata", "annotations"))
	eachMapping(body, "", holders, func(fields map[string]any, _ string) {
		if injectedElsewhere || isPlaceholderCA(fields["caBundle"]) {
			delete(fields, "caBundle")
		}
	})
}

func asksForInjection(annotations map[string]any) bool {
	for key := range annotations {
		if strings.HasPrefix(key, "cert-manager.io/inject-") {
			return true
		}
	}
	return false
}

// isPlaceholderCA is false of what is not base64, such as an unfilled ${CA}: the server names that mistake.
func isPlaceholderCA(value any) bool {
	text, isText := value.(string)
	rest, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if !isText || err != nil {
		return value == nil
	}
	// A server may accept a certificate that this program's parser would not, so only its first byte is judged.
	const derSequence = 0x30
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return true
		}
		if len(block.Bytes) > 0 && block.Bytes[0] == derSequence {
			return false
		}
	}
}
