package applier

import (
	"context"
	"sync"

	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/internal/windup"
	"github.com/eksapply/eksapply/pkg/object"
)

// recordIntent lists each object before it is written, and forgets its uid
// until the result is known: a run that dies here leaves no orphan.
func (p *pass) recordIntent(ctx context.Context) {
	inSomeSet := sync.OnceValue(func() map[object.ID]bool { return inventory.Mentioned(ctx, p.client, p.record.Set.Namespace) })
	entries := make([]inventory.Entry, len(p.steps))
	for i, s := range p.steps {
		recorded := s.target.Recorded
		if entries[i] = recorded; s.Outcome != object.Planned {
			continue
		}
		entry := inventory.Entry{Ref: s.Ref, Phase: p.Phase, Secret: recorded.Secret || s.target.HoldsSecretValue}
		switch live := s.target.Live; {
		case live == nil && s.unread == nil, live != nil && live.Terminating(): // the set will create it
		case recorded.Name != "":
			entry.Inherited, entry.OnTrial = recorded.Inherited, recorded.OnTrial
		case live != nil && live.Annotations[marks.Holder] == p.engine.Set: // only the record was lost
		case live != nil && !live.Marks().Ours(), !inSomeSet()[s.ID()]:
			entry.Inherited, entry.OnTrial = true, true
		}
		entries[i] = entry
	}
	p.record.Put(entries...)
}

// recordResult writes down what became of each object, and unlocks the set.
func (p *pass) recordResult(ctx context.Context, succeeded bool) error {
	for i, entry := range p.record.Entries {
		switch s := p.stepOf[entry.ID()]; {
		case s != nil:
			if s.proof.UID != "" {
				s.proof.Inherited, s.proof.OnTrial = entry.Inherited && s.Outcome != object.Created, entry.OnTrial
				entry = s.proof
			}
			// Another resource can still fail the stack, and have the Update that added the object undone.
			addedByUpdate := p.Owner != "" && len(p.record.Requests) > 0 && s.target.Recorded.Name == ""
			entry.OnTrial = entry.OnTrial && entry.Inherited && (!succeeded || addedByUpdate)
		case succeeded && p.Owner != "" && entry.Phase == p.Phase && p.plan.Find(entry.ID()) != nil:
			// It has moved to the other phase, which in a stack is another resource's set.
			entry.Released = true
		}
		p.record.Entries[i] = entry
	}
	if succeeded && p.RequestID != "" {
		p.record.Complete(p.RequestID, p.Owner)
	}
	ctx, stop := windup.During(ctx)
	defer stop()
	return p.lock.Unlock(ctx)
}
