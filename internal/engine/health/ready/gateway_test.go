package ready

import (
	"strings"
	"testing"
)

func TestGateway(t *testing.T) {
	const spec = "listeners: [{name: https}]"
	programmed := conditions(2, "Accepted True", "Programmed True") + ", "
	listener := func(generation int, resolved string) string {
		return programmed + "addresses: [{value: lb.example.com}], listeners: [{name: https, " +
			conditions(generation, "Accepted True", resolved, "Programmed True") + "}]"
	}
	judge(t, "gateway.networking.k8s.io/v1 Gateway", []judgement{
		{"programmed", spec, listener(2, "ResolvedRefs True"), Ready, ""},
		{"only accepted", spec, conditions(2, "Accepted True"), Pending, "Programmed is missing"},
		{"stale", spec, conditions(1, "Accepted True", "Programmed True"), Pending, "Accepted is stale"},
		{"blank address", spec, programmed + "addresses: [{value: ' '}]", Pending, "no address"},
		{"VPC Lattice with no route", "gatewayClassName: amazon-vpc-lattice", programmed, Ready, ""},
		{"VPC Lattice with no network", "gatewayClassName: amazon-vpc-lattice", conditions(2, "Accepted True", "Programmed False"), Pending, "Programmed"},
		{
			"VPC Lattice under another name", "gatewayClassName: mesh",
			strings.Replace(programmed, "type: Accepted", "type: Accepted, message: application-networking.k8s.aws/gateway-api-controller", 1), Ready, "",
		},
		{"new listener", "listeners: [{name: https}, {name: http}]", listener(2, "ResolvedRefs True"), Pending, `"http" has no status`},
		{"stale listener", spec, listener(1, "ResolvedRefs True"), Pending, `"https": condition Accepted is stale`},
		{"unresolved listener", spec, listener(2, "ResolvedRefs False InvalidCertificateRef"), Pending, "InvalidCertificateRef"},
	})
}

func TestRoute(t *testing.T) {
	entry := func(ref string, generation int, resolved string) string {
		return "{parentRef: {" + ref + "}, " + conditions(generation, "Accepted True", "ResolvedRefs "+resolved) + "}"
	}
	accepted := func(ref string) string { return "parents: [" + entry(ref, 2, "True") + "]" }
	const edge = "parentRefs: [{name: edge}]"
	for _, kind := range []string{"HTTPRoute", "GRPCRoute"} {
		judge(t, "gateway.networking.k8s.io/v1 "+kind, []judgement{
			{"defaults spelt out", edge, accepted("group: gateway.networking.k8s.io, kind: Gateway, namespace: shop, name: edge"), Ready, ""},
			{"no status", edge, "", Pending, "parent Gateway shop/edge has no status"},
			{"other namespace", edge, accepted("name: edge, namespace: infra"), Pending, "has no status"},
			{"other group", edge, accepted("name: edge, group: ''"), Pending, "has no status"},
			{"other section", "parentRefs: [{name: edge, sectionName: https}]", accepted("name: edge"), Pending, "section https"},
			{"other port", "parentRefs: [{name: edge, port: 443}]", accepted("name: edge, port: 80"), Pending, "port 443"},
			{"port not repeated", "parentRefs: [{name: edge, port: 443}]", accepted("name: edge"), Ready, ""},
			{"second parent", "parentRefs: [{name: edge}, {name: inner}]", accepted("name: edge"), Pending, "shop/inner"},
			{"unresolved", edge, "parents: [" + entry("name: edge", 2, "False BackendNotFound") + "]", Pending, "BackendNotFound"},
			{"stale", edge, "parents: [" + entry("name: edge", 1, "True") + "]", Pending, "stale"},
			{"entry left behind", edge, "parents: [" + entry("name: edge", 1, "True") + "," + entry("name: edge", 2, "True") + "]", Ready, ""},
		})
	}
}
