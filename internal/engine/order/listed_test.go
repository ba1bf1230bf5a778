package order

import (
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestAsListed(t *testing.T) {
	describe := func(kind string) (object.Ref, map[string]string) {
		if kind == "Rule" || kind == "Route" {
			return object.Ref{APIVersion: "example.com/v1", Kind: kind}, nil
		}
		return object.Ref{APIVersion: "v1", Kind: kind}, nil
	}
	for listed, want := range map[string]string{
		"":                                   "",
		"Pod ConfigMap Secret":               "ConfigMap Secret | Pod",
		"Rule Pod":                           "Rule | Pod",
		"Rule Route Rule":                    "Rule | Route | Rule",
		"Pod Secret Rule ConfigMap":          "Secret | Pod | Rule | ConfigMap",
		"Rule Pod Namespace Route Namespace": "Namespace Namespace | Rule | Pod | Route",
	} {
		var tiers []string
		for _, tier := range AsListed(strings.Fields(listed), describe) {
			tiers = append(tiers, strings.Join(tier, " "))
		}
		if got := strings.Join(tiers, " | "); got != want {
			t.Errorf("%s: want %s, got %s", listed, want, got)
		}
	}
}
