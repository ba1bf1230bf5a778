package applier

import "github.com/eksapply/eksapply/internal/source/bundle"

// Parsed returns what the engine works on. Only eksapply's own packages can use it.
func (p *Plan) Parsed() *bundle.Plan { return p.plan }
