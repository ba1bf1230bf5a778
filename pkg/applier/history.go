package applier

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/source/revision"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Revision is one plan that a set has applied.
type Revision struct {
	Number int
	Time   time.Time
	Caller string
	// Outcome is "succeeded", "failed" or, for a run that is at work or has died, "unfinished".
	Outcome string
	// Phases are those that it applied.
	Phases []object.Phase
	// Counts has the objects that it changed, and those that failed.
	Counts map[object.Outcome]int
	// RollbackTo is the revision that it returned to, or 0.
	RollbackTo int
	// Stored is false if the set cannot go back to it.
	Stored bool
	// Packaged means that it is of a function's own bundle.
	Packaged bool
	// Charts has the version of each release's chart, by NAMESPACE/NAME.
	Charts map[string]string
}

// Origin is what a set's history says of a run.
type Origin struct {
	Caller string
	// Execution joins the runs of one deployment; see RollbackOptions.Of.
	Execution string
	Packaged  bool
}

// SecretSource takes the references of a revision's secret replacements by key, and returns
// their values. A reference is "" if the bundle had none. cloud.Account.Secrets is one.
type SecretSource func(ctx context.Context, references map[string]string) (map[string]string, error)

// History returns the revisions that a set keeps, oldest first.
func (c *Cluster) History(ctx context.Context, set Set) ([]Revision, error) {
	record, err := c.readHistory(ctx, set, false)
	if err != nil {
		return nil, err
	}
	revisions := make([]Revision, len(record.History.Revisions))
	for i, r := range record.History.Revisions {
		revisions[i] = Revision{
			Number: r.Number, Time: r.Time, Caller: r.Caller, Outcome: string(r.Ending()), Counts: r.Counts,
			Phases:     slices.DeleteFunc(slices.Sorted(maps.Keys(r.Phases)), func(phase object.Phase) bool { return r.Phases[phase].From != 0 }),
			RollbackTo: r.RollbackTo, Stored: r.Slot > 0, Packaged: r.Packaged, Charts: r.Charts(),
		}
	}
	return revisions, nil
}

func (c *Cluster) readHistory(ctx context.Context, set Set, awaitsLock bool) (*inventory.Stored, error) {
	record, err := inventory.ReadToWrite(ctx, c.client, inventory.Set(set), !awaitsLock)
	switch {
	case err != nil:
		return nil, err
	case !record.Exists():
		return nil, object.InvalidInput.Errorf("%w", &NoSetError{Set: set})
	case record.HistoryDamage != nil:
		return nil, object.InvalidInput.Errorf("the history of set %s is damaged (%v): apply its files again, which begins a new one; nothing was changed", set.Name, record.HistoryDamage)
	}
	return record, nil
}

func (c *Cluster) stateOf(ctx context.Context, record *inventory.Stored, r inventory.Revision, secrets SecretSource) (revision.State, error) {
	return revision.Reader{Client: c.client, Record: record, Secrets: revision.Secrets(secrets)}.Read(ctx, r)
}

func noRevisions(set Set) error {
	return object.InvalidInput.Errorf("set %s has no revision: the next apply stores one if it changes something, or is given a History of 1 or more", set.Name)
}
