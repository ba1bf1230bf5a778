package applier

import "github.com/eksapply/eksapply/internal/caller/rbac"

// RBAC returns, as YAML, the least roles with which a Kubernetes group can
// apply, validate, prune and tear down this plan, and their bindings. The
// warnings name what had to be guessed without a cluster, and the namespaces that must exist.
func (p *Plan) RBAC(group string) (manifests []byte, warnings []string) {
	needed := rbac.For(p.plan)
	warnings = needed.Guesses()
	for _, namespace := range needed.NewNamespaces() {
		warnings = append(warnings, "a Role needs its namespace before the bundle can make it: if it is missing, run `kubectl create namespace "+namespace+"` first")
	}
	return needed.Manifests(group), warnings
}
