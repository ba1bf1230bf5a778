package applier

import (
	"cmp"
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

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
	return infosOf(records), err
}

func infosOf(records []*inventory.Stored) []SetInfo {
	sets := make([]SetInfo, len(records))
	for i, record := range records {
		sets[i] = infoOf(record)
	}
	slices.SortStableFunc(sets, func(a, b SetInfo) int { return cmp.Compare(a.Name, b.Name) })
	return sets
}

func infoOf(record *inventory.Stored) SetInfo {
	set := SetInfo{Set: Set(record.Set), Locked: record.Locked()}
	for _, entry := range record.Entries {
		set.Objects = append(set.Objects, object.Entry{Ref: entry.Ref, Phase: entry.Phase, UID: entry.UID, Version: entry.Version})
	}
	return set
}
