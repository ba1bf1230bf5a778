package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// lock records the intent under the set's lock, if there is anything to write. The context that it returns ends with that lock.
func (r *Run) lock(ctx context.Context) (locked context.Context, err error) {
	if r.DryRun || r.engine.Record.Set.Name == "" {
		return ctx, nil
	}
	attempt := r.attempt()
	if !r.needsLock() && !r.engine.Record.History.IsBehind(attempt) {
		return ctx, nil
	}
	r.report.Began = true
	if !r.engine.Record.Lists(r.Phase) { // so that the retry of a first run is guarded too
		r.noteSource()
	}
	r.beginCheckpoints(ctx)
	r.openRevision(attempt)
	r.claim()
	r.recordIntents(ctx, r.all)
	if err := r.makeRecordNamespace(ctx); err != nil {
		return nil, err
	}
	r.engine.Record.Begin(r.Stack.RequestID)
	if r.engine.Lock, locked, err = r.engine.Record.Lock(ctx, r.Client); err == nil {
		r.storePlan(locked)
	}
	return locked, err
}

func (r *Run) needsLock() bool {
	isDue := func(s *step) bool {
		isVerified := s.target.InForce && s.entry != s.target.Recorded // which saves the next run the dry run
		return s.Outcome == object.Planned || s.entry.Provisional || s.entry.Unconfirmed || isVerified
	}
	return r.Stack.RequestID != "" || r.resumed != nil || r.engine.Record.AwaitsOther(r.Invocation) || slices.ContainsFunc(r.all, isDue) ||
		len(finding.Having(r.declared, object.Planned)) > 0 || len(r.certainCandidates()) > 0 || r.changeOfSource() != "" && r.isSourceSettled()
}

// recordIntents lists the steps' objects, and also what the releases drop: once their new revisions are deployed, nothing else does.
func (r *Run) recordIntents(ctx context.Context, steps []*step) {
	entries := slices.DeleteFunc(r.candidates(), func(candidate inventory.Entry) bool { return !candidate.IsMember() })
	for _, s := range steps {
		if s.Outcome == object.Planned {
			s.entry = r.intent(ctx, s)
		}
		if s.entry.Name != "" { // a spared Job may not be the set's any more
			entries = append(entries, s.entry)
		}
	}
	for _, s := range r.releases {
		// A way back leaves the CRDs as they are, and so their entries.
		if s.want.IsFresh && s.fault == nil {
			r.engine.Record.Drop(slices.DeleteFunc(s.members(), func(e inventory.Entry) bool {
				return !e.Shared || s.want.Defines(e.ID()) || s.want.KeepsNamespace(e.Ref)
			})...)
		}
	}
	r.engine.Record.Put(entries...)
}

// intent lists an object before it is written, and without a uid until the result is known: a run that dies here leaves no orphan.
func (r *Run) intent(ctx context.Context, s *step) inventory.Entry {
	recorded, live := s.target.Recorded, s.target.Live
	entry := inventory.Entry{
		Ref: s.Ref, Of: s.manifest.Owner.Release, Phase: r.Phase, Role: cmp.Or(s.ownership.Role, recorded.Role), Shared: r.isShared(s),
		Unconfirmed: recorded.Name == "" || recorded.Unconfirmed, Restore: s.target.Annotations.On(marks.Restore),
		Secret: recorded.Secret || s.target.HoldsSecretValue, Unmet: recorded.Unmet,
	}
	switch missing := live == nil && s.unread == nil || live != nil && live.Terminating(); {
	case missing && r.engine.Record.Saved(s.ID()).State == nil: // the set will create it
	case s.ownership.TakesOver && s.ownership.Origin == marks.Created && !live.Marks().Owner().IsSet(): // it moves within the set
	case recorded.Name != "":
		entry.Inherited, entry.Provisional, entry.Received = recorded.Inherited, recorded.Provisional, recorded.Received
	case live == nil || r.predatesTheSet(ctx, s):
		entry.Inherited, entry.Provisional = true, true
	default:
		entry.Received = true
	}
	if want := r.renderingOf(s.ID()); s.manifest.Release != nil {
		entry.After, entry.Found, entry.Chart, entry.Version = s.manifest.Annotations[marks.After], recorded.Found, recorded.Chart, recorded.Version
		if recorded.Name == "" && want != nil {
			entry.Found = want.State.LastGood().Number
		}
	}
	return entry
}

func (r *Run) predatesTheSet(ctx context.Context, s *step) bool {
	facts := ownership.Facts{Keys: r.engine.Record.Keys(), Live: s.target.Live}
	if facts.Live.Marks().Ours() {
		facts.Others, _ = r.engine.Others.All(ctx, s.ID(), ownership.SetsOn(facts.Live)) // a set that is missed only keeps the object
	}
	return facts.Predates()
}

// makeRecordNamespace applies the namespace of the record ahead of the record, if the bundle is what makes it.
func (r *Run) makeRecordNamespace(ctx context.Context) error {
	s := r.stepOf[kinds.NamespaceID(r.engine.Record.Set.Address().Namespace)]
	if s == nil {
		return nil
	}
	if s = cmp.Or(s.patched, s); s.target.Live != nil || s.Outcome != object.Planned {
		return nil
	}
	if err := s.do(ctx); err != nil {
		r.fail(s, err)
		return fmt.Errorf("%w; it is the recordNamespace, so nothing else was applied", s.Failure())
	}
	r.engine.Record.Put(s.entry)
	return nil
}

// commit writes down what became of each object, and unlocks the set.
func (r *Run) commit(ctx context.Context, ending inventory.Ending) error {
	if r.engine.Lock == nil {
		return nil
	}
	r.awaitPlan()
	ctx, stop := graceperiod.During(ctx)
	defer stop()
	r.endInvocation(ctx, ending == inventory.Unfinished)
	r.closeRevision(ctx, ending)
	record, succeeded := r.engine.Record, ending == inventory.Succeeded
	r.noteResults(succeeded)
	if succeeded && r.isSourceSettled() {
		r.noteSource()
	}
	record.TornDown = slices.DeleteFunc(record.TornDown, func(ref object.Ref) bool {
		s := r.stepOf[ref.ID()]
		return s != nil && s.written || !slices.ContainsFunc(record.All(), func(entry inventory.Entry) bool { return entry.ID() == ref.ID() })
	})
	if succeeded && r.Stack.RequestID != "" {
		record.Complete(r.Stack.RequestID, r.Stack.Owner)
		r.checkpoint()
	}
	isNeeded := func(release object.Ref) bool {
		return len(record.Pinned(release)) > 0 && r.Plan.Find(release.ID()) == nil
	}
	if succeeded {
		if err := prune.PurgeRetired(ctx, r.Client, record, isNeeded); err != nil {
			r.warn(err.Error())
		}
	}
	if err := record.FinishMove(ctx, r.Client); err != nil {
		r.warn("the set's record has moved, but the old one could not be removed: " + err.Error())
	}
	return r.engine.Lock.Unlock(ctx)
}

func (r *Run) noteResults(succeeded bool) {
	record, byKey := r.engine.Record, make(map[inventory.Key]*step, len(r.all))
	for _, s := range r.all {
		byKey[s.key()] = s
	}
	record.Edit(func(entry *inventory.Entry) {
		switch s := byKey[entry.Key()]; {
		case s != nil && s.entry.Name != "":
			*entry = s.entry
			// Another resource can still fail the stack, and have the Update that added the object undone.
			addedByUpdate := r.Stack.Owner != "" && len(record.Requests) > 0 && (s.target.Recorded.Name == "" || s.target.Recorded.Unconfirmed)
			entry.Inherited = entry.Inherited && (s.Outcome != object.Created || entry.Origin == marks.Adopted)
			entry.Provisional = entry.Provisional && entry.Inherited && (!succeeded || addedByUpdate)
			entry.Unconfirmed = entry.Unconfirmed && !succeeded
		case succeeded && r.Stack.Owner != "" && !entry.IsMember() && entry.Phase == r.Phase && r.manifests.Find(entry.ID()) != nil:
			// It has moved to the other phase, which in a stack is another resource's set.
			entry.Released = true
		}
	})
}

// recordRefusal remembers a stack's request that failed before its first write, so that it is not applied if it
// is delivered again after its rollback. Invalid input would be refused again, and so costs no write unless its rollback could not be known.
func (r *Run) recordRefusal(ctx context.Context, refusal error) {
	if r.Stack.RequestID == "" || r.DryRun || r.engine == nil || r.engine.Record.Set.Name == "" {
		return
	}
	if object.ClassOf(refusal) == object.InvalidInput && (!r.lacksCheckpoint() || !r.engine.Record.Exists()) {
		return
	}
	if !r.isObserved && !r.engine.Record.Exists() { // a new record would hide one that is yet to move here
		return
	}
	ctx, stop := graceperiod.During(ctx)
	defer stop()
	r.beginCheckpoints(ctx)
	r.engine.Record.Begin(r.Stack.RequestID)
	r.engine.Record.Claim(r.Invocation, r.resumed)
	r.engine.Record.Leave(false)
	_ = r.engine.Record.Save(ctx, r.Client) // the refusal stands in any case
}
