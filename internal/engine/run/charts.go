package run

import (
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/deploy"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file surveys the releases: it finds those that have changed, and renders their charts.

// chart is a release of the plan, in either phase.
type chart struct {
	*deploy.Change
	// fault is why it could not be surveyed.
	fault error
	// bringsKinds means that its CRDs change what later charts can use, and what they render.
	bringsKinds bool

	takeovers   []deploy.Takeover
	definitions []*deploy.Definition
	crdPreviews []Preview
	dropped     []*prune.Removal
}

func hasRelease(objects []*bundle.Object) bool {
	return slices.ContainsFunc(objects, func(o *bundle.Object) bool { return o.Release != nil })
}

// surveyCharts leaves in c.plan the kinds that the charts define. It looks at the other phase only if
// this one may let an object go, since that may be moving to one of the other's charts.
func (p Pass) surveyCharts(ctx context.Context, c *Changes) error {
	if err := p.Releases.Workers.Check(); err != nil && !p.rendersNothing {
		return err
	}
	var own, other []*chart
	recorded := c.engine.Record.Index()
	c.chartOf = map[object.ID]*chart{}
	for _, o := range p.Plan.Objects {
		if o.Release == nil {
			continue
		}
		// A secret may be in the credentials alone, which no object gets.
		inValues := o.HoldsSecretValue && (o.Release.Password == "" || p.Plan.Reveals(string(o.Release.Values)))
		ch := &chart{Change: &deploy.Change{Object: o, Sensitive: inValues || recorded[o.ID()].Secret}}
		p.Return.pin(ch)
		c.chartOf[o.ID()] = ch
		if o.Phase == p.Phase {
			own = append(own, ch)
		} else {
			other = append(other, ch)
		}
	}
	p.readCharts(ctx, c, own)
	if len(c.leavers(p.Phase)) > 0 || slices.ContainsFunc(own, func(ch *chart) bool { return ch.Upgrades() }) || p.DryRun && p.Phase == object.PostHelm {
		p.readCharts(ctx, c, other)
	}
	c.indexMembers()
	var faults []error
	for _, ch := range own {
		// A lookup may find, by then, what another step makes.
		if ch.fault != nil && (ch.Rendering == nil || !ch.LookedUp) {
			entry := ch.Entry(object.Failed)
			entry.Cause = p.Plan.Mask(ch.fault.Error())
			p.Tell(entry)
			faults = append(faults, entry.Err(object.ClassOf(ch.fault)))
		}
	}
	return object.Join(faults...)
}

func (p Pass) readCharts(ctx context.Context, c *Changes, charts []*chart) {
	refs := make([]object.Ref, len(charts))
	for i, ch := range charts {
		refs[i] = ch.Ref
	}
	for i, state := range release.Read(ctx, p.Client, refs...) {
		charts[i].State, charts[i].fault = state, state.Err
	}
	planned := deploy.APIVersionsOf(bundle.Definitions(p.Plan.In(p.Phase)))
	_ = parallel.Each(charts, func(ch *chart) error {
		ch.APIVersions = planned
		if ch.fault == nil {
			ch.fault = p.render(ctx, c, ch)
		}
		return nil
	})
	// A chart is installed after its own crds/ and those of the charts before it, so it is rendered again with what they bring.
	brought := slices.Clip(planned)
	var again []*chart
	for _, ch := range charts {
		if ch.Rendering == nil {
			continue
		}
		ch.bringsKinds = p.Releases.BringsKinds(ctx, ch.Change)
		ch.APIVersions = slices.Concat(brought, deploy.APIVersionsOf(bundle.Definitions(ch.CRDs)))
		if ch.bringsKinds {
			brought = slices.Concat(brought, deploy.APIVersionsOf(ch.Kinds))
		}
		if len(brought) > len(planned) && (ch.Err != nil || p.DryRun) {
			again = append(again, ch)
		}
	}
	_ = parallel.Each(again, func(ch *chart) error {
		ch.fault = p.Releases.Render(ctx, ch.Change)
		return nil
	})
	for _, ch := range charts {
		if ch.Rendering != nil {
			c.plan = c.plan.WithKindsOf(ch.ID(), ch.Kinds)
		}
	}
}

// render does nothing for a release that is current.
func (p Pass) render(ctx context.Context, c *Changes, ch *chart) error {
	if keys := c.engine.Record.Keys(); ch.State.Latest().IsAtWork(keys) && !p.DryRun && ch.Phase == p.Phase {
		state, err := p.Releases.AwaitTurn(ctx, ch.Ref, keys, ch.Timeout())
		if err != nil {
			return err
		}
		ch.State = state
	}
	if c.delivery != inventory.Due {
		return nil
	}
	if err := p.Releases.Identify(ctx, ch.Change); err != nil || ch.IsCurrent() || p.rendersNothing {
		return err
	}
	ch.Retreats = ch.GoesBack || p.RequestID != "" && ch.undoesARequest(c.engine.Record.Index()[ch.ID()])
	return p.Releases.Render(ctx, ch.Change)
}

// undoesARequest reports that a stack asks for what the release has had, or for something else than what has just failed.
func (ch *chart) undoesARequest(recorded inventory.Entry) bool {
	failed := ch.State.WasDeployed() && !ch.State.IsIntact() && ch.State.Latest().Digest() != ch.Digest
	return failed || slices.Contains(recorded.Earlier[:], ch.Digest)
}

// indexMembers notes which objects the rendered charts are about to hold, and to drop.
func (c *Changes) indexMembers() {
	c.releaseOf, c.leaving = map[object.ID]object.Ref{}, map[object.ID]object.Ref{}
	for _, ch := range c.chartOf {
		if ch.Rendering == nil {
			continue
		}
		for _, o := range slices.Concat(ch.Members, ch.CRDs) {
			c.releaseOf[o.ID()] = ch.Ref
		}
		for _, o := range ch.Dropped() {
			c.leaving[o.ID()] = ch.Ref
		}
	}
}

// providers returns the releases that must be applied before a step, whatever its tier.
func (c *Changes) providers(s *step) (releases []*step) {
	if len(c.releases) == 0 {
		return nil
	}
	users := []*bundle.Object{s.target.Object}
	if s.chart != nil && s.chart.Rendering != nil {
		users = append(users, s.chart.Members...)
	}
	needed := map[object.ID]bool{}
	for _, o := range users {
		definition, _ := c.plan.Definition(o.GroupKind())
		needed[definition.CRD], needed[c.releaseOf[idOf(kinds.Namespace, "", o.Namespace)].ID()] = true, true
	}
	if s.GroupKind() != kinds.Namespace { // a manifest for a chart's object is a patch of it
		needed[c.releaseOf[s.ID()].ID()] = true
	}
	isEarlier := s.chart != nil
	for _, other := range c.releases {
		isEarlier = isEarlier && other != s
		if other != s && other.Outcome == object.Planned && (needed[other.ID()] || isEarlier && other.chart.bringsKinds) {
			releases = append(releases, other)
		}
	}
	return releases
}

// makesNamespace reports whether a release of this pass, or of the base phase before a dry run, creates a namespace.
func (c *Changes) makesNamespace(name string, dryRun bool) bool {
	for _, ch := range c.chartOf {
		made := ch.Release.CreateNamespace && ch.Namespace == name || c.releaseOf[idOf(kinds.Namespace, "", name)] == ch.Ref
		if made && (dryRun || c.stepOf[ch.ID()] != nil) {
			return true
		}
	}
	return false
}
