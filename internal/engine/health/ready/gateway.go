package ready

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func gateway(obj fields) Verdict {
	status := obj.at("status")
	if verdict := conditionsCurrent(status, obj.generation(), "Accepted", "Programmed"); verdict.State != Ready {
		return verdict
	}
	hasValue := func(address fields) bool { return strings.TrimSpace(address.text("value")) != "" }
	if !slices.ContainsFunc(status.list("addresses"), hasValue) && !isLattice(obj) {
		return pending("has no address")
	}
	for _, listener := range obj.at("spec").list("listeners") {
		name := listener.text("name")
		reported := status.find("listeners", "name", name)
		if reported == nil {
			return pending("listener %q has no status", name)
		}
		verdict := conditionsCurrent(reported, obj.generation(), "Accepted", "ResolvedRefs", "Programmed")
		if verdict.State != Ready {
			return pending("listener %q: %s", name, verdict.Reason)
		}
	}
	return passed
}

// isLattice reports a Gateway of VPC Lattice, where addresses belong to routes: it shows one only
// once a route attaches. Whatever the class is called, the controller signs the condition.
func isLattice(gateway fields) bool {
	return gateway.at("spec").text("gatewayClassName") == "amazon-vpc-lattice" ||
		gateway.at("status").condition("Accepted").text("message") == "application-networking.k8s.aws/gateway-api-controller"
}

func route(obj fields) Verdict {
	for _, ref := range obj.at("spec").list("parentRefs") {
		if verdict := acceptedBy(parentOf(obj, ref), obj); verdict.State != Ready {
			return verdict
		}
	}
	return passed
}

// acceptedBy is content with one good entry for the parent: each controller writes its own, and
// one that no longer serves the parent may have left its entry behind.
func acceptedBy(wanted parent, route fields) Verdict {
	verdict := pending("parent %s has no status", wanted)
	for _, reported := range route.at("status").list("parents") {
		if !wanted.matches(parentOf(route, reported.at("parentRef"))) {
			continue
		}
		conditions := conditionsCurrent(reported, route.generation(), "Accepted", "ResolvedRefs")
		if conditions.State == Ready {
			return passed
		}
		verdict = pending("parent %s: %s", wanted, conditions.Reason)
	}
	return verdict
}

// parent is a route's parentRef with its defaults filled in.
type parent struct {
	group, kind, namespace, name, section string
	port                                  int64
}

func parentOf(route, ref fields) parent {
	group, given := ref["group"].(string) // An empty group is the core one, as for a mesh's Service.
	if !given {
		group = gatewayGroup
	}
	return parent{
		group:     group,
		kind:      cmp.Or(ref.text("kind"), "Gateway"),
		namespace: cmp.Or(ref.text("namespace"), route.at("metadata").text("namespace")),
		name:      ref.text("name"),
		section:   ref.text("sectionName"),
		port:      ref.number("port"),
	}
}

// matches compares ports only where both sides have one, so a controller need not repeat it.
func (p parent) matches(reported parent) bool {
	if p.port == 0 || reported.port == 0 {
		reported.port = p.port
	}
	return p == reported
}

func (p parent) String() string {
	text := fmt.Sprintf("%s %s/%s", p.kind, p.namespace, p.name)
	if p.section != "" {
		text += " section " + p.section
	}
	if p.port != 0 {
		text += fmt.Sprintf(" port %d", p.port)
	}
	return text
}
