package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// survey reads the record and the live objects, in two round trips, and sorts
// the steps into those that are settled and those that need a write.
func (p Pass) survey(ctx context.Context) (*Changes, error) {
	c := &Changes{plan: p.Plan, report: p.Plan.Report()}
	var resources map[schema.GroupVersionKind]kube.Resource
	findKinds := func() (err error) {
		resources, err = p.resolveKinds(ctx)
		return err
	}
	var err error
	if !hasRelease(p.Plan.Objects) {
		err = parallel.Do(findKinds, func() error { return p.readRecord(ctx, c) })
	} else if err = p.readRecord(ctx, c); err == nil {
		if err = p.surveyCharts(ctx, c); err == nil {
			p.Plan = c.plan // which has the charts' kinds
			err = findKinds()
		}
	}
	if err != nil {
		return c, err
	}
	if c.plan, err = placed(p.Plan, resources); err != nil {
		return c, err
	}
	if err := p.checkMemory(ctx, c); err != nil {
		return c, err
	}
	_ = parallel.Do(
		func() error { p.readSteps(ctx, c, resources); return nil },
		func() error { c.declared = prune.Declared(ctx, p.Client, c.plan, p.Phase); return nil },
	)
	if err := p.followMove(ctx, c); err != nil {
		return c, err
	}
	p.sortSteps(ctx, c)
	c.warnOfReleases()
	p.warnOfMoves(c)
	c.surveyed = true
	if p.Phase == object.PostHelm && p.Plan.FromText && len(c.steps) == 0 {
		c.warn("nothing was applied: only files named post-helm-* are in the post-Helm phase")
	}
	return c, nil
}

func (p Pass) readRecord(ctx context.Context, c *Changes) error {
	set := inventory.Set{Name: p.Plan.Settings.Name, Namespace: cmp.Or(p.Plan.Settings.RecordNamespace, inventory.DefaultNamespace)}
	record, err := inventory.ReadToWrite(ctx, p.Client, set, p.DryRun)
	if err != nil {
		return err
	}
	return p.useRecord(ctx, c, record)
}

func (p Pass) useRecord(ctx context.Context, c *Changes, record *inventory.Stored) error {
	var err error
	if c.resumed, err = record.Admit(p.Invocation); err != nil {
		return err
	}
	if err := p.checkReturn(record); err != nil {
		return err
	}
	delivery, err := record.Delivery(ctx, p.Client, p.RequestID)
	if err == nil {
		c.delivery = delivery
		c.engine = &apply.Engine{
			Client: p.Client, Record: record, Others: record.Others(p.Client),
			Adopt: p.Plan.Settings.Adopt, DryRun: p.DryRun, ForStack: p.RequestID != "", GoingBack: p.Return != nil,
		}
	}
	return err
}

func (p Pass) readSteps(ctx context.Context, c *Changes, resources map[schema.GroupVersionKind]kube.Resource) {
	objects := c.plan.In(p.Phase)
	var (
		addresses []kube.Address
		bulks     []memory.Bulk
	)
	for _, o := range objects {
		if o.Release == nil {
			addresses = append(addresses, resources[o.GroupVersionKind()].At(o.Namespace, o.Name))
			bulks = append(bulks, memory.BulkOf(o.JSON))
		}
	}
	readings := p.Client.ReadLike(ctx, addresses, bulks, func(kind schema.GroupKind) bool { return p.Previews || apply.NeedsContent(kind) })
	c.steps, c.stepOf = make([]*step, len(objects)), make(map[object.ID]*step, len(objects))
	for i, o := range objects {
		s := &step{target: apply.Target{Object: o}, chart: c.chartOf[o.ID()]}
		if read := i - len(c.releases); s.chart == nil {
			s.target.At, s.target.Live, s.unread = addresses[read], readings[read].Live, readings[read].Err
		} else {
			s.target.Live, c.releases = s.chart.State.Live(), append(c.releases, s)
		}
		s.Entry = o.Entry(object.Planned)
		c.steps[i], c.stepOf[o.ID()] = s, s
		if order.GovernsPods(o.GroupKind()) {
			c.governing = append(c.governing, s)
		}
	}
	_ = parallel.Each(slices.DeleteFunc(slices.Clone(c.steps), func(s *step) bool { return s.target.Live != nil || s.chart != nil || kinds.BuiltIn(s.GroupKind()) }), func(s *step) error {
		p.readUnderOldVersion(ctx, c, s)
		return nil
	})
}

// readUnderOldVersion finds the object of a manifest that moves to a version which its CRD is yet to gain.
func (p Pass) readUnderOldVersion(ctx context.Context, c *Changes, s *step) {
	definition, planned := c.plan.Definition(s.GroupKind())
	if crd := c.stepOf[definition.CRD]; !planned || s.unread != nil || crd != nil && crd.target.Live == nil {
		s.unserved = planned && s.unread == nil
		return
	}
	switch at, err := p.Client.Locate(ctx, s.Ref); {
	case errors.Is(err, kube.ErrNotServed):
		s.unserved = true
	case err == nil && at.Kind != s.GroupVersionKind():
		s.unserved = true
		s.target.Live, s.unread = p.Client.Get(ctx, at)
	}
}

func (p Pass) sortSteps(ctx context.Context, c *Changes) {
	recorded := c.engine.Record.Index()
	c.engine.Others = c.engine.Record.Others(p.Client, slices.Collect(maps.Keys(c.stepOf))...)
	for _, s := range c.steps {
		s.entry = recorded[s.ID()]
		s.target.Recorded = s.entry
		if s.chart != nil {
			p.sortRelease(ctx, c, s)
			continue
		}
		s.target.At.Sensitive = s.target.Sensitive() || s.entry.Secret // a refusal may quote the value that is live
		if s.unread == nil {
			s.ownership, s.unread = c.engine.Ownership(ctx, s.target)
		}
		p.hashConfig(ctx, c, s)
		c.resume(s)
		if p.Plan.JobsHaveRun && s.GroupKind() == kinds.Job {
			s.spare()
		}
		if s.spared || s.unread != nil || s.unserved || !c.engine.Settled(s.target, s.ownership) {
			continue
		}
		if s.target.Live == nil { // a Job that has run, and that no write could move to this phase
			s.entry.Phase, s.entry.Released = p.Phase, false
		}
		if s.entry.Phase == p.Phase && !s.entry.Released {
			s.settle(object.Unchanged, s.target.Live)
		}
	}
}
