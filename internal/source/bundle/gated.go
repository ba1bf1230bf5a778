package bundle

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file knows which objects a closed gate keeps out of the plan.

// gatedObject is an object of a skipped file. Its fields are patterns, in which a token stands for any text.
type gatedObject struct {
	kind, namespace, name string
	gates                 []string
}

// closedGates returns the gates among a file's open tokens.
func (r *replacer) closedGates(open []string) []string {
	return slices.DeleteFunc(slices.Clone(open), func(token string) bool { return !slices.Contains(r.gates, token) })
}

func (l *loader) noteGated(text string, gates []string) {
	if len(gates) == 0 {
		return
	}
	pattern := func(written string) string { return cmp.Or(globSigns.Replace(written), "*") }
	replaced, _, _ := l.replacer.replace(text) // the file is not applied, so no fault of it counts
	for doc, err := range document.SplitLeniently(withoutTokens(cmp.Or(replaced, text))) {
		var ref object.Ref // what does not parse may be anything
		if err == nil {
			ref = refOf(doc)
		}
		l.plan.gated = append(l.plan.gated, gatedObject{pattern(ref.Kind), pattern(ref.Namespace), pattern(ref.Name), gates})
	}
}

// IsGated reports an object that a closed gate is known to keep out of the plan. A name that is only a token could be any.
func (p *Plan) IsGated(id object.ID) bool {
	return len(p.gatesOf(id, slices.DeleteFunc(slices.Clone(p.gated), func(o gatedObject) bool { return o.name == "*" }))) > 0
}

// gatesOf returns the closed gates, as tokens, that keep an object out of the plan or have it deleted.
func (p *Plan) gatesOf(id object.ID, among []gatedObject) (gates []string) {
	matches := func(pattern, text string) bool { return matchesAny([]string{pattern}, text) }
	for _, o := range among {
		if matches(o.kind, id.Kind) && matches(o.name, id.Name) && (id.Namespace == "" || matches(o.namespace, id.Namespace)) {
			gates = append(gates, o.gates...)
		}
	}
	for _, feature := range p.Settings.Features {
		// A list may give a cluster-scoped object a namespace.
		isListed := slices.ContainsFunc(feature.Prune, func(ref object.Ref) bool {
			return ref.Kind == id.Kind && ref.Name == id.Name && (id.Namespace == "" || ref.Namespace == id.Namespace)
		})
		if isListed && p.disables(feature) {
			gates = append(gates, feature.token())
		}
	}
	return gates
}

// ForgottenGate returns the name of a gate that would delete an object only for want of a value, or "".
func (p *Plan) ForgottenGate(id object.ID) string {
	gates := p.gatesOf(id, p.gated)
	if !p.needsOff || len(gates) == 0 || slices.ContainsFunc(gates, func(gate string) bool { return slices.Contains(p.off, gate) }) {
		return ""
	}
	return strings.Trim(gates[0], "{}")
}

// closeGates notes the gates that are closed on purpose.
func (p *Plan) closeGates(off []string, r *replacer) error {
	for _, name := range off {
		gate := Feature{Gate: strings.Trim(name, "{}")}.token()
		switch {
		case !slices.Contains(r.gates, gate):
			return object.InvalidInput.Errorf("%s is to be off, but is no gate: the features of applier.yaml have %s", name, cmp.Or(strings.Join(r.gates, ", "), "none"))
		case r.isKey(gate):
			return object.InvalidInput.Errorf("the gate %s is both off and given a value: remove one", name)
		}
		p.off = append(p.off, gate)
	}
	return nil
}
