package run

import (
	"context"
	"maps"
	"slices"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// checkNamespaces fails the steps whose namespace does not exist, and is not about to.
func (p Pass) checkNamespaces(ctx context.Context, c *Changes) {
	residents := map[string][]*step{}
	for _, s := range c.planned() {
		id := idOf(kinds.Namespace, "", s.Namespace)
		comes := c.stepOf[id] != nil || p.DryRun && c.plan.Find(id) != nil || len(c.plan.After(s.target.Object)) > 0 // what it waits for may make it
		if s.Namespace != "" && !comes && !c.makesNamespace(s.Namespace, p.DryRun) {
			residents[s.Namespace] = append(residents[s.Namespace], s)
		}
	}
	for _, s := range c.steps {
		if s.target.Live != nil {
			delete(residents, s.Namespace)
		}
	}
	_ = parallel.Each(slices.Collect(maps.Keys(residents)), func(name string) error {
		// Without the right to look, the writes find it out.
		if namespace, err := p.Client.GetMetadata(ctx, kube.Namespaces.At("", name)); namespace == nil && err == nil {
			for i, s := range residents[name] {
				remedy := "add it to the bundle's base phase"
				if s.chart != nil {
					remedy = "set spec.createNamespace"
				}
				s.Fail(object.InvalidInput.Errorf("the namespace %s does not exist: check its spelling, or %s", name, remedy))
				s.Blocked = i > 0
			}
		}
		return nil
	})
}
