package applier

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/eksapply/eksapply/pkg/internal/finding"
	"github.com/eksapply/eksapply/pkg/internal/inventory"
	"github.com/eksapply/eksapply/pkg/internal/windup"
	"github.com/eksapply/eksapply/pkg/object"
)

// DeleteOptions steer the deletion of a set.
type DeleteOptions struct {
	// DryRun reports what would be deleted, and writes nothing.
	DryRun bool
	// KeepObjects removes only the record.
	KeepObjects bool
	// KeepAdopted spares the objects that were there before the set: adopted, or left by an earlier set.
	KeepAdopted bool
	// Owner, if set, leaves a set alone whose last completed request had another owner.
	Owner string
	// AnyNamespace looks in other namespaces for a record that is not where the Set says.
	AnyNamespace bool
}

// Delete deletes a set's objects by the rules of pruning, waits until they are
// gone, and then removes the record. It reads only that record: with none, it
// deletes nothing. The report is never nil.
func (c *Cluster) Delete(ctx context.Context, set Set, options DeleteOptions) (*object.Report, error) {
	report := &object.Report{}
	if set.Name == "" {
		return report, object.InvalidInput.Errorf("no set to delete: name one, or give applier.yaml a name")
	}
	work, stop := windup.Before(ctx)
	defer stop()
	job := pruning{Cluster: c, dryRun: options.DryRun, keepAdopted: options.KeepAdopted, patience: 10 * time.Minute}
	for job.lock == nil {
		var err error
		if job.record, err = c.findRecord(work, set, options); err != nil {
			return report, err
		}
		if reason := whyLeaveSet(job.record, options.Owner); reason != "" {
			report.Warnings = []string{reason}
			return report, nil
		}
		if options.DryRun {
			break
		}
		if lock, locked, err := job.record.Lock(work, c.client); err == nil {
			job.lock, work = lock, locked
		} else if !errors.Is(err, inventory.ErrChanged) {
			return report, err
		}
	}

	removals := job.emptySet(work, options.KeepObjects)
	report.Removals = finding.Entries(removals)
	faults := finding.Failures(removals)
	if options.DryRun {
		return report, object.Join(faults...)
	}
	ctx, stopWindingUp := windup.During(ctx)
	defer stopWindingUp()
	if len(faults) > 0 {
		return report, object.Join(append(faults, job.lock.Unlock(ctx))...)
	}
	return report, job.lock.Remove(ctx)
}

func (c *Cluster) findRecord(ctx context.Context, set Set, options DeleteOptions) (*inventory.Stored, error) {
	record, err := c.readRecord(ctx, set, options.DryRun)
	if err != nil || record.Exists() || !options.AnyNamespace {
		return record, err
	}
	found, err := inventory.Find(ctx, c.client, record.Set)
	if err != nil || found == record.Set {
		return record, err
	}
	return c.readRecord(ctx, Set(found), options.DryRun)
}

func whyLeaveSet(record *inventory.Stored, owner string) string {
	switch {
	case !record.Exists():
		return "set " + record.Set.Name + " has no record in namespace " + record.Set.Address().Namespace + ", so nothing was deleted"
	case owner != "" && record.Owner != "" && record.Owner != owner:
		return "set " + record.Set.Name + " now belongs to " + record.Owner + ", so nothing was deleted"
	default:
		return ""
	}
}

func (j pruning) emptySet(ctx context.Context, keepObjects bool) []*removal {
	// The post-Helm phase was applied last, whichever pass wrote the record last.
	entries := slices.Clone(j.record.Entries)
	slices.SortStableFunc(entries, func(a, b inventory.Entry) int { return cmp.Compare(a.Phase, b.Phase) })
	if !keepObjects {
		return j.run(ctx, entries)
	}
	removals := removalsFor(entries)
	for _, r := range removals {
		r.keep("only the record was to be removed")
	}
	return removals
}

// SetInfo is a set and its objects.
type SetInfo struct {
	Set
	// Locked means that a run is writing to it.
	Locked  bool
	Objects []object.Entry
}

// Sets lists the cluster's sets by name. Without the right to list Secrets
// everywhere it looks only in recordNamespace. A record that cannot be opened
// is an error, returned beside the other sets.
func (c *Cluster) Sets(ctx context.Context, recordNamespace string) ([]SetInfo, error) {
	records, err := inventory.List(ctx, c.client, recordNamespace)
	sets := make([]SetInfo, len(records))
	for i, record := range records {
		sets[i] = SetInfo{Set: Set(record.Set), Locked: record.Locked()}
		for _, entry := range record.Entries {
			sets[i].Objects = append(sets[i].Objects, object.Entry{Ref: entry.Ref, Phase: entry.Phase, UID: entry.UID})
		}
	}
	slices.SortStableFunc(sets, func(a, b SetInfo) int { return cmp.Compare(a.Name, b.Name) })
	return sets, err
}
