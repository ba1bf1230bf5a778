package bundle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// laterEvents are those of the hooks that `helm template` prints, but that no install or upgrade runs.
var laterEvents = []string{"test", "test-success", "test-failure", "pre-delete", "post-delete", "pre-rollback", "post-rollback"}

func (o *Object) isLaterHook() bool {
	for event := range strings.SplitSeq(o.Annotations[marks.Hook], ",") {
		if !slices.Contains(laterEvents, strings.ToLower(strings.TrimSpace(event))) {
			return false
		}
	}
	return true
}

// skipHooks keeps a chart's clean-up Job from running when the chart is installed.
func (p *Plan) skipHooks() {
	p.hooks = keep(p.Objects, (*Object).isLaterHook)
	p.Objects = slices.DeleteFunc(p.Objects, (*Object).isLaterHook)
}

func (p *Plan) hookWarnings() (warnings []string) {
	for _, o := range p.hooks {
		cause := fmt.Sprintf("it is a Helm hook for %q, and so is skipped: a HelmRelease runs a chart's hooks as Helm does; to apply it anyway, remove %s",
			o.Annotations[marks.Hook], marks.Hook)
		warnings = append(warnings, o.faultOn(o.Line, p.secrets.mask(cause)).Error())
	}
	return warnings
}

// Holds reports whether the bundle has a manifest of an object. That of a
// skipped hook counts: an earlier version may have applied it, and it has not left.
func (p *Plan) Holds(id object.ID) bool {
	return p.Find(id) != nil || slices.ContainsFunc(p.hooks, func(o *Object) bool {
		// Only a cluster could say whether its kind has a namespace.
		hook := o.ID()
		return hook.Group == id.Group && hook.Kind == id.Kind && hook.Name == id.Name && (hook.Namespace == id.Namespace || hook.Namespace == "" || id.Namespace == "")
	})
}

// Holding returns the plan with these objects held like hooks, so that they are neither applied nor pruned.
func (p *Plan) Holding(refs []object.Ref) *Plan {
	isHeld := func(o *Object) bool {
		return slices.ContainsFunc(refs, func(ref object.Ref) bool { return ref.ID() == o.ID() })
	}
	rest := *p
	rest.digests, rest.hooks = new(p.Digests()), slices.Clone(p.hooks)
	for _, ref := range refs {
		rest.hooks = append(rest.hooks, &Object{Ref: ref})
	}
	rest.Objects = slices.DeleteFunc(slices.Clone(p.Objects), isHeld)
	rest.relink() // it had no duplicates
	return &rest
}

// SkippedHooks returns the identities of the hooks that are not applied.
func (p *Plan) SkippedHooks() (ids []object.ID) {
	for _, o := range p.hooks {
		ids = append(ids, o.ID())
	}
	return ids
}
