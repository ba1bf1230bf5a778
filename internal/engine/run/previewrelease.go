package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file shows a release's own part of a change: its chart, its values and its hooks.

func (r *Run) previewRelease(ctx context.Context, s *step, p *Preview) {
	change, want := object.Change{Entry: s.Entry}, r.renderingOf(s.ID())
	defer func() { p.Changes = append(p.Changes, change) }()
	if want == nil || want.Record == nil {
		change.Cause = cmp.Or(change.Cause, "the set takes it over, with no new Helm revision")
		return
	}
	deployed, old := &release.Record{}, mask.Fingerprints(nil)
	if revisions := want.State.InPlay(); len(revisions) > 0 {
		var err error
		if deployed, err = revisions[len(revisions)-1].Read(ctx, r.Client); err != nil {
			p.Cautions = append(p.Cautions, fmt.Sprintf("the values and hooks of %s are not shown: %v", s.Ref, err))
			return
		}
		change.Before = describeChart(want.From)
		old, _ = r.secretsOfRelease(ctx, s.Ref)
	}
	// Having been read for the rendering, they have no fault.
	objects, _ := rendering.Objects(want.Object, deployed)
	earlierHooks, _ := rendering.Hooks(want.Object, deployed, "", 0)
	hooks := slices.Concat(want.PreHooks, want.PostHooks)
	p.Hooks = append(p.Hooks, r.previewHooks(want, hooks, earlierHooks, old)...)

	if len(want.State.InPlay()) > 0 && want.State.Revision(deployed.Version).Digest() == "" { // `helm --set` may have given it anything
		old = mask.Everything
	}
	nextHooks, _ := rendering.Hooks(want.Object, want.Record, "", 0)
	before, after := changedValues(deployed.Values(), want.Record.Values())
	m := masking{old: old, next: want.Secrets, reveals: r.desired.Reveals}
	if r.MasksAll {
		m.next = mask.Everything
	}
	m.maskValues(before, after, want.Record.Values(), textsOf(withHooks(objects, earlierHooks)), textsOf(withHooks(want.Objects, nextHooks)))
	if change.After = describeChart(want.To); len(after) > 0 {
		change.After += asYAML(after)
	}
	if len(before) > 0 {
		change.Before += asYAML(before)
	}
	if change.Before == change.After && change.Cause == "" {
		change.Cause = "a new Helm revision, of the same version and values"
	}
}

func withHooks(objects []*bundle.Object, hooks []*rendering.Hook) []*bundle.Object {
	for _, hook := range hooks {
		objects = slices.Concat(objects, hook.Objects)
	}
	return objects
}

func describeChart(chart rendering.ChartName) string {
	return asYAML(map[string]any{"chart": chart.Name, "version": chart.Version})
}

func (r *Run) previewHooks(want *rendering.Rendering, hooks, earlier []*rendering.Hook, old mask.Fingerprints) (shown []object.Change) {
	for i, hook := range hooks {
		if slices.ContainsFunc(hooks[:i], func(first *rendering.Hook) bool { return first.Hook == hook.Hook }) {
			continue
		}
		for _, o := range hook.Objects {
			before, after := earlierBody(o, earlier), o.Body().Object
			r.maskingOf(o, old).maskObject(o, before, after)
			shown = append(shown, object.Change{Entry: hookEntry(o, hook, want.Ref, string(want.Action)), Before: asYAML(before), After: asYAML(after)})
		}
	}
	return shown
}

// earlierBody also finds a hook whose name ends otherwise in each revision.
func earlierBody(o *bundle.Object, among []*rendering.Hook) (body map[string]any) {
	stem := func(name string) string { return name[:strings.LastIndex(name, "-")+1] }
	for _, hook := range among {
		for _, was := range hook.Objects {
			if was.ID() == o.ID() {
				return was.Body().Object
			}
			if was.Kind == o.Kind && o.RunsToAnEnd() && stem(was.Name) == stem(o.Name) && strings.ContainsAny(o.Name[len(stem(o.Name)):], "0123456789") {
				body = was.Body().Object
			}
		}
	}
	return body
}

func hookEntry(o *bundle.Object, hook *rendering.Hook, of object.Ref, action string) object.Entry {
	events := slices.DeleteFunc(slices.Clone(hook.Events), func(event string) bool { return !strings.HasSuffix(event, "-"+action) })
	return object.Entry{Ref: o.Ref, Phase: o.Phase, Outcome: object.Planned, Cause: strings.Join(events, " and ") + " hook of " + of.String()}
}
