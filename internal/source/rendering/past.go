package rendering

import (
	"context"
	"iter"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/state/release"
)

// past has the records of a release whose objects may be in the cluster. It is the zero one if there are none.
type past struct {
	// deployed is the last that has worked or, if none has, the first attempt's. It may be the latest.
	latest, deployed *release.Record
	// between have failed, and are read only when they are asked for.
	between iter.Seq2[*release.Record, error]
}

func readPast(ctx context.Context, client *kube.Client, state *release.State) (past, error) {
	revisions := state.InPlay()
	if len(revisions) == 0 {
		return past{}, nil
	}
	latest, err := revisions[0].Read(ctx, client)
	last := len(revisions) - 1
	if err != nil || last == 0 {
		return past{latest: latest, deployed: latest}, err
	}
	deployed, err := revisions[last].Read(ctx, client)
	if err != nil {
		return past{}, err
	}
	return past{latest, deployed, release.Records(ctx, client, revisions[1:last])}, nil
}

// records yields them all, and the latest last.
func (p past) records(yield func(*release.Record, error) bool) {
	if p.deployed != p.latest {
		for record, err := range p.between {
			if !yield(record, err) {
				return
			}
		}
		if !yield(p.deployed, nil) {
			return
		}
	}
	yield(p.latest, nil)
}
