package applier

import "github.com/eksapply/eksapply/internal/caller/rbac"

// RBAC returns, as YAML, the least roles with which a Kubernetes group can
// apply, validate, prune and tear down this plan, and their bindings. The
// warnings name what had to be guessed without a cluster.
func (p *Plan) RBAC(group string) (manifests []byte, warnings []string) {
	needed := rbac.For(p.plan)
	return needed.Manifests(group), needed.Guesses()
}
