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

// lookAtNamespaces saves a first run the round trip of checkNamespaces. A later one has objects that vouch for theirs.
func (r *Run) lookAtNamespaces(ctx context.Context) {
	if r.engine.Record.Exists() || r.engine.Record.Set.Name == "" {
		return
	}
	names := map[string]bool{}
	for _, s := range r.all {
		if s.Namespace != "" && r.stepOf[idOf(kinds.Namespace, "", s.Namespace)] == nil {
			names[s.Namespace] = true
		}
	}
	_ = parallel.Each(slices.Collect(maps.Keys(names)), func(name string) error { r.lacksNamespace(ctx, name); return nil })
}

// lacksNamespace is false without the right to look, and leaves it to the writes.
func (r *Run) lacksNamespace(ctx context.Context, name string) bool {
	if _, isSeen := r.seenNamespaces.Load(name); isSeen {
		return false
	}
	namespace, err := r.Client.GetMetadata(ctx, kube.Namespaces.At("", name))
	if namespace != nil || kube.IsForbidden(err) {
		r.seenNamespaces.Store(name, true)
	}
	return namespace == nil && err == nil
}

// checkNamespaces fails the steps whose namespace does not exist, and is not about to.
func (r *Run) checkNamespaces(ctx context.Context) {
	residents := map[string][]*step{}
	for _, s := range r.planned(r.all) {
		id := idOf(kinds.Namespace, "", s.Namespace)
		comes := r.stepOf[id] != nil || r.DryRun && r.desired.Find(id) != nil || len(r.manifests.After(s.outermost().manifest)) > 0 // what it waits for may make it
		if release := r.releaseAround(s); s.Namespace != "" && !comes && (release == nil || !release.hasPreHooks()) {               // and so may a hook
			residents[s.Namespace] = append(residents[s.Namespace], s)
		}
	}
	for _, s := range r.all {
		if s.target.Live != nil {
			delete(residents, s.Namespace)
		}
	}
	_ = parallel.Each(slices.Collect(maps.Keys(residents)), func(name string) error {
		if r.lacksNamespace(ctx, name) {
			for i, s := range residents[name] {
				remedy := "add it to the bundle's base phase"
				if s.manifest.Release != nil {
					remedy = "set spec.createNamespace"
				}
				s.Fail(object.InvalidInput.Errorf("the namespace %s does not exist: check its spelling, or %s", name, remedy))
				s.Blocked = i > 0
			}
		}
		return nil
	})
}
