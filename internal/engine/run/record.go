package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// lock records the intent under the set's lock, if there is anything to write. The context that it returns ends with that lock.
func (p Pass) lock(ctx context.Context, c *Changes) (locked context.Context, err error) {
	if p.DryRun || c.engine.Record.Set.Name == "" {
		return ctx, nil
	}
	attempt := p.attemptOf(c)
	if !p.needsLock(c) && !c.engine.Record.History.IsBehind(attempt) {
		return ctx, nil
	}
	entries := make([]inventory.Entry, 0, len(c.steps))
	for _, s := range c.steps {
		if s.Outcome == object.Planned {
			s.entry = p.intent(ctx, c, s)
		} else if p.RequestID != "" && c.resumed == nil {
			s.entry.Earlier = [2]string{} // the request that changed it can no longer be rolled back
		}
		if s.entry.Name != "" { // a spared Job may not be the set's any more
			entries = append(entries, s.entry)
		}
	}
	p.claim(c)
	if err := p.makeRecordNamespace(ctx, c); err != nil {
		return nil, err
	}
	p.beginRevision(c, attempt)
	c.engine.Record.Put(entries...)
	c.engine.Record.Begin(p.RequestID)
	if c.engine.Lock, locked, err = c.engine.Record.Lock(ctx, p.Client); err == nil {
		c.storePlan(locked)
	}
	return locked, err
}

func (p Pass) needsLock(c *Changes) bool {
	return p.RequestID != "" || c.resumed != nil || c.engine.Record.AwaitsOther(p.Invocation) ||
		slices.ContainsFunc(c.steps, func(s *step) bool { return s.Outcome == object.Planned || s.entry.Provisional || s.entry.Unconfirmed }) ||
		len(finding.Having(c.declared, object.Planned)) > 0 ||
		len(c.leavers(p.Phase)) > 0 && c.plan.Doubt() == ""
}

// intent lists an object before it is written, and without a uid until the result is known: a run that dies here leaves no orphan.
func (p Pass) intent(ctx context.Context, c *Changes, s *step) inventory.Entry {
	recorded, live := s.target.Recorded, s.target.Live
	entry := inventory.Entry{
		Ref: s.Ref, Phase: p.Phase, Role: cmp.Or(s.ownership.Role, recorded.Role),
		Unconfirmed: recorded.Name == "" || recorded.Unconfirmed, Restore: s.target.Annotations.On(marks.Restore),
		Secret: recorded.Secret || s.target.HoldsSecretValue,
	}
	if p.RequestID != "" || c.engine.Record.Owner != "" { // a stack may yet roll back, whatever else has run since
		entry.Earlier = recorded.Applied()
	}
	switch missing := live == nil && s.unread == nil || live != nil && live.Terminating(); {
	case missing && c.engine.Record.Saved(s.ID()).State == nil: // the set will create it
	case recorded.Name != "":
		entry.Inherited, entry.Provisional, entry.Received = recorded.Inherited, recorded.Provisional, recorded.Received
	case live == nil || c.predatesTheSet(ctx, s):
		entry.Inherited, entry.Provisional = true, true
	default:
		entry.Received = true
	}
	if s.chart != nil {
		return releaseIntent(s, entry)
	}
	return entry
}

func (c *Changes) predatesTheSet(ctx context.Context, s *step) bool {
	facts := ownership.Facts{Keys: c.engine.Record.Keys(), Live: s.target.Live}
	if facts.Live.Marks().Ours() {
		facts.Others, _ = c.engine.Others.All(ctx, s.ID(), ownership.SetsOn(facts.Live)) // a set that is missed only keeps the object
	}
	return facts.Predates()
}

// makeRecordNamespace applies the namespace of the record ahead of the record, if the bundle is what makes it.
func (p Pass) makeRecordNamespace(ctx context.Context, c *Changes) error {
	s := c.stepOf[object.ID{Kind: kinds.Namespace.Kind, Name: c.engine.Record.Set.Address().Namespace}]
	if s == nil || s.target.Live != nil || s.Outcome != object.Planned {
		return nil
	}
	p.applyStep(ctx, c, s)
	if err := s.Failure(); err != nil {
		return fmt.Errorf("%w; it is the recordNamespace, so nothing else was applied", err)
	}
	return nil
}

// commit writes down what became of each object, and unlocks the set.
func (p Pass) commit(ctx context.Context, c *Changes, ending inventory.Ending) error {
	if c.engine.Lock == nil {
		return nil
	}
	c.awaitPlan()
	ctx, stop := graceperiod.During(ctx)
	defer stop()
	p.leave(ctx, c, ending == inventory.Unfinished)
	p.endRevision(ctx, c, ending)
	record, succeeded := c.engine.Record, ending == inventory.Succeeded
	for i, entry := range record.Entries {
		switch s := c.stepOf[entry.ID()]; {
		case s != nil:
			entry = s.entry
			// Another resource can still fail the stack, and have the Update that added the object undone.
			addedByUpdate := p.Owner != "" && len(record.Requests) > 0 && (s.target.Recorded.Name == "" || s.target.Recorded.Unconfirmed)
			entry.Inherited = entry.Inherited && (s.Outcome != object.Created || entry.Origin == marks.Adopted)
			entry.Provisional = entry.Provisional && entry.Inherited && (!succeeded || addedByUpdate)
			entry.Unconfirmed = entry.Unconfirmed && !succeeded
		case succeeded && p.Owner != "" && entry.Phase == p.Phase && c.plan.Find(entry.ID()) != nil:
			// It has moved to the other phase, which in a stack is another resource's set.
			entry.Released = true
		}
		record.Entries[i] = entry
	}
	if succeeded && p.RequestID != "" {
		record.Complete(p.RequestID, p.Owner, c.outline())
	}
	if err := record.FinishMove(ctx, p.Client); err != nil {
		c.warn("the set's record has moved, but the old one could not be removed: " + err.Error())
	}
	return c.engine.Lock.Unlock(ctx)
}

// recordRefusal remembers a stack's request that failed before its first write, so that it is not applied if it
// is delivered again after its rollback. Invalid input would be refused again, and so costs no write.
func (p Pass) recordRefusal(ctx context.Context, c *Changes, refusal error) {
	if p.RequestID == "" || p.DryRun || c.engine == nil || c.engine.Record.Set.Name == "" || object.ClassOf(refusal) == object.InvalidInput {
		return
	}
	if !c.surveyed && !c.engine.Record.Exists() { // a new record would hide one that is yet to move here
		return
	}
	ctx, stop := graceperiod.During(ctx)
	defer stop()
	c.engine.Record.Begin(p.RequestID)
	c.engine.Record.Claim(p.Invocation, c.resumed)
	c.engine.Record.Leave(false)
	if lock, _, err := c.engine.Record.Lock(ctx, p.Client); err == nil {
		_ = lock.Unlock(ctx) // the refusal stands in any case
	}
}
